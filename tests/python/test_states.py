"""A state resumes its own pipeline, also one that a release has stored, and refuses any other."""

import json
import pickle
import random
import shutil
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
import pytest
import stored_orders
import torch
from stored_states import STORED, pipelines, stopped
from torch.utils.data import ConcatDataset, IterableDataset, Subset, random_split

import ddpstream as ds


def loader(samples, size=4, **options):
    return ds.Loader(samples | ds.RankShard(0, 1) | ds.Batch(size), **options)


def state_of(first, steps=2):
    list(islice(first, steps))
    return first.state_dict()


def rest(second, state, **options):
    second.load_state_dict(state, **options)
    return [sample for batch in second for sample in batch]


class Items:
    """A data set whose samples only its own code can show."""

    def __init__(self, make, size=40):
        self.make, self.size = make, size

    def __len__(self):
        return self.size

    def __getitem__(self, i):
        return self.make(i)


class Stream(IterableDataset):
    def __init__(self, make):
        self.make = make

    def __iter__(self):
        return iter(self.make())


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", pipelines())
def test_a_stored_state_resumes_with_the_same_samples(version, name):
    stored = json.loads((STORED / f"states-{version}.json").read_text())[name]
    assert stored["state"]["position"].startswith(f"ddpstream-position-{version} ")
    resumed = ds.Loader(pipelines()[name])
    resumed.load_state_dict(stored["state"])
    assert list(islice(resumed, 5)) == stored["rest"] != []
    if version == 2:
        assert stopped(pipelines()[name]) == stored


@pytest.mark.parametrize("name", stored_orders.NAMES)
def test_a_table_keeps_its_order_values_and_fingerprint(name):
    first, second = (json.loads((STORED / f"orders-{n}.json").read_text())[name] for n in (1, 2))
    assert stored_orders.stopped(name) == second
    resumed = stored_orders.loader(name)
    resumed.load_state_dict(first["state"])
    assert stored_orders.digest(resumed, name) == first["rest"] == second["rest"]


def frame(**options):
    rows = pd.DataFrame({"x": range(40), "y": 0.0}).sample(frac=1, **options)
    return ds.table(rows.reset_index(drop=True), label="y")


def from_hub(seed):
    import datasets

    rows = datasets.Dataset.from_dict({"n": range(40)}).shuffle(seed)
    return ds.source(rows.with_transform(lambda batch: {"n": [random.random()] * len(batch["n"])}))


def augmented(**members):
    items = Items(lambda _: random.random())
    vars(items).update(members)
    return ds.source(items)


