"""A run that is killed, stopped or starved of disk loses nothing."""

import os
import random
import re
import resource
import signal
import time
from itertools import chain

import pytest
import torch
from programs import BIN, CHURN, Job, metrics, run, wait_until

EVERY = 4
STEPS = 13  # In an epoch of the probe, on two ranks


def load(folder):
    return torch.load(folder / "last.pt", weights_only=True)


def progress(folder):
    """An epoch's last step can be saved twice: before its validation, and after."""
    checkpoint = load(folder)
    return checkpoint["step"], checkpoint["epoch"]


def assert_same_run(folder, reference):
    torch.testing.assert_close(load(folder)["model"], load(reference)["model"], rtol=0, atol=0)
    names = ["epoch", "steps", "train_samples", "train_loss", "val_loss", "rank_samples"]
    ours, theirs = (
        [[line.get(name) for name in names] for line in metrics(run)] for run in (folder, reference)
    )
    assert ours == theirs


def seen(folder, ranks):
    return [
        [int(n) for n in (folder / f"seen-{rank}").read_text().split()] for rank in range(ranks)
    ]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    assert "starting afresh" in run("probe", "none", folder, 2).err
    return folder


def test_sigkill_at_random_moments(churn, tmp_path):
    """Every other kill is aimed at a moment when a checkpoint is being written."""
    kills = int(os.environ.get("DDPSTREAM_KILLS", 3))
    flags = [
        "--data",
        churn(),
        *CHURN,
        "--valid-fraction",
        0.3,
        "--layers",
        2,
        "--dropout",
        0.5,
        "--batch",
        32,
        "--epochs",
        5 * kills,
        "--nproc",
        2,
        "--checkpoint-every",
        EVERY,
        "--resume",
    ]
    run("ddpstream-train", *flags, "--out", tmp_path / "whole")

    out = tmp_path / "killed"
    out.mkdir()
    rng = random.Random(0)
    torn = 0
    for kill in range(kills):
        for draft in out.glob(".partial-*"):
            draft.unlink()
        done = progress(out) if kill else (0, 0)
        before = (out / "last.pt").stat().st_mtime_ns if kill else None
        job = Job(BIN / "ddpstream-train", *flags, "--out", out)
        wait_until(lambda old=before: any(p.stat().st_mtime_ns != old for p in out.glob("last.pt")))
        time.sleep(rng.uniform(0, 0.1))
        if kill % 2:
            wait_until(lambda: any(out.glob(".partial-*")))
        job.process.kill()  # Its ranks must die with it.
        job.finish(-signal.SIGKILL)
        torn += any(out.glob(".partial-*"))
        assert progress(out) > done
    run("ddpstream-train", *flags, "--out", out)
    assert_same_run(out, tmp_path / "whole")
    print(f"{torn} of {kills} kills left a half-written file")


@pytest.mark.parametrize("step", [3, 11, STEPS, STEPS + 3, STEPS + 4])
def test_a_death_costs_at_most_the_steps_between_checkpoints(unbroken, tmp_path, step):
    run("probe", "die", tmp_path, 2, step, status=1)
    saved = load(tmp_path / "run")["step"] if step >= EVERY else 0
    assert 0 <= step - saved < EVERY
    before = seen(tmp_path, 2)[1]
    run("probe", "none", tmp_path, 2)
    assert len(before) + len(seen(tmp_path, 2)[1]) - len(seen(unbroken, 2)[1]) == 4 * (step - saved)
    assert_same_run(tmp_path / "run", unbroken / "run")


def test_sigterm_on_one_rank_saves_all_at_that_step(unbroken, tmp_path):
    job = run("probe", "term", tmp_path, 2, STEPS + 1, status=1)
    assert f"stopped by SIGTERM after step {STEPS + 2}" in job.errors[0]
    before = seen(tmp_path, 2)
    run("probe", "none", tmp_path, 2)
    assert [a + b for a, b in zip(before, seen(tmp_path, 2), strict=True)] == seen(unbroken, 2)
    assert_same_run(tmp_path / "run", unbroken / "run")


def test_sigterm_reaches_the_ranks_through_their_supervisor(churn, tmp_path):
    job = Job(
        BIN / "ddpstream-train",
        "--data",
        churn(),
        *CHURN,
        "--epochs",
        10_000,
        "--nproc",
        2,
        "--out",
        tmp_path,
    )
    wait_until((tmp_path / "last.pt").exists)
    job.process.terminate()
    step = re.search(r"stopped by SIGTERM after step (\d+)", job.finish(1).errors[0])[1]
    assert load(tmp_path)["step"] == int(step)


def test_saved_on_two_ranks_and_resumed_on_three(tmp_path):
    run("probe", "term", tmp_path, 2, STEPS + 4, status=1)
    before = [*chain(*seen(tmp_path, 2))]
    run("probe", "none", tmp_path, 3)
    assert sorted(chain(before, *seen(tmp_path, 3))) == sorted([*range(101)] * 2)
    assert len(before) == 101 + 5 * 8
    assert [line["train_samples"] for line in metrics(tmp_path / "run")] == [101, 101]


def test_a_loss_that_is_not_finite_keeps_the_last_checkpoint(unbroken, tmp_path):
    assert "the loss is not finite" in run("probe", "nan", tmp_path, 2, 7, status=1).errors[0]
    assert load(tmp_path / "run")["step"] == 4
    run("probe", "none", tmp_path, 2)
    assert_same_run(tmp_path / "run", unbroken / "run")


def test_a_write_that_fails_half_way_keeps_the_last_checkpoint(unbroken, tmp_path):
    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    run("probe", "term", tmp_path, 2, 5, status=1)
    good = (tmp_path / "run/last.pt").read_bytes()
    job = run("probe", "none", tmp_path, 2, status=1, preexec_fn=fill_the_disk)
    assert f"cannot write {tmp_path}/run/last.pt" in job.errors[0]
    assert (tmp_path / "run/last.pt").read_bytes() == good
    run("probe", "none", tmp_path, 2)
    assert_same_run(tmp_path / "run", unbroken / "run")


def test_a_checkpoint_is_refused_by_name_if_damaged_or_for_other_data(churn, tmp_path):
    flags = [*CHURN, "--layers", 1, "--nproc", 2, "--out", tmp_path]

    def refusal(data, *more):
        [error] = run("ddpstream-train", "--data", data, *flags, *more, status=1).errors
        return error

    run("ddpstream-train", "--data", churn(), *flags)
    last = tmp_path / "last.pt"
    good = last.read_bytes()
    assert f"{tmp_path} holds an earlier run" in refusal(churn())
    assert "the file has changed since the table's snapshot" in refusal(
        churn(rows=3000), "--resume"
    )
    assert f"{last}: the checkpoint is of another job, which differs in training data" in refusal(
        churn(), "--resume", "--where", "f0 < 100"
    )
    assert "differs in hidden: 16 there, but 8 here" in refusal(churn(), "--resume", "--hidden", 8)
    assert last.read_bytes() == good
    last.write_bytes(good[:3000] + bytes([good[3000] ^ 1]) + good[3001:])
    assert f"{last}: the checkpoint is damaged" in refusal(churn(), "--resume")
