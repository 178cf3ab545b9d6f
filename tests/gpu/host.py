"""Runs the bundle's programs and scripts on this host, alone or as the ranks of a job."""

import importlib.util
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / "build/bin"
TIMEOUT_SECONDS = 500


class Skipped(Exception):
    """This host lacks what a check needs."""


def require_packages(*names):
    if missing := [name for name in names if not importlib.util.find_spec(name)]:
        raise Skipped(f"{sys.executable} has no {', '.join(missing)}")


def get_library_path():
    """The bundle's libstdc++, and then this Python's wheels."""
    torch_directory, arrow_directory = (
        Path(importlib.util.find_spec(name).origin).parent for name in ("torch", "pyarrow")
    )
    directories = [ROOT / "build/lib", torch_directory / "lib", arrow_directory]
    directories += sorted(torch_directory.parent.glob("nvidia/*/lib"))
    directories += filter(None, [os.environ.get("LD_LIBRARY_PATH")])
    return os.pathsep.join(map(str, directories))


class Host:
    def __init__(self, directory, device, gpu_count):
        self.directory, self.device, self.gpu_count = directory, device, gpu_count
        search_path = [str(ROOT / "build/site"), *filter(None, [os.environ.get("PYTHONPATH")])]
        self.environment = os.environ | {
            "OMP_NUM_THREADS": "1",
            "PYTHONPATH": os.pathsep.join(search_path),
            "XDG_CACHE_HOME": str(directory / "cache"),
            "GLOO_SOCKET_IFNAME": "lo",
            "NCCL_SOCKET_IFNAME": "lo",
            "NCCL_IB_DISABLE": "1",
        }
        if device == "cuda":
            self.environment["DDPSTREAM_TEST_CUDA"] = "1"

    def make_rank_variables(self, world_size):
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
        for rank in range(world_size):
            variables = {"RANK": rank, "WORLD_SIZE": world_size, "LOCAL_RANK": rank}
            variables |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
            if self.gpu_count < world_size:
                # NCCL rejects two ranks on one GPU only if their host ids are equal.
                variables |= {"LOCAL_RANK": 0, "NCCL_HOSTID": f"host-{rank}"}
            yield {name: str(value) for name, value in variables.items()}

    @contextmanager
    def start(self, *command, world_size=None):
        """Yields the processes, and a function that returns the output of each so far."""
        environment = self.environment
        if command[0] != sys.executable:  # The wheel must work with the host's own libstdc++.
            environment = environment | {"LD_LIBRARY_PATH": get_library_path()}
        with ExitStack() as stack:
            processes, logs = [], []
            for variables in self.make_rank_variables(world_size) if world_size else [{}]:
                log = stack.enter_context(tempfile.NamedTemporaryFile())
                options = {"env": environment | variables, "stdout": log, "stderr": log}
                process = subprocess.Popen(map(str, command), **options)
                stack.callback(process.kill)
                processes.append(process)
                logs.append(Path(log.name))

            def read_outputs():
                return [log.read_text(errors="replace") for log in logs]

            try:
                yield processes, read_outputs
            except (AssertionError, subprocess.TimeoutExpired) as error:
                raise AssertionError("\n".join([str(error), *read_outputs()])) from None

    def run(self, *command, world_size=None):
        """Returns the output lines of the first process. Every process must succeed."""
        with self.start(*command, world_size=world_size) as (processes, read_outputs):
            exit_codes = [process.wait(timeout=TIMEOUT_SECONDS) for process in processes]
            assert not any(exit_codes), f"the exit codes are {exit_codes}"
            return read_outputs()[0].splitlines()

    def make_churn_data(self, row_count):
        path = self.directory / f"churn-{row_count}"
        if not path.exists():
            self.run(
                sys.executable, ROOT / "examples/make_churn_data.py", path, "--rows", row_count
            )
        return path

    def wait_for_file(self, name):
        deadline = time.monotonic() + 90
        while not (self.directory / name).exists():
            assert time.monotonic() < deadline, f"the job did not write {name} within 90 s"
            time.sleep(0.1)
