"""Keys of every sort, and the columns that tables have, lack and spell their own way."""

import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tables import KEYED, PAIRS, SERIES_WINDOWS, dump, pairs, refusal, series


def keys_of(data, *flags):
    return list(dump(data, *flags, "--time", "t", *PAIRS)[0].key[::2])


def test_no_key_is_one_series(tmp_path):
    rows = series().drop(columns="k")
    rows[1::2].to_parquet(tmp_path / "a.parquet")
    rows[::2].to_csv(tmp_path / "b.csv", index=False)
    assert pairs(tmp_path, "--time", "t") == SERIES_WINDOWS
    assert keys_of(tmp_path) == [""]


def test_the_files_name_as_a_key(tmp_path):
    names = ["nyse/A.csv", "tse/A.csv", "tse/B.csv"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        series().drop(columns="k").to_csv(tmp_path / name, index=False)
    assert keys_of(tmp_path, "--key", "_file") == names
    assert keys_of(*(tmp_path / name for name in names), "--key", "_file") == names
    assert keys_of(tmp_path, "--key", "_file", "--where", "_file != tse/A.csv") == names[::2]

    series(_file="own").drop(columns="k").to_csv(tmp_path / names[0], index=False)
    assert keys_of(tmp_path, "--key", "_file", "--where", "_file = own") == ["own"]


def test_a_key_of_several_columns_or_of_one_with_a_comma(tmp_path):
    rows = pd.concat([series(k="a/b", shop="c"), series(k="a", shop="b/c")])
    rows.to_parquet(tmp_path / "a.parquet")
    frame, _ = dump(tmp_path, "--key", "k,shop", "--time", "t", *PAIRS)
    assert list(zip(frame.key0, frame.key1, strict=True))[::2] == [("a/b", "c"), ("a", "b/c")]
    assert 'no column "town"' in refusal(tmp_path, "--key", "k,town", "--time", "t", *PAIRS)
    series().rename(columns={"k": "last, first"}).to_parquet(tmp_path / "a.parquet")
    assert keys_of(tmp_path, "--key", "last, first") == ["a"]


@pytest.mark.parametrize("kind", [pa.uuid(), pa.binary(16)])
def test_a_uuid_is_its_text(tmp_path, kind):
    key = uuid.UUID("00112233-4455-6677-8899-aabbccddeeff")
    rows = pa.table(series(k=str(key)))
    pq.write_table(rows[:2], tmp_path / "a.parquet")
    pq.write_table(rows[2:].set_column(0, "k", pa.array([key.bytes] * 2, kind)), tmp_path / "b.pq")
    assert keys_of(tmp_path, "--key", "k", "--where", f"k = {key}") == [str(key)]


def test_whole_floats_are_integers(tmp_path):
    series(k=7)[:2].to_parquet(tmp_path / "a.parquet")
    series(k=[7, np.nan, 7, 7])[1:].to_parquet(tmp_path / "b.parquet")
    assert pairs(tmp_path, *KEYED, "--nulls", "skip") == SERIES_WINDOWS
    assert keys_of(tmp_path, "--key", "k", "--nulls", "skip") == ["7"]
    for key, message in [(7.5, "a whole number"), (np.float32(2**24), "cannot tell such large")]:
        series(k=key).to_parquet(tmp_path / "b.parquet")
        assert message in refusal(tmp_path, *KEYED, *PAIRS)


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_a_column_that_some_files_lack_is_null_there(tmp_path, ending):
    files = [series()[:1], series(n=9)[1:3], series(n=8).drop(columns="x")[3:]]
    files.append(series(t=5).drop(columns="y")[:1])
    for number, rows in enumerate(files):
        getattr(rows, f"to_{ending}")(tmp_path / f"{number}.{ending}", index=False)
    assert pairs(tmp_path, *KEYED, "--nulls", "zero") == [(30, 1, 0, 2, 9), (40, 2, 9, 3, 9)]
    named = ["--features", "n,x", "--nulls", "ffill", "--where", "n > 0"]
    assert pairs(tmp_path, *KEYED, *named) == [(40, 9, 2, 9, 3)]
    assert f'0.{ending}: there is no column "n", which other files have' in refusal(
        tmp_path, *KEYED, *PAIRS
    )
    assert 'no column "m"' in refusal(tmp_path, *KEYED, *PAIRS, "--features", "m", "--nulls=zero")


def test_row_numbers_are_no_feature_unless_named(tmp_path):
    series().to_csv(tmp_path / "once.csv")
    pd.read_csv(tmp_path / "once.csv").to_csv(tmp_path / "twice.csv")
    pd.read_csv(tmp_path / "twice.csv").to_parquet(tmp_path / "thrice.parquet")
    index = pd.Index([5, 6, 8, 9], name="__null_dask_index__")
    series().set_axis(index).to_parquet(tmp_path / "dask.parquet")
    for path in tmp_path.iterdir():
        assert pairs(path, *KEYED) == SERIES_WINDOWS
    assert pairs(tmp_path / "once.csv", *KEYED, "--features", "Unnamed: 0")[0] == (30, 0, 1)
    assert pairs(tmp_path / "dask.parquet", *KEYED, "--features", index.name)[0] == (30, 5, 6)


def test_an_unnamed_index_as_the_time(tmp_path):
    series().drop(columns="t").set_axis(pd.date_range("2024", periods=4)).to_csv(tmp_path / "a.csv")
    assert "the columns are Unnamed: 0, k, x, y" in refusal(tmp_path, *KEYED, *PAIRS)
    assert pairs(tmp_path, "--key", "k", "--time", "Unnamed: 0") == SERIES_WINDOWS


@pytest.mark.parametrize("words", ["f t", "No Yes", "N Y", "FALSE TRUE", "off on"])
def test_booleans_as_databases_write_them(tmp_path, words):
    no, yes = words.split()
    series(x=[no, yes, yes, no], ok=[no, yes, yes, yes]).to_csv(tmp_path / "a.csv", index=False)
    assert pairs(tmp_path, *KEYED, "--drop", "ok") == [(30, 0, 1), (40, 1, 1)]
    for more in (["--drop", "ok"], []):
        [window] = pairs(tmp_path, *KEYED, *more, "--where", "ok = true")
        assert set(window) == {40, 1}


def test_a_letter_is_no_boolean_among_numbers(tmp_path):
    for rain in ([0, "T", 0, 0], ["T", 0.1, 0, 0]):
        series(x=rain).to_csv(tmp_path / "a.csv", index=False)
        assert 'both numbers and words such as "T"' in refusal(tmp_path, *KEYED, *PAIRS)
    series().to_csv(tmp_path / "a.csv", index=False)
    assert "give a number" in refusal(tmp_path, *KEYED, *PAIRS, "--where", "x > y")


def test_null_marks(tmp_path):
    flags = [*KEYED, "--nulls", "zero", "--null-marks", "?,-999,missing,2"]
    (tmp_path / "a.csv").write_text("k;t;x;y\n?;1; ? ;0,5\n?;2;-999,0;0\n?;3;3;30\n?;4;4;missing\n")
    assert pairs(tmp_path / "a.csv", *flags) == [(30, 0, 0)]
    series(k=2, x=[-999, 5, 3, 4], y=[0, 0, 30, -999.0]).to_parquet(tmp_path / "a.parquet")
    assert pairs(tmp_path / "a.parquet", *flags) == [(30, 0, 5)]
    series(t=["1", "?", "3", "4"]).to_parquet(tmp_path / "a.parquet")
    assert pairs(tmp_path / "a.parquet", *KEYED, "--nulls=skip", "--null-marks=?") == [(40, 1, 3)]
    days = pd.to_datetime(["2024-01-01", "1900-01-01", "2024-01-03", "2024-01-04"])
    series(t=days).to_parquet(tmp_path / "a.parquet")
    flags = [*KEYED, "--nulls=skip", "--null-marks=1900-01-01"]
    assert pairs(tmp_path / "a.parquet", *flags) == [(40, 1, 3)]
