"""The Loader, in one process and on real ranks."""

import gc
import multiprocessing
import time
from pathlib import Path

import pandas as pd
import pytest
import torch
from programs import torchrun
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset

import ddpstream as ds

BATCHES = ds.source(range(10)) | ds.Shuffle(1) | ds.RankShard() | ds.Batch(4)


def epoch(number):
    return list(BATCHES.epoch(number))


def test_each_pass_is_the_next_epoch_unless_one_is_set():
    loader = ds.Loader(BATCHES)
    assert [list(loader), list(loader)] == [epoch(0), epoch(1)]
    assert next(iter(loader)) == epoch(2)[0]
    assert list(loader) == epoch(3)
    batches = iter(loader)  # Nothing is settled before its first batch.
    loader.sampler.set_epoch(1)
    assert list(batches) == epoch(1)

    for goes_on in (True, False):
        batches = iter(loader)
        next(batches)
        loader.set_epoch(number := loader.epoch)
        assert list(batches if goes_on else loader) == epoch(number)[goes_on:]


def test_a_state_resumes_after_the_batches_that_were_delivered():
    loader = ds.Loader(BATCHES | ds.WorkerShard(2))
    loader.set_epoch(5)
    states = [loader.state_dict() for _ in loader] + [loader.state_dict()]
    rests = [epoch(5)[1:], epoch(5)[2:], [], epoch(6)]
    for state, rest in zip(states, rests, strict=True):
        resumed = ds.Loader(BATCHES)
        resumed.load_state_dict(state)
        resumed.set_epoch(resumed.epoch)
        assert len(resumed) == 3
        assert list(resumed) == rest
    resumed.load_state_dict(states[0])
    resumed.set_epoch(7)
    assert list(resumed) == epoch(7)


def test_a_state_resumes_with_another_batch():
    loader = ds.Loader(BATCHES)
    next(iter(loader))
    other = ds.Loader(ds.source(range(10)) | ds.Shuffle(1) | ds.RankShard() | ds.Batch(1))
    other.load_state_dict(loader.state_dict())
    assert len(list(other)) == 6


def test_the_rank_is_found_when_a_pass_begins(monkeypatch):
    loader = ds.Loader(ds.source(range(6)) | ds.RankShard() | ds.Batch(9))
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert list(loader) == [[1, 4]]


def test_a_loop_that_reads_ahead_must_name_its_batch():
    loader = ds.Loader(ds.from_factory(lambda: range(5)) | ds.RankShard() | ds.Batch(2))
    with pytest.raises(TypeError):
        len(loader)
    batches = iter(loader)
    next(batches), next(batches)
    with pytest.raises(ds.Error, match="has read ahead"):
        loader.weigh(1.0)
    assert loader.weigh(1.0, 0) == 1
    assert loader.state_dict()["step"] == 1


@pytest.mark.parametrize("fill", [False, True])
def test_training_on_an_empty_batch_without_weigh_is_an_error(fill):
    rows = ds.source(torch.ones(3, 2)) | ds.RankShard(1, 2) | ds.Batch(1) | ds.ToTensor()
    loader, model = ds.Loader(rows, fill=fill), torch.nn.Linear(2, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)

    def train(weigh):
        for x in loader:
            weigh(model(x).mean()).backward()
            optimizer.step()

    train(loader.weigh)
    with pytest.raises(ds.Error, match=r"loader\.weigh\(loss\)"):
        train(lambda loss: loss)
    assert [len(model(x)) for x in loader] == [1, fill]  # Validation takes no step.
    optimizer.step()


def test_an_exception_on_an_empty_batch_names_fill():
    loader = ds.Loader(
        ds.source(torch.ones(1, 2)) | ds.RankShard(1, 2) | ds.Batch(1) | ds.ToTensor()
    )
    with pytest.raises(RuntimeError, match="fill=True"):
        for x in loader:
            torch.nn.Unflatten(0, (1, 1))(x)


def test_a_batch_unpacks_only_if_that_leaves_out_nothing():
    def batch(**roles):
        table = ds.table(pd.DataFrame({"x": [1, 2], "n": [3, 4], "y": [5, 6]}), label="y", **roles)
        return next(iter(ds.Loader(table | ds.RankShard() | ds.Batch(2) | ds.ToArrays())))

    assert [part.tolist() for part in batch()] == [[[1, 3], [2, 4]], [[5], [6]]]
    for roles, more in [({"categorical": "n"}, "cat"), ({"weight": "n"}, "weights")]:
        with pytest.raises(ds.Error, match=f"also has {more}.*does not unpack"):
            _x, _y = batch(**roles)


def test_an_early_break_leaves_no_worker():
    gc.collect()  # The traceback of an earlier failure may hold workers.
    for _ in ds.Loader(ds.source(range(10**6)) | ds.RankShard() | ds.Batch(4) | ds.WorkerShard(2)):
        assert len(multiprocessing.active_children()) == 2
        break
    assert not multiprocessing.active_children()


def test_the_report_tells_waiting_from_computing():
    def share(waiting, computing):
        loader = ds.Loader(BATCHES | ds.Map(lambda _: time.sleep(waiting)))
        for _ in loader:
            time.sleep(computing)
        assert loader.report().samples == 10
        return loader.report().data_share

    assert share(0.05, 0) > share(0, 0.05)


class Around(IterableDataset):
    def __init__(self, batches):
        self.batches = batches

    def __iter__(self):
        yield from self.batches()


@pytest.mark.parametrize(
    "wrap",
    [
        lambda loader: DataLoader(loader),
        lambda loader: DataLoader(Around(lambda: loader), num_workers=2),
        lambda loader: DataLoader(Around(lambda: BATCHES.epoch(0)), num_workers=2),
        lambda loader: ds.source(loader),
        lambda loader: ds.source(DataLoader(range(9), sampler=DistributedSampler(range(9), 2, 0))),
    ],
)
def test_sharding_or_repeating_a_second_time_is_an_error(wrap):
    with pytest.raises(ds.Error, match=r"second time|sharding twice|the same samples"):
        list(wrap(ds.Loader(BATCHES)))


def test_only_outputs_with_an_entry_for_each_sample_are_gathered():
    loader = ds.Loader(ds.source(range(4)) | ds.RankShard() | ds.Batch(2))
    for output in (
        lambda batch: {"a": batch, "b": batch},
        lambda batch: (batch, batch),
        lambda batch: batch[:1],
    ):
        with pytest.raises(ds.Error, match=r"cannot be gathered|as many entries"):
            loader.gather([output(batch) for batch in loader])


def test_on_three_ranks(churn, tmp_path):
    job = torchrun(3, Path(__file__).with_name("on_ranks.py"), churn(), tmp_path).finish()
    assert job.out.split() == ["gather", "groups", "weights", "audit"]
