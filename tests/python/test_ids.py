"""Ids in tables: exact columns, hashed and shared codes, lists of them, and splits by a column."""

import datetime as dt
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from panel_reference import bucket

import ddpstream as ds

STORED = Path(__file__).with_name("stored")
SAME = ds.Map(lambda sample: sample)
CELLS = {
    "signed": pa.array([-(2**63), 2**63 - 1, 16_777_217]),
    "unsigned": pa.array([2**64 - 1, 0, 2**63], pa.uint64()),
    "small": pa.array([-1, 0, 1], pa.int8()),
    "real": pa.array([0.1, -0.0, 1e300]),
    "flag": pa.array([True, False, True]),
    "text": pa.array(["true", "7.0", ""]),
    "day": pa.array([dt.date(1969, 7, 20), None, dt.date(2024, 2, 29)]),
    "moment": pa.array([dt.datetime(2024, 3, 1, 9, 30, 0, 7), None, dt.datetime(1900, 1, 1)]),
    "span": pa.array([dt.timedelta(seconds=90), dt.timedelta(0), None]),
}


def whole(samples, collate=None):
    collate = collate or ds.ToArrays()
    [batch] = (samples | ds.Replicated() | ds.Batch(10**6) | collate).epoch(0)
    return batch


def cells(padded):
    return [row[:n].tolist() for row, n in zip(*padded, strict=True)]


@pytest.mark.parametrize("collate", [ds.ToArrays(), ds.ToTensor(), ds.CutOnDevice("cpu")])
@pytest.mark.parametrize("kind", ["rows", "windows", "mapped rows", "mapped windows"])
def test_columns_come_as_they_are_stored(kind, collate):
    if isinstance(collate, ds.CutOnDevice) and kind != "windows":
        collate = ds.ToTensor()
    samples = ds.table(pa.table({"t": [0, 1, 2], "x": [4, 5, 6], **CELLS}), columns=list(CELLS))
    if "windows" in kind:
        samples = samples | ds.GroupBy(order_by="t") | ds.SlidingWindow(2, horizon=0, min_length=1)
    batch = whole(samples | SAME if "mapped" in kind else samples, collate)
    assert batch.x.shape[-1] == (1 if "windows" in kind else 2)
    for name, stored in CELLS.items():
        found = batch[name]
        assert (found if isinstance(found, list) else found.tolist()) == stored.to_pylist(), name
    assert isinstance(batch["signed"], np.ndarray if type(collate) is ds.ToArrays else torch.Tensor)


def test_an_id_that_is_null_follows_the_policy():
    frame = pa.table({"id": [7, None], "real": [None, 1.0], "x": [1, 2]})
    with pytest.raises(ds.Error, match='"id" has a null in row 1'):
        whole(ds.table(frame, columns=["id"], features=["x"]))
    zero, skip = (whole(ds.table(frame, columns=["id", "real"], nulls=n)) for n in ("zero", "skip"))
    assert (zero["id"].tolist(), skip["id"].tolist()) == ([7, 0], [7])
    assert np.isnan(skip["real"]).all()


def test_a_column_must_have_one_type_and_csv_has_only_text(tmp_path):
    pq.write_table(pa.table({"id": [2**60 + 1], "x": [1]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"id": [0.5], "x": [1]}), tmp_path / "b.parquet")
    with pytest.raises(ds.Error, match=r"b\.parquet.*store it as one type"):
        whole(ds.parquet(tmp_path, columns=["id"], features=["x"]))
    assert whole(ds.parquet(tmp_path, columns=["id"]))["id"] == [2**60 + 1, 0.5]
    (tmp_path / "a.parquet").rename(tmp_path / "c.parquet")
    assert whole(ds.parquet(tmp_path, columns=["id"]))["id"] == [0.5, 2**60 + 1]
    (tmp_path / "a.csv").write_text(f"id,x\n{2**60 + 1},1\n007,2\n")
    assert whole(ds.csv(tmp_path / "a.csv", columns=["id"]))["id"] == [str(2**60 + 1), "007"]