CHANGES = {
    "RandomMap": (lambda n: ds.source(range(40)) | ds.RandomMap(n, lambda x, _: x), "stages"),
    "buffer": (lambda n: ds.source(range(40)) | ds.ShuffleBuffer(0, 5 + n), "stages"),
    "Pack": (lambda n: ds.source([[1, 2]] * 40) | ds.Pack(2, pad=n), "stages"),
    "Mix seed": (lambda n: ds.Mix([range(20), range(20, 40)], seed=n), "stages"),
    "split": (lambda n: frame(random_state=0) | ds.SplitByKey(0.2, seed=n).train(), "stages"),
    "list": (lambda n: ds.source([*range(38), 38 + n, 39 - n]), "data"),
    "tensor": (lambda n: ds.source(torch.arange(40.0).roll(n)), "data"),
    "Subset": (lambda n: ds.source(Subset(Items(lambda _: 0, 50), range(n, 40 + n))), "data"),
    "frame": (lambda n: frame(random_state=n), "data"),
    "datasets": (from_hub, "data"),
    "data set": (lambda n: ds.source(Items(lambda i: {"x": np.full(3, i + n)})), "data"),
    "augmented": (lambda n: ds.source(Items(lambda i: (random.random(), i + n))), "data"),
    "joined": (lambda n: ds.source(ConcatDataset([range(9), Items(lambda i: i + n)])), "data"),
    "wrapped": (lambda n: augmented(split=Subset(range(50), range(n, 40 + n))), "data"),
    "files": (lambda n: augmented(files=[(f"{i ^ n}.jpg", 0) for i in range(40)]), "data"),
    "in workers": (lambda n: ds.source(Items(lambda i: i + n)) | ds.WorkerShard(2), "data"),
    "factory": (lambda n: ds.from_factory(lambda: [n, *range(39)], indexed=True), "data"),
    "stream": (lambda n: ds.source(Stream(lambda: range(70 * n, 70 * n + 70))), "data"),
    "groups": (
        lambda n: ds.source(Stream(lambda: range(40)[:: 1 - 2 * n])) | ds.GroupBy(lambda x: x),
        "data",
    ),
    "Filter": (lambda n: ds.source(range(90)) | ds.Filter(lambda x: x % 2 == n), "data"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_another_pipeline_is_refused_unless_that_is_accepted(change):
    make, part = CHANGES[change]
    state = state_of(loader(make(0)))
    assert list(state) == ["position", "step"]
    assert rest(loader(make(0)), state)
    with pytest.raises(ds.Error, match=f"another pipeline, which differs in {part}.*strict=False"):
        rest(loader(make(1)), state)
    assert rest(loader(make(1)), state, strict=False)


def test_a_position_is_refused_too():
    def epoch(seed):
        return ds.source(range(9)) | ds.Shuffle(seed) | ds.RankShard(0, 1) | ds.Batch(4)

    position = epoch(0).position_of(0, 1)
    with pytest.raises(ds.Error, match="Shuffle seed 0 when it was saved, but Shuffle seed 1 now"):
        epoch(1).resume(position)
    assert len(list(epoch(1).resume(position.unchecked()))) == 2


def test_a_state_between_two_epochs_knows_its_pipeline_too():
    def split(seed):
        return loader(ds.source(random_split(range(50), [40, 10], torch.manual_seed(seed))[0]))

    state = state_of(split(0), None)
    assert len(rest(split(0), state)) == 40
    with pytest.raises(ds.Error, match="differs in data"):
        rest(split(1), state)


@pytest.mark.parametrize(
    "read",
    [
        lambda folder: ds.parquet(folder / "*.parquet") | ds.Map(lambda row: row.key),
        lambda folder: ds.lines(folder / "*.txt"),
        lambda folder: ds.source(sorted(folder.glob("*/*.jpg"))) | ds.Map(lambda path: path.name),
        lambda folder: (
            ds.source(Items(lambda i: (f"{folder}/{i}.jpg", i))) | ds.Map(lambda pair: pair[1])
        ),
    ],
)
def test_it_resumes_with_other_settings_after_the_data_has_moved(read, tmp_path):
    old = tmp_path / "old"
    for i in range(40):
        (old / f"class-{i % 2}").mkdir(parents=True, exist_ok=True)
        (old / f"class-{i % 2}/{i}.jpg").touch()
    pd.DataFrame({"x": range(40)}).to_parquet(old / "a.parquet")
    (old / "a.txt").write_text("\n".join(map(str, range(40))))
    first = loader(read(old) | ds.Shuffle(0))
    state = state_of(first)
    expected = rest(first, state)
    samples = read(shutil.move(old, tmp_path / "new")) | ds.Shuffle(0)
    ranks = [samples | ds.RankShard(rank, 3) | ds.Batch(2) | ds.WorkerShard(2) for rank in range(3)]
    assert sorted(x for rank in ranks for x in rest(ds.Loader(rank), state)) == sorted(expected)
    assert len(expected) == 32


def test_random_transforms_neither_refuse_a_state_nor_notice_the_probes():
    def draws(**options):
        random.seed(0), np.random.seed(0), torch.manual_seed(0)
        items = Items(lambda i: (i, random.random(), np.random.rand(), torch.rand(()).item()))
        return list(loader(ds.source(items), **options))

    assert draws() == draws(check=False)
    coin = random.Random(0)
    for _ in range(200):
        flips = ds.source(Items(lambda i: (i, coin.random() < 0.5)))
        assert len(rest(loader(flips), state_of(loader(flips)))) == 32


def test_a_data_set_is_probed_where_it_is_read():
    opened = []
    items = Items(lambda i: opened.append("a handle") or i)
    state = state_of(loader(ds.source(items) | ds.WorkerShard(2)))
    assert "probes=" in state["position"]
    assert not opened


@pytest.mark.parametrize("samples", [list(range(40)), Stream(partial(range, 40))])
def test_a_loader_that_has_been_looked_at_can_be_sent_to_a_spawned_process(samples):
    first = loader(ds.source(samples))
    state = state_of(first)
    copy = pickle.loads(pickle.dumps(first))
    assert copy.state_dict() == state
    assert rest(copy, state) == list(range(8, 40))
