"""In every framework, ranks reach the weights of one process, and validate each sample once."""

from itertools import zip_longest
from pathlib import Path

import frameworks
import pytest
import torch
from frameworks import ACCUMULATE, EPOCHS, RATE, SAMPLES, Model
from programs import torchrun
from torch.utils.data import default_collate

import ddpstream as ds
from ddpstream._runtime.hosts import require_version


def one_process(run):
    """Plain SGD, on the samples of each step joined into one batch."""
    model = Model()
    optimizer = torch.optim.SGD(model.parameters(), RATE)
    for epoch in range(EPOCHS):
        if "stream" in run:
            ranks = [
                [part[i : i + 5] for i in range(0, len(part), 5)]
                for part in (SAMPLES[:50], SAMPLES[50:])
            ]
            batches = [one + other for one, other in zip_longest(*ranks, fillvalue=[])]
        else:
            order = ds.source(SAMPLES) | ds.Shuffle(1) | ds.RankShard(0, 1) | ds.Batch(10)
            batches = list(order.epoch(epoch))
        for first in range(0, len(batches), ACCUMULATE):
            samples = [sample for batch in batches[first : first + ACCUMULATE] for sample in batch]
            model(**default_collate(samples))["loss"].backward()
            optimizer.step()
            optimizer.zero_grad()
    output = model(**default_collate(SAMPLES[:7]))
    return model.state_dict(), output["logits"].detach(), output["loss"].item()


def check(framework, folder, ranks, *runs):
    torchrun(ranks, frameworks.__file__, framework, folder, *runs).finish()
    for run in (run for run in runs if "stopped" not in run):
        *tensors, loss = torch.load(folder / f"{run}.pt", map_location="cpu")
        *expected, expected_loss = one_process(run)
        torch.testing.assert_close(tensors, expected, rtol=0, atol=1e-9)
        assert loss == pytest.approx(expected_loss, rel=1e-6)


@pytest.mark.parametrize("framework", ["plain", "in_lightning", "in_accelerate", "in_trainer"])
def test_ranks_take_the_steps_of_one_process(framework, tmp_path):
    streams = ["stream-whole", "stream-stopped", "stream-resumed"]
    check(framework, tmp_path, 2, "whole", "weighed", "stopped", "resumed", *streams)
    if framework in ("plain", "in_lightning"):  # The others keep a generator for each rank.
        check(framework, tmp_path, 3, "resumed")


def test_fsdp_killed_on_two_ranks_resumes_on_three(tmp_path):
    killed = torchrun(2, frameworks.__file__, "in_fsdp", tmp_path, "stopped").finish(1)
    assert "SIGKILL" in killed.err
    check("in_fsdp", tmp_path, 3, "resumed")


@pytest.mark.parametrize("part", ["plain", "lightning", "accelerate", "trainer"])
def test_the_rest_on_two_ranks(part, tmp_path):
    job = torchrun(2, Path(__file__).with_name(f"{part}_on_ranks.py"), tmp_path).finish()
    assert job.out.count("all checked") == 2


@pytest.mark.parametrize(
    ("name", "version"), [("lightning", "2.4.0"), ("accelerate", "2.0"), ("transformers", "4.56.2")]
)
def test_a_version_that_is_not_supported_is_named(name, version):
    with pytest.raises(ds.Error, match=rf"not support {name} {version}; install '{name}>=\d"):
        require_version(name, version)
