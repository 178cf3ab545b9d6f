"""What a table learns from pandas' metadata, a Delta log and a zone, beyond its cells."""

import json
from operator import attrgetter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

import ddpstream as ds

STORED = Path(__file__).with_name("stored")
DAYS = pd.DataFrame({"t": range(6), "a": np.arange(6) * 2.0, "y": np.arange(6) + 10.0})


def whole(table, length=1, **shape):
    windows = table | ds.GroupBy(order_by="t") | ds.SlidingWindow(length, **shape)
    [batch] = (windows | ds.Replicated() | ds.Batch(10**4) | ds.ToArrays()).epoch(0)
    return batch


@pytest.mark.parametrize("prepared", [False, True])
def test_a_named_range_index_is_a_column_of_each_file(tmp_path, prepared):
    frame = pd.DataFrame({"y": range(50)}, index=pd.RangeIndex(100, 0, -2, name="t"))
    (data := tmp_path / "data").mkdir()
    frame[:20].to_parquet(data / "a.parquet", row_group_size=7)
    frame[20:].to_parquet(data / "b.parquet", row_group_size=7)
    options = {"prepared": tmp_path / "prepared"} if prepared else {}
    for _ in range(2):  # The second time, a prepared table reads no footer.
        batch = whole(ds.parquet(data, label="y", features=["t"], **options))
        assert batch.times == batch.x.ravel().tolist() == list(range(2, 100, 2))
        assert batch.y.ravel().tolist() == list(range(48, -1, -1))


def test_a_range_index_that_is_not_the_files_own_is_no_column(tmp_path):
    table = pa.Table.from_pandas(DAYS.drop(columns="t").rename_axis("t"))
    pq.write_table(table.slice(2), tmp_path / "a.parquet")
    with pytest.raises(ds.Error, match='no column "t"'):
        whole(ds.parquet(tmp_path, label="y"))


def test_a_stored_index_is_a_feature_only_if_it_is_named_or_a_column_elsewhere(tmp_path):
    indexed = DAYS.assign(row=[5, 3, 1, 0, 2, 4]).set_index(["row", "t"])
    indexed[:3].to_parquet(tmp_path / "a.parquet")
    for data in (tmp_path, indexed):
        assert ds.summarize(ds.table(data, label="y")).features == ["a"]
    assert whole(ds.parquet(tmp_path, features=["row"]), horizon=0).x.ravel().tolist() == [5, 3, 1]
    indexed[3:].reset_index().to_parquet(tmp_path / "b.parquet")
    assert ds.summarize(ds.parquet(tmp_path, label="y")).features == ["a", "row", "t"]


def test_a_state_of_the_release_with_an_index_as_a_feature_resumes_only_with_it():
    stored = json.loads((STORED / "indexed.json").read_text())

    def rest(**options):
        rows = ds.parquet(STORED / "indexed.parquet", label="y", **options) | ds.Shuffle(1)
        loader = ds.Loader(rows | ds.RankShard(0, 1) | ds.Batch(4) | ds.ToArrays())
        loader.load_state_dict(stored["state"])
        return [batch.x.tolist() for batch in loader]

    with pytest.raises(ds.Error, match=r'"row" as a feature.*"hidden".*features a, row'):
        rest()
    assert rest(features=["a", "row"]) == rest(allow="hidden") == stored["rest"]


def commit(table, version, name, rows, partitions):
    (table / name).parent.mkdir(exist_ok=True)
    pq.write_table(pa.Table.from_pandas(rows, preserve_index=False), table / name)
    add = {"path": name, "partitionValues": partitions, "size": 1, "modificationTime": 1}
    (table / f"_delta_log/{version:020}.json").write_text(json.dumps({"add": add}))


@pytest.mark.parametrize("place", ["", "m=1", "m=1/*.parquet", "m=*", "*=1/*"])
def test_delta_files_in_any_folder_and_with_hidden_columns(tmp_path, s3, monkeypatch, place):
    write_deltalake(tmp_path, DAYS.assign(m=1), partition_by=["m"])
    commit(tmp_path, 1, "Zq/a.parquet", DAYS.assign(t=DAYS.t + 6, _row_id=7), {"m": "1"})
    commit(tmp_path, 2, "Zq/b.parquet", DAYS.assign(t=DAYS.t + 12), {"m": "2"})
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    for root in (tmp_path, s3.upload(tmp_path, f"delta-{len(place)}-{place.count('*')}")):
        batch = whole(ds.parquet(f"{root}/{place}", label="y"), horizon=0)
        assert batch.times == list(range(12 if "1" in place else 18))
        assert batch.x.shape[-1] == 1


