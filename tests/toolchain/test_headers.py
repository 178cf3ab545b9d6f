"""Each header stands alone, and includes only what its layer may."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from tools import CXX, HEADERS, ROOT, WITH_TORCH, run

INCLUDE = ROOT / "include/ddpstream"
POSIX = r"(sys|arpa|netinet)/\w+\.h|(fcntl|fnmatch|unistd|malloc|netdb|poll|sched|spawn|signal)\.h"
TORCH = r"(ATen|c10|caffe2|torch)/"
C10D = r"torch/csrc/distributed/|ddpstream/cuda/nccl"
ALLOWED = {
    "core": r"ddpstream/core\b",
    "array": r"ddpstream/(core|array)\b",
    "io": rf"ddpstream/(core|io)\b|{POSIX}",
    "corpus": rf"ddpstream/(core|array|io|corpus)\b|{POSIX}",
    "table": rf"ddpstream/(core|array|io|table)\b|{POSIX}|(arrow|parquet)/",
    "cuda": rf"ddpstream/core\b|{TORCH}",
    "tensor": rf"(?!{C10D})(ddpstream/(core|array|io|cuda|tensor)\b|{TORCH})",
    "ddp": rf"ddpstream/(core|array|io|cuda|tensor|ddp)\b|{POSIX}|{TORCH}",
    "train": rf"ddpstream/(core|array|io|cuda|tensor|ddp|train)\b|{POSIX}|{TORCH}",
    "ddpstream": r"ddpstream/\w+\.hpp",
}

# The folders of a layer and its public headers, from the bottom up. None includes one above it.
FLOORS = {
    "core": [
        "index|error",
        "detail/base",
        "bytes|concepts|launch|normalization|origin|position|random|record|shard|tokens|vocabulary",
        "detail/order",
        "any_sequence|context|pass_through|window",
        "detail/groups",
        "detail/run",
        "epoch|from_shards|pipeline|rehearse|source",
        "stages/detail",
        "stage|stages",
    ],
    "table": [
        "columns|date_order|key",
        "detail/base",
        "options",
        "detail/time|time|time_span",
        "detail/spec",
        "detail/source",
        "detail/schema",
        "detail/decode",
        "detail/index",
        "detail/store",
        "block",
        "detail/batch",
        "impl|like|materialize|measure|parquet_rows|source|stored_value|summary|tokens",
    ],
}


def layer_of(header):
    return header.relative_to(INCLUDE).parts[0].removesuffix(".hpp")


def included(text):
    return re.findall(r'^\s*#\s*include\s*[<"]([^>"]+)', text, re.MULTILINE)


def floor_of(layer, name):
    floors = [re.match(rf"ddpstream/{layer}/({folders})\b", name) for folders in FLOORS[layer]]
    assert any(floors), f"{name} is in no folder"
    return next(number for number, match in enumerate(floors) if match)


def upward(layer, name, text):
    names = [other for other in included(text) if other.startswith(f"ddpstream/{layer}/")]
    floor = floor_of(layer, name)
    return [other for other in names if floor_of(layer, other) > floor]


def trespasses(layer, text):
    return [name for name in included(text) if not re.match(rf"[a-z_]+$|{ALLOWED[layer]}", name)]


def test_each_layer_includes_only_what_it_may():
    found = {path: trespasses(layer_of(path), path.read_text()) for path in HEADERS}
    assert len(found) > 100
    assert not {name: names for name, names in found.items() if names}


@pytest.mark.parametrize(
    ("layer", "name"),
    [
        ("core", "unistd.h"),
        ("core", "ddpstream/table.hpp"),
        ("table", "ATen/ATen.h"),
        ("tensor", "torch/csrc/distributed/c10d/Store.hpp"),
        ("array", "ATen/ATen.h"),
        ("ddp", "ddpstream/train/tally.hpp"),
        ("train", "arrow/api.h"),
    ],
)
def test_a_trespass_is_noticed(layer, name):
    assert trespasses(layer, f"#include <vector>\n#include <{name}>") == [name]


@pytest.mark.parametrize("layer", FLOORS)
def test_the_folders_of_a_layer_include_one_way(layer):
    headers = {str(p.relative_to(INCLUDE.parent)): p for p in (INCLUDE / layer).rglob("*.hpp")}
    found = {name: upward(layer, name, path.read_text()) for name, path in headers.items()}
    assert len(found) > 40
    assert not {name: names for name, names in found.items() if names}


def test_an_include_of_a_higher_folder_is_noticed():
    high, low = "ddpstream/core/detail/run/scan.hpp", "ddpstream/core/detail/order/plan.hpp"
    assert upward("core", low, f"#include <{high}>") == [high]
    assert upward("core", high, f"#include <{low}>") == []


def test_the_examples_use_only_the_public_api():
    private = r"(ds|ddpstream)::detail|ddpstream/(io/|\S*/(detail|impl)/)|\.(node|plan|block)\(\)"
    sources = list((ROOT / "examples").rglob("*.[ch]pp"))
    assert len(sources) > 20 and re.search(private, "pipeline.node()")
    assert not [path.name for path in sources if re.search(private, path.read_text())]


def test_every_body_is_in_the_compiled_library():
    listed = [name for path in INCLUDE.glob("compiled/*") for name in included(path.read_text())]
    bodies = [str(path.relative_to(INCLUDE.parent)) for path in INCLUDE.rglob("impl/*")]
    assert sorted(listed) == sorted(bodies)


def test_the_umbrella_header_adds_little_work_for_the_compiler(tmp_path):
    """GCC's allocation total is a deterministic proxy for its time. See DDPSTREAM_LAZY."""
    program = (ROOT / "benchmarks/compile_time/samples_ddpstream.cpp").read_text()

    def measure_megabytes(header):
        source = tmp_path / "program.cpp"
        source.write_text(program.replace("ddpstream.hpp", header))
        flags = ["-std=c++23", "-O2", "-ftime-report", f"-I{ROOT}/include", "-c", "-o", os.devnull]
        return int(re.search(r"TOTAL.* (\d+)M", run(CXX, *flags, source))[1])

    assert 1 < measure_megabytes("ddpstream.hpp") / measure_megabytes("core.hpp") <= 1.1


@pytest.mark.parametrize("core", [True, False], ids=["public-core", "the-rest"])
def test_each_header_compiles_alone(core):
    if not core and "DDPSTREAM_ALL_HEADERS" not in os.environ:
        pytest.skip("the other headers take minutes; set DDPSTREAM_ALL_HEADERS")
    command = [CXX, "-std=c++23", "-fsyntax-only", f"-I{ROOT}/include", "-xc++"]
    command += [] if core else WITH_TORCH
    public = {path for path in HEADERS if "detail" not in path.relative_to(INCLUDE).parts}
    chosen = {path for path in public if layer_of(path) in ("core", "array", "corpus")}
    headers = chosen if core else set(HEADERS) - chosen
    with ThreadPoolExecutor(2) as pool:
        assert len(list(pool.map(lambda path: run(*command, path), headers))) > 30