def test_an_id_has_one_bucket_however_it_is_stored(tmp_path):
    ids = [0, 7, 2**53 + 1, 2**63 + 5]
    expected = [bucket(number, 1000) + 1 for number in ids]
    assert expected == [884, 847, 527, 430]  # Trained models depend on these.
    unsigned = pa.array(ids, pa.uint64())
    lists = pa.ListArray.from_arrays(range(5), unsigned)
    frame = {"a": unsigned, "b": unsigned.view(pa.int64()), "c": [*map(str, ids)], "d": lists}
    rows = ds.table(pa.table(frame), hashed=dict.fromkeys("abc", 1000), same_codes={"d": "a"})
    batch = whole(rows)
    assert batch.cat.T.tolist() == [expected] * 3 == [batch["d"].values.ravel().tolist()] * 3
    (tmp_path / "a.csv").write_text("a,x\n" + "".join(f"{n},1\n" for n in [*ids, ""]))
    assert whole(ds.csv(tmp_path / "a.csv", hashed={"a": 1000})).cat.ravel().tolist() == [
        *expected,
        0,
    ]


def test_a_stored_vocabulary_with_a_hashed_column():
    frame = pd.DataFrame({"user": [5, 6], "city": ["b", "a"]})
    text = (STORED / "vocabulary-2.txt").read_text().rstrip()
    options = {"categorical": ["city"], "hashed": {"user": 50}}
    assert ds.columns_of(ds.table(frame, **options)).vocabulary.to_string() == text
    vocabulary = ds.Vocabulary.parse(text)
    assert (vocabulary.size("user"), vocabulary.values("city")) == (51, ["a", "b"])
    with pytest.raises(ds.Error, match="same hashed"):
        whole(ds.table(frame, **options | {"hashed": {"user": 49}}, vocabulary=text))


@pytest.mark.parametrize("seed", range(16))
def test_codes_lists_and_splits_of_plain_rows_against_pandas(seed, tmp_path):
    rng, n = np.random.default_rng(seed), 3000
    name = (lambda i: f"i{i:03}") if seed % 2 else int
    frame = pd.DataFrame(
        {
            "id": rng.permutation(n) + 2**60,
            "user": rng.integers(0, 200, n) * 2**40,
            "day": pd.to_datetime("2024-01-01") + pd.to_timedelta(rng.integers(0, 60, n), "D"),
            "item": [name(i) for i in rng.zipf(1.5, n) % 900],
            "seen": [[name(i) for i in rng.zipf(1.5, k) % 900] for k in rng.integers(0, 4, n)],
            "a": rng.normal(size=n),
        }
    )
    for i, part in enumerate([frame[:1000], frame[1000:]]):
        part.to_parquet(tmp_path / f"{i}.parquet", row_group_size=300, index=False)
    least, shared, by_key = 1 + seed % 3, seed % 4 < 2, seed % 8 < 4
    rows = ds.parquet(
        tmp_path,
        features=["a", "item", "seen"],
        categorical=["item", "seen"],
        same_codes={"seen": "item"} if shared else {},
        min_count=least,
        columns=["id"],
        where="a > -1",
    )
    frame = frame[frame.a > -1].set_index("id")
    split = ds.SplitByKey(0.3, "user") if by_key else ds.SplitByTime("2024-02-10", "day")
    held_out = frame.day >= "2024-02-10"
    if by_key:  # A user is on the side that their group would be on.
        groups = ds.parquet(tmp_path, features=["a"]) | ds.GroupBy("user")
        held_out = frame.user.isin(
            [g.key for g in (groups | ds.SplitByKey(0.3).valid() | ds.Replicated()).epoch(0)]
        )
    training = frame[~held_out]

    def codes(column):
        values = {"item": training.item, "seen": training.seen.explode().dropna()}
        counts = pd.concat(values.values() if shared else [values[column]]).value_counts()
        known = {value: i for i, value in enumerate(sorted(counts.index[counts >= least]), 1)}
        return lambda value: known.get(value, 0)

    item_code, seen_code = codes("item"), codes("seen")
    for side, expected in [(split.train(), training), (split.valid(), frame[held_out])]:
        samples, ids = rows | side | ds.Shuffle(seed), []
        assert samples.samples() == len(expected) > 0
        for rank in range(2):
            batches = samples | ds.RankShard(rank, 2) | ds.Batch(400) | ds.ToArrays()
            for batch in (batches | ds.Normalize()).epoch(0):
                own = expected.loc[batch["id"]]
                assert batch.cat[:, 0].tolist() == own.item.map(item_code).tolist()
                assert cells(batch["seen"]) == [[*map(seen_code, row)] for row in own.seen]
                standard = (own.a - training.a.mean()) / training.a.std(ddof=0)
                np.testing.assert_allclose(batch.x[:, 0], standard, atol=1e-5)
                ids += batch["id"].tolist()
        assert sorted(ids) == sorted(expected.index)
    assert ds.measure(rows, split.train()).features[0].mean == pytest.approx(training.a.mean())


