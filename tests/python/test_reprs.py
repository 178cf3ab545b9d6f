"""Objects say what they are, and every public name has a docstring."""

import datetime as dt
import inspect
import pickle
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import ddpstream as ds


@pytest.mark.parametrize(
    "code",
    [
        "ds.source(range(0, 9)) | ds.Shuffle(0) | ds.RankShard() | ds.Batch(4) | ds.ToTensor()",
        "ds.parquet('a', label='y') | ds.GroupBy('k', order_by='t') | ds.SlidingWindow(7)",
        "ds.csv(['a.csv', 'b.csv'], hashed={'id': 16}) | ds.SplitByKey(0.2, 'id').valid()",
        "ds.Mix({'a': (ds.lines('a') | ds.Map(len), 0.7), 'b': (ds.tar('b'), 0.3)}, samples=9)",
        "ds.tokens('a', eos=0) | ds.Pack(8, cut=True) | ds.RankShard(0, 2, ds.Contiguous())",
        "ds.from_shards(['a'], sorted) | ds.Map(int, skip=(OSError,)) | ds.Materialize('b')",
        "ds.Loader(ds.source([1, 2]) | ds.Replicated() | ds.Batch(global_size=2), fill=True)",
        "ds.SplitByTime(datetime.date(2024, 3, 1)).train()",
        "ds.WorkerShard(2, persistent=True)",
    ],
)
def test_a_repr_is_the_code_that_made_it(code):
    made = eval(code, {"ds": ds, "datetime": dt})
    assert repr(made) == repr(pickle.loads(pickle.dumps(made))) == code


def test_a_long_pipeline_has_a_line_for_each_stage_and_runs_as_it_is_printed():
    samples = ds.source(range(99)) | ds.Shuffle(1) | ds.Take(50) | ds.Map(float)
    batches = samples | ds.RankShard(1, 2) | ds.Batch(7, drop_last=True)
    assert repr(batches).splitlines()[:2] == ["(ds.source(range(0, 99))", " | ds.Shuffle(1)"]
    assert list(eval(repr(batches)).epoch(0)) == list(batches.epoch(0))


def test_a_repr_has_no_data_and_no_credentials():
    class Huge(list):
        def __repr__(self):
            raise AssertionError

    assert repr(ds.source(Huge([1]))) == "ds.source(<Huge>)"
    assert repr(ds.source([*range(10**6)])) == "ds.source([0, 1, 2, 3, 4, 5, 6, 7, ...])"
    assert repr(ds.table(pd.DataFrame({"a": [1]}))) == "ds.table(<DataFrame>)"
    assert repr(ds.lines(Path("a.txt"))) == "ds.lines('a.txt')"
    assert repr(ds.Map(partial(print, "secret"))) == "ds.Map(partial(print, ...))"
    assert repr(ds.Filter(lambda _: True)) == "ds.Filter(<lambda>)"
    remote = ds.tar("s3://key:secret@bucket/a.tar?token=secret", storage_options={"key": "secret"})
    assert repr(remote) == "ds.tar('s3://...@bucket/a.tar?...', storage_options=...)"


def test_a_stage_of_ones_own_shows_under_its_name():
    class Train(ds.Stage):
        def __init__(self, size):
            self.size = size

        def attach(self, pipeline):
            return pipeline | ds.RankShard() | ds.Batch(self.size)

    assert repr(ds.source([1]) | Train(size=2)) == "ds.source([1]) | Train(size=2)"


def test_epochs_batches_and_summaries():
    packed = ds.source([[1, 2, 3], [4]] * 4) | ds.Pack(4) | ds.RankShard(1, 2) | ds.Batch(2)
    epoch = (packed | ds.ToArrays()).epoch(3)
    assert repr(next(epoch)) == "PackedBatch(tokens=[2, 4], max_seqlen=3)"
    assert repr(epoch) == "<Epoch 3 of rank 1 of 2, after 1 step>"
    assert repr(epoch.position()) == "<Position: epoch 3, consumed 4>"
    assert repr(next(packed.epoch(0))[0]) == "<PackedRow of 4 tokens, with documents of [3, 1]>"

    rows = ds.table(pd.DataFrame({"c": [*"abb"], "y": 1.0}), label="y", categorical=["c"])
    [batch] = (rows | ds.RankShard() | ds.Batch(3) | ds.ToArrays()).epoch(0)
    assert repr(batch) == "RecordBatch(cat=[3, 1], y=[3, 1], y_mask=[3, 1], weight=[3])"
    assert repr(ds.columns_of(rows).vocabulary) == "<Vocabulary with the sizes {'c': 3}>"
    assert repr(ds.summarize(rows)).startswith("TableSummary(features=['c'], files=1, rows=3,")


def is_documented(thing):
    """Dataclasses and nanobind put a signature where there is no docstring."""
    lines = (thing.__doc__ or "").splitlines()
    return any(line.endswith(".") for line in lines)


def test_every_public_name_has_a_docstring():
    things = {name: getattr(ds, name) for name in ds.__all__}
    for name, kind in list(things.items()):
        owners = [one for one in getattr(kind, "__mro__", ()) if "ddpstream" in one.__module__]
        for owner in owners:  # A base's docstring counts for an override.
            for member, value in vars(owner).items():
                is_code = callable(value) or isinstance(value, property)
                if is_code and not member.startswith("_") and not inspect.isclass(value):
                    things[f"{name}.{member}"] = value
    assert len(things) > 120 and not is_documented(lambda: None)
    assert [name for name, thing in things.items() if not is_documented(thing)] == []


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("[1, 2] | ds.Shuffle(0)", r"write ds.source\(samples\) \| ds.Shuffle\(0\)"),
        ("ds.summarize(ds.Loader(batches))", "a Loader has its .pipeline"),
        ("ds.parquet('a', lable='y')", "did you mean label"),
        ("ds.parquet('a', nulls='drop')", "expected one of 'error', 'skip'"),
        ("ds.source([1]) | ds.SplitByKey(20, int).train()", "between 0 and 1, not 20"),
        ("next((batches | ds.ToTensor()).epoch(0))", "check that each Map returns a value"),
    ],
)
def test_a_beginners_mistake_names_the_way_out(code, message):
    batches = ds.source([1]) | ds.Map(lambda _: None) | ds.RankShard() | ds.Batch(1)
    with pytest.raises(ds.Error, match=message):
        eval(code, {"ds": ds, "batches": batches})
