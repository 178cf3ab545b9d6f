"""Test the GPU path on this host.

The exit status is 0 if every check passed, 1 if any failed, and 3 if any was skipped. Ranks share
a GPU if there are too few.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

from host import BIN, ROOT, Host, Skipped, require_packages
from versions import get_linked_versions

CHURN = ["--key", "idd", "--time", "date_trans", "--label", "cqr"]
CHURN += ["--drop", "id,userid,next_date_trans"]
MAX_TRANSFER_OVERHEAD = 0.02


def parse_reports(lines):
    return [json.loads(line) for line in lines if line.startswith("{")]


def make_training_command(host, run_name, *flags):
    command = [BIN / "ddpstream-train", "--data", host.make_churn_data(30_000), *CHURN]
    command += ["--device", host.device, "--valid-fraction", 0.2, "--layers", 2, "--lr", 0.01]
    return [*command, "--out", host.directory / run_name, *flags]


def run_pytest(host, *tests):
    """Runs each test in its own process, several at a time, and returns pytest's summaries."""
    require_packages("pytest", "pandas")

    def run_test(test):
        options = ["-q", "--tb=short", "-p", "no:cacheprovider"]
        return host.run(sys.executable, "-m", "pytest", *options, f"tests/python/{test}")[-1]

    with ThreadPoolExecutor(max(1, len(os.sched_getaffinity(0)) // 3)) as pool:
        futures = [pool.submit(run_test, test) for test in tests]
    errors = [str(future.exception()) for future in futures if future.exception()]
    assert not errors, "\n".join(errors)
    return [future.result() for future in futures]


def run_framework_tests(host, name):
    return run_pytest(
        host,
        f"test_frameworks.py::test_ranks_take_the_steps_of_one_process[in_{name}]",
        f"test_frameworks.py::test_the_rest_on_two_ranks[{name}]",
    )


def check_distributed_suite(host):
    outputs = [host.run(BIN / "train-tests", world_size=size) for size in (1, 2)]
    return [line for lines in outputs for line in lines if line.startswith("[doctest] assertions")]


def check_device_batches(host):
    command = [BIN / "ddpstream-windows", "--data", host.make_churn_data(30_000), *CHURN]
    dumps = [host.directory / name for name in ("host.csv", "device.csv")]
    for device, dump in zip(("cpu", host.device), dumps, strict=True):
        [report] = parse_reports(
            host.run(*command, "--shuffle", "--device", device, "--dump", dump)
        )
    assert dumps[0].read_bytes() == dumps[1].read_bytes(), "the device's batches differ"
    return f"{report['samples']} windows"


def check_precisions(host):
    scores = {}
    for precision in ("fp32", "fp16", "bf16"):
        command = make_training_command(host, precision, "--precision", precision, "--resume")
        for epoch_count in (1, 2):
            [report] = parse_reports(host.run(*command, "--epochs", epoch_count, world_size=2))
        assert math.isfinite(report["val_loss"]) and report["val_auroc"] > 0.6, report
        scores[f"{precision} AUROC"] = round(report["val_auroc"], 3)
    return scores


def check_killed_rank(host):
    command = make_training_command(host, "killed", "--epochs", 100_000, "--timeout", 20)
    with host.start(*command, world_size=2) as ((survivor, victim), read_outputs):
        host.wait_for_file("killed/last.pt")
        victim.kill()
        start_time = time.monotonic()
        assert survivor.wait(timeout=60) == 1 and "rank 1" in read_outputs()[0]
    return f"rank 0 exited after {time.monotonic() - start_time:.0f} s"


def check_gpu_binding(host):
    """Compares CUDA contexts and not process ids, which differ between container and driver."""
    if host.gpu_count < 2:
        raise Skipped("it needs two GPUs")
    query = ["nvidia-smi", "--query-compute-apps=pid,gpu_uuid", "--format=csv,noheader"]
    contexts_before = set(subprocess.check_output(query, text=True).splitlines())
    with host.start(*make_training_command(host, "bound", "--epochs", 100_000), world_size=2):
        host.wait_for_file("bound/last.pt")
        contexts = set(subprocess.check_output(query, text=True).splitlines()) - contexts_before
        assert len(contexts) == len({line.split()[-1] for line in contexts}) == 2, contexts
    return "two contexts on two GPUs"


def check_python_package(host):
    require_packages("transformers")
    return run_pytest(
        host,
        "test_device.py",
        "test_agreement.py",
        "test_loader.py::test_on_three_ranks",
        "test_frameworks.py::test_ranks_take_the_steps_of_one_process[plain]",
        "test_frameworks.py::test_the_rest_on_two_ranks[plain]",
        "test_frameworks.py::test_fsdp_killed_on_two_ranks_resumes_on_three",
    )


def check_lightning(host):
    require_packages("lightning", "pytorch_lightning")
    return run_framework_tests(host, "lightning")


def check_accelerate(host):
    require_packages("accelerate")
    return run_framework_tests(host, "accelerate")


def check_trainer(host):
    require_packages("accelerate", "transformers")
    return run_framework_tests(host, "trainer")


def make_transfer_commands(host, row_count):
    data = host.make_churn_data(row_count)
    return {
        "C++": [BIN / "time-transfers", data, host.device],
        "Python": [sys.executable, ROOT / "benchmarks/time_transfers.py", data, host.device],
    }


def check_transfer_overlap(host):
    """Compares a GPU-bound epoch with one whose batches are on the GPU already."""
    overheads = {}
    for language, command in make_transfer_commands(host, 300_000).items():
        seconds = {}
        for method in ("preloaded", "ToDevice", "CutOnDevice"):
            reports = parse_reports(host.run(*command, method, 4096))
            seconds[method] = min(report["seconds"] for report in reports)
        baseline = seconds.pop("preloaded")
        for method, elapsed in seconds.items():
            overheads[f"{language} {method}"] = round(elapsed / baseline - 1, 4)
    assert max(overheads.values()) <= MAX_TRANSFER_OVERHEAD, overheads
    return overheads


def check_window_rates(host):
    """Millions of the reference job's windows per second, in each of three epochs."""
    commands = {
        f"{language} {method}": [*command, method, 0]
        for language, command in make_transfer_commands(host, 3_000_000).items()
        for method in ("ToDevice", "CutOnDevice")
    }
    data = host.make_churn_data(3_000_000)
    if find_spec("polars"):
        baseline = [sys.executable, ROOT / "benchmarks/polars_baseline.py", data]
        baseline += ["--epochs", 3, "--device", host.device]
        commands |= {"polars, pinned": baseline, "PyTorch, resident": [*baseline, "--held"]}
    reports = {name: parse_reports(host.run(*command)) for name, command in commands.items()}
    millions = reports["C++ ToDevice"][0]["samples"] / 1e6
    return {
        name: [round(millions / epoch["seconds"], 2) for epoch in epochs]
        for name, epochs in reports.items()
    }


def check_training_rate(host):
    """Samples per second of the churn model."""
    command = [BIN / "ddpstream-train", "--data", host.make_churn_data(200_000), *CHURN]
    command += ["--epochs", 2, "--device", host.device]
    [report] = parse_reports(host.run(*command, world_size=1))
    baseline = [ROOT / "benchmarks/ddp_baseline.py", "--ranks", 1, "--device", host.device]
    [baseline_report] = parse_reports(host.run(sys.executable, *baseline))
    return {
        "ddpstream": round(report["train_samples"] / report["seconds"]),
        "PyTorch": round(512 / baseline_report["step"]),
    }


CHECKS = {
    name.removeprefix("check_"): function
    for name, function in list(globals().items())
    if name.startswith("check_")
}
GPU_ONLY_CHECKS = {"gpu_binding", "transfer_overlap"}


def run_check(host, name):
    """Prints and returns PASSED, SKIPPED or FAILED."""
    start_time = time.monotonic()
    try:
        outcome, detail = "PASSED", CHECKS[name](host)
    except Skipped as reason:
        outcome, detail = "SKIPPED", reason
    except (AssertionError, OSError) as error:
        outcome, detail = "FAILED", error
    print(f"{outcome} {name} ({time.monotonic() - start_time:.0f} s): {detail}", flush=True)
    return outcome


def exit_unless_versions_match():
    if sys.version_info < (3, 12):
        sys.exit(f"gpu-check: the bundle's wheel needs Python 3.12 or later, not {sys.version}")
    expected, actual = json.loads((ROOT / "versions.json").read_text()), get_linked_versions()
    if actual != expected:
        pins = " ".join(f"{name}=={version}" for name, version in actual.items())
        sys.exit(f"gpu-check: this bundle is for {expected}; build one with {pins}")


def main():
    parser = argparse.ArgumentParser("gpu-check", description=__doc__)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"any of {', '.join(CHECKS)}")
    parser.add_argument("--on-cpu", action="store_true", help="use the CPU and Gloo instead")
    args = parser.parse_args()
    if unknown := set(args.checks) - CHECKS.keys():
        parser.error(f"unknown checks {sorted(unknown)}; choose from {', '.join(CHECKS)}")
    exit_unless_versions_match()

    import torch

    names = args.checks or list(CHECKS)
    if args.on_cpu:
        print(f"torch {torch.__version__} on the CPU, which does not test CUDA or NCCL")
        for name in sorted(GPU_ONLY_CHECKS.intersection(names)):
            print(f"SKIPPED {name}: it does not apply to the CPU")
            names.remove(name)
    elif torch.cuda.is_available():
        print(f"torch {torch.__version__} on {torch.cuda.get_device_name()}")
    else:
        print(f"SKIPPED every check: torch {torch.__version__} finds no GPU; try --on-cpu")
        return 3

    with tempfile.TemporaryDirectory() as directory:
        host = Host(Path(directory), "cpu" if args.on_cpu else "cuda", torch.cuda.device_count())
        outcomes = {run_check(host, name) for name in names}
    if "FAILED" in outcomes:
        return 1
    return 0 if outcomes == {"PASSED"} else 3


if __name__ == "__main__":
    sys.exit(main())
