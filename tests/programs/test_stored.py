"""What a release stored still opens. The files in stored/ are never made again.

stored/checkpoint-N.pt has format N, and is from step 20 of the job below, in the middle of its
second epoch. Beside them are the job's made-up data, its metrics, and what that step predicts.
The folders have the same step of a job with roles, of one on plain rows, and of one whose table has
a pandas index.
"""

import gzip
import shutil
from pathlib import Path

import pandas as pd
import pytest
from programs import metrics, run

STORED = Path(__file__).with_name("stored")
JOB = ["--data", STORED / "train.parquet", "--label", "y", "--normalize", "--hidden", 4]
JOB += ["--layers", 1, "--dropout", 0, "--lr", 0.01, "--batch", 8, "--epochs", 3, "--nproc", 2]
JOB += ["--device", "cpu", "--resume"]
WINDOWS = ["--key", "id", "--time", "day", "--window", 4]
OTHER_JOBS = {
    "roles": [
        *WINDOWS,
        "--min-window",
        2,
        "--targets",
        2,
        "--task",
        "regression",
        "--scale",
        "key",
    ],
    "rows": ["--features", "a,b"],
}
FORMATS = ["checkpoint-1.pt", "checkpoint-2.pt"]


def resume(out, valid, checkpoint=FORMATS[0], status=0):
    shutil.copy(STORED / checkpoint, out / "last.pt")
    return run("ddpstream-train", *JOB, *WINDOWS, "--valid", valid, "--out", out, status=status)


def assert_same_metrics(folder, stored):
    for ours, theirs in zip(metrics(folder), metrics(stored), strict=True):
        for name in ("epoch", "steps", "rank_samples", "train_loss", "val_loss"):
            assert ours[name] == pytest.approx(theirs[name], rel=1e-5), name


@pytest.mark.parametrize("checkpoint", FORMATS)
def test_a_stored_checkpoint_ends_as_its_run_did(tmp_path, checkpoint):
    resume(tmp_path, STORED / "valid.csv", checkpoint)
    assert_same_metrics(tmp_path, STORED)


@pytest.mark.parametrize("job", OTHER_JOBS)
def test_a_stored_checkpoint_with_codes_ends_as_its_run_did(tmp_path, job):
    shutil.copy(STORED / job / FORMATS[1], tmp_path / "last.pt")
    flags = [*OTHER_JOBS[job], "--categorical", "a", "--valid-fraction", 0.3, "--out", tmp_path]
    assert "after step 20" in run("ddpstream-train", *JOB, *flags).err
    assert_same_metrics(tmp_path, STORED / job)


@pytest.mark.parametrize("checkpoint", FORMATS)
def test_a_stored_checkpoint_predicts_the_same(tmp_path, checkpoint):
    flags = ["--data", STORED / "valid.csv", "--latest", "--out", tmp_path / "out.csv"]
    run("ddpstream-predict", "--model", STORED / checkpoint, *flags)
    ours, theirs = pd.read_csv(tmp_path / "out.csv"), pd.read_csv(STORED / "predictions.csv")
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-5)


def test_csv_is_recognised_by_its_cells(tmp_path):
    header, *lines = (STORED / "valid.csv").read_text().splitlines()
    packed = tmp_path / "valid.csv.gz"
    packed.write_bytes(gzip.compress("\r\n".join([header, *lines]).encode()))
    resume(tmp_path, packed)

    # This changes no column's size or range.
    lines[5] = lines[5][:-1] + str(1 - int(lines[5][-1]))
    packed.write_bytes(gzip.compress("\n".join([header, *lines]).encode()))
    assert "differs in validation data" in resume(tmp_path, packed, status=1).errors[0]


def test_a_run_that_had_a_pandas_index_as_a_feature_goes_on_once_that_is_allowed(tmp_path):
    shutil.copy(STORED / "indexed" / FORMATS[1], tmp_path / "last.pt")
    flags = [
        "--data",
        STORED / "indexed/train.parquet",
        *JOB[2:],
        *WINDOWS,
        "--valid-fraction",
        0.3,
    ]
    assert (
        'add "hidden" to allow' in run("ddpstream-train", *flags, "--out", tmp_path, status=1).err
    )
    assert (
        "after step 20"
        in run("ddpstream-train", *flags, "--out", tmp_path, "--allow", "hidden").err
    )
    assert_same_metrics(tmp_path, STORED / "indexed")
