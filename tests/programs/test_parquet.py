"""Parquet as others write it, against pyarrow."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from programs import public_data
from tables import PANEL, PANEL_WINDOWS, dump, panel, refusal

ROW_BY_ROW = ["--key", "k_", "--time", "t_", "--label", "y_", "--window", 1, "--horizon", 0]
ROW_BY_ROW += ["--repeats", "keep", "--allow", "rounding,infinite"]


def as_one_group(folder):
    """Folders give any file a key, a time and a label. Equal times keep the file's order."""
    path = folder / "k_=1/t_=1/y_=0/a.parquet"
    path.parent.mkdir(parents=True)
    return path


def is_number(kind):
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(kind) for test in tests)


def check_numbers(folder, table, names):
    frame, _ = dump(folder, *ROW_BY_ROW, "--nulls", "zero", *(f"--features={n}" for n in names))
    for i, name in enumerate(names):
        values = np.array([float(value or 0) for value in table[name].to_pylist()])
        expected = np.where(np.isnan(values), 0, values).astype(np.float32)
        np.testing.assert_array_equal(frame[f"x{i}"].to_numpy(np.float32), expected, name)


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "brotli", "zstd", "lz4"])
def test_codecs_and_encodings(tmp_path, codec):
    encodings = {"id": "DELTA_BYTE_ARRAY", "day": "DELTA_BINARY_PACKED", "x": "BYTE_STREAM_SPLIT"}
    panel().astype({"id": str, "x": float}).to_parquet(
        tmp_path / "a.parquet",
        compression=codec,
        use_dictionary=["y"],
        column_encoding=encodings,
        data_page_version="2.0",
    )
    assert list(dump(tmp_path, *PANEL)[0].x0) == PANEL_WINDOWS


def test_dictionary_keys_and_dates_as_text(tmp_path):
    rows = panel().sample(frac=1, random_state=0)
    rows["id"] = rows.id.map("{:03}".format).astype("category")
    rows["day"] = rows.day.dt.strftime("%b %d, %Y")
    rows.to_parquet(tmp_path / "a.parquet")
    frame = dump(tmp_path, *PANEL)[0].sort_values("x0")
    assert list(frame.x0) == PANEL_WINDOWS
    assert list(frame.iloc[0, 1:3]) == ["001", "2024-03-11"]


@pytest.mark.parametrize("as_integers", [False, True])
def test_decimals_and_halves(tmp_path, as_integers):
    values = [Decimal("-1234.56"), None, Decimal("0.01")]
    columns = {f"d{n}": pa.array(values, pa.decimal128(n, 2)) for n in (9, 18, 38)}
    table = pa.table({**columns, "half": np.float16([0.1, np.nan, -65504])})
    pq.write_table(table, as_one_group(tmp_path), store_decimal_as_integer=as_integers)
    check_numbers(tmp_path, table, table.column_names)


def test_the_files_of_parquet_testing(tmp_path):
    def check(path):
        folder = tmp_path / path.stem
        as_one_group(folder).symlink_to(path)
        table = pq.read_table(path)
        if len(table) == 0:
            assert "the table has no rows" in refusal(folder, *ROW_BY_ROW)
            return
        numbers = [field.name for field in table.schema if is_number(field.type)]
        if numbers:
            check_numbers(folder, table, numbers)
        for name in set(table.column_names) - set(numbers):
            assert f'column "{name}" ' in refusal(folder, *ROW_BY_ROW, f"--features={name}")

    paths = sorted(public_data("parquet-testing").rglob("*.parquet"))
    assert len(paths) == 56
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(check, paths))


def test_too_many_columns(tmp_path):
    pq.write_table(pa.table({f"c{i}": [0] for i in range(32_769)}), as_one_group(tmp_path))
    assert "at most 32768 columns, not 32769" in refusal(tmp_path, *ROW_BY_ROW)
