"""The churn job under real launchers. Each must train on every sample once."""

import json
import os
import pty
import shlex
import signal
import sys
from pathlib import Path

import pandas as pd
import pytest
from programs import BIN, CHURN, ROOT, Job, metrics, python, run, wait_until
from tables import expected_windows


def launcher(name):
    path = ROOT / "build/cluster" / name / "bin/mpiexec"
    if not path.exists():
        pytest.skip(f"{name} was not tried: it could not be installed")
    return path


class Churn:
    def __init__(self, data, out):
        self.data, self.out = data, out
        self.words = [BIN / "ddpstream-train", "--data", data, *CHURN, "--layers", 1, "--batch", 32]
        self.words += ["--epochs", 2, "--timeout", 60, "--out", out, "--resume"]

    def __str__(self):
        return shlex.join(map(str, self.words))

    def check(self, ranks, epochs=2):
        """The trainer's audit has also held the ranks' batches and weights against each other."""
        windows = len(expected_windows(self.data))
        found = [(len(line["rank_samples"]), line["train_samples"]) for line in metrics(self.out)]
        assert found == [(ranks, windows)] * epochs


@pytest.fixture
def job(churn, tmp_path):
    return Churn(churn(), tmp_path / "run")


def batch(slurm, folder, script, *options):
    log = folder / "slurm.log"
    submitted = Job("sbatch", "--wait", f"--output={log}", *options, "--wrap", script, env=slurm)
    try:
        submitted.finish()
    except AssertionError as error:
        raise AssertionError(log.read_text()) from error


@pytest.mark.parametrize("mpi", ["none", "pmi2"])
def test_srun_on_two_nodes(slurm, job, tmp_path, mpi):
    batch(slurm, tmp_path, f"srun --kill-on-bad-exit --mpi={mpi} {job}", "-N2", "-n4")
    job.check(4)


@pytest.mark.parametrize("nodes", [1, 2])
def test_mpich_within_a_batch_job(slurm, job, tmp_path, nodes):
    batch(slurm, tmp_path, f"{launcher('mpich')} -n 4 {job}", f"-N{nodes}", "-n4")
    job.check(4)


def test_mpich_within_salloc(slurm, job):
    Job("salloc", "-N2", "-n4", launcher("mpich"), "-n", 4, *job.words, env=slurm).finish()
    job.check(4)


def test_mpich_alone(on, job):
    hosts = f"-launcher rsh -launcher-exec {on} -hosts n1:2,n2:2"
    Job(on, "n1", f"MASTER_ADDR=n1 {launcher('mpich')} {hosts} -n 4 {job}").finish()
    job.check(4)


def test_open_mpi(on, job):
    hosts = f"--allow-run-as-root --mca plm_ssh_agent {on} --host n1:2,n2:2 --bind-to none"
    Job(on, "n1", f"{launcher('openmpi')} {hosts} -x MASTER_ADDR=n1 -n 4 {job}").finish()
    job.check(4)


def test_a_rank_that_a_batch_script_exported_is_refused(slurm, job, tmp_path):
    script = f"export RANK=$SLURM_PROCID WORLD_SIZE=$SLURM_NTASKS; srun --kill-on-bad-exit {job}"
    with pytest.raises(AssertionError, match="RANK=0 was set for all"):
        batch(slurm, tmp_path, script, "-N1", "-n2")


def in_a_terminal(slurm, *command, typed=""):
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout"), terminal)
    srun = Job("srun", "-N1", "-n4", "--pty", *command, env=slurm, **streams)
    if typed:
        os.read(keyboard, 1)  # The prompt
        os.write(keyboard, typed.encode())
    srun.finish()


@pytest.mark.parametrize(("ahead", "ranks"), [("", 1), ("srun --overlap", 4)])
def test_a_program_that_is_typed_into_an_interactive_job(slurm, job, ahead, ranks):
    in_a_terminal(slurm, "bash", "--norc", typed=f"{ahead} {job}; exit\n")
    job.check(ranks)


def test_a_script_whose_first_task_has_a_terminal(slurm, job):
    in_a_terminal(slurm, "bash", "-c", f"{job}; exit")
    job.check(4)


def torchrun_agents(on, command, restarts=0):
    torchrun = f"{sys.executable} -m torch.distributed.run --nnodes=2 --nproc-per-node=2"
    torchrun += f" --max-restarts={restarts} --rdzv-backend=c10d --rdzv-endpoint=n1:29400"
    return [Job(on, host, f"{torchrun} --no-python {command}") for host in ("n1", "n2")]


def test_two_torchrun_agents_resume_at_the_first_restart(on, job):
    job.words[job.words.index("--epochs") + 1] = 12
    agents = torchrun_agents(on, job, restarts=1)
    wait_until((job.out / "last.pt").exists)
    ranks = [pid for pid in agents[1].pids() if Path(f"/proc/{pid}/exe").resolve().parent == BIN]
    os.kill(ranks[0], signal.SIGKILL)
    assert "resuming" in "".join(agent.finish().err for agent in agents)
    job.check(4, epochs=12)


def test_the_lightning_job_on_two_nodes(slurm, tmp_path):
    python(ROOT / "examples/make_saved_lists.py", tmp_path / "lists")

    def logged(nodes, per_node):
        script = f"{sys.executable} {ROOT}/examples/python/cluster.py"
        arguments = f"{tmp_path}/{nodes} {nodes} {per_node} {tmp_path}/lists/*.pt"
        # PyTorch makes this process group, on the address of the host's name, which is loopback.
        srun = "GLOO_SOCKET_IFNAME=eth0 srun --kill-on-bad-exit"
        command = f"{srun} {script} {arguments} > {tmp_path}/out"
        batch(slurm, tmp_path, command, f"-N{nodes}", f"--ntasks-per-node={per_node}")
        lines = (tmp_path / "out").read_text().splitlines()
        return json.loads(next(line for line in lines if line.startswith('{"')))

    four = logged(2, 2)
    assert four["val_samples"] == 500
    assert four == pytest.approx(logged(1, 1), abs=1e-4)


def test_prediction_on_two_nodes(slurm, job, tmp_path):
    run(*job.words)
    predict = [BIN / "ddpstream-predict", "--model", job.out, "--data", job.data, "--out"]
    run(*predict, tmp_path / "alone.csv")
    Job("srun", "-N2", "-n3", *predict, tmp_path / "shared.csv", env=slurm).finish()
    alone, shared = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("alone", "shared"))
    pd.testing.assert_frame_equal(shared, alone, rtol=1e-5)
