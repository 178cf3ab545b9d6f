"""Run the benchmarks and their baselines turn about, print their medians, and draw the chart."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Any

import chart
import polars as pl

HERE = Path(__file__).resolve().parent
BIN, DATA = HERE.parent / "build/bin", HERE.parent / "build/bench"
COLUMNS = ["--key", "idd", "--time", "date_trans", "--label", "cqr"]
CHURN = [*COLUMNS, "--drop", "id,userid,next_date_trans"]


def output(*command: object, **variables: str) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, env=os.environ | variables, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{' '.join(words)} failed:\n{result.stderr}")
    return result.stdout


def lines(*command: object, **variables: str) -> list[Any]:
    return [
        json.loads(line)
        for line in output(*command, **variables).splitlines()
        if line[:1] in ("{", "[")
    ]


def data(layout: str, rows: int = 3_000_000) -> Path:
    folder = DATA / f"{layout}-{rows}"
    if not folder.exists():
        draft = Path(tempfile.mkdtemp(dir=DATA)) / "data"
        script = HERE.parent / "examples/make_churn_data.py"
        output(sys.executable, script, draft, "--layout", layout, "--rows", rows)
        draft.rename(folder)
        draft.parent.rmdir()
    return folder


def table(head: list[str], rows: list[list[str]]) -> None:
    print("".join(f"| {' | '.join(row)} |\n" for row in [head, ["---"] * len(head), *rows]))


def loading(runs: int) -> None:
    cases: dict[str, dict[str, float]] = {}
    later: dict[str, list[float]] = {"ddpstream": [], "polars": []}
    counts: set[int] = set()
    for layout in ("sorted", "by-date", "shuffled"):
        commands: dict[str, list[object]] = {
            "ddpstream": [BIN / "ddpstream-windows", "--data", data(layout), *CHURN, "--shuffle"],
            "polars": [sys.executable, HERE / "polars_baseline.py", data(layout)],
        }
        first: dict[str, list[float]] = {way: [] for way in commands}
        for way in [*commands] * runs:
            reports = lines(*commands[way], "--epochs", 3)
            counts |= {report["samples"] for report in reports}
            epochs = [report["seconds"] for report in reports]
            first[way].append(epochs[0])
            later[way] += epochs[1:]
        cases[f"First epoch, {layout}"] = {way: median(first[way]) for way in first}
    if len(counts) != 1:
        sys.exit(f"the ways disagree on the number of windows: {counts}")
    cases["Later epochs"] = {way: median(later[way]) for way in later}

    rows = []
    for case, seconds in cases.items():
        ours, theirs = seconds.values()
        rows.append([case, f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.2f}"])
    table(["", "ddpstream", f"polars {pl.__version__}", "Times as fast"], rows)
    (HERE.parent / "docs/performance.svg").write_text(chart.draw(cases))


def mixing(_runs: int) -> None:
    """With one feature, but the reference job's blocks, and so its order."""
    dump = DATA / "dump.csv"
    flags = [*COLUMNS, "--features", "f0", "--block-rows", 131_072, "--shuffle", "--dump", dump]
    output(BIN / "ddpstream-windows", "--data", data("sorted"), *flags)
    key = pl.col("key")
    partitions = ((key - 2**53) // 10**9).n_unique().alias("partitions")
    mean = pl.scan_csv(dump).group_by("step").agg(key.n_unique(), partitions).mean().collect()
    dump.unlink()
    users, parts = mean["key"][0], mean["partitions"][0]
    print(f"An average batch has {users:.0f} users from {parts:.1f} partitions.\n")


def training(runs: int) -> None:
    command = [BIN / "ddpstream-train", "--data", data("sorted", 200_000), *CHURN, "--nproc", 2]
    ours, waiting, theirs = [], [], []
    for _ in range(runs):
        [report] = lines(*command, "--device", "cpu", OMP_NUM_THREADS="1")
        ours.append(report["seconds"] / report["steps"])
        waiting.append(report["data_share"])
        theirs.append(lines(sys.executable, HERE / "ddp_baseline.py")[0]["step"])
    step, baseline = 1000 * median(ours), 1000 * median(theirs)
    print(f"A step takes {step:.1f} ms, of which {median(waiting):.1%} is waiting for data.")
    print(f"Under Python's DDP it takes {baseline:.1f} ms, a ratio of {step / baseline:.2f}.\n")


def python(runs: int) -> None:
    script = [sys.executable, HERE / "python_loader.py"]
    commands: dict[str, list[object]] = {
        "C++": [BIN / "ddpstream-windows", "--data", data("sorted"), *CHURN, "--shuffle"],
        "table": [*script, "table", "--data", data("sorted")],
        **{way: [*script, way] for way in ("DataLoader", "dataset")},
    }
    epochs: dict[str, list[list[float]]] = {way: [] for way in commands}
    for way in [*commands] * runs:
        epochs[way].append([line["seconds"] for line in lines(*commands[way], "--epochs", 4)])

    rows = []
    for case, ways, part in [
        ("The reference job's first epoch, against C++", ("table", "C++"), slice(1)),
        ("Its later epochs", ("table", "C++"), slice(1, None)),
        ("A dataset, against DataLoader", ("dataset", "DataLoader"), slice(None)),
    ]:
        ours, theirs = (median(s for run in epochs[way] for s in run[part]) for way in ways)
        rows.append([case, f"{ours:.2f} s", f"{theirs:.2f} s", f"{ours / theirs:.2f}"])
    table(["", "`ds.Loader`", "The other", "Times as long"], rows)


def peers(name: str, *packages: str) -> Path:
    """A Python that also has the other loaders, which nothing but these benchmarks needs.

    Each `name` has its own, since what one loader installs can break another.
    """
    folder = HERE.parent / "build/peers" / name
    output(sys.executable, "-m", "venv", "--system-site-packages", folder)
    output(folder / "bin/pip", "install", *packages)
    return folder / "bin/python"


def race(script: list[object], path: Path, ways: list[str], runs: int) -> None:
    """Prints each way's seconds for each epoch, and how many times the first way's they are."""
    if not path.exists():
        output(*script, "make", path)
    seconds: dict[str, list[list[float]]] = {way: [] for way in ways}
    counts: set[int] = set()
    for way in ways * runs:
        reports = lines(*script, way, path, HF_HUB_OFFLINE="1")
        counts |= {report["samples"] for report in reports}
        seconds[way].append([report["seconds"] for report in reports])
    if len(counts) != 1:
        sys.exit(f"the ways disagree on the number of samples: {counts}")
    medians = {way: [median(epoch) for epoch in zip(*seconds[way], strict=True)] for way in ways}
    ours = medians[ways[0]]
    rows = [
        [way, *(f"{t:.3f} s, {t / own:.2f} times" for t, own in zip(times, ours, strict=True))]
        for way, times in medians.items()
    ]
    table(["", *(f"Epoch {epoch + 1}" for epoch in range(len(ours)))], rows)


def panels(runs: int) -> None:
    ways = ["ddpstream", "neuralforecast", "pytorch_forecasting"]
    race(
        [peers("panels", "pytorch-forecasting", "neuralforecast"), HERE / "panel_loaders.py"],
        DATA / "panel",
        ways,
        runs,
    )


def plain(runs: int) -> None:
    ways = ["ddpstream", "streaming", "dataloader", "shuffle"]
    race([sys.executable, HERE / "row_loaders.py"], DATA / "rows.parquet", ways, runs)


def jobs(runs: int) -> None:
    for job in ("clicks", "panel", "texts"):
        print(job)
        script: list[object] = [sys.executable, HERE / "job_loaders.py", job]
        race(script, DATA / f"{job}.parquet", ["ddpstream", "by_hand"], runs)
    print(output(BIN / "bare-loops"))


def budget(runs: int) -> None:
    for samples in ("roles", "windows", "rows"):
        print(samples)
        race(
            [sys.executable, HERE / "table_costs.py", samples], DATA / "large", ["4G", "256M"], runs
        )


def functions(runs: int) -> None:
    script, path = [sys.executable, HERE / "table_costs.py", "functions"], DATA / "large"
    if not path.exists():
        output(*script, "make", path)
    costs: dict[str, list[float]] = defaultdict(list)
    for report in (report for _ in range(runs) for report in lines(*script, "open", path)):
        for case, microseconds in report.items():
            costs[case].append(microseconds)
    table(["", "Microseconds"], [[case, f"{median(found):.2f}"] for case, found in costs.items()])


def index(runs: int) -> None:
    script, path = [sys.executable, HERE / "table_costs.py", "index"], DATA / "groups"
    if not path.exists():
        output(*script, "make", path)
        print(f"Preparing it takes {lines(*script, 'open', path)[0]['seconds']:.0f} s.")
    reports = [lines(*script, "open", path)[0] for _ in range(runs)]
    seconds, private, shared = (median(report[name] for report in reports) for name in reports[0])
    print(f"The first batch takes {seconds:.2f} s.")
    print(f"The rank holds {private:.0f} MiB privately, and maps {shared:.0f} MiB.\n")


def stages(runs: int) -> None:
    rows: dict[str, list[str]] = defaultdict(list)
    for samples in (10_000, 1_000_000):
        found = [lines(sys.executable, HERE / "stage_costs.py", samples) for _ in range(runs)]
        for reports in zip(*found, strict=True):
            costs = (median(report[way] for report in reports) for way in ("ours", "plain"))
            rows[reports[0]["case"]] += [f"{cost:.2f}" for cost in costs]
    head = ["Microseconds a sample", "Of 10,000", "Plain loop", "Of a million", "Plain loop"]
    table(head, [[case, *cells] for case, cells in rows.items()])


def text(runs: int) -> None:
    peers(
        "text", "--no-deps", "megatron-core", "triton"
    )  # The rest of what they ask for is for GPUs.
    script, path = [peers("text", "grain", "litdata"), HERE / "text_loaders.py"], DATA / "text"
    if not path.exists():
        output(*script, "make", path)
    found: dict[str, list[Any]] = {way: [] for way in ("ddpstream", "megatron", "litdata", "grain")}
    for way in [*found] * runs:
        found[way] += lines(*script, way, path)
    rates = {way: median(report["rate"] for report in found[way]) / 1e6 for way in found}
    rows = [
        [
            way,
            f"{rates[way]:.1f}",
            f"{rates['ddpstream'] / rates[way]:.1f}",
            f"{last['tokens']:,}",
            f"{last['fill']:.2%}",
        ]
        for way, (*_, last) in found.items()
    ]
    table(["", "Million tokens a CPU second", "Times as long", "Tokens", "Rows filled"], rows)
    [(shuffled, bucketed)] = lines(*script, "bucket", path)
    print(f"Batches of 32 are {shuffled:.1%} padding, and {bucketed:.1%} after Bucket.\n")


def shards(runs: int) -> None:
    """Zephon reads no tar, and LitData reads a copy in its own format."""
    script: list[object] = [
        peers("shards", "litdata", "zephon", "zstandard"),
        HERE / "shard_loaders.py",
    ]
    for case in ("tar-small", "tar-photos", "parquet", "jsonl-gz", "jsonl-zst"):
        others = ["webdataset"] if case.startswith("tar") else ["datasets", "zephon"]
        print(case)
        race(script, DATA / case, ["ddpstream", *others, "litdata"], runs)


def ranks(runs: int) -> None:
    script = [sys.executable, HERE / "rank_costs.py", data("by-day", 10_000_000)]
    reports = [lines(*script, BIN / "ddpstream-windows", *CHURN)[0] for _ in range(runs)]
    units = {
        "seconds": "{:.2f} s",
        "memory": "{:.0f} MiB",
        "bytes": "{:,.0f}",
        "requests": "{:,.0f}",
    }
    rows = [
        [
            case,
            *(units[name].format(median(r[case].get(name, 0) for r in reports)) for name in units),
        ]
        for case in reports[0]
    ]
    table(["One rank of", "CPU time", "Peak memory", "Bytes from S3", "Requests"], rows)


def micro(runs: int) -> None:
    """Each run is a process of its own, since where its buffers land moves a time by a tenth."""
    results: dict[str, list[Any]] = defaultdict(list)
    for program, repetitions in [
        ("core-benchmarks", 5),
        ("tensor-benchmarks", 1),
        ("shard-benchmarks", 1),
    ] * runs:
        flags = [f"repetitions={repetitions}", "enable_random_interleaving", "min_time=0.03s"]
        report = output(BIN / program, *(f"--benchmark_{flag}" for flag in [*flags, "format=json"]))
        for case in json.loads(report)["benchmarks"]:
            if case["run_type"] == "iteration":
                results[case["run_name"]].append(case)

    rows = []
    for name, cases in sorted(results.items()):
        if "items_per_second" in cases[0]:
            cost = f"{1e9 / median(case['items_per_second'] for case in cases):,.1f} ns"
        else:
            cost = f"{median(case['real_time'] for case in cases):.0f} {cases[0]['time_unit']}"
        allocations = cases[0].get("allocations_per_batch")
        rows.append([name, cost, "" if allocations is None else f"{allocations:.1f}"])
    table(["Benchmark", "A sample", "Allocations a batch"], rows)


def main() -> None:
    every = [loading, jobs, mixing, training, python, stages, panels, plain, text, shards]
    every += [functions, budget, index, ranks, micro]
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])  # Every way gets two cores.
    DATA.mkdir(exist_ok=True)
    for name in args.only or parts:
        parts[name](args.runs)


if __name__ == "__main__":
    main()
