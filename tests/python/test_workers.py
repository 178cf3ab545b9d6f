"""Worker processes read what their rank opened, and deliver it or fail."""

import gc
import multiprocessing
import os
import sys
import threading

import numpy as np
import pandas as pd
import pytest
import torch
from programs import Job
from s3 import Proxy

import ddpstream as ds


def values(samples, start_method=None):
    workers = ds.WorkerShard(2, start_method=start_method)
    loader = ds.Loader(samples | ds.RankShard(0, 1) | ds.Batch(8) | workers)
    return lambda: [sample for batch in loader for sample in batch]


def write(path, first, kind="b"):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame({"x": range(first, first + 20), "kind": kind}).to_parquet(path)


def cells(row):
    return int(row.x[0]), int(row.x[1]), int(row.cat[0])


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_files_that_are_added_are_not_read(start_method, tmp_path):
    write(tmp_path / "table/month=2/0.parquet", 0)
    (tmp_path / "b.txt").write_text("old\n")
    table = ds.parquet(tmp_path / "table", features=["x", "month", "kind"], categorical="kind")
    read = values(ds.Mix([table | ds.Map(cells), ds.lines(tmp_path / "*.txt")]), start_method)
    before = set(read())
    write(tmp_path / "table/month=1/0.parquet", 20, kind="a")
    (tmp_path / "a.txt").write_text("new\n")
    assert set(read()) == before == {"old", *((x, 2, 1) for x in range(20))}


def test_the_workers_of_a_stream_read_their_ranks_files_too(tmp_path):
    write(tmp_path / "1.parquet", 0)
    rows = ds.parquet(tmp_path, features="x") | ds.RankShard(0, 1) | ds.WorkerShard(2)
    loader = ds.Loader(rows | ds.FlatMap(lambda row: row.x.tolist()) | ds.Batch(99))
    assert list(loader) == [list(range(20))]
    write(tmp_path / "0.parquet", 20)
    assert list(loader) == [list(range(20))]


@pytest.mark.parametrize("change", [os.remove, lambda path: write(path, 50)])
def test_a_file_that_has_gone_or_changed_is_named(change, tmp_path):
    write(tmp_path / "0.parquet", 0)
    write(tmp_path / "1.parquet", 20)
    read = values(ds.parquet(tmp_path, features="x") | ds.Map(lambda row: row.key))
    assert len(read()) == 40
    change(tmp_path / "1.parquet")
    with pytest.raises(ds.Error, match=r"1\.parquet: the file has (gone|changed)"):
        read()


def test_workers_do_not_list_a_bucket_and_name_an_object_that_has_changed(
    s3, tmp_path, monkeypatch
):
    write(tmp_path / "0.parquet", 0)
    uri = s3.upload(tmp_path, "workers")
    with Proxy(s3) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.env["AWS_ENDPOINT_URL"])
        rows = ds.parquet(uri, features="x")
        assert rows.samples() == 20
        proxy.refuses = lambda _method, path, _times: "list-type" in path
        read = values(rows | ds.Map(lambda row: int(row.x[0])))
        assert read() == list(range(20))
        write(tmp_path / "0.parquet", 50)
        s3.upload(tmp_path, "workers")
        with pytest.raises(ds.Error, match=r"workers/0\.parquet: the file has changed"):
            read()


@pytest.mark.parametrize(
    "make",
    [
        lambda samples: samples | ds.Map(lambda _: threading.Lock()),
        lambda samples: samples | ds.FlatMap(lambda _: [threading.Lock()]),  # It goes to a worker.
    ],
)
def test_a_sample_that_cannot_be_sent_is_an_error(make):
    with pytest.raises(ds.Error, match=r"cannot be sent .*cannot pickle '_thread\.lock'"):
        values(make(ds.source(range(9))))()


def test_an_exception_that_cannot_be_sent_arrives_by_name():
    class LocalError(Exception):
        pass

    def fail(_):
        raise LocalError("no such sample")

    with pytest.raises(RuntimeError, match="LocalError: no such sample"):
        values(ds.source(range(9)) | ds.Map(fail))()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("size", [3, 50_000])
def test_tensors_and_views_arrive_as_they_were(size, dtype):
    whole = torch.randn(40, size).to(dtype)
    read = values(ds.source(range(8)) | ds.Map(lambda _: [*whole]))
    assert all(torch.stack(sample).equal(whole) for sample in read())


