"""A run resumes on a table that has grown, and a new one starts from an old one's weights."""

import shutil

import pandas as pd
import pytest
import torch
from deltalake import write_deltalake
from programs import CHURN, metrics, run
from tables import read_table

SMALL = [*CHURN, "--layers", 1, "--normalize", "--resume"]


def train(data, out, epochs, *flags, status=0):
    flags = ["--data", data, *SMALL, "--out", out, "--epochs", epochs, *flags]
    return run("ddpstream-train", *flags, status=status)


def saved(out, name="model"):
    return torch.load(out / "last.pt", weights_only=True)[name]


@pytest.mark.parametrize("kind", ["folder", "delta"])
def test_a_resumed_run_goes_on_with_the_files_that_it_began_with(churn, tmp_path, kind):
    rows = read_table(churn()).astype({"date_trans": str, "next_date_trans": str})
    data, valid = tmp_path / "data", shutil.copytree(churn(), tmp_path / "valid")
    data.mkdir()

    def append(some, name):
        if kind == "delta":
            write_deltalake(data, some.reset_index(drop=True), mode="append")
        else:
            some.to_parquet(data / f"{name} %41 é.parquet")

    append(rows[:3000], "b")
    flags = ["--valid", valid, "--nproc", 2]
    train(data, tmp_path / "unbroken", 2, *flags)
    train(data, tmp_path / "run", 1, *flags)
    append(rows[3000:], "a")
    (valid / "today.parquet").write_text("It is still being written.")
    job = train(data.rename(tmp_path / "moved"), tmp_path / "run", 2, *flags)
    assert job.err.count("files added since the run began, and left out: 1") == 2
    weights = [saved(tmp_path / name) for name in ("run", "unbroken")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_a_file_that_has_changed_or_gone_is_named(churn, tmp_path):
    data = shutil.copytree(churn(), tmp_path / "data")
    train(data, tmp_path / "run", 1)
    path = data / "cluster_id=4/part-00001.snappy.parquet"
    pd.read_parquet(path, partitioning=None)[1:].to_parquet(path)
    assert f"{path}: the file has changed" in train(data, tmp_path / "run", 2, status=1).errors[0]
    path.unlink()
    [error] = train(data, tmp_path / "run", 2, status=1).errors
    assert (
        f"1 file has left the table since its snapshot, such as {path.relative_to(data)}" in error
    )


def test_a_new_run_starts_from_the_weights_and_normalisation_of_an_old_one(churn, tmp_path):
    old, new, today = tmp_path / "old", tmp_path / "new", churn(rows=3000)
    train(churn(), old, 1)
    start = ["--init-from", old, "--lr", 1e-20, "--seed", 5, "--nproc", 2]
    train(today, new, 1, *start)
    torch.testing.assert_close(saved(new)["head.weight"], saved(old)["head.weight"])
    assert saved(new, "normalization").equal(saved(old, "normalization"))
    assert metrics(new)[0]["train_samples"] < metrics(old)[0]["train_samples"]

    [error] = train(today, tmp_path / "other", 1, *start, "--drop", "f3", status=1).errors
    assert "--task binary --normalize --features f0,f1,f2,f3," in error
    shutil.rmtree(old)
    assert "resuming" in train(today, new, 2, *start).err
    assert "resuming" in train(today, new, 3, *start[2:]).err
