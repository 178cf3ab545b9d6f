"""The logs of a run, and the files that the programs write."""

import csv
import datetime
import signal
import zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from programs import BIN, CHURN, Job, metrics, run, wait_until
from tables import KEYED, PAIRS, dump, series
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def train(data, out, epochs, *flags):
    small = ["--layers", 1, "--hidden", 2, "--batch", 5000, "--epochs", epochs, "--resume"]
    run("ddpstream-train", "--data", data, *CHURN, *small, "--out", out, *flags)


def test_a_tensorboard_that_is_running_shows_new_epochs(churn, tmp_path):
    events = EventAccumulator(str(tmp_path))
    for epochs in (1, 3):
        train(churn(), tmp_path, epochs, "--valid-fraction", 0.3)
        events.Reload()
        for name in ("train_loss", "val_auroc", "lr"):
            assert [event.step for event in events.Scalars(name)] == [*range(epochs)]
            expected = [line[name] for line in metrics(tmp_path)]
            assert [event.value for event in events.Scalars(name)] == pytest.approx(expected)


def test_an_epoch_adds_no_object_to_a_checkpoint_and_rewrites_no_log(churn, tmp_path):
    """Either would make the time of a run grow with the square of its epochs."""

    def after(epochs):
        train(churn(), tmp_path, epochs)
        with zipfile.ZipFile(tmp_path / "last.pt") as archive:
            pickle = next(item for item in archive.infolist() if item.filename.endswith("data.pkl"))
            return len(archive.namelist()), pickle.file_size

    few = after(2)
    with (tmp_path / "metrics.jsonl").open() as watched:
        assert after(40) == pytest.approx(few, rel=0.01)
        assert len(watched.readlines()) == 40


def test_the_history_survives_changes_of_world_size(churn, tmp_path):
    for epochs, ranks in [(2, 1), (3, 2), (5, 1)]:
        train(churn(), tmp_path, epochs, "--nproc", ranks)
    log = tmp_path / "metrics.jsonl"
    written = log.read_text()
    assert [len(line["rank_samples"]) for line in metrics(tmp_path)] == [1, 1, 2, 1, 1]
    log.unlink()
    train(churn(), tmp_path, 5)
    assert log.read_text() == written


def test_two_programs_with_one_dump_each_write_their_own(churn, tmp_path):
    dump = tmp_path / "dump.csv"
    flags = ["--data", churn(), *CHURN, "--dump", dump]
    first = Job(BIN / "ddpstream-windows", *flags, "--epochs", 20)
    try:
        wait_until(lambda: any(path.stat().st_size for path in tmp_path.glob("*.partial")))
        first.process.send_signal(signal.SIGSTOP)
        [second] = run("ddpstream-windows", *flags, "--window", 2).json
        assert pd.read_csv(dump).shape == (second["samples"], 4 + 2 * 15)
    finally:
        first.process.send_signal(signal.SIGCONT)
        first.finish()
    assert pd.read_csv(dump).shape == (20 * first.json[0]["samples"], 4 + 14 * 15)
    assert [*tmp_path.iterdir()] == [dump]


def test_keys_stay_text_in_csv_and_exact_in_parquet(tmp_path):
    written = {"=1+1": "'=1+1", "+44 20": "'+44 20", "@SUM(A1)": "'@SUM(A1)", "-inf": "'-inf"}
    written |= {key: key for key in ["-5", "+1.5", " pad ", "pad", 'a,"b"', "a=b"]}
    data = tmp_path / "data.parquet"
    pd.concat(series(k=key) for key in written).to_parquet(data)
    flags = ["--data", data, *KEYED, *PAIRS, "--allow", "spelling"]
    run("ddpstream-train", *flags, "--task", "regression", "--out", tmp_path / "run")
    predict = [
        "ddpstream-predict",
        "--model",
        tmp_path / "run",
        "--data",
        data,
        "--latest",
        *("--allow", "spelling"),
        "--out",
    ]
    for command in (predict, ["ddpstream-windows", *flags, "--stride", 9, "--dump"]):
        run(*command, tmp_path / "out.parquet")
        exact = pd.read_parquet(tmp_path / "out.parquet")
        assert list(exact.key) == list(written)
        run(*command, tmp_path / "out.csv")
        with (tmp_path / "out.csv").open() as text:
            lines = list(csv.DictReader(text))
        assert [line["key"] for line in lines] == list(written.values())
        last = exact.columns[-1]
        assert list(exact[last]) == pytest.approx([float(line[last]) for line in lines])

    flags = ["--key", "key", "--time", "time", "--label", "y", "--window", 1, "--horizon", 0]
    assert {" pad ", "pad"} <= set(dump(tmp_path / "out.csv", *flags, "--allow", "spelling")[0].key)


DAY = datetime.datetime(2024, 3, 1)


@pytest.mark.parametrize(
    ("keys", "times"),
    [
        (pa.array([1, 2**53 + 1]), pa.array([1, 2**60 + 1])),
        (pa.array([1, 2**64 - 1], pa.uint64()), pa.array([0.1, -2.5])),
        (pa.array(["01", "1.0"]), pa.array([DAY.date()] * 2)),
        (pa.array([b"a", b"\xff"]), pa.array([DAY] * 2, pa.timestamp("ms"))),
        (pa.array([-1, 0]), pa.array([1, 2], pa.timestamp("ns", "UTC"))),
        (pa.array([-1, 0]), pa.array([1, 2], pa.duration("s"))),
    ],
)
def test_parquet_has_the_types_of_the_table(tmp_path, keys, times):
    pq.write_table(pa.table({"k": keys, "t": times, "x": [1, 2], "y": [0, 0]}), tmp_path / "a.pq")
    flags = [
        *KEYED,
        "--label",
        "y",
        "--window",
        1,
        "--horizon",
        0,
        "--dump",
        tmp_path / "b.parquet",
    ]
    run("ddpstream-windows", "--data", tmp_path / "a.pq", "--allow", "spelling,encoding", *flags)
    out = pq.read_table(tmp_path / "b.parquet")
    assert (out["key"].chunk(0), out["time"].chunk(0)) == (keys, times)


def test_predictions_from_a_time_on_and_from_the_table_as_it_was_trained_on(tmp_path):
    months = ["11/2023", "12/2023", "01/2024", "02/2024"]
    rows = pd.concat([series(shop=shop, t=months, x=[1, "?", 3, 4]) for shop in (1, 1, 2)])
    rows.to_csv(tmp_path / "a.csv", index=False)
    flags = ["--data", tmp_path / "a.csv", "--key", "k,shop", "--time", "t", *PAIRS]
    flags += ["--time-format", "%m/%Y", "--null-marks", "?", "--nulls", "zero", "--repeats", "last"]
    run("ddpstream-train", *flags, "--task", "regression", "--out", tmp_path / "run")

    def predict(*more, status=0):
        flags = ["--model", tmp_path / "run", "--data", tmp_path / "a.csv", *more]
        return run("ddpstream-predict", *flags, "--out", tmp_path / "p.parquet", status=status)

    predict()
    everything = pd.read_parquet(tmp_path / "p.parquet")
    assert list(everything.key1) == ["1"] * 3 + ["2"] * 3
    predict("--from", "2024-02-01")
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "p.parquet"), everything[2::3].reset_index(drop=True)
    )
    [error] = predict("--where", "t >= 2024-02-01", status=1).errors
    assert "the 2 consecutive rows that the model reads" in error
    assert "--from" in error
