"""Checks that need real ranks. Usage: torchrun --nproc-per-node 3 on_ranks.py CHURN FOLDER"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import torch.distributed as dist
from devices import DEVICE, init_process_group
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, get_worker_info

import ddpstream as ds

CHURN, FOLDER = map(Path, sys.argv[1:])


def gather():
    for policy in (None, ds.Contiguous()):
        for fill in (False, True):
            numbers = ds.source(range(10)) | ds.RankShard(policy)
            loader = ds.Loader(numbers | ds.Batch(1) | ds.ToTensor(), fill=fill)
            assert loader.gather([2 * batch for batch in loader]).tolist() == [*range(0, 20, 2)]

    stream = ds.from_factory(lambda: range(11)) | ds.RankShard() | ds.Batch(2)
    for loader in (ds.Loader(stream), ds.Loader(stream | ds.WorkerShard(2))):
        assert loader.gather(list(loader)) == [*range(11)]

    # The last rank has no file, and so no sample to model its empty batches on.
    files = ds.source([5, 1]) | ds.RankShard() | ds.FlatMap(lambda size: torch.ones(size, 3))
    loader = ds.Loader(files | ds.Batch(2) | ds.ToTensor())
    batches = list(loader)
    sizes = [[2, 2, 1], [1, 0, 0], [0, 0, 0]][dist.get_rank()]
    assert [batch.shape for batch in batches] == [(size, 3) for size in sizes]
    assert loader.gather(batches).shape == (6, 3)


def groups():
    """Ranks 0 and 1 share the data, and rank 2 is another part of the model."""
    pair, single = dist.new_group([0, 1]), dist.new_group([2])
    group = pair if dist.get_rank() < 2 else single
    loader = ds.Loader(
        ds.from_factory(lambda: range(5)) | ds.RankShard() | ds.Batch(2), group=group
    )
    batches = list(loader)
    assert batches == [[[0, 2], [4]], [[1, 3], []], [[0, 1], [2, 3], [4]]][dist.get_rank()]
    assert sorted(loader.gather(batches)) == [0, 1, 2, 3, 4]


def weights():
    """The last two batches leave a rank empty, and some have no weight at all."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(13, 3)), columns=[*"xab"]).assign(
        w=np.arange(13) // 2 % 3
    )
    frame.loc[::3, "b"] = None
    if dist.get_rank() == 0:
        frame.to_parquet(FOLDER / "weighted.parquet")
    dist.barrier()
    rows = ds.parquet(FOLDER / "weighted.parquet", labels=["a", "b"], weight="w")
    loader = ds.Loader(rows | ds.RankShard() | ds.Batch(1) | ds.ToTensor(), accumulate=2)
    slope, found = torch.ones(2, requires_grad=True), []
    for batch in loader:
        (loader.weigh(batch.mean((batch.x * slope - batch.y) ** 2)) / 2).backward()
        if loader.ends_step:
            gradient = slope.grad.to(DEVICE)
            dist.all_reduce(gradient)
            found.append(gradient.cpu().numpy() / 3)
            slope.grad = None
    assert len(found) == 3
    for gradient, (_, step) in zip(found, frame.groupby([0] * 6 + [1] * 5 + [2] * 2), strict=True):
        labels = step[["a", "b"]]
        total = labels.notna().mul(step.w, axis=0).sum().sum()
        expected = labels.rsub(step.x, axis=0).mul(2 * step.x * step.w, axis=0).sum() / (total or 1)
        np.testing.assert_allclose(gradient, expected, 1e-5)


class Generated(IterableDataset):
    def __init__(self, generate):
        self.generate = generate

    def __iter__(self):
        return self.generate()


def windows_by_worker():
    worker = get_worker_info()
    for folder in sorted(CHURN.iterdir())[worker.id :: worker.num_workers]:
        for _, rows in pd.read_parquet(folder).groupby("idd"):
            values = rows.sort_values("date_trans").filter(regex=r"^f\d").to_numpy(np.float32)
            yield from (values[i : i + 14].copy() for i in range(len(values) - 14))


def simulate(seed):
    return np.random.default_rng(seed).normal(size=4)


def audit():
    files = [FOLDER / f"{n}.pt" for n in range(4)]
    if dist.get_rank() == 0:
        for n, file in enumerate(files):
            torch.save(list(torch.randn(20 + 50 * n, 4)), file)
    dist.barrier()
    pairs = [{"query": simulate(n), "text": f"document {n}"} for n in range(300)]
    table = ds.parquet(CHURN, label="cqr", drop=["id", "userid", "next_date_trans"])
    windows = table | ds.GroupBy("idd", order_by="date_trans") | ds.SlidingWindow(14)

    def loader(samples):
        return ds.Loader(samples | ds.Batch(8) | ds.ToTensor())

    def unsharded(generate, workers=0):
        return DataLoader(Generated(generate), 8, num_workers=workers)

    faulty = [
        (unsharded(windows_by_worker, 2), "ranks"),
        (unsharded(lambda: (x for file in files for x in torch.load(file))), "ranks"),
        (unsharded(lambda: map(simulate, range(300))), "ranks"),
        (unsharded(lambda: (simulate([dist.get_rank(), n]) for n in range(300)), 2), "workers"),
        (DataLoader(pairs, 8, shuffle=True, generator=torch.Generator().manual_seed(0)), "ranks"),
        (DataLoader(pairs, 8, shuffle=True, generator=torch.manual_seed(dist.get_rank())), "ranks"),
    ]
    for batches, who in faulty:
        dist.barrier()
        with pytest.raises(ds.Error, match=rf"{who} \d and \d are fed the same (batches|samples)"):
            list(ds.audit(batches))

    shard = ds.RankShard()
    mended = [
        loader(windows | ds.Shuffle(1) | shard | ds.WorkerShard(2)),
        loader(ds.source(files) | shard | ds.FlatMap(torch.load)),
        loader(ds.source(range(300)) | shard | ds.WorkerShard(2) | ds.Map(simulate)),
        DataLoader(pairs, 8, sampler=DistributedSampler(pairs)),
        DataLoader(torch.randn(200, 2)[: 100 * dist.get_rank()] + dist.get_rank(), 4),  # Uneven
    ]
    for batches in mended:
        assert len(list(ds.audit(batches))) == len(list(batches))


init_process_group()
for check in (gather, groups, weights, audit):
    check()
    dist.barrier()
    if dist.get_rank() == 0:
        print(check.__name__)
dist.destroy_process_group()
