"""Stages that run once for a whole job."""

import datetime as dt
import gzip
import os
import pickle
import shutil
import sys
import uuid
from collections import Counter, namedtuple
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from contract import check_contract, steps_from
from materialize_job import SIZE
from programs import Job
from s3 import BUCKET
from shard_files import all_of

import ddpstream as ds

HERE = Path(__file__).parent


def document(n):
    if n % 50 == 7:
        raise OSError("truncated")
    return [n] * (n % 4 + 1)


def first_token(sample):
    return sample[0]


def documents(folder, size=600, function=document, **options):
    good = ds.source(range(size)) | ds.Map(function, skip=OSError) | ds.Filter(first_token)
    return good | ds.Materialize(folder, **options)


KEPT = [n for n in range(1, 600) if n % 50 != 7]


def test_the_contract_alone_and_composed(tmp_path):
    numbers = (
        ds.source(range(12))
        | ds.FlatMap(lambda n: range(10 * n, 10 * n + n % 5))
        | ds.Materialize(tmp_path / "a")
    )
    expected = [10 * n + i for n in range(12) for i in range(n % 5)]
    assert check_contract(numbers) == check_contract(numbers | ds.Shuffle(0, lanes=4)) == expected
    assert check_contract(ds.Mix({"a": numbers, "b": [-1, -2]}, lanes=4)) == [-2, -1, *expected]
    again = numbers | ds.Map(lambda n: [n + 1] * (n % 3 + 1)) | ds.Materialize(tmp_path / "b")
    assert check_contract(
        again | ds.Shuffle(0, lanes=4) | ds.Bucket(pool=9) | ds.Map(first_token)
    ) == [n + 1 for n in expected]
    rows = again | ds.Pack(4) | ds.Shuffle(0, lanes=4) | ds.Map(lambda row: int(row.tokens.sum()))
    assert sum(check_contract(rows)) == sum((n + 1) * (n % 3 + 1) for n in expected)


def test_it_is_plain_parquet_with_lengths(tmp_path):
    assert all_of(documents(tmp_path)) == [document(n) for n in KEPT]
    assert pq.read_table(tmp_path).to_pylist() == [
        {"sample": document(n), "length": n % 4 + 1} for n in KEPT
    ]
    assert ds.summarize(documents(tmp_path)) == ds.MaterializeSummary(len(KEPT), 12)


def test_a_stored_folder_of_format_1(tmp_path):
    folder = shutil.copytree(HERE / "stored/materialized-1", tmp_path / "copy")
    calls = []
    stored = documents(folder, function=lambda n: calls.append(n) or document(n))
    assert all_of(stored) == [document(n) for n in KEPT] and len(calls) < 30


def test_pack_and_bucket_plan_without_reading_a_sample(tmp_path, monkeypatch):
    stored = documents(tmp_path)
    stored.samples()
    monkeypatch.setattr(stored._node.access, "read", None)
    assert (stored | ds.Pack(16)).samples() in range(92, 96)
    [[longest]] = (stored | ds.Bucket() | ds.RankShard(0, 1) | ds.Batch(1)).origins(0, 0)
    assert (Path(longest.file).name, longest.index) == ("part-00000.parquet", 2)


SAMPLES = [
    {
        "a": 1,
        "b": [0.5, None],
        "c": {"text": "é\0", "bytes": b"\xff", "flag": True},
        "d": [],
        "e": None,
    },
    [[1, 2], [], [-(2**63)]],
    (1, "two", (3.0,)),
    ds.Row(x=1),
    np.arange(6, dtype=np.uint16).reshape(2, 3).T,
    np.float32(0.1),
    np.zeros((0, 2)),
    ds.Document([1, 2]),
    torch.arange(6, dtype=torch.bfloat16).view(2, 3).T,
    torch.tensor(True),
    {"input_ids": np.arange(3), "image": torch.ones(2, 2)},
]


@pytest.mark.parametrize("sample", SAMPLES, ids=range(len(SAMPLES)))
def test_a_sample_comes_back_as_it_went_in(tmp_path, sample):
    stored = ds.source(range(3)) | ds.Map(lambda _: sample) | ds.Materialize(tmp_path)
    assert [(type(one), repr(one)) for one in all_of(stored)] == [(type(sample), repr(sample))] * 3


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([{1}], "this set"),
        ([2**64], "this int"),
        ([dt.date.min], "this date"),
        ([namedtuple("Pair", "x y")(1, 2)], "this Pair"),
        ([np.array([None])], "this ndarray"),
        ([{1: 2}], "as text"),
        (["\udc80"], "as text"),
        ([{"__type__": "Row"}], "no key __type__"),
        ([{}], "is empty"),
        (
            [{"x": [1]}, {"x": [0.5]}],
            r'sample\["x"\]\[i\], which is a whole number in one place and a float',
        ),
        ([{"x": 1}, {"y": 1}], "the same keys"),
    ],
)
def test_what_would_not_come_back_is_refused(tmp_path, samples, message):
    with pytest.raises(ds.Error, match=message):
        (ds.source(samples) | ds.Materialize(tmp_path)).samples()
    assert not list(tmp_path.glob("part-*"))