def test_a_split_by_a_column_of_csv_with_a_null(tmp_path):
    (tmp_path / "a.csv").write_text("day,x\n13/01/2024,1\n,2\n01/03/2024,3\n")
    split = ds.SplitByTime("2024-02-01", "day")
    with pytest.raises(ds.Error, match=r'"day" has a null in row 1.*skip'):
        whole(ds.csv(tmp_path, drop=["day"]) | split.train())
    for options in ({"nulls": "skip"}, {"where": "x != 2"}):
        rows = ds.csv(tmp_path, drop=["day"], **options)
        assert [whole(rows | side).x.item() for side in (split.train(), split.valid())] == [1, 3]


def test_a_split_by_a_column_needs_plain_rows_that_have_it():
    rows, side = ds.table(pd.DataFrame({"k": [1], "x": 1})), ds.SplitByKey(0.5, "user").train()
    with pytest.raises(ds.Error, match='no column "user"'):
        whole(rows | side)
    for other in (rows | ds.GroupBy("k"), rows | ds.Shuffle(0), ds.source([{"user": 1}])):
        with pytest.raises(ds.Error, match="plain rows are split by a column"):
            other | side


def test_a_rare_class_keeps_its_code_and_a_null_in_a_list_has_none():
    frame = pa.table({"y": ["a", "a", "b"], "tags": [["p", None], ["p", "q"], None]})
    batch = whole(ds.table(frame, label="y", categorical=["y", "tags"], min_count=2))
    assert (batch.y.ravel().tolist(), cells(batch["tags"])) == ([1, 1, 2], [[1, 0], [1, 0], []])


@pytest.mark.parametrize("through_python", [False, True])
def test_each_list_has_its_pad_value(through_python):
    lists = [[5], [6, 7]]
    rows = ds.table(pa.table({"ids": lists, "labels": lists, "own": lists}), pad={"own": 9})
    batch = whole(rows | SAME if through_python else rows)
    assert [batch[name].values[0, 1] for name in ("ids", "labels", "own")] == [0, -100, 9]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hashed": {"k": 0}}, "1 to 16777216 buckets"),
        ({"hashed": {"k": 5}, "label": "k"}, "cannot be hashed"),
        ({"hashed": {"k": 5}, "same_codes": {"k": "x"}}, "hash that one"),
        ({"same_codes": {"k": "x", "x": "k"}}, "codes of its own"),
        ({"pad": {"x": 1}}, "not among the table's columns of lists"),
        ({"min_count": 0}, "at least 1"),
        ({"zone": "Mars/Olympus"}, "does not know the zone"),
        ({"like": [1]}, "like takes a pipeline"),
    ],
)
def test_options_that_make_no_sense(options, message):
    with pytest.raises(ds.Error, match=message):
        whole(ds.table(pd.DataFrame({"k": [1], "x": 1}), **options))


def test_frames_with_numbers_as_names_and_lazy_ones():
    frame = pd.DataFrame(np.arange(12).reshape(4, 3))
    batch = whole(
        ds.table(frame, label=0, features=[2]) | ds.GroupBy(order_by=1) | ds.SlidingWindow(3)
    )
    assert (batch.x.ravel().tolist(), batch.y.item()) == ([2, 5, 8], 9)
    assert whole(ds.table(pl.LazyFrame({"x": [1, 2]}).filter(pl.col("x") > 1))).x.item() == 2
    with pytest.raises(ds.Error, match=r'^the data frame: there is no column "7"'):
        whole(ds.table(frame, label=7))


@pytest.mark.parametrize(("kind", "limit"), [(np.float64, 2**53), (np.float32, 2**24)])
@pytest.mark.parametrize("role", [{"hashed": {"id": 9}}, {"categorical": ["id"]}])
def test_ids_that_floats_may_have_merged_are_refused(kind, limit, role):
    def table(largest):
        return ds.table(pd.DataFrame({"id": kind([1, np.nan, largest])}), nulls="zero", **role)

    assert whole(table(limit - 1)).cat.shape == (3, 1)
    with pytest.raises(ds.Error, match="two ids may have become one"):
        whole(table(limit))


def test_integers_that_float32_holds_are_no_finding():
    months = [9_202_401, 9_202_402, 9_202_412]
    assert whole(ds.table(pd.DataFrame({"month": months}))).x.ravel().tolist() == months


def test_letter_case_counts_in_ids_of_base_62():
    ids = [f"{a}{b}{c}" for a in "abc" for b in "xXyY" for c in "pPqQ"]
    assert (ds.table(pd.DataFrame({"k": ids, "a": 1.0})) | ds.GroupBy("k")).samples() == len(ids)
