"""What looks wrong in a table is an error, with a count, an example and the way out."""

import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from programs import CHURN, public_data, run
from tables import KEYED, PAIRS, describe, dump, findings_of, pairs, refusal, series


def with_repeats(folder, layout):
    random = np.random.default_rng(0)
    count = 30_000
    rows = pd.DataFrame({"k": random.integers(0, 300, count), "t": random.integers(0, 150, count)})
    if layout == "sorted":
        rows = rows.sort_values(["k", "t"], ignore_index=True)
    rows = rows.assign(x=np.arange(count), y=0, note=random.integers(0, 5, count))
    rows[:12_500].to_parquet(folder / "a.parquet", row_group_size=333)
    rows[12_500:].to_parquet(folder / "b.parquet", row_group_size=333)
    return rows.query("note > 0")


@pytest.mark.parametrize("memory", ["1G", "250K"])
@pytest.mark.parametrize("layout", ["sorted", "shuffled"])
def test_each_policy_for_repeats_against_pandas(tmp_path, layout, memory):
    rows = with_repeats(tmp_path, layout)
    count = rows.duplicated(["k", "t"]).sum()
    flags = [*KEYED, "--label", "y", "--features", "x", "--window", 1, "--horizon", 0]
    flags += ["--where", "note > 0", "--memory", memory, "--block-rows", 1000, "--batch", 64]
    assert describe(tmp_path, *flags)["in_memory"] == (memory == "1G")
    for policy in ("keep", "first", "last", "last"):  # The last time from the cache
        frame, job = dump(tmp_path, *flags, "--repeats", policy)
        drops = policy in ("first", "last")
        kept = rows.drop_duplicates(["k", "t"], keep=policy) if drops else rows
        assert sorted(frame.x0) == sorted(kept.x)
        assert (f"{count} repeated rows left out" in job.err) == drops
    error = refusal(tmp_path, *flags)
    assert f"{count} of {len(rows)} rows repeat" in error
    key, time = re.search(r'such as "(\d+)" at (\d+),', error).groups()
    assert len(rows.query(f"k == {key} and t == {time}")) > 1


