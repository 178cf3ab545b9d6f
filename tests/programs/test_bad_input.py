"""Bad input gives one clear message and the right status, and leaves no rank running."""

import resource
import shutil

import pandas as pd
import pytest
from programs import CHURN, run

PROGRAMS = pytest.mark.parametrize(
    "program", [["ddpstream-windows"], ["ddpstream-train", "--nproc", 2]], ids=["windows", "train"]
)


def message(program, data, *flags, status=1):
    job = run(*program, "--data", data, *flags, status=status)
    assert job.err.splitlines()[-1:] == job.errors
    assert not job.out
    return job.errors[0]


@PROGRAMS
def test_a_missing_path(program, tmp_path):
    assert "nowhere: no such file or folder" in message(program, tmp_path / "nowhere", *CHURN)


@PROGRAMS
def test_an_unknown_column(program, churn):
    text = message(program, churn(), "--key", "user", *CHURN[2:])
    assert 'no column "user"; the columns are idd, id, userid, date_trans' in text


@PROGRAMS
def test_text_as_a_feature(program, churn):
    assert 'column "userid" holds text' in message(program, churn(), *CHURN[:6])


@PROGRAMS
def test_a_null_that_shows_in_the_middle_of_an_epoch(program, churn, tmp_path):
    data = shutil.copytree(churn(), tmp_path / "data")
    path = data / "cluster_id=4/part-00001.snappy.parquet"
    frame = pd.read_parquet(path)
    frame.loc[123, "f7"] = None
    frame.to_parquet(path)
    text = message(program, data, *CHURN, "--batch", 32, "--block-rows", 100)
    assert f'{path}: column "f7" has a null in row 123' in text


@PROGRAMS
def test_a_truncated_file(program, churn, tmp_path):
    data = shutil.copytree(churn(), tmp_path / "data")
    path = data / "cluster_id=2/part-00000.snappy.parquet"
    path.write_bytes(path.read_bytes()[:-100])
    assert f"{path}: not a whole Parquet file" in message(program, data, *CHURN)


@PROGRAMS
def test_a_window_longer_than_any_group(program, churn):
    assert "there are no windows" in message(program, churn(), *CHURN, "--window", 5000)


@PROGRAMS
@pytest.mark.parametrize(
    "flag",
    ["window", "stride", "batch", "global-batch", "workers", "epochs", "lanes", "block-rows"],
)
def test_a_size_of_zero_or_less(program, churn, flag):
    shuffle = ["--shuffle"] if program == ["ddpstream-windows"] else []
    for value in (0, -1):
        text = message(program, churn(), *CHURN, *shuffle, f"--{flag}", value, status=2)
        assert f"--{flag}: must be a whole number" in text


@pytest.mark.parametrize(
    ("program", "flags"),
    [
        ("windows", "--rank 2 --world 2"),
        ("windows", "--rank 0"),
        ("windows", "--lanes 4"),
        ("windows", "--batch 2 --global-batch 2"),
        ("windows", "--features f0"),
        ("train", "--nproc 0"),
        ("train", "--hidden -4"),
        ("train", "--lr nan"),
        ("train", "--valid-fraction 1"),
        ("train", "--valid-from yesterday"),
        ("train", "--valid-from 3 --valid-fraction 0.5"),
        ("train", "--resume"),
    ],
)
def test_bad_usage(churn, program, flags):
    assert flags.split()[0] in message(
        [f"ddpstream-{program}"], churn(), *CHURN, *flags.split(), status=2
    )


def test_a_label_that_is_not_binary(churn):
    flags = [*CHURN[:4], "--label", "f0", "--features", "f1"]
    assert "--task regression" in message(["ddpstream-train", "--nproc", 2], churn(), *flags)


def test_cuda_where_there_is_none(churn):
    job = run(
        "ddpstream-train",
        "--data",
        churn(),
        *CHURN,
        "--device",
        "cuda",
        status=1,
        env={"CUDA_VISIBLE_DEVICES": ""},
    )
    assert "there is no GPU" in job.errors[0]


def test_a_dump_to_a_full_disk(churn):
    text = message(["ddpstream-windows"], churn(), *CHURN, "--dump", "/dev/full")
    assert "cannot write /dev/full: No space left" in text


def test_a_label_that_is_its_own_feature(churn):
    flags = [*CHURN[:6], "--features", "f0,cqr", "--horizon", 0]
    assert "is in its own window" in message(["ddpstream-train"], churn(), *flags)


def test_an_output_replaces_neither_the_input_nor_a_good_file_with_a_failure(churn, tmp_path):
    run("ddpstream-train", "--data", churn(), *CHURN, "--layers", 1, "--out", tmp_path / "run")
    frame = pd.read_parquet(churn("single"))
    frame.loc[3000:, ["f0", "f1", "f2"]] = float("inf")
    data, out = tmp_path / "today.parquet", tmp_path / "out.csv"
    frame.to_parquet(data)
    out.write_text("yesterday's")

    predict = ["ddpstream-predict", "--model", tmp_path / "run"]
    assert "are infinite" in message(predict, data, "--out", out)
    assert "is not finite" in message(predict, data, "--allow", "infinite", "--out", out)
    assert "part of the input" in message(predict, data, "--allow", "infinite", "--out", data)
    assert "part of the input" in message(
        ["ddpstream-windows"], data, *CHURN, "--allow", "infinite", "--dump", data
    )
    assert pd.read_parquet(data).equals(frame)
    assert out.read_text() == "yesterday's"
    assert not list(tmp_path.glob("*.partial"))


def limit_memory():
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
    resource.setrlimit(resource.RLIMIT_STACK, (8 << 20, 8 << 20))


@pytest.mark.parametrize(
    ("program", "flags", "cause"),
    [
        ("windows", "--workers 1000", "a thread cannot be started"),
        ("train", "--workers 1000", "a thread cannot be started"),
        ("train", "--hidden 16000", "can't allocate memory"),
        ("windows", "--window 20000 --batch 30000 --features x,x", "memory"),
    ],
)
def test_a_machine_that_runs_out(tmp_path, program, flags, cause):
    pd.DataFrame({"t": range(50_001), "x": 0, "y": 0}).to_parquet(tmp_path / "a.parquet")
    flags = ["--data", tmp_path, "--time", "t", "--label", "y", *flags.split()]
    job = run(f"ddpstream-{program}", *flags, preexec_fn=limit_memory, status=1)
    assert cause in job.err.splitlines()[-1]
    assert job.errors == job.err.splitlines()[-1:]
