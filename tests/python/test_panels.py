"""Windows of tables whose columns have roles."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import panel_reference
import pytest
import torch

import ddpstream as ds

GRIDS = [
    (pd.Index(np.arange(40) * 7 - 50), 7),
    (pd.date_range("2020-12-10", periods=40, freq="D"), "1d"),
    (pd.date_range("2023-03-10", periods=40, freq="D", tz="Europe/Paris"), "1d"),
    (pd.date_range("2019-01-31", periods=40, freq="ME"), "1mo"),
    (pd.date_range("1969-12-31 20:00", periods=40, freq="15min"), "15m"),
    (pd.bdate_range("1969-12-10", periods=40), "1b"),
    (pd.bdate_range("2024-03-13", periods=40, tz="Asia/Beirut"), "1b"),
]


def random_frame(rng, grid, holes):
    groups = []
    for key in range(rng.integers(3, 12)):
        first = rng.integers(20) if key else 0
        places = np.arange(first, first + (rng.integers(1, 21) if key else 30))
        times = grid[places[(rng.random(len(places)) > 0.2) | (places == first)]]
        n = len(times)

        def some(values, share=0.2, n=n):
            return pd.Series(values).mask(rng.random(n) < share)

        columns = {
            "sales": some(rng.integers(0, 4, n) * 10.0**key),
            "returns": some(rng.normal(size=n).astype("float32")),
            "stock": some(rng.normal(size=n), holes),
            "price": some(rng.normal(size=n), holes),
            "weather": some(rng.choice(["sun", "rain", "NA", f"fog{key}"], n)).astype("string"),
            "event": some(rng.integers(-2, 12, n)),
            "outlook": some(rng.choice(["sun", "snow"], n)).astype("string"),
            "id": pd.Series(rng.integers(-(2**63), 2**63, n), dtype="Int64"),
            "note": rng.choice(["true", "7.0", " é"], n),
            "importance": rng.integers(0, 4, n) / 2,
        }
        statics = {"area": key * 1.5, "region": f"r{key % 5}"}
        groups.append(pd.DataFrame({"key": key, "time": times, **columns, **statics}))
    return pd.concat(groups, ignore_index=True)


def random_case(rng):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def subset(*names):
        return [str(name) for name in rng.permutation(names) if rng.random() < 0.6]

    grid, every = pick(*GRIDS)
    nulls, horizon, length = pick("error", "skip", "zero", "ffill"), pick(0, 1, 1, 3), pick(1, 3, 6)
    labels = subset("sales", "returns") or ["sales"]
    features = subset("stock", "price", "weather", *(labels if horizon else [])) or ["stock"]
    roles = {
        "future_features": subset("price", "event", "outlook"),
        "static_features": subset("area", "region"),
        "labels": labels,
        "weight": pick(None, "importance"),
        "every": pick(None, every, every),
        "calendar": [] if every == 7 else subset(*panel_reference.CALENDAR),
    }
    used = [*features, *roles["future_features"], *roles["static_features"]]
    roles["categorical"] = [
        name for name in ("weather", "event", "region", "outlook") if name in used
    ]
    roles["hashed"] = {"event": pick(1, 5, 2**24)} if "event" in used and pick(True, False) else {}
    roles["same_codes"] = {"outlook": "weather"} if {"outlook", "weather"} <= set(used) else {}
    roles |= {"min_count": pick(1, 1, 3), "columns": subset("id", "note")}
    window = {"length": length, "stride": pick(1, 1, 2, 3), "horizon": horizon}
    window |= {"targets": pick(1, 2, 4), "min_length": int(rng.integers(length + 1))}
    frame = random_frame(rng, grid, 0 if nulls == "error" else 0.1)
    scale, start = pick(None, "key", "window"), pick(None, grid[18])
    zone = pick(None, str(grid.tz)) if getattr(grid, "tz", None) else None
    more = scale, start, pick(False, True), zone
    return panel_reference.Case(frame, grid, features, roles, nulls, window, *more)


def write(frame, folder, rng):
    """In one of three layouts, and in three files."""
    layouts = [frame, frame.sort_values("time"), frame.sample(frac=1, random_state=rng)]
    rows = layouts[rng.integers(3)]
    for i, places in enumerate(np.array_split(np.arange(len(rows)), 3)):
        rows.iloc[places].to_parquet(folder / f"{i}.parquet", index=False, row_group_size=16)


@pytest.mark.parametrize("seed", range(120))
def test_every_array_is_what_pandas_gives(seed, tmp_path):
    rng = np.random.default_rng(seed)
    case = random_case(rng)

    def stored(frame):
        return frame.assign(time=frame.time.dt.tz_localize(None)) if case.zone else frame

    write(stored(case.frame), tmp_path, rng)
    if (
        paged := seed % 3 == 0 and not case.normalize
    ):  # Groups with no label or category make it larger than its budget.
        places = np.arange(40_000)
        more = case.frame.iloc[0 * places].assign(
            key=places // 40 + 100, time=case.grid[places % 40], stock=0.0, price=0.0
        )
        more = more.drop(columns=["sales", "returns", "weather", "event", "region", "outlook"])
        stored(more).to_parquet(tmp_path / "more.parquet", index=False, row_group_size=500)
    options = {"features": case.features, "nulls": case.nulls, "zone": case.zone, **case.roles}
    budget = {"memory": "700K", "block_rows": 500} if paged else {"block_rows": 20}
    groups = ds.parquet(tmp_path, **options, **budget) | ds.GroupBy("key", order_by="time")
    assert ds.summarize(groups).in_memory != paged

    world = int(rng.integers(1, 5))
    training = None
    for valid in [False] if case.start is None else [False, True]:
        if valid and seed % 2:  # A second table gets all that the training pipeline has measured.
            groups = ds.parquet(tmp_path, like=training) | ds.GroupBy("key", order_by="time")
        windows = groups | ds.SlidingWindow(**case.window)
        if case.start is not None:
            split = ds.SplitByTime(case.start)
            windows |= split.valid() if valid else split.train()
        if case.scale:
            windows |= ds.Scale(case.scale)
        training, expected = windows, panel_reference.windows(case, valid)
        for rank in range(world):
            samples = windows | ds.Shuffle(seed) | ds.RankShard(rank, world) | ds.Batch(7)
            batches = samples | ds.WorkerShard(2) | ds.ToArrays()
            for batch in (batches | ds.Normalize() if case.normalize else batches).epoch(0):
                for i, (key, times) in enumerate(zip(batch.keys, batch.target_times, strict=True)):
                    arrays = expected.pop((key, times[-1]))
                    assert {n: c[i] for n, c in batch.columns.items()} == arrays.pop("columns")
                    for name, array in arrays.items():
                        found = getattr(batch, name)[i]
                        assert found.shape == array.shape, name
                        np.testing.assert_allclose(found, array, 1e-4, 1e-4, err_msg=name)
        assert not expected


def batch_of(samples, *after):
    batches = samples | ds.Replicated() | ds.Batch(1000) | ds.ToArrays()
    for stage in after:
        batches |= stage
    [batch] = batches.epoch(0)
    return batch


@pytest.fixture
def shops():
    """Two shops with sales up to March and prices up to May, and one that opens in April."""
    months = pd.date_range("2024-01-01", periods=5, freq="MS").date
    return pd.DataFrame(
        {
            "shop": [*"aaaaa", *"bbbb", *"cc"],
            "month": [*months, months[0], *months[2:], *months[3:]],
            "sales": [1, 2, 3, None, None, 10, 30, None, None, None, None],
            "price": np.arange(11.0),
            "city": [*"xxxxx", *"yyyy", *"zz"],
        }
    )


def grouped(data, **options):
    roles = {"labels": "sales", "features": "sales", "future_features": "price", "every": "1mo"}
    return ds.table(data, **roles | options) | ds.GroupBy("shop", order_by="month")


def test_a_forecast_begins_after_the_last_label_and_serves_new_keys(shops):
    statics = {"categorical": "city", "static_features": "city"}
    train = grouped(shops[shops.shop != "c"], **statics) | ds.SlidingWindow(3, min_length=1)
    vocabulary = ds.columns_of(train | ds.Scale("key") | ds.Shuffle(0)).vocabulary
    window = ds.SlidingWindow(3, targets=3, min_length=0, forecast=True)
    ahead = grouped(shops, **statics, vocabulary=vocabulary.to_string()) | window | ds.Scale("key")
    batch = batch_of(ahead)
    assert batch.keys == ["a", "b", "c"]
    assert batch.target_times == [[dt.date(2024, month, 1) for month in (4, 5, 6)]] * 3
    assert batch.future_x[..., 0].tolist() == [[3, 4, 0], [7, 8, 0], [9, 10, 0]]
    assert batch.future_mask.tolist() == [[True, True, False]] * 3
    assert batch.mask.tolist() == [[True] * 3, [True, False, True], [False] * 3]
    assert batch.static_cat.tolist() == [[1], [2], [0]]
    assert batch.center[:, 0] == pytest.approx([2, 20, 9.2])
    assert not batch.y_mask.any()
    assert ds.columns_of(ahead).unknown == {"city": 1}
    with pytest.raises(ds.Error, match="after its Scale"):
        given = grouped(shops, **statics, vocabulary=ds.columns_of(train).vocabulary)
        batch_of(given | window | ds.Scale("key"))


def test_the_future_may_lie_in_a_file_of_its_own_and_in_csv(shops, tmp_path):
    shops.dropna().to_csv(tmp_path / "past.csv", index=False)
    shops[shops.sales.isna()].drop(columns="sales").to_csv(tmp_path / "plan.csv", index=False)
    window = ds.SlidingWindow(2, targets=2, min_length=0, forecast=True)
    one, other = (
        batch_of(grouped(data, categorical="shop") | window) for data in (shops, tmp_path)
    )
    for name in ("x", "mask", "future_x", "static_cat"):
        assert getattr(one, name).tolist() == getattr(other, name).tolist()


@pytest.mark.parametrize(
    ("times", "options", "after"),
    [
        ([20240130, 20240131, 20240202], {"every": "1d"}, 20240203),
        (["2023-02-28", "2023-03-28", "2023-05-28"], {"every": "1mo"}, dt.date(2023, 6, 28)),
        (["2023-02-28", "2023-03-31", "2023-05-31"], {"every": "1mo"}, dt.date(2023, 6, 30)),
        ([0.5, 0.75, 1.25], {"every": 0.25}, 1.5),
        (
            pd.PeriodIndex(["2024Q1", "2024Q2", "2024Q4"], freq="Q"),
            {"every": "3mo"},
            dt.date(2025, 1, 1),
        ),
        (pd.to_timedelta([0, 1, 3], "h"), {"every": dt.timedelta(hours=1)}, dt.timedelta(hours=4)),
        (
            ["11/2023", "12/2023", "02/2024"],
            {"every": "1mo", "time_format": "%m/%Y"},
            dt.date(2024, 3, 1),
        ),
    ],
)
def test_each_kind_of_time_has_periods(times, options, after):
    table = ds.table(
        pd.DataFrame({"t": times, "y": [1, 2, 3]}), labels="y", features="y", **options
    )
    batch = batch_of(table | ds.GroupBy(order_by="t") | ds.SlidingWindow(4, forecast=True))
    assert batch.x.ravel().tolist() == [1, 2, 0, 3]
    assert batch.target_times == [[after]]


def test_a_scale_by_window_needs_the_labels(shops):
    windows = grouped(shops, features="price") | ds.SlidingWindow(1) | ds.Scale("window")
    given = {"features": "price", "vocabulary": ds.columns_of(windows).vocabulary}
    ahead = grouped(shops.drop(columns="sales"), **given) | ds.SlidingWindow(
        1, min_length=0, forecast=True
    )
    with pytest.raises(ds.Error, match='no column "sales", whose past'):
        batch_of(ahead | ds.Scale("window"))


def test_a_gap_starts_a_new_history():
    frame = pd.DataFrame({"t": [1, 2, 4, 10**9, 10**9 + 1], "y": [1, 2, 3, 4, 5]})
    groups = ds.table(frame, labels="y", features="y", every=1) | ds.GroupBy(order_by="t")
    windows = groups | ds.SlidingWindow(2, min_length=1, max_gap=5)
    assert batch_of(windows).x[..., 0].tolist() == [[0, 1], [2, 0], [0, 4]]
    assert (ds.summarize(windows).gaps, ds.summarize(windows).unlabelled) == (1, 1)


def test_normalising_leaves_nulls_and_padding_at_zero(shops):
    groups = grouped(shops.assign(size=shops.shop.map(ord)), static_features="size")
    scale = ds.measure(groups, ds.SplitByTime("2024-03-01").train())
    assert [moments.mean for moments in scale.features] == pytest.approx([13 / 3, 2, 97.5, 13 / 3])
    batch = batch_of(groups | ds.SlidingWindow(3, min_length=2), ds.Normalize(scale))
    spread = np.std([0, 1, 5])
    assert batch.x[..., 1] * spread == pytest.approx(np.array([[0, -2, -1], [0, 3, 0]]))
    assert batch.future_x.ravel() * spread == pytest.approx([0, 4])
    assert batch.static_x.ravel().tolist() == [-1, 1]


def test_samples_that_went_through_python_give_the_same_batch(shops):
    windows = grouped(shops, categorical="city", calendar="month") | ds.SlidingWindow(
        2, min_length=0
    )
    plain = batch_of(windows)
    through = windows | ds.Filter(lambda sample: sample.y_mask.all())
    [tensors] = (through | ds.Replicated() | ds.Batch(99) | ds.ToTensor()).epoch(0)
    tensors = pickle.loads(pickle.dumps(tensors.to(torch.float64)))
    assert (tensors.x.dtype, tensors.cat.dtype) == (torch.float64, torch.int64)
    assert tensors.target_times == plain.target_times
    for name in ("x", "cat", "mask", "future_cat", "y", "weight"):
        assert getattr(tensors, name).tolist() == getattr(plain, name).tolist()
    assert ds.rehearse(windows | ds.RankShard() | ds.Batch(1) | ds.ToArrays(), 7).exactly_once()


def test_a_minimum_length_or_a_scale_needs_no_other_keyword(shops):
    table = ds.table(shops.dropna(), label="sales", features=["sales"])
    groups = table | ds.GroupBy("shop", order_by="month")
    assert batch_of(groups | ds.SlidingWindow(2, min_length=1)).mask.sum() == 4
    assert batch_of(groups | ds.SlidingWindow(2) | ds.Scale("window")).y.tolist() == [[[3]]]
    assert isinstance(batch_of(groups | ds.SlidingWindow(2)), ds.WindowBatch)


def test_a_stored_vocabulary_still_opens():
    text = "ddpstream-vocabulary-1\ncolumn a b\n= 7\n= %C3%A9%0A\nlabel 2 0.5 y\nkey 1 3 k%00\nend"
    vocabulary = pickle.loads(pickle.dumps(ds.Vocabulary.parse(text)))
    assert (vocabulary.values("a b"), vocabulary.size("a b")) == (["7", "é\n"], 3)
    assert vocabulary.to_string() == text


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"static_features": "price", "future_features": []}, 'several values for the key "a"'),
        ({}, {"future_features": "sales"}, "is a label, so it cannot be known ahead"),
        ({}, {"every": "2mo"}, 'the key "a" has rows at 2024-01-01 and 2024-02-01'),
        ({}, {"every": "1h"}, "shorter than the time column"),
        ({}, {"calendar": "moon"}, "no part of the calendar"),
        ({}, {"categorical": "town"}, 'there is no column "town"'),
        ({}, {"features": "city"}, "name it as categorical"),
        ({}, {"label": "price"}, "both a label and labels"),
        ({"price": None}, {}, 'column "price" has a null in row 10'),
        ({"price": -1}, {"weight": "price"}, "a weight must be"),
        ({"month": dt.date(9999, 12, 31)}, {"every": "1d"}, 'key "c" .* too many periods'),
        ({"month": dt.date(2024, 4, 1)}, {"repeats": "keep"}, 'key "c" .* in one period'),
        ({}, {"where": "month > 2024-03-01"}, "shorter window.*: 3$"),
        ({}, {"where": "month > 2024-02-01"}, "min_length: 1. Windows that lack a label: 2"),
    ],
)
def test_a_mistake_is_named(shops, change, options, message):
    for column, value in change.items():
        shops.loc[10, column] = value
    with pytest.raises(ds.Error, match=message):
        batch_of(grouped(shops, **options) | ds.SlidingWindow(2))


def test_a_stage_in_the_wrong_place_is_named(shops):
    windows = grouped(shops) | ds.SlidingWindow(1)
    with pytest.raises(ds.Error, match="ahead of Shuffle"):
        windows | ds.Shuffle(0) | ds.SplitByKey(0.5).train()
    with pytest.raises(ds.Error, match="right after SlidingWindow"):
        windows | ds.Shuffle(0) | ds.Scale("key")
    with pytest.raises(ds.Error, match="in its own window"):
        batch_of(grouped(shops) | ds.SlidingWindow(1, horizon=0))