def test_coin_flips_written_twice_are_refused_on_any_number_of_ranks(tmp_path):
    flips = np.random.default_rng(0).integers(0, 2, 400)
    rows = pd.DataFrame({"k": np.arange(400) // 20, "t": np.arange(400) % 20, "y": flips})
    for name in ("export", "export (1)"):
        rows.to_parquet(tmp_path / f"{name}.parquet")
    flags = ["--data", tmp_path, *KEYED, *PAIRS, "--features", "y"]
    train = run("ddpstream-train", *flags, "--valid-fraction", 0.3, "--nproc", 2, status=1)
    assert '400 of 800 rows repeat the key and time of another, such as "0" at 0' in train.errors[0]


def test_one_error_has_all_the_findings_that_are_not_allowed(tmp_path):
    rows = pd.concat([series(k="a"), series(k="A"), series(k="A")])
    rows.assign(y=2**24 + 1).to_parquet(tmp_path / "a.parquet")
    assert len(findings_of(tmp_path, *KEYED)) == 3
    command = "ddpstream-windows", "--data", tmp_path, *KEYED, *PAIRS, "--allow"
    error = run(*command, "spelling", status=1).err
    assert re.findall(r'add "(\w+)"', error) == ["repeats", "rounding"]
    assert 'no finding "all"' in run(*command, "all", status=1).err


@pytest.mark.parametrize("write", ["to_parquet", "to_csv"])
def test_a_large_whole_label_is_a_finding_and_a_large_feature_is_not(tmp_path, write):
    def findings(**columns):
        getattr(series(**columns), write)(tmp_path / f"a.{write[3:]}", index=False)
        return findings_of(tmp_path, *KEYED)

    large = np.array([0, 5, 2**24, 39_999_999])
    assert 'label "y" has whole numbers as large as -39999999' in findings(y=-large)[0]
    assert findings(x=large) == findings(y=large + 0.5) == findings(y=large.clip(0, 2**24)) == []


@pytest.mark.parametrize(
    ("columns", "options", "named"),
    [
        ({"y": [1e9, 1e9 + 1.5, 1e9 + 3, 1e9]}, {}, '"y" from 1000000000 to 1000000003'),
        ({"x": -1_700_000_000 - np.arange(4)}, {"write_statistics": False}, '"x" from -1700000003'),
        ({"x": [Decimal(f"99999.9{i}") for i in range(4)]}, {}, '"x" from 99999.9 to 99999.93'),
        ({"x": np.uint64(2**63) + np.uint64([0, 1, 2, 3])}, {"row_group_size": 1}, '"x" from'),
        ({"x": np.float32([2**24, 2**24 - 99] * 2)}, {}, '"x" from 16777117'),
    ],
)
def test_a_range_that_float32_cannot_resolve(tmp_path, columns, options, named):
    series(**columns).to_parquet(tmp_path / "a.parquet", **options)
    [finding] = findings_of(tmp_path, *KEYED)
    assert "in 1 column, float32" in finding
    assert named in finding


def test_a_constant_and_a_range_of_100_steps_are_fine(tmp_path):
    series(
        x=[2**24, 2**24 - 100] * 2, big=1e18, noise=[0.3, 0.1 + 0.2] * 2, flag=True, zero=0
    ).to_parquet(tmp_path / "a.pq")
    assert len(pairs(tmp_path, *KEYED)) == 2


@pytest.mark.parametrize(
    ("one", "other"),
    [("7", "7.0"), ("007", "7"), ("NYC", "nyc"), ("Inc", "Inc."), ("pad", " pad\u00a0")],
)
def test_one_key_in_two_spellings(tmp_path, one, other):
    keys = [one, "70", "0.7", "7e0", "-7", other]
    pd.concat(series(k=key) for key in keys).to_parquet(tmp_path / "a.parquet")
    [finding] = findings_of(tmp_path, *KEYED)
    assert (
        f'1 key looks like another in a second spelling, such as "{one}" and "{other}"' in finding
    )


def test_keys_that_are_not_utf8(tmp_path):
    rows = pd.concat(series(k=key) for key in ["Köln", "Ulm", "Zürich"])
    rows.to_csv(tmp_path / "a.csv", index=False, encoding="latin-1")
    [finding] = findings_of(tmp_path, *KEYED)
    assert '2 keys are not UTF-8, such as "K?ln"' in finding


@pytest.mark.parametrize("write", ["to_parquet", "to_csv"])
def test_times_with_and_without_a_zone(tmp_path, write):
    times = pd.date_range("2024-07-01", periods=4, freq="h")
    for name, zone in [("a", None), ("b", "Asia/Tokyo"), ("c", "UTC")]:
        rows = series(k=name, t=times.tz_localize(zone))
        getattr(rows, write)(tmp_path / f"{name}.{write[3:]}", index=False)
    [finding] = findings_of(tmp_path, *KEYED)
    assert f"with a zone in 2 files, such as {tmp_path}/b." in finding
    assert f"without one in 1, such as {tmp_path}/a." in finding
    frame, _ = dump(tmp_path, *KEYED, *PAIRS, "--zone", "Asia/Tokyo")
    assert list(frame.time[frame.key == "a"]) == list(frame.time[frame.key == "b"])


def test_a_feature_of_durations_in_two_units(tmp_path):
    for unit in ("s", "ms"):
        hours = pd.to_timedelta([1, 2, 3, 4], unit="h").as_unit(unit)
        series(k=unit, x=hours).to_parquet(tmp_path / f"{unit}.parquet")
    in_milliseconds = [(30, 3.6e6, 7.2e6), (40, 7.2e6, 10.8e6)]
    assert pairs(tmp_path, *KEYED) == sorted(in_milliseconds * 2)
    assert pairs(tmp_path / "ms.parquet", *KEYED) == in_milliseconds


def test_an_infinite_feature_is_named_with_its_key(tmp_path):
    rows = pd.concat([series(z=0.0), series(k="b", z=[0, 1e300, -np.inf, 0])])
    rows.to_parquet(tmp_path / "a.parquet")
    [finding] = findings_of(tmp_path, *KEYED)
    assert '2 values are infinite as float32, such as one in column "z" for the key "b"' in finding
    assert findings_of(tmp_path, *KEYED, "--where", "k = a") == []
    assert findings_of(tmp_path, *KEYED, "--null-marks=0", "--nulls=zero") == [finding]
    assert findings_of(tmp_path, *KEYED, "--null-marks=1e300,-inf", "--nulls=zero") == []
    rows.assign(y=[0, 1] * 4).to_parquet(tmp_path / "a.parquet", write_statistics=False)
    for more in ([], ["--normalize"]):
        job = run("ddpstream-train", "--data", tmp_path, *KEYED, *PAIRS, *more, status=1)
        assert re.search(r'column "z" .* the key "b"', job.errors[0])


@pytest.mark.parametrize("layout", ["sorted", "by-date", "shuffled", "by-month"])
def test_clean_data_gives_none(churn, layout):
    assert describe(churn(layout), *CHURN)["warnings"] == 0


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("cmapss/train", "--key unit --time cycle --label rul"),
        ("weather.csv", "--key origin --time time_hour --label precip"),
        ("flu.csv", "--key location --time date --label value --features value"),
        ("orange_juice.parquet", "--key store,brand --time week --label move"),
    ],
)
def test_public_data_gives_none(name, flags):
    assert describe(public_data(name), *flags.split())["warnings"] == 0
