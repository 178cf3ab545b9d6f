"""Nothing about held-out rows reaches training, and two tables give one value one number."""

import pickle

import numpy as np
import pandas as pd
import pytest

import ddpstream as ds

N = np.arange(240)
DAYS = pd.DataFrame({"k": N % 12, "t": N // 12, "a": N * 1.0, "b": N % 5, "y": N % 7 * 1.0})
BY_KEY = ds.GroupBy("k", order_by="t")
LATE = ds.SplitByTime(15)


def loader(samples, *after):
    batches = samples | ds.RankShard(0, 1) | ds.Batch(1000) | ds.ToArrays()
    for stage in after:
        batches |= stage
    return ds.Loader(batches)


def whole(samples, *after):
    [batch] = loader(samples, *after)
    return batch


def cities(*names, **options):
    frame = pd.DataFrame({"city": names, "a": np.arange(len(names)), "y": 1.0})
    return ds.table(frame, **(options or {"label": "y", "categorical": ["city"]}))


@pytest.mark.parametrize("spelling", [{"label": "y"}, {"labels": ["y"]}])
@pytest.mark.parametrize("split", [LATE, ds.SplitByKey(0.4)])
def test_both_sides_are_normalised_by_the_training_rows(spelling, split):
    groups = ds.table(DAYS, **spelling) | BY_KEY
    windows, measured = groups | ds.SlidingWindow(2), ds.measure(groups, split.train())
    assert measured != ds.measure(groups)
    for side in (split.train(), split.valid()):
        expected = whole(windows | side, ds.Normalize(measured)).x
        np.testing.assert_array_equal(whole(windows | side, ds.Normalize()).x, expected)
        for leaky in (ds.measure(groups), ds.measure(groups, split.valid())):
            with pytest.raises(ds.Error, match=r"split holds out.*\"normalization\" to allow"):
                whole(windows | side, ds.Normalize(leaky))


def test_moments_are_refused_only_if_they_have_seen_a_held_out_row():
    groups = ds.table(DAYS, label="y") | BY_KEY
    valid = groups | ds.SlidingWindow(2) | LATE.valid()
    assert len(whole(valid, ds.Normalize(ds.measure(groups, ds.SplitByTime(14).train())))) == 60
    later = ds.measure(groups, ds.SplitByTime(16).train())
    with pytest.raises(ds.Error, match="split holds out"):
        whole(valid, ds.Normalize(later))
    with pytest.raises(ds.Error, match="split holds out"):
        next(
            (
                valid | ds.Replicated() | ds.Batch(4) | ds.CutOnDevice("cpu", normalization=later)
            ).epoch(0)
        )
    assert pickle.loads(pickle.dumps(later)) == later
    allowed = ds.table(DAYS, label="y", allow="normalization") | BY_KEY
    assert len(whole(allowed | ds.SlidingWindow(2) | LATE.valid(), ds.Normalize(later))) == 60


def test_a_split_that_the_table_cannot_see_is_no_way_around():
    groups = ds.table(DAYS, label="y") | BY_KEY
    train = groups | ds.SlidingWindow(2) | ds.Shuffle(0) | LATE.train()
    for leaky in (ds.Normalize(), ds.Normalize(ds.measure(groups))):
        with pytest.raises(ds.Error, match="split holds out"):
            whole(train, leaky)
    assert len(whole(train, ds.Normalize(ds.measure(groups, LATE.train())))) == 156


def test_moments_of_a_table_without_masks_serve_it_after_scale():
    groups = ds.table(DAYS, label="y") | BY_KEY
    windows, given = groups | ds.SlidingWindow(2), ds.Normalize(ds.measure(groups))
    np.testing.assert_array_equal(
        whole(windows | ds.Scale("key"), given).x, whole(windows, given).x
    )


def test_moments_are_refused_for_features_in_another_order():
    moments = ds.measure(ds.table(DAYS, features=["a", "b"]))
    with pytest.raises(ds.Error, match="features a, b, and the table has b, a"):
        whole(ds.table(DAYS, features=["b", "a"]), ds.Normalize(moments))


def test_a_mix_of_tables_keeps_its_padding_at_zero_and_is_not_measured():
    groups = ds.table(DAYS, labels=["y"]) | BY_KEY
    mix = ds.Mix([groups | ds.SlidingWindow(4, min_length=1)] * 2)
    batch = whole(mix, ds.Normalize(ds.measure(groups)))
    assert not batch.mask.all() and not batch.x[~batch.mask].any() and batch.x[batch.mask, 0].all()
    with pytest.raises(ds.Error, match="pipeline of one table"):
        whole(mix, ds.Normalize())


@pytest.mark.parametrize("first_read", [0, 1])
def test_live_loaders_must_agree_on_codes(first_read):
    loaders = [loader(cities("Lyon", "Nice", "Paris")), loader(cities("Nice", "Paris"))]
    list(loaders[first_read])
    with pytest.raises(ds.Error, match=r'another code for "Nice" in column "city".*like'):
        list(loaders[1 - first_read])
    del loaders[first_read]
    assert len(list(loaders[0])) == 1


def test_live_loaders_must_agree_on_the_order_of_features_and_on_moments():
    train = loader(ds.table(DAYS, label="y"), ds.Normalize())
    list(train)
    with pytest.raises(ds.Error, match="k, t, b, a in this order"):
        whole(ds.table(DAYS[["k", "t", "b", "a", "y"]], label="y"))
    with pytest.raises(ds.Error, match="another normalisation"):
        whole(ds.table(DAYS[:50], label="y"), ds.Normalize())


def test_a_validation_table_is_not_scaled_by_its_own_labels():
    def scaled(frame, **options):
        return ds.table(frame, **options) | BY_KEY | ds.SlidingWindow(2) | ds.Scale("key")

    train = loader(training := scaled(DAYS[:120], label="y"))
    [batch] = train
    with pytest.raises(ds.Error, match='other scales for the label "y"'):
        whole(scaled(DAYS[120:], label="y"))
    np.testing.assert_array_equal(whole(scaled(DAYS[120:], like=training)).center, batch.center)


def test_tables_that_are_known_to_differ_or_do_not_are_read():
    first = cities("Lyon", "Nice", "Paris")
    list(train := loader(first))
    roles = {"label": "y", "categorical": ["city"]}
    assert whole(cities("Lyon", "Nice")).cat.ravel().tolist() == [1, 2]
    assert whole(cities("Nice", **roles, allow="codes")).cat.item() == 1
    assert whole(cities("Nice", **roles, drop=["a"])).cat.item() == 1
    assert whole(cities("Nice") | ds.SplitByKey(0).train()).cat.item() == 1
    assert (
        whole(cities("Nice", **roles, vocabulary=ds.columns_of(first).vocabulary)).cat.item() == 2
    )
    assert len(list(train)) == 1


def test_a_map_does_not_hide_other_codes_from_a_mix():
    parts = [table | ds.Map(lambda row: row) for table in (cities("Lyon"), cities("Nice"))]
    with pytest.raises(ds.Error, match="another code"):
        whole(ds.Mix(parts))


def test_like_takes_options_order_codes_and_moments(tmp_path):
    frame = DAYS.assign(city=np.array(["a", "b", "c"])[N // 80], junk="x")
    options = {"label": "y", "categorical": ["city"], "drop": ["junk"], "nulls": "zero"}
    train = ds.table(frame, **options) | BY_KEY | ds.SlidingWindow(2) | LATE.train()
    other = frame[180:].assign(b=None, extra=1)[["extra", "y", "city", "b", "a", "t", "k"]]
    other.to_parquet(tmp_path / "valid.parquet")
    valid = ds.parquet(tmp_path / "valid.parquet", like=train) | BY_KEY | ds.SlidingWindow(2)
    batch, a = whole(valid, ds.Normalize()), frame.a[:180]
    assert (batch.cat == 3).all() and not batch.x[..., 1].any()
    assert batch.x[0, 0, 0] == pytest.approx((180 - a.mean()) / a.std(ddof=0))

    in_workers = (
        valid | ds.Map(lambda w: w.cat) | ds.Replicated() | ds.Batch(99) | ds.WorkerShard(1)
    )
    np.testing.assert_array_equal(next(in_workers.epoch(0)), batch.cat)
    unlabelled = ds.table(other.drop(columns="y"), like=train, label=None, where="k = 1")
    assert whole(unlabelled | BY_KEY | ds.SlidingWindow(2, horizon=0)).y.shape == (4, 1, 0)


def test_like_a_source_is_grouped_as_the_new_table_and_checked_against_its_split():
    frame = DAYS.assign(city=np.where(N < 180, "m", "a"))
    source = ds.table(frame, label="y", categorical=["city"])
    valid = ds.table(frame[:60], like=source) | BY_KEY | ds.SlidingWindow(2)
    assert (whole(valid).cat == 2).all()
    list(train := loader(source | BY_KEY | ds.SlidingWindow(2) | LATE.train()))
    with pytest.raises(ds.Error, match="after that one's split"):
        whole(valid)
    assert len(train) == 1


def test_a_table_with_a_vocabulary_does_not_measure_itself():
    vocabulary = ds.columns_of(cities("Lyon")).vocabulary
    with pytest.raises(ds.Error, match="that one's moments"):
        whole(
            cities("Nice", label="y", categorical=["city"], vocabulary=vocabulary), ds.Normalize()
        )


def test_a_table_with_no_label_is_compared_too():
    train = loader(cities("a", "b"))
    list(train)
    unlabelled = pd.DataFrame({"city": ["b"], "a": [0]})
    with pytest.raises(ds.Error, match='another code for "b"'):
        whole(ds.table(unlabelled, categorical=["city"]))


def test_a_split_refuses_a_user_in_two_spellings():
    rows = ds.table(pd.DataFrame({"user": ["7", "8", "7.0"], "a": 1.0}), features=["a"])
    with pytest.raises(ds.Error, match=r'column "user".*"7" and "7\.0"'):
        whole(rows | ds.SplitByKey(0.5, "user").train())


def test_dropping_repeats_needs_a_time():
    with pytest.raises(ds.Error, match="need a GroupBy with a time"):
        whole(ds.table(DAYS, repeats="last"))
