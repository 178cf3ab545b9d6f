import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PREFIX = Path(sys.prefix)
CXX = os.environ.get("CXX", "g++")
HEADERS = sorted((ROOT / "include/ddpstream").rglob("*.hpp"))
WITH_TORCH = [
    f"-isystem{PREFIX}/include",
    f"-isystem{PREFIX}/include/torch/csrc/api/include",
    f"-idirafter{ROOT}/include/ddpstream/ddp/compat",
    *(f"-DDDPSTREAM_{layer}" for layer in ("TABLE", "TENSOR", "TRAIN")),
    "-DUSE_DISTRIBUTED",
    "-DUSE_C10D_GLOO",
]


def run(*command, cwd=None, status=0, **env):
    result = subprocess.run(
        command, cwd=cwd, env=os.environ | env, capture_output=True, text=True, timeout=800
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def copy_library(to):
    return shutil.copytree(ROOT, to, symlinks=True, ignore=shutil.ignore_patterns(".*", "build"))
