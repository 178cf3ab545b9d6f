"""Measure the compiler's processor time on programs with and without ddpstream, turn about.

Run it with the Python of the environment that has Arrow and LibTorch.
"""

import argparse
import os
import statistics
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HERE = ROOT / "benchmarks/compile_time"
LAYERS = [
    *(f"-D{name}" for name in ("DDPSTREAM_TABLE", "DDPSTREAM_TRAIN")),
    *(f"-D{name}" for name in ("USE_DISTRIBUTED", "USE_C10D_GLOO")),
    f"-idirafter{ROOT}/include/ddpstream/ddp/compat",
    f"-isystem{sys.prefix}/include",
    f"-isystem{sys.prefix}/include/torch/csrc/api/include",
]
CHURN = ROOT / "examples/jobs/churn.cpp"
CORE_ONLY = f"-I{HERE}/core_only"  # Its ddpstream.hpp includes only core.hpp.

# The first way of each job is the one without ddpstream.
JOBS: dict[str, dict[str, list[str | Path]]] = {
    **{
        job: {
            "views": ["-O2", HERE / f"{job}_views.cpp"],
            "core.hpp": ["-O2", CORE_ONLY, HERE / f"{job}_ddpstream.cpp"],
            "ddpstream.hpp": ["-O2", HERE / f"{job}_ddpstream.cpp"],
        }
        for job in ("samples", "windows")
    },
    "churn": {
        "LibTorch alone": ["-O0", *LAYERS, HERE / "churn_libtorch.cpp"],
        "compiled": ["-O0", *LAYERS, "-DDDPSTREAM_COMPILED", CHURN],
        "header-only": ["-O0", *LAYERS, CHURN],
    },
}


def compile_seconds(compiler: str, arguments: list[str | Path]) -> float:
    before = os.times()
    command = [compiler, "-std=c++23", *arguments, f"-I{ROOT}/include", "-c", "-o", os.devnull]
    subprocess.run([str(word) for word in command], check=True)
    after = os.times()
    return (
        after.children_user + after.children_system - before.children_user - before.children_system
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("compiler", nargs="?", default="g++")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    args = parser.parse_args()
    for job in args.only:
        ways = JOBS[job]
        runs = [
            [compile_seconds(args.compiler, way) for way in ways.values()] for _ in range(args.runs)
        ]
        medians = [statistics.median(times) for times in zip(*runs, strict=True)]
        for way, seconds in zip(ways, medians, strict=True):
            print(f"{job}, {way}: {seconds:.2f} s, {seconds / medians[0]:.2f} times")


if __name__ == "__main__":
    main()
