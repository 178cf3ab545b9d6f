"""Skipping on real ranks. Usage: torchrun --nproc-per-node 3 sampling_on_ranks.py"""

from itertools import pairwise

import pytest
import torch
import torch.distributed as dist

import ddpstream as ds
from ddpstream.accelerate import Accelerator

BAD = {0, 1, 4, 7, 12, 13, 14, 15, 16, 17, 29}  # Rank 1's first batch, and all of the third step
GOOD = [n for n in range(31) if n not in BAD]


def decode(n):
    if n in BAD:
        raise OSError("truncated")
    return float(n)


def check(samples, fill):
    loader = ds.Loader(samples | ds.Batch(2) | ds.ToTensor(), fill=fill)
    outputs, means = [], []
    for batch in loader:
        dist.all_reduce(loss := loader.weigh(batch.mean()))
        means.append(loss.item() / 3)
        outputs.append(batch)
    assert (loader.report().skipped, loader.report().samples) == (len(BAD), len(GOOD))
    if not samples.indexed:
        assert sorted(loader.gather(outputs).tolist()) == GOOD
        return
    assert loader.gather(outputs).tolist() == GOOD
    edges = [0, 6, 12, 18, 24, 28, 31]
    steps = [[n for n in GOOD if a <= n < b] for a, b in pairwise(edges)]
    assert means == pytest.approx([sum(step) / max(len(step), 1) for step in steps])


def in_accelerate(samples):
    accelerator = Accelerator(cpu=True)
    loader = accelerator.prepare(ds.Loader(samples | ds.Batch(2) | ds.ToTensor(), fill=True))
    assert torch.cat([accelerator.gather_for_metrics(batch) for batch in loader]).tolist() == GOOD


if __name__ == "__main__":
    torch.set_default_dtype(torch.float64)
    dist.init_process_group("gloo")
    skipping = ds.Map(decode, skip=OSError, max_skipped=9)
    for source in (ds.source(range(31)), ds.from_factory(lambda: range(31))):
        for fill in (False, True):
            check(source | ds.RankShard() | skipping, fill)
        check(source | ds.RankShard() | ds.WorkerShard(2) | skipping, False)
    in_accelerate(ds.source(range(31)) | ds.RankShard() | skipping)
    dist.destroy_process_group()
