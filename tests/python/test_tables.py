"""Tables in Python, held against the C++ program."""

import datetime
import multiprocessing
import pickle
import signal
import sys
import textwrap

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from programs import CHURN, Job, run

import ddpstream as ds

ALONE = ds.RankShard(0, 1)
DROP = ["id", "userid", "next_date_trans"]


def joined(batches, name):
    return np.concatenate([getattr(batch, name) for batch in batches])


@pytest.mark.parametrize("memory", ["1G", "400K"])
@pytest.mark.parametrize("in_python", [False, True])
def test_batches_equal_the_programs_bit_for_bit(churn, tmp_path, memory, in_python):
    flags = ["--shuffle", "--seed", 7, "--lanes", 2, "--block-rows", 300, "--batch", 16]
    flags += ["--rank", 1, "--world", 2, "--normalize", "--dump", tmp_path / "dump.csv"]
    run("ddpstream-windows", "--data", churn(), *CHURN, *flags)
    dump = pd.read_csv(tmp_path / "dump.csv", float_precision="round_trip")

    table = ds.parquet(churn(), label="cqr", drop=DROP, block_rows=300, memory=memory)
    groups = table | ds.GroupBy("idd", order_by="date_trans")
    windows = groups | ds.SlidingWindow(14) | ds.Shuffle(7, lanes=2) | ds.RankShard(1, 2)
    windows = windows | ds.Map(lambda window: window) if in_python else windows
    tensors = windows | ds.Batch(16) | ds.WorkerShard(2) | ds.ToTensor()
    batches = list((tensors | ds.Normalize(ds.measure(groups))).epoch(0))

    assert [len(batch) for batch in batches] == dump.groupby("step").size().tolist()
    expected = dump.filter(regex=r"^x").to_numpy(np.float32)
    assert joined(batches, "x").tobytes() == expected.tobytes()
    assert joined(batches, "y")[:, 0].tolist() == dump.y.tolist()
    assert joined(batches, "keys").tolist() == dump.key.tolist()
    assert [time.isoformat() for time in joined(batches, "times")] == dump.time.tolist()


def test_a_position_passes_between_the_languages(tmp_path):
    batches = ds.source(range(101)) | ds.Shuffle(3) | ALONE | ds.Batch(4)
    epoch = batches.epoch(1)
    next(epoch)
    [(step, position)] = run("probe", "step", epoch.position().to_string(), 1).json
    assert step == next(epoch)
    assert list(batches.resume(ds.Position.parse(position))) == list(epoch)


COLUMNS = {
    "shop": ["a"] * 4 + ["b"] * 3,
    "item": [1] * 7,
    "day": [datetime.date(2024, 3, day) for day in (2, 1, 3, 9, 1, 2, 3)],
    "price": [2.0, 1.0, None, 9.0, 11.0, 12.0, 13.0],
    "sold": [20, 10, 30, 90, 110, 120, 130],
}


def with_categories(columns):
    return pl.DataFrame(columns, schema_overrides={"shop": pl.Categorical})


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, with_categories, pa.table, "csv"])
def test_a_frame_or_csv_with_options(make, tmp_path):
    options = {"label": "sold", "nulls": "ffill", "where": "sold < 130"}
    if make == "csv":
        pd.DataFrame(COLUMNS).to_csv(tmp_path / "sales.csv", index=False)
        table = ds.csv(tmp_path / "sales.csv", **options)
    else:
        table = ds.table(make(COLUMNS), **options)
    groups = table | ds.GroupBy("shop", "item", order_by="day")
    summary = ds.summarize(groups)
    assert (summary.features, summary.rows, summary.nulls) == (["price"], 6, {"price": 1})

    for gap in ("1d", datetime.timedelta(1), 1):
        windows = groups | ds.SlidingWindow(2, horizon=0, max_gap=gap)
        [batch] = (windows | ALONE | ds.Batch(9) | ds.ToArrays()).epoch(0)
        assert batch.x[:, :, 0].tolist() == [[1, 2], [2, 2], [11, 12]]
    assert batch.y.tolist() == [[20], [30], [120]]
    assert batch.keys[-1] == ("b", "1" if make == "csv" else 1)
    assert batch.times[-1] == datetime.date(2024, 3, 2)
    assert ds.summarize(windows).gaps == 1
    assert ds.summarize(groups | ds.SlidingWindow(9)).short_groups == 2

    split = ds.SplitByTime(datetime.date(2024, 3, 3))
    for ahead in (windows, windows | ds.Shuffle(1), windows | ds.Filter(bool)):
        assert [window.targets[0] for window in (ahead | split.valid() | ALONE).epoch(0)] == [30]
    assert ds.measure(groups, split.train()).label.mean == 65
    streamed = groups | ds.Filter(lambda group: group.key[0] == "b") | ds.SlidingWindow(1)
    assert [window.rows.tolist() for window in (streamed | ALONE).epoch(0)] == [[[11]]]


