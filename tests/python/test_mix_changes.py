"""A Mix with named sources, whose weights and sources change at a resume."""

import json
import random
from collections import Counter
from itertools import chain, islice
from pathlib import Path

import pytest
from contract import check_contract

import ddpstream as ds

SIZES = {"web": 211, "code": 64, "books": 7, "a b;c=%": 150}


def source(name):
    """Two of them have several blocks, and so are read in lanes."""
    samples = [(name, n) for n in range(SIZES[name])]
    if name in ("code", "books"):
        return ds.source(samples)
    return ds.from_shards(range(0, SIZES[name], 20), lambda first: samples[first : first + 20])


def loaders(weights, samples, world=1, batch=4, *stages):
    mix = ds.Mix(
        {name: (source(name), weight) for name, weight in weights.items()}, samples=samples
    )
    for stage in stages:
        mix |= stage
    return [ds.Loader(mix | ds.RankShard(rank, world) | ds.Batch(batch)) for rank in range(world)]


def read(ranks, count):
    """So many steps, over as many epochs as that takes."""
    steps = []
    while len(steps) < count:
        own = [list(islice(loader, count - len(steps))) for loader in ranks]
        steps += [[sample for batch in step for sample in batch] for step in zip(*own, strict=True)]
    return steps


def assert_no_early_repeat(steps):
    counts = {name: Counter(dict.fromkeys(range(size), 0)) for name, size in SIZES.items()}
    for step in steps:
        for name, n in step:
            counts[name][n] += 1
        assert all(max(own.values()) - min(own.values()) <= 1 for own in counts.values())


@pytest.mark.parametrize("seed", range(60))
def test_no_sample_comes_twice_before_all_of_its_source(seed):
    draw, state, steps = random.Random(seed), None, []
    for _ in range(6):
        if state is None or draw.random() < 0.8:
            weights = {
                name: draw.uniform(0.3, 1) for name in draw.sample(list(SIZES), draw.randint(1, 4))
            }
            samples = draw.choice([None, 40, 97, 300])
        ranks = loaders(weights, samples, draw.randint(1, 5), draw.randint(1, 7))
        for loader in ranks if state else ():
            loader.load_state_dict(state)
        steps += read(ranks, draw.randint(1, 25))
        if draw.random() < 0.3:  # To the end of the epoch.
            for loader in ranks:
                loader.load_state_dict(loader.state_dict())
            steps += [list(chain(*step)) for step in zip(*ranks, strict=True)]
        state = json.loads(json.dumps(ranks[-1].state_dict()))
    assert_no_early_repeat(steps)


def test_the_contract_holds_after_a_change():
    named = ds.Mix({"a": (range(20), 1), "b": (range(20, 30), 1)}, samples=20)
    assert len(set(check_contract(named))) == 20
    position = (named | ds.RankShard(0, 1) | ds.Batch(6)).position_of(0, 1)
    changed = ds.Mix({"a": (range(20), 1), "c": (range(30, 50), 1)}, samples=40)
    assert sum(map(len, (changed | ds.RankShard(0, 1) | ds.Batch(6)).resume(position))) == 34
    assert Counter(n >= 30 for n in check_contract(changed)) == {False: 20, True: 20}


@pytest.mark.parametrize(
    "options", [{}, {"start_method": "spawn"}, {"persistent": True}, {"threads": True}]
)
def test_workers_follow_the_change(options):
    def loader(weight, *stages):
        mix = ds.Mix(
            {"a": (range(100), weight), "b": (range(100, 200), 1)}, samples=80
        ) | ds.RankShard(0, 1)
        return ds.Loader((mix | stages[0] if stages else mix) | ds.Batch(8))

    read([before := loader(1)], 3)
    plain, forked = loader(3), loader(3, ds.WorkerShard(2, **options))
    read([forked], 1)
    for one in (plain, forked):
        one.load_state_dict(before.state_dict())
    assert read([forked], 12) == read([plain], 12)


def test_the_length_is_that_of_the_new_mix():
    [before], [after] = loaders({"web": 1}, 40), loaders({"web": 1}, 80)
    read([before], 3)
    after.load_state_dict(before.state_dict())
    assert (len(after), len(list(after))) == (20, 17)


def test_a_stored_state_with_progress():
    saved = json.loads((Path(__file__).parent / "stored/mix-state.json").read_text())
    [loader] = loaders({"web": 1, "books": 1}, 97)
    loader.load_state_dict(saved["state"])
    assert json.loads(json.dumps(read([loader], 30))) == saved["steps"]


def test_what_cannot_be_followed_is_refused():
    def resume(before, after):
        read([before], 2)
        after.load_state_dict(before.state_dict())
        read([after], 1)

    def of(sources):
        return ds.Loader(ds.Mix(sources, samples=50) | ds.RankShard() | ds.Batch(4))

    with pytest.raises(ds.Error, match="name its sources"):
        resume(of([(range(9), 1), (range(8), 1)]), of([(range(9), 1), (range(8), 2)]))
    with pytest.raises(ds.Error, match="differs in source a"):
        resume(of({"a": range(9)}), of({"a": range(10)}))
    with pytest.raises(ds.Error, match="Change it between epochs"):
        resume(
            *(
                loaders({"code": 1, "books": weight}, 50, 1, 4, ds.Shuffle(0))[0]
                for weight in (1, 2)
            )
        )


def test_whole_numbers_may_be_floats():
    assert ds.Mix([range(3), range(4)], samples=1e9).samples() == 10**9
    assert (ds.source([[1, 2, 3]]) | ds.Pack(2.0)).samples() == 2
    with pytest.raises(ds.Error, match=r"samples must be a whole number, not 2\.5"):
        ds.Mix([range(3)], samples=2.5)


def test_the_recipe_for_balanced_classes():
    labels = [0] * 900 + [1] * 90 + [2] * 10
    rows = {str(c): [i for i, label in enumerate(labels) if label == c] for c in set(labels)}
    balanced = ds.Mix({name: (own, 1) for name, own in rows.items()}, samples=300) | ds.Map(
        labels.__getitem__
    )
    for batch in (balanced | ds.RankShard() | ds.Batch(30)).epoch(0):
        assert all(9 <= count <= 11 for count in Counter(batch).values())