def test_large_samples_make_several_row_groups(tmp_path):
    stored = ds.source(range(40)) | ds.Map(lambda n: bytes([n]) * 2**19) | ds.Materialize(tmp_path)
    assert [(one[0], len(one)) for one in all_of(stored)] == [(n, 2**19) for n in range(40)]
    assert pq.read_metadata(tmp_path / "part-00000.parquet").num_row_groups == 3


def test_a_folder_of_anything_else_is_refused(tmp_path):
    documents(tmp_path / "a").samples()
    with pytest.raises(ds.Error, match="other samples here"):
        documents(tmp_path / "a", function=lambda n: [n + 1]).samples()
    for other in (documents(tmp_path / "a", 601), documents(tmp_path / "a", version=2)):
        with pytest.raises(ds.Error, match="another source or version"):
            other.samples()
    with pytest.raises(ds.Error, match="has other files"):
        documents(tmp_path).samples()


def test_a_version_stands_for_a_function_that_is_not_deterministic(tmp_path):
    def stored():
        return all_of(documents(tmp_path, function=lambda _: [uuid.uuid4().hex], version="v1"))

    assert stored() == stored()


def test_what_differs_between_epochs_or_ranks_is_refused():
    numbers = ds.source(range(9))
    for stage in (ds.Shuffle(0), ds.RandomMap(0, max), ds.RankShard()):
        with pytest.raises(ds.Error, match="after it"):
            numbers | stage | ds.Materialize("unused")
    with pytest.raises(ds.Error, match="an indexed source"):
        ds.source(iter([])) | ds.Materialize("unused")


def test_an_empty_result_and_a_stream_further_up(tmp_path):
    assert all_of(documents(tmp_path / "none", 1)) == []
    groups = ds.source(range(900)) | ds.Filter(bool) | ds.GroupBy(lambda n: n % 300)
    assert (
        all_of(
            groups | ds.Map(lambda group: len(group.rows)) | ds.Materialize(tmp_path / "g")
        ).count(3)
        == 299
    )


@pytest.mark.parametrize(
    "options", [{"start_method": "spawn"}, {"persistent": True}, {"threads": True}]
)
def test_each_kind_of_worker_builds_and_reads_it(tmp_path, options):
    stored = documents(tmp_path) | ds.Bucket() | ds.Map(first_token)
    steps = steps_from(stored, ds.Position(), 1, ds.WorkerShard(2, **options))
    assert sorted(n for step in steps for n in step) == KEPT
    assert all_of(pickle.loads(pickle.dumps(stored))) == all_of(stored)


@pytest.fixture(params=["folder", "s3"])
def start(request, tmp_path):
    """Starts a rank. Its calls of the function go into tmp_path/log."""
    env = request.getfixturevalue("s3").env if request.param == "s3" else {}
    place = f"s3://{BUCKET}/{uuid.uuid4()}" if env else tmp_path / "stored"
    return lambda *more: Job(
        sys.executable, HERE / "materialize_job.py", place, tmp_path / "log", *more, env=env
    )


@pytest.mark.parametrize(("ranks", "workers"), [(4, 0), (1, 3)])
def test_ranks_and_workers_share_the_work(start, tmp_path, ranks, workers):
    for job in [start(workers) for _ in range(ranks)]:
        job.finish()
    calls = Counter((tmp_path / "log").read_text().split())
    assert SIZE <= calls.total() <= 1.15 * SIZE
    assert max(calls.values()) < 0.75 * SIZE


def test_a_killed_rank_loses_only_the_part_that_it_was_making(start, tmp_path):
    start(0, 5000).finish(-9)
    for job in [start(0), start(0)]:
        job.finish()
    assert len((tmp_path / "log").read_text().split()) <= 1.15 * SIZE


def test_a_job_that_stops_for_its_failures_keeps_none_of_them(tmp_path):
    def stored(function):
        return (
            ds.source(range(20_000))
            | ds.Map(function, skip=OSError)
            | ds.Materialize(tmp_path, version=1)
        )

    for _ in range(20):  # A job that requeues itself never gets past the limit.
        with pytest.raises(ds.Error, match="max_skipped"):
            stored(document).samples()
    assert ds.summarize(stored(lambda n: [n])) == ds.MaterializeSummary(20_000, 0)


def test_a_folder_that_is_read_only(tmp_path):
    documents(tmp_path / "stored").samples()
    (tmp_path / "stored").chmod(0o555)
    shutil.rmtree(tmp_path / "stored/_index", ignore_errors=True)
    for path in (tmp_path / "stored").rglob("*"):
        path.chmod(0o555)
    code = "from test_materialize import *\n"
    code += "print((documents(sys.argv[1]) | ds.Pack(16)).samples())"
    as_user = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    env = {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert (
        int(Job(*as_user, sys.executable, "-c", code, tmp_path / "stored", env=env).finish().out)
        > 90
    )


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_workers_build_it_from_shards_that_their_rank_loads(tmp_path, start_method):
    (tmp_path / "a.gz").write_bytes(gzip.compress("".join(f"{n}\n" for n in range(900)).encode()))
    stored = ds.lines(tmp_path / "a.gz") | ds.Map(int) | ds.Materialize(tmp_path / "stored")
    workers = ds.WorkerShard(2, start_method=start_method)
    assert list((stored | ds.RankShard() | ds.Batch(900) | workers).epoch(0)) == [[*range(900)]]
