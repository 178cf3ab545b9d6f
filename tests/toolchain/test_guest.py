"""Small projects outside the checkout use the library by each route, without Arrow or LibTorch."""

import json
import re
import shutil
import sys
import tarfile

import pytest
from tools import CXX, ROOT, copy_library, run

STEPS = "1 3 5 \n7 9 \n"
BARE = ["-DCMAKE_DISABLE_FIND_PACKAGE_Torch=ON", "-DCMAKE_DISABLE_FIND_PACKAGE_Parquet=ON"]
PROJECT = """
cmake_minimum_required(VERSION 4.4)
project(host CXX)
enable_testing()
{}
add_executable(core core.cpp)
target_link_libraries(core PRIVATE ddpstream::ddpstream)
"""


@pytest.fixture
def host(tmp_path):
    (tmp_path / "host").mkdir()
    shutil.copy(ROOT / "tests/guest/core.cpp", tmp_path / "host")
    return tmp_path / "host"


def configure(host, way_in, *flags, **options):
    (host / "CMakeLists.txt").write_text(PROJECT.format(way_in))
    flags = [*BARE, *flags, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    return run("cmake", "-GNinja", "-S.", "-Bbuild", *flags, cwd=host, CXX=CXX, **options)


def check_cmake_guest(host, way_in, *flags):
    configure(host, way_in, *flags)
    run("cmake", "--build", host / "build")
    assert run(host / "build/core") == STEPS

    [compiled] = json.loads((host / "build/compile_commands.json").read_text())
    assert " -W" not in compiled["command"]
    assert "Total Tests: 0" in run("ctest", "-N", cwd=host / "build")
    run("cmake", "--install", host / "build", "--prefix", host / "installed")
    assert not (host / "installed").exists()


def test_a_copied_include_folder(host):
    shutil.copytree(ROOT / "include", host / "include")
    run(CXX, "-std=c++23", "-pthread", "-Iinclude", "core.cpp", "-o", "core", cwd=host)
    assert run(host / "core") == STEPS


def test_add_subdirectory(host):
    copy_library(host / "ddpstream")
    check_cmake_guest(host, "add_subdirectory(ddpstream)")


def test_the_compiled_target_is_there_without_any_body(host):
    copy_library(host / "ddpstream")
    linked = "add_subdirectory(ddpstream)\nlink_libraries(ddpstream::compiled)"
    check_cmake_guest(host, linked)


def test_fetch_content_from_git(host, tmp_path):
    origin = copy_library(tmp_path / "origin")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "All"]):
        run(*git, *command, cwd=origin)
    check_cmake_guest(
        host,
        f"""include(FetchContent)
        FetchContent_Declare(ddpstream GIT_REPOSITORY file://{origin} GIT_TAG main)
        FetchContent_MakeAvailable(ddpstream)""",
    )


@pytest.mark.parametrize("route", ["install", "cpack"])
def test_find_package(host, tmp_path, route):
    build, prefix = tmp_path / "build", tmp_path / "ddpstream-0.3.0"
    run("cmake", "-GNinja", "-S", ROOT, "-B", build, "-DDDPSTREAM_DEVELOP=OFF", *BARE, CXX=CXX)
    if route == "install":
        run("cmake", "--install", build, "--prefix", prefix)
    else:
        run("cpack", cwd=build)
        with tarfile.open(build / "ddpstream-0.3.0.tar.gz") as archive:
            archive.extractall(tmp_path, filter="data")
    shutil.rmtree(build)

    where = f"-DCMAKE_PREFIX_PATH={prefix}"
    check_cmake_guest(host, "find_package(ddpstream 0.1 REQUIRED)\n" * 2, where)
    refusal = configure(host, "find_package(ddpstream REQUIRED COMPONENTS table)", where, status=1)
    assert "The layer table is not enabled" in refusal


@pytest.mark.parametrize("route", ["package", "wheel"])
def test_an_arrow_that_is_too_old_is_refused_when_configuring(host, route):
    copy_library(host / "ddpstream")
    old = host / "old"
    for name, text in {
        "ParquetConfig.cmake": "",
        "ParquetConfigVersion.cmake": "set(PACKAGE_VERSION 23.0.1)",
        "pyarrow/__init__.py": "",
        "pyarrow/include/parquet/file_reader.h": "",
        "pyarrow/include/arrow/util/config.h": "#define ARROW_VERSION_MAJOR 23",
    }.items():
        (old / name).parent.mkdir(parents=True, exist_ok=True)
        (old / name).write_text(text)
    flags = ["-DCMAKE_DISABLE_FIND_PACKAGE_Parquet=OFF", "-DDDPSTREAM_WITH_TORCH=OFF"]
    flags += [
        f"-DParquet_DIR={old}" if route == "package" else f"-DDDPSTREAM_WHEELS={sys.executable}"
    ]
    for choice, status in (("AUTO", 0), ("ON", 1)):
        way_in = "add_subdirectory(ddpstream)"
        wanted = f"-DDDPSTREAM_WITH_ARROW={choice}"
        said = configure(host, way_in, *flags, wanted, status=status, PYTHONPATH=old)
        assert re.search(r"23.* is too old; (add|install) 24 or later", " ".join(said.split()))
    assert "DDPSTREAM_TABLE" not in (host / "build/compile_commands.json").read_text()


@pytest.mark.parametrize("tool", ["cmake", "meson"])
def test_an_older_gcc_gets_one_error_at_configure_time(tool, tmp_path):
    compiler = tmp_path / "g++"
    compiler.write_text(f'#!/bin/sh\nexec {CXX} -U__GNUC__ -D__GNUC__=15 "$@"\n')
    compiler.chmod(0o755)
    arguments = {"cmake": ["-GNinja", "-S", ROOT, "-B", "."], "meson": ["setup", ".", ROOT]}
    output = " ".join(run(tool, *arguments[tool], cwd=tmp_path, CXX=compiler, status=1).split())
    assert len(re.findall("CMake Error|ERROR:", output)) == 1
    assert f"needs GCC 16 or Clang 22, or later, but {compiler} is version 15." in output


@pytest.mark.parametrize("flags", ["-std=c++20", "-std=c++23 -U__GNUC__ -D__GNUC__=15"])
def test_without_a_build_system_the_header_stops_an_older_toolchain(flags, tmp_path):
    (tmp_path / "main.cpp").write_text("#include <ddpstream/ddpstream.hpp>\n")
    command = [CXX, *flags.split(), "-fsyntax-only", f"-I{ROOT}/include", tmp_path / "main.cpp"]
    first_error, _ = (line for line in run(*command, status=1).splitlines() if "error: " in line)
    assert "needs both -std=c++23 and a recent compiler: GCC 16" in first_error


def test_a_meson_subproject(host):
    copy_library(host / "subprojects/ddpstream")
    (host / "meson.build").write_text(
        """project('host', 'cpp', default_options: ['cpp_std=c++23', 'warning_level=0'])
        executable('core', 'core.cpp', dependencies: dependency('ddpstream', fallback: 'ddpstream'))
        """
    )
    run("meson", "setup", "build", cwd=host, CXX=CXX, CMAKE="absent", PKG_CONFIG="absent")
    run("meson", "compile", "-C", "build", cwd=host)
    assert run(host / "build/core") == STEPS

    [compiled] = json.loads((host / "build/compile_commands.json").read_text())
    assert "DDPSTREAM_T" not in compiled["command"]
    assert run("meson", "introspect", "build", "--tests", cwd=host).strip() == "[]"
    assert run("meson", "introspect", "build", "--installed", cwd=host).strip() == "{}"
