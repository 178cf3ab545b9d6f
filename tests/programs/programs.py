"""Running the built programs, always with a timeout."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BIN = Path(os.environ.get("DDPSTREAM_BIN", ROOT / "build/bin"))
TIMEOUT = 180
CHURN = [
    "--key",
    "idd",
    "--time",
    "date_trans",
    "--label",
    "cqr",
    "--drop",
    "id,userid,next_date_trans",
]


class Job:
    """A running command. All the processes that it starts carry a mark in their environment."""

    def __init__(self, *command, env=None, **options):
        self.mark = uuid.uuid4().hex
        self.process = subprocess.Popen(
            [str(word) for word in command],
            env={**os.environ, "OMP_NUM_THREADS": "1", **(env or {}), "TEST_JOB": self.mark},
            text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
        )

    def pids(self):
        found = []
        for path in Path("/proc").glob("[0-9]*/environ"):
            try:
                if self.mark.encode() in path.read_bytes():
                    found.append(int(path.parent.name))
            except OSError:
                continue
        return found

    def kill(self):
        for pid in self.pids():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def finish(self, status=0):
        """Wait for the end, check the status, and check that no process is left."""
        try:
            self.out, self.err = self.process.communicate(timeout=TIMEOUT)
            self.out = re.sub(r"\[Gloo\] Rank .*\n", "", self.out or "")  # From LibTorch 2.10
            wait_until(lambda: not self.pids(), seconds=5)
        finally:
            self.kill()
        assert self.process.returncode == status, f"status {self.process.returncode}: {self.err}"
        return self

    @property
    def json(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def errors(self):
        return [line for line in self.err.splitlines() if line.startswith("error: ")]

    @property
    def warnings(self):
        return [line for line in self.err.splitlines() if line.startswith("warning: ")]


def run(program, *arguments, status=0, **options):
    return Job(BIN / program, *arguments, **options).finish(status)


def python(*arguments):
    return Job(sys.executable, *arguments).finish()


def wait_until(condition, seconds=TIMEOUT):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.001)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def torchrun(ranks, *command):
    script = Path(__file__).with_name("loopback_torchrun.py")
    return Job(
        sys.executable, script, free_port(), ranks, *command, env={"GLOO_SOCKET_IFNAME": "lo"}
    )


def on_nodes(nodes, per_node, *command, only=None):
    """Start ranks with the variables that srun gives them."""
    shared = {
        "SLURM_STEP_NUM_TASKS": nodes * per_node,
        "SLURM_STEP_NUM_NODES": nodes,
        "SLURM_STEP_NODELIST": "127.0.0.[1-2]",
        "MASTER_PORT": free_port(),
    }
    jobs = []
    for rank in only or range(nodes * per_node):
        env = {**shared, "SLURM_PROCID": rank, "SLURM_LOCALID": rank % per_node}
        jobs.append(Job(*command, env={name: str(value) for name, value in env.items()}))
    return jobs


def metrics(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def public_data(name):
    path = ROOT.parent / "shared/data" / name
    if not path.exists():
        pytest.skip(f"the public data set {name} is not in ../shared/data")
    return path
