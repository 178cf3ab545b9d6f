"""Projects outside the checkout that use Arrow and LibTorch."""

import json
import re
import shutil
import sys

import pytest
from tools import CXX, PREFIX, ROOT, copy_library, run

sys.path.append(str(ROOT / "tests/programs"))
from programs import metrics, python, torchrun

HOST = """
cmake_minimum_required(VERSION 4.4)
project(host CXX)
{}
add_executable(churn churn.cpp)
target_link_libraries(churn PRIVATE ddpstream::ddpstream)
"""


def configure(host, way_in):
    host.mkdir()
    shutil.copy(ROOT / "examples/jobs/churn.cpp", host)
    copy_library(host / "ddpstream")
    (host / "CMakeLists.txt").write_text(HOST.format(way_in))
    flags = [f"-DDDPSTREAM_WITH_{name}=ON" for name in ("ARROW", "TORCH")]
    flags += [f"-DCMAKE_PREFIX_PATH={PREFIX}", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    run("cmake", "-GNinja", "-S.", "-Bbuild", *flags, cwd=host, CXX=CXX)


def test_the_churn_job_trains_from_headers_alone(tmp_path):
    configure(tmp_path / "host", "add_subdirectory(ddpstream)")
    run("ninja", "-C", tmp_path / "host/build")
    assert not list(tmp_path.rglob("*.a"))
    # A definition in a header that is not inline would be a strong symbol, and break a second file.
    [object_file] = tmp_path.rglob("churn.cpp.o")
    symbols = run("nm", "--demangle", "--extern-only", "--defined-only", object_file)
    assert re.findall(r"^\w+ [TDBR] (.*)", symbols, re.MULTILINE) == ["main"]

    python(ROOT / "examples/make_churn_data.py", tmp_path / "data", "--rows", 8000)
    program = tmp_path / "host/build/churn"
    torchrun(2, "--no-python", program, tmp_path / "data", tmp_path / "run").finish()
    first, _, last = metrics(tmp_path / "run")
    assert last["train_loss"] < first["train_loss"]
    assert min(last["rank_samples"]) == last["train_samples"] // 2


@pytest.mark.parametrize("order", [1, -1], ids=["before", "after"])
def test_the_host_may_find_the_libraries_itself(tmp_path, order):
    lines = ["find_package(Torch)\nfind_package(Parquet)", "add_subdirectory(ddpstream)"]
    configure(tmp_path / "host", "\n".join(lines[::order]))
    for entry in json.loads((tmp_path / "host/build/compile_commands.json").read_text()):
        assert "-DDDPSTREAM_TRAIN" in entry["command"]


def test_a_table_needs_only_arrow_and_meson_can_compile_it_once(tmp_path):
    copy_library(tmp_path / "subprojects/ddpstream")
    shutil.copy(ROOT / "tests/guest/table.cpp", tmp_path)
    (tmp_path / "meson.build").write_text(
        """project('host', 'cpp', default_options: ['cpp_std=c++23', 'debug=false'])
        subproject('ddpstream', default_options: ['arrow=enabled', 'torch=disabled'])
        executable('table', 'table.cpp', dependencies: dependency('ddpstream-compiled'))
        """
    )
    run("meson", "setup", "build", cwd=tmp_path, CXX=CXX)
    run("meson", "compile", "-C", "build", cwd=tmp_path)
    assert list(tmp_path.rglob("libddpstream.a"))
    assert run(tmp_path / "build/table", ROOT / "tests/programs/stored/train.parquet") == "8 4 2 "
    assert "torch" not in run("ldd", tmp_path / "build/table")


def test_the_flags_for_wheels_serve_condas_packages_too(tmp_path):
    (tmp_path / "main.cpp").write_text(
        """#include <ATen/ops/ones.h>
        #include <parquet/properties.h>
        int main() { return at::ones({7}).size(0) + !parquet::default_writer_properties(); }
        """
    )
    script = [sys.executable, ROOT / "cmake/wheels.py"]
    flags = [flag for name in ("torch", "pyarrow") for flag in run(*script, name).splitlines()]
    run(CXX, "-std=c++23", "main.cpp", *flags, cwd=tmp_path)
    run(tmp_path / "a.out", status=7)
