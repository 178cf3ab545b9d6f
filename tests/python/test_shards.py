"""Sources that are read in place: their guarantees, their budget and their counts."""

import gc
import json
import os
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from contract import check_contract, steps_from
from programs import Job
from shard_files import KINDS, all_of, load_json, numbers_in, write_shards

import ddpstream as ds

COUNTS = [23, 0, 2, 15]


@pytest.mark.parametrize("kind", KINDS)
def test_the_contract(tmp_path, kind):
    numbers = numbers_in(write_shards(tmp_path, kind, COUNTS, lambda _: "x" * 4000), kind)
    assert all_of(numbers) == list(range(40))
    shuffled = numbers | ds.Shuffle(0, lanes=4)
    assert check_contract(shuffled) == list(range(40))
    assert all_of(shuffled, 0) != all_of(shuffled, 1)


@pytest.mark.parametrize("kind", KINDS)
def test_default_lanes_resume_on_ranks_that_do_not_divide_them(tmp_path, kind):
    folder = write_shards(tmp_path, kind, [30] * 10, lambda _: "x" * 4000)
    shuffled = numbers_in(folder, kind) | ds.Shuffle(0)
    position = (shuffled | ds.RankShard(0, 3) | ds.Batch(global_size=6)).position_of(0, 7)
    assert steps_from(shuffled, position, 5) == steps_from(shuffled, ds.Position(0), 3)[7:]


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_workers_get_every_kind_from_their_rank(tmp_path, start_method):
    mix = ds.Mix([numbers_in(write_shards(tmp_path, kind, COUNTS), kind) for kind in KINDS])
    workers = ds.WorkerShard(2, start_method=start_method)
    assert steps_from(mix, ds.Position(0), 1, workers) == steps_from(mix, ds.Position(0), 1)
    stream = mix | ds.RankShard(0, 1) | workers | ds.Filter(bool)
    assert sorted(stream.epoch(0)) == sorted([*range(1, 40)] * len(KINDS))


def test_only_the_rank_loads_and_each_shard_about_once():
    loads = []

    def load(shard):
        loads.append((shard, os.getpid()))
        return [(shard, i) for i in range(50)]

    shards = ds.from_shards(range(64), load, sizes=[50] * 64) | ds.Shuffle(0) | ds.RankShard(0, 1)
    batches = list((shards | ds.WorkerShard(3) | ds.Batch(16)).epoch(0))
    assert len({sample for batch in batches for sample in batch}) == 3200
    assert set(loads) == {(shard, os.getpid()) for shard in range(64)}
    assert len(loads) <= 1.2 * 64  # A worker that falls behind may need an evicted shard again.


@pytest.mark.parametrize("workers", [[], [ds.WorkerShard(2)]])
def test_an_exception_from_load_keeps_its_type_and_names_the_shard(workers):
    shards = ds.from_shards(["a.pt", "b.pt"], lambda name: {}[name], sizes=[9, 9])
    with pytest.raises(KeyError) as raised:
        steps_from(shards, ds.Position(0), 1, *workers)
    assert "ddpstream was loading a.pt" in str(raised.getrepr())


@pytest.mark.parametrize("loaded", [{"x": [1]}, (torch.ones(3), torch.ones(3)), "text", None])
def test_columns_are_no_samples(loaded):
    with pytest.raises(ds.Error, match="no list of samples"):
        ds.from_shards([0], lambda _: loaded).samples()


def test_counts_are_cached_for_the_same_files_and_function(tmp_path):
    paths, loads = sorted(write_shards(tmp_path, "json", [3, 4]).iterdir()), []

    def first(count):
        return lambda path: loads.append(path) or load_json(path)[:count]

    assert [ds.from_shards(paths, first(n)).samples() for n in (9, 9, 2)] == [7, 7, 4]
    assert len(loads) == 4
    paths[0].write_text("[]")
    assert ds.from_shards(paths, first(9)).samples() == 4


def test_ranks_share_the_counting(tmp_path):
    for shard in range(32):
        with open(tmp_path / f"{shard}.bin", "wb") as file:
            file.truncate(16 << 20)
    code = (
        "import time, ddpstream as ds\n"
        "load = lambda path: (print(path), time.sleep(0.1))\n"
        "assert ds.from_shards('*.bin', load, threads=1, prepared='../counts').samples() == 64"
    )
    jobs = [Job(sys.executable, "-c", code, cwd=tmp_path) for _ in range(3)]
    counted = [path for job in jobs for path in job.finish().out.split()]
    assert sorted(counted) == sorted(f"{shard}.bin" for shard in range(32))


@pytest.mark.parametrize("kind", KINDS)
def test_a_state_follows_moved_shards_and_refuses_others(tmp_path, kind):
    def batches(folder):
        return numbers_in(folder, kind) | ds.Shuffle(0) | ds.RankShard(0, 1) | ds.Batch(8)

    position = batches(write_shards(tmp_path / "a", kind, COUNTS)).position_of(0, 2)
    rest = list(batches(tmp_path / "a").resume(position))
    assert list(batches((tmp_path / "a").rename(tmp_path / "b")).resume(position)) == rest
    with pytest.raises(ds.Error, match="data"):
        batches(write_shards(tmp_path / "c", kind, COUNTS[::-1])).resume(position)


@pytest.mark.parametrize("kind", KINDS)
def test_a_shard_that_changes_is_an_error_that_names_it(tmp_path, kind):
    numbers = numbers_in(write_shards(tmp_path, kind, [5, 5]), kind)
    assert numbers.samples() == 10
    write_shards(tmp_path / "new", kind, [5, 30])
    (tmp_path / f"new/0001.{kind}").replace(tmp_path / f"0001.{kind}")
    with pytest.raises(ds.Error, match=rf"0001\.{kind}.*changed"):
        all_of(numbers)
    assert len(all_of(numbers_in(tmp_path, kind))) == 35


@pytest.mark.parametrize("kind", KINDS[:4])
@pytest.mark.parametrize("kept", [0.3, 0.5, 0.7])
def test_a_truncated_shard_is_an_error_that_names_it(tmp_path, kind, kept):
    path = write_shards(tmp_path, kind, [5, 40], lambda n: str(7**n)) / f"0001.{kind}"
    os.truncate(path, int(path.stat().st_size * kept))
    with pytest.raises(ds.Error, match=rf"0001\.{kind}.*truncated"):
        numbers_in(tmp_path, kind).samples()


@pytest.mark.parametrize(("each", "size"), [(20, 10), (100, 3000), (12, 60_000)])
@pytest.mark.parametrize("world", [1, 2])
def test_sorted_shards_are_mixed(tmp_path, each, size, world):
    folder = write_shards(tmp_path, "tar", [5 * each] * 20, lambda _: "x" * size)
    batches = numbers_in(folder, "tar") | ds.Shuffle(0) | ds.RankShard(0, world) | ds.Batch(256)
    full = [batch for batch in batches.epoch(0) if len(batch) == 256]
    assert min(len({n // each for n in batch}) for batch in full) >= 45


PEAK = r"""
import re, sys, ddpstream as ds
from shard_files import numbers_in
def used(): return int(re.search(r"RssAnon:\s*(\d+)", open("/proc/self/status").read())[1]) >> 10
numbers = numbers_in(sys.argv[1], sys.argv[2], memory=sys.argv[3], threads=2) | ds.Shuffle(0)
batches = numbers | ds.RankShard(0, 1) | ds.Batch(16)
batches.steps()
before = used()
print(max(used() for epoch in range(2) for _ in batches.epoch(epoch)) - before)
"""


@pytest.mark.parametrize("kind", ["tar", "jsonl.zst", "parquet"])
def test_ten_times_the_shards_take_no_more_memory(tmp_path, kind):
    def peak(shards):
        folder = write_shards(tmp_path / f"{shards}", kind, [50], lambda n: f"{n:8}" * 2500, 50)
        for shard in range(1, shards):
            os.link(folder / f"0000.{kind}", folder / f"{shard:04}.{kind}")
        env = {"MALLOC_MMAP_THRESHOLD_": "16384"}  # So that glibc keeps nothing that is freed.
        job = Job(
            sys.executable, "-c", PEAK, folder, kind, "40M", env=env, cwd=Path(__file__).parent
        )
        return int(job.finish().out)

    few, many = peak(80), peak(800)
    assert many <= min(few, 40) + 12, (few, many)  # The index comes on top.


@pytest.mark.parametrize("kind", ["tar.gz", "jsonl.zst", "parquet"])
def test_a_block_beyond_the_budget_goes_through_a_temporary_file(tmp_path, kind):
    folder = write_shards(tmp_path, kind, [300, 300], lambda n: f"{n:8}" * 5000, 300)
    small, large = (numbers_in(folder, kind, memory=m) | ds.Shuffle(0) for m in ("3M", "1G"))
    assert all_of(small) == all_of(large)
    with pytest.raises(ds.Error, match="need a memory of 2M, and it is 1M"):
        all_of(numbers_in(folder, kind, memory="1M") | ds.Shuffle(0))


def test_an_abandoned_epoch_and_a_copy_of_the_pipeline(tmp_path):
    numbers = numbers_in(write_shards(tmp_path, "json", [9] * 40), "json") | ds.Shuffle(0)
    gc.collect()
    threads = len(os.listdir("/proc/self/task"))
    next((numbers | ds.RankShard(0, 1) | ds.Batch(4)).epoch(0))
    assert len(os.listdir("/proc/self/task")) <= threads
    assert all_of(pickle.loads(pickle.dumps(numbers))) == all_of(numbers)


def test_documents_from_compressed_lines_are_packed(tmp_path):
    write_shards(tmp_path, "jsonl.gz", COUNTS)
    tokens = ds.lines(tmp_path / "*.gz") | ds.Map(lambda line: [json.loads(line)["n"] + 1] * 3)
    rows = all_of(tokens | ds.Pack(8) | ds.Shuffle(0))
    assert np.bincount(np.concatenate([row.tokens for row in rows]))[1:].tolist() == [3] * 40


def test_a_function_may_change_the_samples_that_were_loaded():
    def add(sample):
        sample["x"][0] += 1
        return int(sample["x"][0])

    samples = ds.from_shards([10, 20], lambda n: [{"x": np.array([n])}]) | ds.Map(add)
    assert [all_of(samples, epoch) for epoch in range(3)] == [[11, 21]] * 3


def test_a_size_of_zero_is_checked():
    with pytest.raises(ds.Error, match="has 1 samples, and 0 were expected"):
        ds.from_shards([1, 2], lambda n: [n], sizes=[1, 0]).samples()


def test_an_unknown_option_is_named():
    with pytest.raises(ds.Error, match="memroy= is no option"):
        ds.tar("a.tar", memroy="1G")