def test_a_split_is_the_same_wherever_it_stands(windows):
    def keys(pipeline):
        return sorted(window.key for window in (pipeline | ALONE).epoch(0))

    side = ds.SplitByKey(0.3).valid()
    assert keys(windows | side)
    assert keys(windows | side) == keys(windows | ds.Shuffle(1) | side)
    assert keys(windows | side) == keys(windows | ds.SplitByKey(0.3, lambda w: w.key).valid())


def test_an_empty_batch_keeps_its_shape_and_a_batch_outlives_its_table(windows):
    last = windows | ds.Take(1) | ds.RankShard(1, 2) | ds.Batch(4) | ds.ToTensor()
    [empty] = last.epoch(0)
    assert (empty.x.shape, empty.y.shape, empty.keys) == ((0, 14, 15), (0, 1), [])
    assert [len(batch) for batch in ds.Loader(last, fill=True)] == [1]

    epoch = (windows | ALONE | ds.Batch(100) | ds.WorkerShard(2) | ds.ToArrays()).epoch(0)
    first = next(epoch)
    copy = pickle.loads(pickle.dumps(first))
    assert sum(1 for _ in epoch) > 8
    epoch.close()
    assert (first.x == copy.x).all() and first.keys == copy.keys


def test_a_file_that_is_wrong_is_named(tmp_path):
    (tmp_path / "a.parquet").write_text("text")
    with pytest.raises(ds.Error, match=r"a\.parquet"):
        ds.summarize(ds.parquet(tmp_path) | ds.GroupBy("id"))


def count(pipeline):
    return sum(map(len, pipeline.epoch(0)))


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_a_child_reads_a_table_that_its_parent_is_reading(churn, start_method):
    table = ds.parquet(churn(), label="cqr", drop=DROP, block_rows=300, memory="400K")
    windows = table | ds.GroupBy("idd", order_by="date_trans") | ds.SlidingWindow(14)
    batches = windows | ALONE | ds.Batch(8) | ds.WorkerShard(2) | ds.ToArrays()
    epoch = batches.epoch(0)
    seen = len(next(epoch))
    child = multiprocessing.get_context(start_method).Process(target=check_count, args=[batches])
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
    assert seen + sum(map(len, epoch)) == batches.samples()


def check_count(pipeline):
    assert count(pipeline) == pipeline.samples() > 0


SCRIPT = """
import sys
import ddpstream as ds
table = ds.parquet(sys.argv[1], label="cqr", features=["f0"], block_rows=300, memory="100K")
windows = table | ds.GroupBy("idd", order_by="date_trans") | ds.SlidingWindow(14) | ds.RankShard()
batches = windows | ds.Batch(8) | ds.WorkerShard(2) | ds.ToArrays()
"""


def script(ending, data, **options):
    return Job(sys.executable, "-c", SCRIPT + textwrap.dedent(ending), data, **options)


def test_the_interpreter_exits_with_s3_open_and_needs_no_torch(s3, churn):
    uri = s3.upload(churn(), "open")
    ending = """
        loader = iter(ds.Loader(batches))
        print(len(next(loader)))
        assert "torch" not in sys.modules
    """
    job = script(ending, uri, env=s3.env).finish()
    assert (job.json, job.err) == ([8], "")

    ending = """
        keys = windows | ds.WorkerShard(2) | ds.Map(lambda window: window.key) | ds.Batch(50)
        print(sum(map(len, keys.epoch(0))), batches.samples(), sep="\\n")
    """
    in_workers, total = script(ending, uri, env=s3.env).finish().json
    assert in_workers == total