def test_hidden_columns_of_named_files_stay_hidden_in_workers(tmp_path):
    write_deltalake(tmp_path, DAYS)
    commit(tmp_path, 1, "b.parquet", DAYS.assign(_row_id=7), {})
    rows = ds.parquet([*DeltaTable(tmp_path, version=0).file_uris(), tmp_path / "b.parquet"])
    workers = ds.WorkerShard(1, start_method="spawn")
    [batch] = (rows | ds.Map(attrgetter("x")) | ds.Replicated() | ds.Batch(12) | workers).epoch(0)
    assert {len(x) for x in batch} == {3}


@pytest.mark.parametrize("form", ["offsets", "clock", "utc"])
def test_the_calendar_is_that_of_the_zone(tmp_path, form):
    days = pd.date_range("2024-03-25", periods=10, tz="Europe/Berlin") + pd.Timedelta("30min")
    times = {"offsets": days, "clock": days.tz_localize(None), "utc": days.tz_convert("UTC")}[form]
    pd.DataFrame({"t": times, "y": range(10)}).to_csv(tmp_path / "a.csv", index=False)
    roles = {"labels": ["y"], "calendar": ["weekday", "hour"], "every": "1d"}
    if form == "offsets":
        with pytest.raises(ds.Error, match=r"offsets from 60 to 120.*zone"):
            whole(ds.csv(tmp_path, **roles))
    batch = whole(ds.csv(tmp_path, **roles, zone="Europe/Berlin"), horizon=0)
    assert batch.cat[:, 0].tolist() == [[day.isoweekday(), 1] for day in days]
    assert batch.times == list(days)


@pytest.mark.parametrize("spell", [lambda d: d, lambda d: d.date, lambda d: d.strftime("%Y%m%d")])
def test_business_days_mask_a_holiday_and_refuse_a_weekend(spell):
    def table(days):
        times = pd.Series(spell(days))
        times = times.astype(int) if pd.api.types.is_string_dtype(times) else times
        return ds.table(pd.DataFrame({"t": times, "y": 1.0}), labels=["y"], every="1b")

    days = pd.bdate_range("2024-03-27", periods=9)
    batch = whole(table(days[:7].delete(2)), 7, targets=2, forecast=True)
    assert batch.mask[0].tolist() == [True, True, False, True, True, True, True]
    assert [pd.Timestamp(str(time)) for time in batch.target_times[0]] == list(days[7:])
    with pytest.raises(ds.Error, match="2024-03-30 is on a weekend"):
        whole(table(pd.date_range("2024-03-28", periods=4)))


def midnights(zone):
    return pd.DataFrame({"t": pd.date_range("2024-03-25", periods=4, tz=zone), "y": 1.0})


@pytest.mark.parametrize("stored", ["UTC", None, "America/New_York"])
def test_like_takes_the_zone_that_the_other_tables_files_name(stored):
    days = midnights("Asia/Tokyo")
    train = ds.table(days, labels=["y"], calendar=["weekday", "hour"])
    times = days.t.dt.tz_convert(stored) if stored else days.t.dt.tz_localize(None)
    batch = whole(ds.table(days.assign(t=times), like=train), horizon=0)
    assert batch.cat[:, 0].tolist() == [[day, 1] for day in (1, 2, 3, 4)]


def test_a_calendar_needs_one_zone(tmp_path):
    midnights("Asia/Tokyo").to_parquet(tmp_path / "a.parquet")
    midnights("Europe/Berlin").to_parquet(tmp_path / "b.parquet")
    assert len(whole(ds.parquet(tmp_path, labels=["y"])).y) == 7
    with pytest.raises(ds.Error, match="Asia/Tokyo and Europe/Berlin"):
        whole(ds.parquet(tmp_path, labels=["y"], calendar=["hour"]))
    batch = whole(ds.parquet(tmp_path, labels=["y"], calendar=["hour"], zone="Asia/Tokyo"))
    assert batch.cat[:2].ravel().tolist() == [1, 9]
