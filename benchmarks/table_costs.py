"""Measure what a table costs beyond its budget, through a function, and in one rank of many."""

import argparse
import json
import re
import tempfile
import time
from pathlib import Path

import numpy as np
from job_loaders import Panel

import ddpstream as ds


def make(folder: Path, series: int, days: int) -> None:
    """It has the columns of the job `panel`, in 10 files."""
    rng = np.random.default_rng(0)
    folder.mkdir()
    for number, rows in enumerate(np.array_split(np.arange(series * days), 10)):
        Panel().write(folder / f"{number}.parquet", rows, days, rng)


def budget(folder: Path, samples: str, memory: str) -> None:
    with tempfile.TemporaryDirectory() as cache:
        table = ds.parquet(folder, label="y", drop=["event"], memory=memory, cache=cache)
        source = {
            "roles": Panel().windows(folder, memory=memory, cache=cache),
            "windows": table | ds.GroupBy("key", order_by="day") | ds.SlidingWindow(28),
            "rows": table,
        }[samples]
        batches = source | ds.Shuffle(0) | ds.RankShard() | ds.Batch(512) | ds.WorkerShard(2)
        loader = ds.Loader(batches | ds.ToArrays())
        for _ in range(2):
            start, count = time.perf_counter(), sum(len(batch) for batch in loader)
            print(json.dumps({"samples": count, "seconds": time.perf_counter() - start}))


def same(sample: object) -> object:
    return sample


def functions(folder: Path) -> None:
    """The microseconds for a sample in a later epoch, and those until that epoch's first batch."""

    def timed(samples: ds.Pipeline) -> tuple[float, float]:
        loader = ds.Loader(samples | ds.RankShard() | ds.Batch(512) | ds.ToArrays())
        count = sum(map(len, loader))
        start, times = time.perf_counter(), [time.perf_counter() for _ in loader]
        return 1e6 * (times[-1] - start) / count, 1e6 * (times[0] - start)

    table = ds.parquet(folder / "0.parquet", label="y", drop=["event"])
    for name, source in {
        "rows": table,
        "roles": Panel().windows(folder / "0.parquet"),
        "windows": table | ds.GroupBy("key", order_by="day") | ds.SlidingWindow(28),
    }.items():
        some = source | ds.Shuffle(0) | ds.Take(200_000)
        ways = {"none": some, "Map": some | ds.Map(same), "Filter": some | ds.Filter(bool)}
        print(json.dumps({f"{name}, {way}": timed(samples)[0] for way, samples in ways.items()}))
    workers = ds.WorkerShard(2, persistent=True, start_method="spawn")
    print(
        json.dumps(
            {"persistent workers": timed(ds.source(range(9999)) | ds.Map(same) | workers)[1]}
        )
    )


def resident(kind: str) -> float:
    [kibibytes] = re.findall(rf"{kind}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) / 1024


def index(folder: Path) -> None:
    """The first run prepares the table."""
    start, private, shared = time.perf_counter(), resident("RssAnon"), resident("RssFile")
    table = ds.parquet(
        folder, labels=["y"], features=["y", "a"], every=1, prepared=f"{folder}-prepared"
    )
    windows = table | ds.GroupBy("key", order_by="day") | ds.SlidingWindow(2)
    train = windows | ds.SplitByKey(0.1).train() | ds.Scale("key") | ds.Shuffle(0)
    batches = train | ds.RankShard(5, 64) | ds.Batch(512) | ds.ToArrays() | ds.Normalize()
    epoch = iter(ds.Loader(batches))
    next(epoch)
    report = {"seconds": time.perf_counter() - start, "private": resident("RssAnon") - private}
    print(json.dumps(report | {"shared": resident("RssFile") - shared}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["roles", "windows", "rows", "functions", "index"])
    parser.add_argument("way", help='"make", a budget such as 256M, or else "open"')
    parser.add_argument("data", type=Path)
    args = parser.parse_args()
    if args.way == "make":
        make(args.data, *((10_000_000, 4) if args.case == "index" else (80_000, 200)))
    elif args.case == "functions":
        functions(args.data)
    elif args.case == "index":
        index(args.data)
    else:
        budget(args.data, args.case, args.way)


if __name__ == "__main__":
    main()
