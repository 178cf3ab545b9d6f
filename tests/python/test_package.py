"""The package's layout, and the types that a program sees."""

import ast
import graphlib
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import ddpstream

PACKAGE = Path(ddpstream.__file__).parent


def imports(source, package):
    """The package's own modules that a module imports, also in functions and for annotations."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from [base] if node.module else (f"{base}.{name.name}" for name in node.names)


def graph_of(sources):
    return {name: set(imports(text, name.rpartition(".")[0])) for name, text in sources.items()}


def test_neither_modules_nor_folders_import_in_a_cycle():
    files = {
        file: file.relative_to(PACKAGE.parent).with_suffix("") for file in PACKAGE.rglob("*.py")
    }
    modules = graph_of({".".join(name.parts): file.read_text() for file, name in files.items()})
    folders = {}
    for module, needed in modules.items():
        own = module.split(".")[1]
        folders.setdefault(own, set()).update({name.split(".")[1] for name in needed} - {own})
    assert "_pipeline" in folders["_stages"]
    for graph in (modules, folders):
        graphlib.TopologicalSorter(graph).prepare()


def test_a_cycle_is_noticed():
    graph = graph_of({"p.a": "from . import b", "p.b": "def f():\n from .a import g"})
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(graph).prepare()


PROGRAM = """
from typing import Any, assert_type
from numpy.typing import NDArray
from torch import Tensor
import ddpstream as ds

by_user, shard, batch = ds.GroupBy("user", order_by="day"), ds.RankShard(), ds.Batch(8)
windows = ds.parquet("t", label="y") | by_user | ds.SlidingWindow(4) | ds.Shuffle(0) | shard | batch
for one in ds.Loader(windows | ds.ToTensor() | ds.ToDevice("cpu")):
    assert_type(one, ds.WindowBatch[Tensor])
    assert_type(one.x, Tensor)
    one.mask  # type: ignore[attr-defined]
roles = ds.csv("t", labels=["y"]) | by_user | ds.SlidingWindow(4) | ds.SplitByKey(0.1).train()
assert_type(next((roles | shard | batch | ds.ToArrays()).epoch(0)), ds.ColumnBatch[NDArray[Any]])
assert_type(ds.table("t") | shard | batch | ds.ToTensor(), ds.Pipeline[ds.RecordBatch[Tensor]])
packed = ds.tokens("t") | ds.Pack(8) | shard | batch | ds.ToTensor()
assert_type(packed, ds.Pipeline[ds.PackedBatch[Tensor]])
assert_type(ds.lines("t") | ds.Map(len) | ds.Take(3) | batch, ds.Pipeline[list[int]])
assert_type(windows | ds.ToTensor(collate=len), ds.Pipeline[int])
assert_type(ds.Loader(windows).pipeline.position_of(0, 1).consumed, int)
either: ds.Loader = ds.Loader(windows)
"""


def test_a_type_checker_knows_the_batches(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "program.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout
