"""Every stage over Python's samples. The orders are those that the C++ tests and manual pin."""

import itertools
import os
import pickle
from operator import itemgetter

import datasets
import numpy as np
import pandas as pd
import pytest
import torch
from datasets.distributed import split_dataset_by_node

import ddpstream as ds

ALONE = ds.RankShard(0, 1)
ROWS = [
    (1, 2, 12),
    (2, 1, 21),
    (1, 1, 11),
    (1, 4, 14),
    (2, 2, 22),
    (1, 3, 13),
    (2, 3, 23),
    (1, 5, 15),
]
USER, DAY = itemgetter(0), itemgetter(1)
VALUES = ds.Map(lambda group: [row[2] for row in group.rows])


def numbers(count):
    return ds.source(range(count))


def stream(count):
    return ds.from_factory(lambda: iter(range(count)))


def alone(pipeline, epoch=0):
    return list((pipeline | ALONE).epoch(epoch))


def test_the_golden_orders_of_the_core():
    assert alone(numbers(12) | ds.Shuffle(42)) == [8, 0, 10, 7, 1, 2, 9, 5, 6, 4, 11, 3]
    assert alone(numbers(12) | ds.Shuffle(42), 1) == [7, 6, 9, 11, 0, 10, 1, 8, 4, 5, 3, 2]
    assert alone(numbers(10**9) | ds.Shuffle(42) | ds.Take(2)) == [795428452, 274545789]
    assert alone(numbers(12) | ds.ShuffleBuffer(42, 4)) == [0, 3, 1, 5, 7, 2, 9, 8, 11, 4, 6, 10]
    assert alone(numbers(4) | ds.RandomMap(42, lambda _, r: r.below(100))) == [12, 21, 58, 39]

    def name(n):
        return f"user {n}", np.int32(n)

    assert list((numbers(12) | ds.RankShard(0, 3, ds.ByKey(name))).epoch(0)) == [0, 1, 8, 9]
    assert alone(numbers(12) | ds.SplitByKey(0.3, name).valid()) == [3, 6, 10]


def test_groups_windows_and_splits():
    users = ds.source(ROWS) | ds.GroupBy(USER, order_by=DAY)
    assert alone(users | VALUES) == [[11, 12, 13, 14, 15], [21, 22, 23]]
    assert alone(ds.source(ROWS) | ds.GroupBy(USER) | VALUES) == [
        [12, 11, 14, 13, 15],
        [21, 22, 23],
    ]
    adjacent = ds.source(sorted(ROWS)) | ds.GroupBy(USER, order_by=DAY, adjacent=True)
    for groups in (users, adjacent):
        windows = groups | ds.SlidingWindow(2)
        assert windows.indexed == groups.indexed
        assert alone(windows)[-1] == ds.Window([ROWS[1], ROWS[4]], [ROWS[6]], 2, 2, 3)
        assert alone(windows | ds.SplitByKey(0.5, seed=3).valid() | VALUES) == [[21, 22]]
        assert alone(windows | ds.SplitByTime(5).valid() | VALUES) == [[13, 14]]

    gapped = ds.source(ROWS) | ds.Filter(lambda row: row[2] != 13) | ds.GroupBy(USER, order_by=DAY)
    pairs = ds.SlidingWindow(2, horizon=0, max_gap=1)
    assert alone(gapped | pairs | VALUES) == [[11, 12], [14, 15], [21, 22], [22, 23]]
    for series in (numbers(6), stream(6)):
        cut = alone(series | ds.SlidingWindow(2, stride=2, targets=2))
        assert cut == [ds.Window([0, 1], [2, 3]), ds.Window([2, 3], [4, 5])]


CONTRACT = {
    "map": lambda s, shard: s | ds.RandomMap(1, lambda n, r: (n, r())) | shard | ds.Batch(2),
    "global": lambda s, shard: s | ds.Take(9) | shard | ds.Batch(global_size=4),
    "filter": lambda s, shard: s | shard | ds.Filter(lambda n: n % 3) | ds.Batch(2),
    "buffer": lambda s, shard: s | ds.ShuffleBuffer(1, 3) | shard,
    "split": lambda s, shard: s | ds.SplitByKey(0.3, int).train() | shard,
}


@pytest.mark.parametrize("source", [numbers, stream])
@pytest.mark.parametrize("build", CONTRACT.values(), ids=CONTRACT)
def test_exactly_once_and_the_same_rest_from_any_position(source, build):
    assert ds.rehearse(build(source(11), ALONE), 3).exactly_once()
    pipeline = build(source(11), ds.RankShard(1, 3))
    epoch = pipeline.epoch(1)
    positions, steps = [epoch.position()], []
    for step in epoch:
        steps.append(step)
        positions.append(ds.Position.parse(epoch.position().to_string()))
    assert steps
    for done, position in enumerate(positions):
        assert list(pipeline.resume(position)) == steps[done:]


def test_a_rehearsal_finds_a_source_that_differs_between_ranks():
    seeds = itertools.count()
    unstable = ds.from_factory(lambda: np.random.default_rng(next(seeds)).permutation(40).tolist())
    assert ds.rehearse(unstable | ALONE | ds.Batch(4) | ds.ToArrays(), 2).omissions > 0


MISTAKES = {
    "Add RankShard to the pipeline": lambda: (numbers(3) | ds.Batch(2)).epoch(0),
    "Keep only one of them": lambda: numbers(3) | ALONE | ALONE,
    "already has a WorkerShard": lambda: numbers(3) | ds.WorkerShard(2) | ds.WorkerShard(2),
    "Move RankShard ahead of WorkerShard": lambda: stream(3) | ds.WorkerShard(2) | ALONE,
    "Use ShuffleBuffer": lambda: stream(3) | ds.Shuffle(1),
    "no length to cut into Contiguous runs": lambda: stream(3) | ds.RankShard(ds.Contiguous()),
    "would tear groups apart": lambda: numbers(3) | ALONE | ds.GroupBy(int),
    "would cut through windows": lambda: numbers(3) | ALONE | ds.SlidingWindow(2),
    "Move it ahead of Batch": lambda: numbers(3) | ds.Batch(2) | ALONE,
    "Add .train() or .valid()": lambda: numbers(3) | ds.SplitByKey(0.2, int),
    "these samples have no key": lambda: numbers(3) | ds.SplitByKey(0.2).train(),
    "Put Batch ahead of it": lambda: numbers(3) | ds.ToTensor(),
    "read group by group": lambda: ds.parquet("none") | ds.SlidingWindow(3),
    "column names for a table": lambda: numbers(3) | ds.GroupBy("id"),
    "Loop over pipeline.epoch(e)": lambda: list(numbers(3) | ALONE),
    "the batch size must be at least 1": lambda: numbers(3) | ds.Batch(0),
    "the stride must be at least 1": lambda: numbers(3) | ds.SlidingWindow(2, stride=0),
    "outside a world of 2": lambda: ds.RankShard(2, 2),
    "is not a stage": lambda: numbers(3) | ds.ToTensor,
    "nulls='drop' is no option": lambda: ds.parquet("none", nulls="drop"),
    "another order on each rank": lambda: ds.source({"a", "b"}),
    "a Series is no list": lambda: ds.source(pd.Series([1, 2], index=[1, 0])),
    "and add Shuffle": lambda: ds.source(torch.utils.data.DataLoader(range(9), shuffle=True)),
    "fill=True": lambda: list(
        (numbers(1) | ds.RankShard(1, 2) | ds.Batch(2) | ds.ToTensor(collate=set)).epoch(0)
    ),
    "key is NaN": lambda: alone(ds.source([np.nan]) | ds.GroupBy(float)),
    "from_factory": lambda: (ds.source(iter([1])) | ALONE | ds.WorkerShard(2)).epoch(0),
}


@pytest.mark.parametrize("fix", MISTAKES)
def test_a_mistake_raises_with_its_fix(fix):
    with pytest.raises(ds.Error) as raised:
        MISTAKES[fix]()
    assert fix in str(raised.value)


def test_windows_of_shuffled_rows_warn():
    with pytest.raises(ds.Error, match="Move the shuffle after SlidingWindow"):
        numbers(9) | ds.Shuffle(1) | ds.SlidingWindow(2)


def test_an_iterator_is_read_once_and_a_list_as_it_is_in_each_epoch():
    once = ds.source(iter([1, 2]))
    assert alone(once) == [1, 2]
    with pytest.raises(ds.Error, match="can be read only once"):
        alone(once)
    keys = list(range(50))
    train = ds.source(keys) | ds.SplitByKey(0.3, int).train()
    kept = alone(train)
    keys.reverse()
    assert alone(train) == kept[::-1]


def test_an_empty_batch_has_the_structure_of_the_others():
    def collate(samples):
        return {"x": torch.stack([x for x, _ in samples]), "names": [name for _, name in samples]}

    second = ds.source([(torch.ones(3), "a")]) | ds.RankShard(1, 2) | ds.Batch(4)
    [batch] = (second | ds.ToTensor(collate=collate)).epoch(0)
    assert (batch["x"].shape, batch["names"]) == ((0, 3), [])
    [(x, names)] = (second | ds.ToArrays()).epoch(0)
    assert (x.shape, x.dtype, names) == ((0, 3), np.float32, [])
    detections = ds.source([(torch.ones(3, 2), {"boxes": torch.ones(5, 4)})]) | ds.RankShard(1, 2)
    columns = ds.ToTensor(collate=lambda samples: tuple(zip(*samples, strict=True)))
    assert list((detections | ds.Batch(4) | columns).epoch(0)) == [((), ())]
    assert list((second | ds.Map(len)).epoch(0)) == [0]


def test_groups_are_padded():
    [batch] = (
        numbers(5) | ds.GroupBy(lambda n: n % 2) | ALONE | ds.Batch(9) | ds.ToTensor()
    ).epoch(0)
    assert (batch.values.tolist(), batch.lengths.tolist()) == ([[0, 2, 4], [1, 3, 0]], [3, 2])


def with_process(n):
    return n, os.getpid(), os.environ["TEST_WORKER"]


def name_worker(worker):
    os.environ["TEST_WORKER"] = str(worker)


@pytest.mark.parametrize(
    ("source", "start_method"), [(numbers, "fork"), (stream, "fork"), (numbers, "spawn")]
)
def test_each_worker_is_a_process_with_state_of_its_own(source, start_method):
    workers = ds.WorkerShard(2, init=name_worker, start_method=start_method)
    pipeline = source(12) | ds.RankShard(1, 2) | workers | ds.Map(with_process) | ds.Batch(2)
    samples, processes, names = zip(*itertools.chain(*pipeline.epoch(0)), strict=True)
    assert samples == (1, 3, 5, 7, 9, 11)
    assert len(set(processes) - {os.getpid()}) == 2
    assert len(set(zip(processes, names, strict=True))) == len(set(names)) == 2


def test_workers_keep_the_order_of_threads_and_resume():
    load = ds.FlatMap(lambda file: [10 * file, 10 * file + 1])
    files = numbers(8) | ds.RankShard(0, 3) | ds.WorkerShard(2) | load | ds.Batch(4)
    assert list(files.epoch(0)) == [[0, 30, 1, 31], [60, 61]]

    shuffled = numbers(23) | ds.Shuffle(1) | ds.RankShard(1, 2)
    late = stream(23) | ALONE | ds.Batch(3) | ds.Map(sum)
    for plain in (shuffled, shuffled | ds.Batch(3), late):
        epoch = plain.epoch(2)
        next(epoch)
        assert list((plain | ds.WorkerShard(2)).epoch(2))[1:] == list(epoch)
    batches = shuffled | ds.Batch(3)
    rest = (batches | ds.WorkerShard(2)).resume(batches.position_of(2, 1))
    assert list(rest) == list(batches.epoch(2))[1:]


def test_workers_that_read_different_streams_are_an_error():
    shuffled = ds.from_factory(lambda: torch.randperm(100).tolist())
    with pytest.raises(ds.Error, match="they have read different elements"):
        list((shuffled | ALONE | ds.WorkerShard(2) | ds.Batch(10)).epoch(0))


def test_a_hugging_face_stream_is_told_its_epoch_and_not_sharded_twice():
    rows = datasets.Dataset.from_dict({"n": range(40)}).to_iterable_dataset(4).shuffle(seed=1)
    values = ds.source(rows) | ds.Map(itemgetter("n"))
    assert alone(values, 0) != alone(values, 1)
    assert sorted(alone(values, 1)) == list(range(40))
    with pytest.raises(ds.Error, match="already sharded"):
        ds.source(split_dataset_by_node(rows, 0, 2))


def test_the_workers_of_all_ranks_draw_apart():
    def draws(rank):
        torch.manual_seed(0)
        noise = ds.Map(lambda _: (torch.rand(1).item(), np.random.rand()))
        return (numbers(8) | ds.RankShard(rank, 2) | ds.WorkerShard(2) | noise).epoch(0)

    assert len({*itertools.chain(*draws(0), *draws(1))}) == 16


@pytest.mark.parametrize("source", [numbers, stream])
def test_a_workers_exception_arrives_in_its_place(source):
    epoch = (source(20) | ALONE | ds.WorkerShard(2) | ds.Map(lambda n: n + 0 // (n - 7))).epoch(0)
    assert list(itertools.islice(epoch, 7)) == list(range(7))
    with pytest.raises(ZeroDivisionError):
        next(epoch)
    assert epoch.position().consumed == 7


@pytest.mark.parametrize("source", [numbers, stream])
@pytest.mark.parametrize("last", [ds.Take(9), ds.WorkerShard(2)])
def test_a_stray_stop_iteration_does_not_end_an_epoch(source, last):
    def stray(_):
        return next(iter([]))

    batches = source(9) | ALONE | ds.Batch(2)
    for pipeline in (batches | ds.Map(stray), source(9) | ds.Map(stray) | ALONE | ds.Batch(2)):
        with pytest.raises(RuntimeError, match="StopIteration"):
            list((pipeline | last).epoch(0))


def test_a_pipeline_can_be_pickled():
    pipeline = (
        ds.source(ROWS) | ds.GroupBy(USER, order_by=DAY) | ds.SlidingWindow(2) | ds.Shuffle(1)
    )
    expected = alone(pipeline)
    assert alone(pickle.loads(pickle.dumps(pipeline))) == expected
