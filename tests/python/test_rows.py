"""Tables with no GroupBy."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ddpstream as ds


def batches(samples, rank=0, world=1):
    return (
        samples | ds.RankShard(rank, world) | ds.Batch(500) | ds.WorkerShard(2) | ds.ToArrays()
    ).epoch(0)


def cells(padded):
    return [row[:n].tolist() for row, n in zip(*padded, strict=True)]


@pytest.mark.parametrize("seed", range(12))
def test_every_row_comes_once_and_whole(seed, tmp_path):
    rng, n = np.random.default_rng(seed), 30_000
    frame = pd.DataFrame(
        {
            "a": rng.normal(size=n).astype("float32"),
            "kind": pd.Series(rng.integers(0, 9000, n)).astype(str).mask(rng.random(n) < 0.1),
            "y": pd.Series(rng.integers(0, 2, n)).mask(rng.random(n) < 0.1),
            "w": rng.integers(0, 5, n),
        }
    )
    if uneven := seed % 2:
        frame["title"] = [None if i % 11 == 0 else "é" * (i % 7) for i in range(n)]
        frame["tokens"] = [
            None if i % 13 == 0 else [i] * (i % 5 + 2500 * (i == 7)) for i in range(n)
        ]
        frame["vector"] = [[i / 2, -1.0] for i in range(n)]
    frame.to_parquet(tmp_path / "rows.parquet", row_group_size=int(rng.choice([700, 5000])))
    budget = {"memory": "2M" if uneven else "800K"} if seed % 3 == 0 else {}
    options = {"label": "y", "weight": "w", "categorical": "kind", "where": "a > -1"}
    rows = ds.parquet(tmp_path, **options, nulls="zero", block_rows=1000, **budget)
    split, world = ds.SplitByKey(0.2), int(rng.integers(1, 4))

    sides = []
    for side in (rows | split.train(), rows | split.valid()):
        known = ds.columns_of(side).vocabulary.values("kind")
        codes = frame.kind.map({value: code for code, value in enumerate(known, 1)}).fillna(0)
        sides.append([])
        for batch in (
            b for rank in range(world) for b in batches(side | ds.Shuffle(0), rank, world)
        ):
            own = frame.iloc[batch.keys]
            sides[-1] += batch.keys
            found = np.c_[batch.x, batch.cat, batch.y, batch.weight]
            assert found.tolist() == np.c_[own.a, codes[own.index], own.y, own.w].tolist()
            if uneven:
                assert batch["title"] == own.title.fillna("").tolist()
                assert cells(batch["tokens"]) == [tokens or [] for tokens in own.tokens]
                assert cells(batch["vector"]) == own.vector.tolist()
        assert known == sorted(frame.kind[sides[0]].dropna().unique(), key=int)
    assert sorted(sides[0] + sides[1]) == frame.index[(frame.a > -1) & frame.y.notna()].tolist()
    assert len(sides[1]) / len(sides[0]) == pytest.approx(0.25, abs=0.02)
    unknown = frame.kind[sides[1]].dropna()
    assert ds.columns_of(side).unknown == {"kind": (~unknown.isin(known)).sum()}


def test_a_category_is_one_value_however_it_is_stored(tmp_path):
    frame = pd.DataFrame({"n": [10, 9, 2**63 - 1], "flag": [True, False, True], "say": list("abc")})
    frame.to_parquet(tmp_path / "a.parquet")
    frame[:2].astype({"n": float}).to_parquet(tmp_path / "b.parquet")
    frame[:2].astype({"n": float}).to_csv(tmp_path / "c.csv")
    rows = ds.table(tmp_path, categorical=["n", "flag"], text="say")
    assert ds.columns_of(rows).vocabulary.values("n") == ["9", "10", str(2**63 - 1)]
    [batch] = batches(rows)
    assert batch.cat.tolist() == [[2, 2], [1, 1], [3, 2], *[[2, 2], [1, 1]] * 2]
    assert batch["say"] == list("abcabab")


def test_a_label_may_be_a_category_and_a_sample_can_be_mapped():
    frame = pd.DataFrame({"text": ["bad", "good", "fine"], "mood": ["no", "yes", "yes"]})
    rows = ds.table(frame, label="mood", categorical="mood")
    [(lengths, y)] = batches(rows | ds.Map(lambda row: (len(row["text"]), row.y)))
    assert (lengths.tolist(), y.tolist()) == ([3, 4, 4], [[1], [2], [2]])


def test_a_rank_with_no_row_gets_an_empty_batch_of_the_same_shape():
    rows = ds.table(pa.table({"a": [1.0], "t": ["x"], "l": [[1, 2]]}))
    [batch] = batches(rows, 1, 2)
    assert (batch.x.shape, batch["t"], len(batch["l"].values), batch.keys) == ((0, 1), [], 0, [])


def test_a_column_may_have_a_million_categories(tmp_path):
    ids = np.random.default_rng(0).permutation(1_000_000)
    pq.write_table(pa.table({"id": pa.array(ids).cast("string")}), tmp_path / "ids.parquet")
    rows = ds.parquet(tmp_path, categorical="id")
    assert (np.concatenate([batch.cat[:, 0] for batch in batches(rows)]) == ids + 1).all()


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        ([[1], [2, None]], {}, "a null within a list in row 1"),
        ([[[1]], [[2]]], {}, "holds nested values"),
        ([1, None], {"label": "c"}, "has a null in row 1"),
        ([1, 2], {"label": "c", "features": "c"}, "cannot be a feature of its row"),
        ([1, 2], {"text": "c"}, "and not text"),
        ([1, 2], {"nulls": "ffill"}, "add GroupBy"),
    ],
)
def test_a_mistake_is_named(column, options, message):
    with pytest.raises(ds.Error, match=message):
        list(batches(ds.table(pa.table({"a": [1, 2], "c": column}), **options)))


def only_batch(rows):
    [batch] = (rows | ds.Replicated() | ds.Batch(1000) | ds.ToArrays()).epoch(0)
    return batch


def test_neither_a_filter_nor_another_file_moves_a_row_across_a_split(tmp_path):
    pd.DataFrame({"id": range(203), "m": [1] * 101 + [2] * 102}).to_parquet(
        tmp_path, partition_cols=["m"]
    )

    def held_out(location, **options):
        rows = ds.parquet(location, features="id", **options) | ds.SplitByKey(0.2).valid()
        return only_batch(rows).x.ravel().tolist()

    later = [number for number in held_out(tmp_path) if number > 100]
    assert 10 < len(later) < 30
    assert held_out(tmp_path, where="m = 2") == held_out(tmp_path / "m=2") == later


def test_booleans_are_the_same_categories_in_csv(tmp_path):
    vocabulary = ds.columns_of(
        ds.table(pd.DataFrame({"b": [True, False]}), categorical="b")
    ).vocabulary
    (tmp_path / "a.csv").write_text("b\ntrue\nFALSE\nTrue\n")
    batch = only_batch(ds.csv(tmp_path, categorical="b", vocabulary=vocabulary))
    assert batch.cat.ravel().tolist() == [2, 1, 2]


def factors(rows):
    batches = rows | ds.RankShard() | ds.Batch(2) | ds.ToArrays() | ds.Map(lambda batch: batch.x)
    loader = ds.Loader(batches, accumulate=2)
    return [loader.weigh(1.0) for _ in loader]


def test_a_weight_outlasts_the_functions_that_a_batch_goes_through():
    frame = pd.DataFrame({"x": 1, "y": 2, "w": [1, 1, 99, 99]})
    rows = ds.table(frame, labels="y", weight="w")
    for samples in (
        rows,
        rows | ds.Filter(bool),
        rows | ds.Map(lambda row: row) | ds.WorkerShard(2),
    ):
        assert factors(samples) == pytest.approx([0.02, 1.98])


def test_a_label_that_the_vocabulary_lacks_has_no_weight():
    frame, roles = pd.DataFrame({"x": 1, "y": [*"abcc"]}), {"labels": "y", "categorical": "y"}
    vocabulary = ds.columns_of(ds.table(frame[:2], **roles)).vocabulary
    assert factors(ds.table(frame, **roles, vocabulary=vocabulary)) == [2, 0]


def test_a_function_may_change_a_row_and_nothing_that_it_sets_is_lost():
    frame = pd.DataFrame(
        {"a": range(99), "seen": [[n] * (n % 3) for n in range(99)], "word": "old"}
    )

    def changed(row):
        row["word"], row.x = "new", row.x + 1
        return row

    def with_attribute(sample):
        sample.word = "new"
        return sample

    rows = ds.table(frame) | ds.Shuffle(0)
    [before], [same] = batches(rows), batches(rows | ds.Filter(bool))
    [after] = batches(rows | ds.Map(changed))
    assert cells(before["seen"]) == cells(same["seen"]) == cells(after["seen"])
    assert before.x.tolist() == same.x.tolist() == (after.x - 1).tolist()
    assert (same["word"], after["word"], same.keys) == (["old"] * 99, ["new"] * 99, before.keys)
    with pytest.raises(KeyError, match="features are in x"):
        after["a"]
    windows = ds.source(range(9)) | ds.SlidingWindow(2)
    for samples in (rows, windows):
        with pytest.raises(ds.Error, match=r"the attribute 'word'.*would not reach its batch"):
            next(batches(samples | ds.Map(with_attribute)))
