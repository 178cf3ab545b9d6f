"""Starting ranks, and ending all of them when one fails."""

import os
import pty
import re
import signal
import socket
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from programs import BIN, CHURN, Job, free_port, metrics, on_nodes, run, torchrun, wait_until
from tables import read_table
from torch.distributed import TCPStore

FAULTS = {
    "throw": "error: rank 2: out of cheese",
    "die": "error: rank 2: killed by signal 9",
    "stall": "rank 2 died or stalled (the timeout ran out)",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failing_local_rank_ends_the_job_with_one_message(tmp_path, fault):
    [error] = run("probe", fault, tmp_path, 3, 5, status=1).errors
    assert FAULTS[fault] in error


def test_an_error_on_the_last_of_two_nodes_shows_on_all(tmp_path):
    *others, last = (
        job.finish(1) for job in on_nodes(2, 2, BIN / "probe", "throw", tmp_path, 1, 5)
    )
    assert last.err == "error: rank 3: out of cheese\n"
    for job in others:
        assert re.search("rank 3 failed: out of cheese|rank 0 failed", job.errors[0])
    assert "rank 3 failed: out of cheese" in others[0].errors[0]


def test_a_death_on_another_node_is_named(tmp_path):
    leader, other = on_nodes(2, 1, BIN / "probe", "die", tmp_path, 1, 5)
    other.finish(-signal.SIGKILL)
    assert leader.finish(1).errors == ["error: rank 0: rank 1 died or stalled"]


def test_torchrun_can_restart_the_ranks(tmp_path):
    """Each attempt dies after 9 steps, so only a job that resumes can finish its 26."""
    job = torchrun(
        2, "--max-restarts=3", "--no-python", BIN / "probe", "die", tmp_path, 1, 9
    ).finish()
    assert job.err.count("resuming") >= 2
    assert [line["train_samples"] for line in metrics(tmp_path / "run")] == [101, 101]


@pytest.mark.parametrize(
    ("rank", "message"), [(0, "ranks 1, 2 of 3 did not arrive"), (1, "rank 0 did not answer")]
)
def test_the_rendezvous_has_a_deadline(churn, rank, message):
    [job] = on_nodes(
        3, 1, BIN / "ddpstream-train", "--data", churn(), *CHURN, "--timeout", 2, only=[rank]
    )
    assert message in job.finish(1).errors[0]


def test_a_batch_script_without_srun_trains_alone_on_everything(tmp_path):
    job = run("probe", "none", tmp_path, 1, env={"SLURM_NTASKS": "4", "SLURM_PROCID": "0"})
    assert "world size 1 (SLURM_NTASKS=4 but no job step: start the program with srun" in job.err
    assert metrics(tmp_path / "run")[0]["train_samples"] == 101


def test_nproc_under_a_launcher_is_refused(tmp_path):
    job = run("probe", "none", tmp_path, 3, status=1, env={"RANK": "0", "WORLD_SIZE": "2"})
    assert "a launcher has started 2" in job.errors[0]


def listening_addresses(pids):
    links = {
        os.path.basename(os.path.realpath(fd))
        for pid in pids
        for fd in Path(f"/proc/{pid}/fd").iterdir()
    }
    tables = [path for path in (Path("/proc/net/tcp"), Path("/proc/net/tcp6")) if path.exists()]
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return {
        row[1].split(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in links
    }


@pytest.mark.parametrize("launcher", ["nproc", "torchrun"])
def test_a_local_job_listens_on_loopback_only(tmp_path, launcher):
    if launcher == "nproc":
        job = Job(BIN / "probe", "stall", tmp_path, 2, 5)
    else:
        job = torchrun(2, "--no-python", BIN / "probe", "stall", tmp_path, 1, 5)
    try:
        log = tmp_path / "seen-1"
        wait_until(lambda: log.exists() and len(log.read_text().split()) == 20)
        assert listening_addresses(job.pids()) == {"0100007F"}
    finally:
        job.kill()


def test_a_terminal_gets_one_bar_and_a_pipe_gets_plain_lines(tmp_path):
    (tmp_path / "terminal").mkdir()
    screen, terminal = pty.openpty()
    run("probe", "none", tmp_path / "terminal", 2, stderr=terminal, stdout=subprocess.DEVNULL)
    text = os.read(screen, 1 << 16).decode()
    assert len(re.findall(r"\r\x1b\[Kepoch 1/2 \[\.{20}\] step 1/26, loss", text)) == 1
    assert not re.search(r"\] step [^\r]*\r?\n", text)

    plain = run("probe", "none", tmp_path, 2).err
    assert "\x1b" not in plain
    assert plain.count("101 samples (by rank: 51 + 50), global batch 8") == 2


def test_prediction_is_shared_among_ranks_and_written_once(churn, tmp_path):
    data = churn(rows=12_000)
    key = read_table(data).idd.mode()[0]
    run("ddpstream-train", "--data", data, *CHURN, "--layers", 1, "--out", tmp_path / "run")
    predict = [BIN / "ddpstream-predict", "--model", tmp_path / "run", "--data", data, "--out"]
    for flags, ranks in [([], 2), ([], 3), (["--latest", "--where", f"idd = {key}"], 3)]:
        alone = Job(*predict, tmp_path / "alone.csv", *flags).finish()
        shared = torchrun(ranks, "--no-python", *predict, tmp_path / "shared.csv", *flags).finish()
        assert shared.json == alone.json
        frames = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("shared", "alone"))
        pd.testing.assert_frame_equal(*frames, rtol=1e-5)
    assert alone.json[0]["predictions"] == 1

    port = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": "2"}
    jobs = [Job(*predict, tmp_path / f"{r}.csv", env=port | {"RANK": r}) for r in ("0", "1")]
    for job in jobs:
        assert "the ranks differ in output file" in job.finish(1).errors[0]


def test_agents_that_count_restarts_differently_meet_in_a_store_that_has_been_used(tmp_path):
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = TCPStore("127.0.0.1", port, is_master=True, master_listen_fd=listener.detach())
    env = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": store.port, "WORLD_SIZE": 2}
    env["TORCHELASTIC_USE_AGENT_STORE"] = True
    for attempt, counts in enumerate([(0, 0), (0, 1), (0, 0)]):
        (tmp_path / str(attempt)).mkdir()
        jobs = []
        for rank, count in enumerate(counts):
            own = env | {"RANK": rank, "TORCHELASTIC_RESTART_COUNT": count}
            own = {name: str(value) for name, value in own.items()}
            jobs.append(Job(BIN / "probe", "none", tmp_path / str(attempt), 1, env=own))
        for job in jobs:
            job.finish()
        assert metrics(tmp_path / f"{attempt}/run")[0]["rank_samples"] == [51, 50]
