"""The core with Meson and other compilers, and the GPU path against CUDA's headers."""

import os
from pathlib import Path

import pytest
from tools import CXX, PREFIX, ROOT, WITH_TORCH, run

INCLUDES = [f"-I{ROOT}/include", f"-I{ROOT}/tests", f"-idirafter{PREFIX}/include"]
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Werror"]


def test_the_golden_orders_hold_under_libcxx(tmp_path):
    program = tmp_path / "shuffle"
    sources = [ROOT / "tests/main.cpp", ROOT / "tests/core/shuffle_test.cpp"]
    run(PREFIX / "bin/clang++", "-std=c++23", "-stdlib=libc++", *INCLUDES, *sources, "-o", program)
    assert "libc++.so" in run("ldd", program)
    assert "1 passed | 0 failed" in run(program, "--test-case=*golden*")


def test_every_stage_is_free_of_warnings_under_clang():
    source = ROOT / "tests/core/contract_test.cpp"
    assert not run(
        PREFIX / "bin/clang++", "-std=c++23", "-fsyntax-only", *WARNINGS, *INCLUDES, source
    )


def test_meson_finds_every_layer_and_lists_every_source():
    build = ROOT / "build/meson"
    env = {"CXX": f"ccache {CXX}", "CMAKE_PREFIX_PATH": str(PREFIX)}
    options = ["-Ddebug=false", *(f"-D{name}=enabled" for name in ("arrow", "torch", "develop"))]
    run("meson", "setup", "--reconfigure", *options, build, ROOT, **env)
    run("meson", "test", "-C", build, "parsers", **env)
    compiled = (build / "compile_commands.json").read_text()
    for path in [*ROOT.glob("tests/*/*_test.cpp"), *ROOT.glob("examples/**/*.cpp")]:
        assert str(path.relative_to(ROOT)) in compiled


def test_the_gpu_path_compiles():
    """These tests instantiate every template that touches CUDA or NCCL."""
    cuda = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "include"
    if not (cuda / "nccl.h").exists():
        pytest.skip("the GPU path was not compiled: CUDA_HOME has no headers of CUDA and NCCL")
    flags = [
        *WITH_TORCH,
        "-DUSE_C10D_NCCL",
        "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE",
        "-UDDPSTREAM_TABLE",
    ]
    flags += [f"-isystem{cuda}", f"-isystem{cuda}/cccl", *INCLUDES]
    run(CXX, "-std=c++23", "-fsyntax-only", *flags, ROOT / "tests/train/overlap_test.cpp")


def test_a_libtorch_that_is_too_old_is_named(tmp_path):
    (tmp_path / "torch").mkdir()
    version = "#define TORCH_VERSION_MAJOR 2\n#define TORCH_VERSION_MINOR 6\n"
    (tmp_path / "torch/version.h").write_text(version)
    header = ROOT / "include/ddpstream/cuda/nccl.hpp"
    said = run(CXX, "-std=c++23", "-E", "-Wfatal-errors", f"-I{tmp_path}", header, status=1)
    assert "needs LibTorch 2.7 or later" in said