@pytest.mark.parametrize("stages", ["batches", "windows | ds.WorkerShard(2) | ds.Batch(8)"])
def test_ctrl_c_ends_the_program_and_its_workers(churn, stages):
    ending = f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        loader = ds.Loader({stages})
        for epoch in range(10**9):
            for step, batch in enumerate(loader):
                if (epoch, step) == (0, 3):
                    print("under way", flush=True)
    """
    job = script(ending, churn())
    assert job.process.stdout.readline() == "under way\n"
    job.process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in job.finish(-signal.SIGINT).err


def daily(**columns):
    times = pd.date_range("2023-10-28", periods=4, tz="Europe/Paris")
    return pd.DataFrame({"t": times, "x": [1, 2, 3, 4], "y": [10, 20, 30, 40]} | columns)


def as_batch(windows):
    [batch] = (windows | ALONE | ds.Batch(99) | ds.ToArrays()).epoch(0)
    return batch


def test_repeats_are_refused_until_a_policy_is_chosen(tmp_path):
    paths = [tmp_path / "a.parquet", tmp_path / "b.parquet"]
    for path, x in zip(paths, (1, 2), strict=True):
        daily(x=x).to_parquet(path)

    def groups(**options):
        return ds.table(pd.Series(paths), label="y", **options) | ds.GroupBy(order_by="t")

    with pytest.raises(ds.Error, match="4 of 8 rows repeat the time") as refusal:
        as_batch(groups() | ds.SlidingWindow(2))
    summary = ds.summarize(groups())
    assert (summary.warnings, summary.findings) == ([str(refusal.value)], ["repeats"])
    assert summary.repeated_rows == 4
    for options in ({"repeats": "keep"}, {"allow": "repeats"}):
        assert len(as_batch(groups(**options) | ds.SlidingWindow(2))) == 6
    batch = as_batch(groups(repeats="last") | ds.SlidingWindow(3))
    assert (batch.x.tolist(), batch.keys) == ([[[2]] * 3], [()])


@pytest.mark.parametrize(
    ("times", "options", "gap", "start", "last"),
    [
        (None, {}, datetime.timedelta(days=1), "2023-10-30T12:00Z", None),
        (
            pd.period_range("2024-01", periods=4, freq="M"),
            {},
            "1mo",
            datetime.date(2024, 4, 1),
            datetime.date(2024, 3, 1),
        ),
        (
            pd.to_timedelta([1, 2, 3, 4], unit="h"),
            {},
            np.timedelta64(1, "h"),
            datetime.timedelta(hours=4),
            datetime.timedelta(hours=3),
        ),
        (
            ["1/24", "2/24", "3/24", "4/24"],
            {"time_format": "%m/%y"},
            "1mo",
            "2024-04",
            datetime.date(2024, 3, 1),
        ),
    ],
)
def test_times_of_each_kind(times, options, gap, start, last):
    frame = daily() if times is None else daily(t=times)
    table = ds.table(frame, label="y", nulls="zero", null_marks=[2], **options)
    windows = table | ds.GroupBy(order_by="t") | ds.SlidingWindow(2, max_gap=gap)
    assert as_batch(windows).x.tolist() == [[[1], [0]], [[0], [3]]]
    assert as_batch(windows | ds.SplitByTime(start).valid()).times == [last or frame.t[2]]


@pytest.mark.parametrize("way", ["table", "table-stream", "rows", "rows-stream"])
def test_no_label_is_on_both_sides_of_a_split_by_time(way):
    if way.startswith("table"):
        frame = pd.DataFrame({"t": range(12), "x": 0, "y": range(12)})
        groups = ds.table(frame, label="y") | ds.GroupBy(order_by="t")
    else:
        groups = ds.source(range(12)) | ds.GroupBy(lambda _: 0, order_by=lambda t: t)
    windows = groups | ds.SlidingWindow(2, targets=3)
    split = ds.SplitByTime(7)
    if way == "table":
        assert ds.summarize(windows | split.valid()).straddling == 2
    windows = windows | ds.Filter(lambda _: True) if way.endswith("stream") else windows
    sides = [(windows | side | ALONE).epoch(0) for side in (split.train(), split.valid())]
    labels = [{int(label) for window in side for label in window.targets} for side in sides]
    assert labels == [set(range(2, 7)), set(range(7, 12))]


def test_a_snapshot_reopens_the_files_that_a_table_had(tmp_path):
    """The stored one is of format 1, and must always open."""

    def summary(**options):
        return ds.summarize(ds.csv(tmp_path, cache_limit="1G", **options) | ds.GroupBy("_file"))

    (tmp_path / "b é.csv").write_text("x\n1\n2\n")
    stored = "ddpstream-snapshot-1\n9378861484188090587 b %C3%A9.csv\nend"
    assert summary().snapshot == stored
    (tmp_path / "a.csv").write_text("x\n3\n")
    reopened = summary(snapshot=stored)
    assert (reopened.rows, reopened.newer_files, summary().rows) == (2, 1, 3)
    with pytest.raises(ds.Error, match="is not the snapshot of a table"):
        summary(snapshot=stored[:-4])


def test_parquet_and_table_share_what_is_prepared(churn, tmp_path):
    def prepare(source):
        (source(churn(), features=["f0"], prepared=tmp_path) | ds.GroupBy("idd")).samples()
        return sorted(tmp_path.rglob("*"))

    assert prepare(ds.table) == prepare(ds.parquet) != []
