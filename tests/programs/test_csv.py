"""CSV as people save it gives the clean file's windows, or a message that names the cause."""

import csv
import gzip
import io

import pandas as pd
import pytest
from programs import public_data
from tables import PANEL, describe, dump, panel, refusal


def text(**options):
    rows = panel()
    rows["x"] = rows.x * 10 + 0.25
    return rows.to_csv(index=False, **options)


def windows_of(path, content, *flags):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return dump(path, *PANEL, *flags)[0]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    frame = windows_of(tmp_path_factory.mktemp("csv") / "clean.csv", text())
    assert len(frame) == 14
    assert list(frame.iloc[0]) == [0, "1", "2024-03-11", 0, 1010.25, 1020.25, 1030.25, 1040.25]
    return frame


SAVED = {
    "semicolons-and-decimal-commas": text(sep=";", decimal=","),
    "tabs": text(sep="\t"),
    "bars": text(sep="|"),
    "byte-order-mark-and-crlf": "\ufeff" + text(lineterminator="\r\n"),
    "all-in-quotes": text(quoting=csv.QUOTE_ALL, decimal=","),
    "title": "Sales, by day\n\n" + text(),
    "empty-rows": text().replace("\n2,", "\n\n,,,\n2,") + "\n\n",
    "no-last-line-break": text().rstrip(),
    "letter-case": text().replace("id,day,x,y", "ID,Day,X,Y"),
    "spaces": text().replace(",", " , "),
    "row-numbers": "".join(f"{i or ''},{line}\n" for i, line in enumerate(text().splitlines())),
    "thousands": text(float_format="{:,.2f}".format),
    "lined-up": pd.read_csv(io.StringIO(text())).to_string(index=False),
    "lined-up-with-tabs-too": "Sales by day\r\n"
    + text(lineterminator=" \r\n").replace(",", " \t "),
    "spaces-and-quotes": text(sep=" ", date_format="%b %d, %Y"),
    "title-with-every-name": "y for each id and day\n" + text(),
    "dates-us": text(date_format="%m/%d/%Y"),
    "dates-uk": text(date_format="%d/%m/%Y"),
    "dates-german": text(date_format="%d.%m.%Y"),
    "dates-in-words": text(date_format="%b %d, %Y"),
}


@pytest.mark.parametrize("name", SAVED)
def test_it_gives_the_clean_result(clean, tmp_path, name):
    assert windows_of(tmp_path / "a.csv", SAVED[name]).equals(clean)


def test_gzip_and_a_conversion_that_goes_through_the_cache(clean, tmp_path):
    flags = ["--memory", "16K", "--cache", tmp_path / "cache"]
    assert windows_of(tmp_path / "a.csv.gz", gzip.compress(text().encode()), *flags).equals(clean)
    assert any((tmp_path / "cache").glob("*/*.parquet"))


def test_columns_lined_up_over_many_pieces(tmp_path):
    lines = (f'  "a  b"   {day:9} {day % 7:5}   0  \n' for day in range(100_000))
    frame = windows_of(tmp_path / "a.txt", "id day x y\n" + "".join(lines), "--stride", 4)
    assert set(frame.key) == {"a  b"}
    assert list(frame.x0) == [day % 7 for day in range(0, 100_000, 4)]


def test_a_sibling_shows_the_decimal_mark(tmp_path):
    (tmp_path / "a.csv").write_text("id;day;x;y\n1;1;1.234;0\n1;2;1,234;0\n")
    (tmp_path / "b.csv").write_text("id;day;x;y\n1;3;0,5;0\n1;4;2;0\n")
    assert list(dump(tmp_path, *PANEL)[0].iloc[0, 4:]) == pytest.approx([1234, 1.234, 0.5, 2])


def test_keys_keep_their_spelling(tmp_path):
    keys = ["01", "1", "NA", "1.0", "9007199254740993"]
    rows = "".join(f"{key},{day},0,0\n" for key in keys for day in range(4))
    assert (
        list(windows_of(tmp_path / "a.csv", "id,day,x,y\n" + rows, "--allow", "spelling").key)
        == keys
    )


@pytest.mark.parametrize(
    ("rows", "message", "flags", "first"),
    [
        ("1;0{}/03/2024;1;0", "ambiguous date", "--date-order day-first", ("2024-03-04", 1)),
        ("1;{};1.234;0", "decimals or thousands", "--decimal-mark comma", (4, 1234)),
    ],
)
def test_what_is_ambiguous_needs_an_option(tmp_path, rows, message, flags, first):
    content = "\n".join(["id;day;x;y", *(rows.format(day) for day in range(1, 5))])
    frame = windows_of(tmp_path / "a.csv", content, *flags.split())
    assert (frame.time[0], frame.x0[0]) == first
    assert message in refusal(tmp_path / "a.csv", *PANEL)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (text() + "6,2024-03-08,1\n", "line 31 has 3 cells and the header has 4"),
        (text() + '6,2024-03-08,"1,0\n', "line 31 has a quote that is never closed"),
        (text() + "Total,,12 kg,\n", 'line 31, column "x": "12 kg" is not a number'),
        (text() + "\n6,2024-03-08,NA,0\n", 'column "x" has a null in line 32'),
        (text() + '6,2024-03-08,"1,5",0\n', "a different decimal mark"),
        (text().replace("id,", "user,"), 'no column "id"; the columns are user, day, x, y'),
        ("", "the file is empty"),
    ],
    ids=["short-row", "quote", "unit", "null", "two-marks", "no-key", "empty"],
)
def test_a_fault_is_named_with_its_line(tmp_path, content, message):
    (tmp_path / "a.csv").write_text(content)
    assert message in refusal(tmp_path / "a.csv", *PANEL)


def test_hourly_weather():
    flags = ["--key", "origin", "--time", "time_hour", "--label", "precip", "--nulls", "ffill"]
    flags += ["--window", 24, "--horizon", 0]
    assert describe(public_data("weather.csv"), *flags)["windows"] == 26_046
    broken = describe(public_data("weather.csv"), *flags, "--max-gap", "1h")
    assert (broken["windows"], broken["gaps"]) == (25_124, 45)


def test_weekly_influenza():
    flags = ["--key", "location", "--time", "date", "--label", "value", "--features", "value"]
    frame, _ = dump(public_data("flu.csv"), *flags, "--window", 8)
    assert len(frame) == 10_010
    assert {"01", "US"} <= set(frame.key)
