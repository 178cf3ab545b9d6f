"""A table behaves the same however it is spelled, and whichever stages follow it."""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ddpstream as ds

BY_USER = ds.GroupBy("user", order_by="day")
SPELLINGS = {"label": "y"}, {"labels": ["y"]}
N = np.arange(600)
HISTORY = pd.DataFrame({"user": N % 20, "day": N // 20, "a": N * 0.5, "y": N % 7 + 1.0})


def batches(samples, size=16):
    return samples | ds.RankShard(0, 1) | ds.Batch(size) | ds.ToArrays()


def with_nulls(column):
    return HISTORY.assign(**{column: HISTORY[column].mask(N % 11 == 3)})


def outcome(frame, spelling, window, normalize=True, **options):
    """All that an epoch gives, with `y` flattened, or else its error."""
    groups = ds.table(frame, block_rows=100, **spelling, **options) | BY_USER
    side = ds.SplitByKey(0.3).train()
    try:
        scale = ds.measure(groups, side) if normalize else ds.Normalization()
        windows = groups | window | side
        epoch = (batches(windows | ds.Shuffle(1)) | ds.Normalize(scale)).epoch(2)
        steps = [(b.keys, b.times, b.x.tolist(), b.y.ravel().tolist()) for b in epoch]
        return steps, ds.summarize(windows), ds.summarize(groups).features, scale.label
    except ds.Error as error:
        return str(error)


@pytest.mark.parametrize("nulls", ["error", "skip", "zero", "ffill"])
@pytest.mark.parametrize("column", ["a", "y"])
@pytest.mark.parametrize("shape", [{}, {"stride": 2, "horizon": 3}, {"max_gap": 1, "latest": True}])
def test_label_and_labels_treat_nulls_alike(nulls, column, shape):
    window, filled = ds.SlidingWindow(3, **shape), column == "a" and nulls in ("zero", "ffill")
    # Without masks a filled value is normalised like any other, and with them it stays 0.
    one, other = (
        outcome(with_nulls(column), s, window, not filled, nulls=nulls) for s in SPELLINGS
    )
    assert one == other
    assert isinstance(one, str) == (nulls == "error" and column == "a")


def test_label_and_labels_differ_in_the_shape_of_y():
    tables = [ds.table(HISTORY, **spelling) | BY_USER for spelling in SPELLINGS]
    one, other = (next(batches(t | ds.SlidingWindow(3, targets=2)).epoch(0)) for t in tables)
    assert (one.y.shape, other.y.shape) == ((16, 2), (16, 2, 1))
    assert (one.y == other.y[..., 0]).all() and (one.x == other.x).all()


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_label_is_never_in_its_own_window(spelling):
    leak = outcome(HISTORY, spelling, ds.SlidingWindow(3, horizon=0), features=["a", "y"])
    assert 'the label "y" is in its own window' in leak


def test_nor_is_it_in_the_windows_of_a_stream_of_groups():
    groups = ds.table(HISTORY, label="y", features=["y"]) | BY_USER | ds.Filter(bool)
    with pytest.raises(ds.Error, match="in its own window"):
        next(batches(groups | ds.SlidingWindow(3, horizon=0)).epoch(0))


def test_padding_does_not_change_what_a_null_label_does():
    groups = ds.table(with_nulls("y"), label="y") | BY_USER
    plain, padded = (ds.summarize(groups | ds.SlidingWindow(3, min_length=n)) for n in (None, 3))
    assert plain == padded and plain.unlabelled == ((N % 11 == 3) & (N >= 60)).sum()


def test_what_only_a_mask_could_mark_never_reaches_a_batch_without_one():
    frame, window = with_nulls("y"), ds.SlidingWindow(3, targets=2)
    groups = ds.table(frame, label="y") | BY_USER
    y = np.concatenate([batch.y for batch in batches(groups | window).epoch(0)])
    known = frame.y.notna().to_numpy().reshape(30, 20)
    assert len(y) == (known[3:-1] & known[4:]).sum() and (y > 0).all()
    assert "choose a null policy" in outcome(frame, SPELLINGS[0], window, features=["y"])


def same(sample):
    return sample


STAGES = {
    "Map": lambda samples: samples | ds.Shuffle(0) | ds.Map(same),
    "Mix": lambda samples: ds.Mix([samples]),
    "Mix of Maps": lambda samples: ds.Mix([samples | ds.Map(same)]),
    "Bucket": lambda samples: samples | ds.Shuffle(0) | ds.Bucket(lambda _: 1, pool=16),
}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """It has 100 blocks of 0.4 MB, which do not compress."""
    n, path = np.arange(200_000), tmp_path_factory.mktemp("large") / "table.parquet"
    features = {f"f{i}": np.random.default_rng(i).random(len(n), "f4") for i in range(50)}
    rows = pa.table({"user": n // 100, "day": n % 100, "y": n % 2, **features})
    pq.write_table(rows, path, row_group_size=2000, use_dictionary=False)
    return path


def paged(path, memory, tmp_path):
    table = ds.parquet(path, label="y", memory=memory, block_rows=2000, cache=tmp_path)
    assert not ds.summarize(table | BY_USER).in_memory
    return table | BY_USER | ds.SlidingWindow(4)


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_keeps_a_tables_budget(stage, large, tmp_path):
    """The budget has room for one block, but not for one in each lane."""
    windows = paged(large, "3M", tmp_path)
    assert len(next(batches(windows).epoch(0))) == 16
    with pytest.raises(ds.Error, match="a memory budget of 3M is too small"):
        batches(STAGES[stage](windows)).epoch(0)


def bytes_read_in_background():
    tasks = [task for task in Path("/proc/self/task").iterdir() if task.name != str(os.getpid())]
    return sum(int((task / "io").read_text().split()[1]) for task in tasks)


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_keeps_a_tables_read_ahead(stage, large, tmp_path):
    """A batch needs a block of each of the 8 lanes, and the next 8 are loaded in the background."""
    pipeline = batches(STAGES[stage](paged(large, "24M", tmp_path)))
    epoch = pipeline.epoch(0)
    before, deadline = bytes_read_in_background(), time.monotonic() + 10
    next(epoch)
    while bytes_read_in_background() - before < 7 * 400_000:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def with_roles():
    frame = HISTORY.assign(city=[f"c{n % 3}" for n in N], w=N % 4)
    table = ds.table(frame, labels=["y"], categorical=["city"], weight="w") | BY_USER
    return table, table | ds.SlidingWindow(3, min_length=1)


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_keeps_a_tables_roles(stage):
    _, windows = with_roles()
    later = STAGES[stage](windows)
    assert ds.columns_of(later).cat == ["city"]
    assert ds.columns_of(later).vocabulary.values("city") == ["c0", "c1", "c2"]
    [expected], [found] = (batches(samples, 1000).epoch(0) for samples in (windows, later))
    order = sorted(range(len(found)), key=lambda i, k=found.keys, t=found.times: (k[i], t[i]))
    assert isinstance(found, ds.ColumnBatch)
    for part in ("x", "cat", "mask", "y", "y_mask", "weight"):
        assert (getattr(found, part)[order] == getattr(expected, part)).all(), part


def test_normalize_after_a_mix_keeps_padding_at_zero():
    table, windows = with_roles()
    normalize = ds.Normalize(ds.measure(table))
    [batch] = (batches(ds.Mix([windows, windows]), 2000) | normalize).epoch(0)
    assert not batch.mask.all() and not batch.x[~batch.mask].any()
    assert abs(batch.x[batch.mask].mean()) < 0.2
    with pytest.raises(ds.Error, match="to keep their nulls at 0"):
        list((batches(windows | ds.Map(same)) | normalize).epoch(0))


def test_windows_that_pass_through_python_are_normalised_alike():
    groups = ds.table(HISTORY, label="y") | BY_USER
    windows, normalize = groups | ds.SlidingWindow(5), ds.Normalize(ds.measure(groups))
    native, mapped = ((batches(w) | normalize).epoch(0) for w in (windows, windows | ds.Map(same)))
    assert [batch.x.tolist() for batch in native] == [batch.x.tolist() for batch in mapped]


def test_a_batch_on_which_a_map_fails_is_not_counted_as_seen():
    def check(batch):
        assert batch.keys[0] == 0

    windows = ds.table(HISTORY, label="y") | BY_USER | ds.SlidingWindow(3)
    epoch = (batches(windows) | ds.WorkerShard(2) | ds.Map(check)).epoch(0)
    with pytest.raises(AssertionError):
        list(epoch)
    assert epoch.position().consumed == 32
    with pytest.raises(ds.Error, match="already failed"):
        next(epoch)


def test_an_option_that_is_none_has_its_default(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"text": ["a", "b"]})  # Texts are always cached.
    assert ds.table(frame, cache=None, label=None, memory=None).samples() == 2
    assert not Path("None").exists()


def test_a_key_may_be_a_list_of_columns():
    assert (ds.table(HISTORY) | ds.GroupBy(["user", "y"], order_by="day")).samples() == 140


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda groups: groups | ds.SlidingWindow("3"), r"SlidingWindow\('3'.*wrong type"),
        (lambda groups: ds.measure(groups, ds.SplitByKey(0.2)), r"split\.train"),
        (lambda groups: batches(groups) | ds.Normalize(3), "what measure gives"),
        (lambda groups: ds.Loader(batches(groups)).load_state_dict({}), "no Loader's state"),
        (lambda _: ds.table(HISTORY, label=["y"]), "For several, write labels="),
    ],
)
def test_a_wrong_argument_is_named(mistake, message):
    with pytest.raises(ds.Error, match=message):
        mistake(ds.table(HISTORY, label="y") | BY_USER)
