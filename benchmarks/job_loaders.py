"""Time one way through a job, from its file to the end of two shuffled epochs, as JSON lines.

`by_hand` is the fastest way that we know without ddpstream. It holds all the data in memory and
serves one rank. Imports are not timed, and ddpstream's cache starts empty.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import torch

import ddpstream as ds

Epoch = Callable[[], Iterable[int]]  #: Runs one, and gives the size of each batch.


class Job(Protocol):
    def make(self, path: Path) -> None: ...
    def ddpstream(self, path: Path, cache: str) -> Epoch: ...
    def by_hand(self, path: Path) -> Epoch: ...


def loaded(samples: ds.Pipeline, size: int) -> Epoch:
    batches = samples | ds.Shuffle(0) | ds.RankShard() | ds.Batch(size) | ds.WorkerShard(2)
    loader = ds.Loader(batches | ds.ToTensor())
    return lambda: (len(batch.x) for batch in loader)


def gathered(places: Any, size: int, parts: Sequence[Callable[[Any], Any]]) -> Iterator[int]:
    """Each of two threads makes the tensors of half an epoch, and drops them itself."""

    def run(own: Any) -> int:
        steps = (own[first : first + size] for first in range(0, len(own), size))
        batches = ([torch.from_numpy(part(step)) for part in parts] for step in steps)
        return sum(len(batch[0]) for batch in batches)

    with ThreadPoolExecutor(2) as pool:
        yield from pool.map(run, np.array_split(np.random.default_rng().permutation(places), 2))


def matrix(frame: pl.DataFrame, columns: Any) -> Any:
    return np.ascontiguousarray(frame.select(columns).to_numpy(order="c"))


class Clicks:
    """2 million plain rows of 8 floats, two 64-bit ids as categories, and a list of ids."""

    def make(self, path: Path) -> None:
        rng, rows = np.random.default_rng(0), 2_000_000
        users, items = rng.integers(2**63, size=1_000_000), rng.integers(2**63, size=200_000)
        offsets = np.append(0, rng.integers(12, size=rows).cumsum()).astype(np.int32)
        columns: dict[str, Any] = {f"f{i}": rng.standard_normal(rows, np.float32) for i in range(8)}
        columns["user"] = rng.choice(users, rows)
        columns["item"] = items[rng.zipf(1.2, rows) % len(items)]
        columns["seen"] = pa.ListArray.from_arrays(offsets, rng.choice(items, offsets[-1]))
        columns["y"] = rng.integers(2, size=rows, dtype=np.int8)
        pq.write_table(pa.table(columns), path, row_group_size=131_072)

    def ddpstream(self, path: Path, cache: str) -> Epoch:
        return loaded(ds.parquet(path, label="y", categorical=["user", "item"], cache=cache), 4096)

    def by_hand(self, path: Path) -> Epoch:
        frame = pl.read_parquet(path)
        lengths = frame["seen"].list.len().to_numpy().astype(np.int64)
        lists = np.zeros((frame.height, lengths.max()), np.int64)
        is_filled = np.arange(lists.shape[1]) < lengths[:, None]
        lists[is_filled] = frame["seen"].to_arrow().flatten().to_numpy()
        codes = matrix(frame, pl.col("user", "item").rank("dense").cast(pl.Int64))
        labels = frame["y"].to_numpy().astype(np.float32)
        arrays = matrix(frame, pl.col("^f.$")), codes, labels, lists, lengths
        parts = [lambda rows, array=array: array.take(rows, 0) for array in arrays]
        return lambda: gathered(frame.height, 4096, parts)


class Panel:
    """10,000 series of 200 days with roles, as windows of 28 rows and 7 targets, scaled by key."""

    def make(self, path: Path) -> None:
        self.write(path, np.arange(10_000 * 200), 200, np.random.default_rng(0))

    def write(self, path: Path, rows: Any, days: int, rng: np.random.Generator) -> None:
        """`rows` are their numbers in a table whose series have so many `days`."""
        key, day = np.divmod(rows, days)
        columns: dict[str, Any] = {"key": key, "day": day, "area": key / 7, "brand": key % 50}
        columns |= {name: rng.random(len(key)) for name in ("y", "a", "b", "price", "cut")}
        columns["event"] = pa.array(["none", "sale", "feast"]).take(rng.integers(3, size=len(key)))
        pq.write_table(pa.table(columns), path, row_group_size=131_072)

    def windows(self, path: Path, **options: Any) -> ds.Pipeline:
        table = ds.parquet(
            path,
            labels=["y"],
            features=["y", "a", "b"],
            future_features=["price", "cut", "event"],
            static_features=["area", "brand"],
            categorical=["event", "brand"],
            every=1,
            **options,
        )
        groups = table | ds.GroupBy("key", order_by="day")
        return groups | ds.SlidingWindow(28, targets=7) | ds.Scale("key")

    def ddpstream(self, path: Path, cache: str) -> Epoch:
        return loaded(self.windows(path, cache=cache), 512)

    def by_hand(self, path: Path) -> Epoch:
        y = pl.col("y")
        frame = pl.read_parquet(path)
        frame = frame.with_columns(center=y.mean().over("key"), scale=y.std(ddof=0).over("key"))
        scaled = (y - pl.col("center")) / pl.col("scale")
        frame = frame.with_columns(scaled, pl.col("event", "brand").rank("dense"))

        def cut(names: list[str], kind: Any, first: int, rows: int) -> Callable[[Any], Any]:
            """Each window is one opaque element, which NumPy copies fastest."""
            values = matrix(frame, pl.col(names).cast(kind))[first:]
            row = values.strides[0]
            spans: Any = np.ndarray(len(values) - rows + 1, f"V{rows * row}", values, strides=[row])
            return lambda starts: spans[starts].view(values.dtype).reshape(len(starts), rows, -1)

        parts = [
            cut(["y", "a", "b", "price", "cut"], pl.Float32, 0, 28),
            cut(["event"], pl.Int64, 0, 28),
            cut(["price", "cut"], pl.Float32, 28, 7),
            cut(["event"], pl.Int64, 28, 7),
            cut(["y"], pl.Float32, 28, 7),
            cut(["area", "center", "scale"], pl.Float32, 0, 1),
            cut(["brand"], pl.Int64, 0, 1),
        ]
        keys = frame["key"].to_numpy()
        starts = np.flatnonzero(keys[:-34] == keys[34:])
        return lambda: gathered(starts, 512, parts)


class Texts:
    """200,000 rows of text, each passed through a Python function, in one process."""

    def make(self, path: Path) -> None:
        rng, words = np.random.default_rng(0), np.array([f"w{i:x}" for i in range(50_000)])
        sizes = rng.integers(20, 400, 200_000)
        texts = [" ".join(words[rng.zipf(1.3, size) % len(words)]) for size in sizes]
        table = pa.table({"text": texts, "score": rng.random(len(texts))})
        pq.write_table(table, path, row_group_size=1000)

    def ddpstream(self, path: Path, cache: str) -> Epoch:
        rows = ds.parquet(path, columns=["text", "score"], cache=cache) | ds.Shuffle(0)
        sizes = rows | ds.Map(lambda row: len(row["text"]))
        loader = ds.Loader(sizes | ds.RankShard() | ds.Batch(64))
        return lambda: map(len, loader)

    def by_hand(self, path: Path) -> Epoch:
        def epoch() -> Iterator[int]:
            rng, file = np.random.default_rng(), pq.ParquetFile(path)
            order = rng.permutation(file.num_row_groups).tolist()
            for first in range(0, len(order), 8):
                rows = file.read_row_groups(order[first : first + 8]).to_pylist()
                yield len([len(rows[i]["text"]) for i in rng.permutation(len(rows)).tolist()])

        return epoch


JOBS: dict[str, Job] = {"clicks": Clicks(), "panel": Panel(), "texts": Texts()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("way", choices=["make", "ddpstream", "by_hand"])
    parser.add_argument("data", type=Path)
    args = parser.parse_args()
    job = JOBS[args.job]
    if args.way == "make":
        return job.make(args.data)
    with tempfile.TemporaryDirectory() as cache:
        start = time.perf_counter()
        epoch = job.by_hand(args.data) if args.way == "by_hand" else job.ddpstream(args.data, cache)
        for _ in range(2):
            samples = sum(epoch())
            print(json.dumps({"samples": samples, "seconds": time.perf_counter() - start}))
            start = time.perf_counter()


if __name__ == "__main__":
    main()
