"""The example jobs, each under the launcher that it is written for."""

import os

import pytest
import torch
from programs import BIN, ROOT, metrics, on_nodes, python, run, torchrun


def test_churn_on_two_ranks(churn, tmp_path):
    torchrun(2, "--no-python", BIN / "example-churn", churn(rows=40_000), tmp_path).finish()
    first, _, last = metrics(tmp_path)
    assert last["train_loss"] < first["train_loss"]
    assert sum(last["rank_samples"]) == last["train_samples"]
    assert max(last["rank_samples"]) - min(last["rank_samples"]) <= 1
    assert last["val_auroc"] > 0.6


def test_cluster_on_two_nodes_with_fewer_files_than_ranks(tmp_path):
    per_node = int(os.environ.get("DDPSTREAM_RANKS_PER_NODE", 2))
    python(ROOT / "examples/make_saved_lists.py", tmp_path / "lists")
    files = sorted((tmp_path / "lists").iterdir())
    leader, *others = (
        job.finish()
        for job in on_nodes(2, per_node, BIN / "example-cluster", tmp_path / "run", *files)
    )

    assert len(files) < 2 * per_node
    assert f"world size {2 * per_node} (from SLURM_PROCID and SLURM_STEP_NUM_TASKS)" in leader.err
    assert leader.err.count("epoch 3/3:") == 1
    assert [job.err + job.out for job in others] == [""] * len(others)
    lines = metrics(tmp_path / "run")
    assert [(line["train_samples"], line["val_samples"]) for line in lines] == [(4096, 500)] * 3
    assert lines[-1]["val_accuracy"] > 0.9


def test_retrieval_on_four_ranks_under_torchrun(tmp_path):
    job = torchrun(4, "--no-python", BIN / "example-retrieval", tmp_path).finish()
    assert "world size 4 (from RANK and WORLD_SIZE)" in job.err
    last = metrics(tmp_path)[-1]
    assert (last["rank_samples"], last["global_batch"]) == ([513, 513, 512, 512], 64)
    assert last["train_accuracy"] > 0.5  # Guessing gives 1 / 64.
    assert torch.load(tmp_path / "last.pt", weights_only=True)["step"] == 66


def test_a_gan_keeps_equal_weights_while_the_noise_differs():
    one, other = torchrun(2, "--no-python", BIN / "example-gan").finish().json
    assert one["noise"] != other["noise"]
    assert (one["generator"], one["critic"]) == (other["generator"], other["critic"])
    assert one["mean"] > 1.5


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_slow_loader_fetches_each_sample_once(ranks):
    job = run("example-slow-loader", ranks, 4)
    assert sorted(job.out.splitlines()) == [
        f"rank {rank} fetched {1000 // ranks}" for rank in range(ranks)
    ]


def test_scaling_takes_the_same_steps_on_one_rank_and_two():
    [one], [two] = (run("example-scaling", ranks).json for ranks in (1, 2))
    assert (one["steps"], one["global_batch"]) == (two["steps"], two["global_batch"]) == (32, 128)
    assert two["train_loss"] == pytest.approx(one["train_loss"], abs=1e-5)
    assert two["train_loss"] < 0.6


def test_a_stage_of_ones_own():
    lines = run("example-own-stage").out.splitlines()
    assert [line.split(",")[0] for line in lines] == [
        "rank 0: 4 samples",
        "rank 1: 3 samples",
        "every sample exactly once",
    ]


def test_two_ranks_share_a_zip_and_a_generator():
    variables = [{"RANK": str(rank), "WORLD_SIZE": "2"} for rank in range(2)]
    outputs = [run("example-range-sources", env=env).out.splitlines() for env in variables]
    assert [len(lines) for lines in outputs] == [6, 4]
    assert sorted(outputs[0] + outputs[1]) == [
        *("0.5 0", "1.5 1", "2.5 0", "3.5 1", "4.5 1"),
        *(f"epoch 1 prompt {index}" for index in range(5)),
    ]


def test_an_existing_loop_learns_the_same_weights_on_both_ranks():
    one, other = torchrun(2, "--no-python", BIN / "example-own-loop").finish().json
    assert one == other == pytest.approx(1, abs=1e-3)