def test_a_batch_of_many_tensors_needs_few_descriptors():
    code = """import resource, torch, ddpstream as ds
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
samples = ds.source(range(1024)) | ds.Map(lambda i: (torch.ones(20_000), torch.ones(1)))
print(sum(map(len, ds.Loader(samples | ds.RankShard() | ds.Batch(256) | ds.WorkerShard(2)))))"""
    assert Job(sys.executable, "-c", code).finish().out == "1024\n"


def test_full_shared_memory_is_an_error(monkeypatch):
    def no_room(*_):
        raise RuntimeError("unable to allocate shared memory(shm): No space left on device")

    monkeypatch.setattr(torch.UntypedStorage, "_share_fd_cpu_", no_room)
    with pytest.raises(ds.Error, match=r"No space left.*--shm-size"):
        values(ds.source(range(9)) | ds.Map(lambda _: torch.ones(50_000)))()


def test_bucket_notices_a_length_that_changes():
    crops = ds.source(range(99)) | ds.Map(lambda i: [i] * int(torch.randint(1, 99, ())))
    with pytest.raises(ds.Error, match="ahead of Bucket, draw random numbers with RandomMap"):
        values(crops | ds.Bucket())()


def with_process(n, random):
    return n, random.below(1000), os.getpid()


KINDS_OF_WORK = {
    "indexed": lambda workers: (
        ds.source(range(40))
        | ds.Shuffle(0)
        | ds.RankShard()
        | workers
        | ds.RandomMap(0, with_process)
        | ds.Batch(4)
    ),
    "stream": lambda workers: (
        ds.source(range(40))
        | ds.Shuffle(0)
        | ds.RankShard()
        | workers
        | ds.Filter(bool)
        | ds.RandomMap(0, with_process)
        | ds.Batch(4)
    ),
    "batches": lambda workers: (
        ds.from_factory(lambda e: range(e, e + 40))
        | ds.RankShard()
        | ds.Batch(4)
        | workers
        | ds.RandomMap(0, lambda batch, random: [with_process(n, random) for n in batch])
    ),
}


@pytest.mark.parametrize("kind", KINDS_OF_WORK)
@pytest.mark.parametrize("option", ["persistent", "threads"])
def test_other_kinds_of_worker_give_the_same_batches(kind, option):
    def run(loader):
        passes = [list(loader), [next(iter(loader))], list(loader)]
        loader.set_epoch(7)
        next(iter(loader))
        loader.load_state_dict(loader.state_dict())
        samples = [sample for own in (*passes, loader) for batch in own for sample in batch]
        return [sample[:2] for sample in samples], {sample[2] for sample in samples}

    expected, _ = run(ds.Loader(KINDS_OF_WORK[kind](ds.WorkerShard(2))))
    found, processes = run(ds.Loader(KINDS_OF_WORK[kind](ds.WorkerShard(2, **{option: True}))))
    assert found == expected
    assert processes == {os.getpid()} if option == "threads" else len(processes) == 2
    gc.collect()
    assert not [child for child in multiprocessing.active_children() if child.pid in processes]


def test_persistent_workers_serve_one_pass_at_a_time_and_draw_anew():
    numbers = ds.source(range(8)) | ds.Map(lambda n: (n, float(np.random.rand())))
    batches = numbers | ds.RankShard() | ds.WorkerShard(2, persistent=True) | ds.Batch(2)
    first, second = list(batches.epoch(0)), list(batches.epoch(1))
    assert len({draw for batch in first + second for _, draw in batch}) == 16
    assert list(zip(batches.epoch(0), batches.epoch(1), strict=True)) == list(
        zip(first, second, strict=True)
    )


def test_threads_overlap_and_pass_an_exception_on():
    meeting = threading.Barrier(3, timeout=20)
    numbers = ds.source(range(3)) | ds.RankShard() | ds.WorkerShard(3, threads=True)
    assert sorted(
        n for [n] in (numbers | ds.Map(lambda _: meeting.wait()) | ds.Batch(1)).epoch(0)
    ) == [0, 1, 2]
    with pytest.raises(ZeroDivisionError, match="given sample 0"):
        list((numbers | ds.Map(lambda n: 1 // n) | ds.Batch(1)).epoch(0))
