"""Times of every type, and spans that follow the calendar."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from programs import run
from tables import KEYED, PAIRS, SERIES_WINDOWS, describe, dump, pairs, refusal, series

FORMATS = pytest.mark.parametrize("ending", ["parquet", "csv"])


def save(rows, folder, ending, name="a"):
    getattr(rows, f"to_{ending}")(folder / f"{name}.{ending}", index=False)


def times_in(data, *flags):
    frame, _ = dump(data, *KEYED, "--label", "y", "--window", 1, "--horizon", 0, *flags)
    return [str(time) for time in frame.time]


def gaps(folder, span):
    return describe(folder, *KEYED, *PAIRS, "--max-gap", span)["gaps"]


@FORMATS
def test_durations(tmp_path, ending):
    hours = pd.to_timedelta([-1, 0, 1, 26], unit="h")
    save(series(t=hours.as_unit("s"))[:2], tmp_path, ending, "b")
    save(series(t=hours.as_unit("us"))[2:], tmp_path, ending, "a")
    assert pairs(tmp_path, *KEYED) == SERIES_WINDOWS
    assert [gaps(tmp_path, span) for span in ("59m", "1h", "1d", "25h")] == [3, 1, 1, 0]
    assert pairs(tmp_path, *KEYED, "--where", "t >= 0s") == SERIES_WINDOWS[1:]
    flags = [*KEYED, *PAIRS, "--task", "regression", "--valid-from", "90m"]
    assert run("ddpstream-train", "--data", tmp_path, *flags).json[0]["val_samples"] == 1
    assert "give a span" in refusal(tmp_path, *KEYED, *PAIRS, "--where", "t > 2024-01-01")


@pytest.mark.parametrize(
    ("frequency", "span"),
    [("M", "1mo"), ("Q", "3mo"), ("Q-NOV", "3mo"), ("Y", "1y"), ("Y-JUN", "12mo"), ("W", "1w"),
     ("W-WED", "7d"), ("D", "1d"), ("h", "1h"), ("15min", "15m"), ("s", "1s"), ("ms", "1ms")],
)  # fmt: skip
def test_a_period_is_its_start(tmp_path, frequency, span):
    periods = pd.period_range("1969-12-31", periods=5, freq=frequency).delete(3)
    save(series(t=periods), tmp_path, "parquet")
    assert [pd.Timestamp(time) for time in times_in(tmp_path)] == list(periods.start_time)
    assert gaps(tmp_path, span) == 1
    where = f"t >= {periods.start_time[1].isoformat()}"
    assert pairs(tmp_path, *KEYED, "--where", where) == SERIES_WINDOWS[1:]


def test_plain_numbers_still_go_with_periods_and_durations(tmp_path):
    save(series(t=pd.period_range("1970-02", periods=4, freq="M")), tmp_path, "parquet")
    assert pairs(tmp_path, *KEYED, "--max-gap", 1, "--where", "t >= 2") == SERIES_WINDOWS[1:]
    save(series(k="b", t=pd.period_range("1970", periods=4, freq="D")), tmp_path, "parquet", "b")
    assert "holds periods, unlike in the first file" in refusal(tmp_path, *KEYED, *PAIRS)


@FORMATS
@pytest.mark.parametrize("kind", [int, float, str])
def test_eight_digits_are_a_date_where_one_is_asked_for(tmp_path, ending, kind):
    save(series(t=[kind(t) for t in (20231230, 20231231, 20240101, 20240103)]), tmp_path, ending)
    assert [gaps(tmp_path, span) for span in ("1d", "2d", 2)] == [1, 0, 1]
    assert pairs(tmp_path, *KEYED, "--where", "t > 2023-12-30") == SERIES_WINDOWS[1:]
    flags = [*KEYED, *PAIRS, "--task", "regression", "--valid-from", "2024-01-02"]
    assert run("ddpstream-train", "--data", tmp_path, *flags).json[0]["val_samples"] == 1


def test_eight_digits_that_are_no_date(tmp_path):
    save(series(t=[20240130, 20240131, 20240132, 20240133]), tmp_path, "parquet")
    assert "cannot be compared" in refusal(tmp_path, *KEYED, *PAIRS, "--max-gap", "1d")


@FORMATS
@pytest.mark.parametrize(
    ("zone", "year"),
    [("Europe/Paris", 2023), ("America/New_York", 2045), ("Australia/Lord_Howe", 2023)],
)
def test_days_follow_the_zone(tmp_path, ending, zone, year):
    noons = pd.date_range(f"{year}-01-01 12:00", periods=365).tz_localize(zone).delete(200)
    by_utc = pd.date_range("2023-01-01", periods=365, tz="UTC").tz_convert(zone)
    rows = [pd.DataFrame({"k": k, "t": t, "x": 0, "y": 0}) for k, t in enumerate([noons, by_utc])]
    save(pd.concat(rows), tmp_path, ending)
    assert [gaps(tmp_path, span) for span in ("1d", "24h", "2d")] == [1, 2, 0]


@FORMATS
@pytest.mark.parametrize("zone", [None, "Europe/Paris", "-08:00"])
@pytest.mark.parametrize("frequency", ["MS", "ME"])
def test_months_follow_the_calendar(tmp_path, ending, zone, frequency):
    months = pd.date_range("2023-01-01", periods=30, freq=frequency, tz=zone).delete(13)
    save(pd.DataFrame({"k": 0, "t": months, "x": 0, "y": 0}), tmp_path, ending)
    assert [gaps(tmp_path, span) for span in ("1mo", "2mo")] == [1, 0]


def test_a_month_is_not_31_days(tmp_path):
    save(series(t=["2023-01-15", "2023-02-15", "2023-03-16", "2023-04-16"]), tmp_path, "csv")
    assert gaps(tmp_path, "1mo") == 1


def test_sparks_far_dates(tmp_path):
    texts = ["0001-01-01T00:00:00", "1969-12-31T23:59:59.999999", "9999-12-31T23:59:59"]
    for name, some in [("a", texts[1:2]), ("b", texts[::2])]:
        times = pa.array(some).cast(pa.timestamp("us"))
        rows = pa.table({"k": [0] * len(some), "t": times, "x": [0] * len(some)})
        rows = rows.append_column("y", rows["x"])
        options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
        pq.write_table(rows, tmp_path / f"{name}.parquet", **options)
    assert times_in(tmp_path) == texts
    assert times_in(tmp_path, "--where", "t < 9999-12-31") == texts[:2]
    assert times_in(tmp_path / "b.parquet", "--where", "t < 1000-01-01") == texts[:1]


@FORMATS
@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%Y"])
def test_a_sibling_shows_the_date_order(tmp_path, ending, spelling):
    days = pd.date_range("2024-03-10", periods=4)
    rows = series(t=days.strftime(spelling))
    save(rows[:2], tmp_path, ending, "a")
    assert "ambiguous date" in refusal(tmp_path, *KEYED, *PAIRS)
    save(rows[2:], tmp_path, ending, "b")
    for memory in ("1G", "3K"):
        found = times_in(tmp_path, "--memory", memory, "--where", "t > 2024-03-10")
        assert found == list(days[1:].strftime("%F"))

    save(series(k="b", t=["13/03/2024", "03/14/2024"] * 2)[:1], tmp_path, ending, "c")
    save(series(k="b", t=["13/03/2024", "03/14/2024"] * 2)[1:2], tmp_path, ending, "d")
    assert "ambiguous date" in refusal(tmp_path, *KEYED, *PAIRS)


@FORMATS
@pytest.mark.parametrize(
    ("spelling", "written", "meant"),
    [
        ("%m/%Y", "11/2023", "2023-11-01"),
        ("%Y%m", 202311, "2023-11-01"),
        ("%d%m%Y", 1022024, "2024-02-01"),
        ("%Y%m%d%H%M%S%f", 20240301093000003, "2024-03-01T09:30:00.003"),
        ("%YQ%q", "2023Q4", "2023-10-01"),
        ("%G-W%V", "2021-W01", "2021-01-04"),
        ("%G-W%V-%u", "2020-W53-7", "2021-01-03"),
        ("%Y/%j", "2024/060", "2024-02-29"),
        ("%s", 1_700_000_000, "2023-11-14T22:13:20Z"),
        ("%s", 1_700_000_000.25, "2023-11-14T22:13:20.250Z"),
        ("%d/%b/%Y:%H:%M:%S %z", "10/Oct/2000:13:55:36 -0700", "2000-10-10T20:55:36Z"),
        ("%b %d %Y %I:%M:%S.%f%p", "Mar 1 2024 1:02:03.25PM", "2024-03-01T13:02:03.250"),
    ],
)
def test_a_time_format(tmp_path, ending, spelling, written, meant):
    save(series(t=written)[:1], tmp_path, ending)
    for where in (f"t = {meant}", f"t = '{written}'"):
        assert times_in(tmp_path, "--time-format", spelling, "--where", where) == [meant]


def test_what_does_not_fit_a_time_format(tmp_path):
    save(series(t=["28.02.23", "30.02.23", "01.03.23", "02.03.23"]), tmp_path, "csv")
    error = refusal(tmp_path, *KEYED, *PAIRS, "--time-format", "%d.%m.%y")
    assert '"30.02.23" in line 3; that is no time in the format "%d.%m.%y"' in error
    save(series(t=[30012024, 31012024, 1022024, 2022024]), tmp_path, "parquet")
    error = refusal(tmp_path / "a.parquet", *KEYED, *PAIRS, "--time-format", "%d/%m/%Y")
    assert '"30012024" in row 0; that is no time in the format' in error
    save(series(t=[2023.09, 2023.10, 2023.11, 2023.12]), tmp_path, "parquet")
    assert "no time in" in refusal(tmp_path / "a.parquet", *KEYED, *PAIRS, "--time-format", "%Y.%m")
    flags = ["--data", tmp_path, *KEYED, *PAIRS, "--time-format", "%Y %Z"]
    assert 'cannot be used at "%Z"' in run("ddpstream-windows", *flags, status=2).errors[0]
