"""Weights in a plain loop. Usage: torchrun --nproc-per-node 2 plain_on_ranks.py"""

import numpy as np
import pandas as pd
import pytest
import torch
import torch.distributed as dist
from devices import DEVICE, init_process_group
from language_models import DOCUMENTS, llama, padded

import ddpstream as ds

init_process_group()
PADDED = ds.source(DOCUMENTS) | ds.RankShard() | ds.Batch(2) | ds.ToTensor(collate=padded)


def mean_over_ranks(value):
    total = torch.tensor(float(value), dtype=torch.float64, device=DEVICE)
    dist.all_reduce(total)
    return total.item() / 2


def by_tokens(count):
    loader = ds.Loader(PADDED, accumulate=3, count=count)
    return mean_over_ranks(sum(loader.weigh(model(**batch).loss).item() / 3 for batch in loader))


model = llama()
right = model(**padded(DOCUMENTS)).loss.item()
assert by_tokens("shifted labels") == pytest.approx(right, rel=1e-5)
assert by_tokens(lambda batch: batch["labels"][:, 1:].ne(-100).sum()) == pytest.approx(
    right, rel=1e-5
)
assert by_tokens("labels") != pytest.approx(right, rel=1e-5) != by_tokens("samples")
with pytest.raises(ds.Error, match='count="shifted labels"'):
    by_tokens(None)


def weigh_sample(row):
    row.weight = np.float32(1 + 8 * row.y[0])
    return row


def mask_sample(row):
    row.y_mask[...] = row.y > 0
    return row


def weigh_batch(batch):
    batch.weight[...] = 1 + 8 * batch.y[:, 0]
    return batch


# A function sets the weights. Rank 0 gets the labels of 1, and rank 1 those of 0.
ids = np.arange(9, dtype=np.uint64) + 2**63
frame = pd.DataFrame({"id": ids, "a": 0.0, "y": np.arange(1, 10) % 2})
table, nothing = ds.table(frame, label="y", columns=["id"]), ds.Take(9)
for of_samples, of_batches, right in [
    (ds.Map(weigh_sample), nothing, 45 / 49),
    (ds.Map(mask_sample), nothing, 1),
    (nothing, ds.Map(weigh_batch), 45 / 49),
]:
    batches = table | of_samples | ds.RankShard() | ds.Batch(1) | ds.ToTensor() | of_batches
    loader = ds.Loader(batches, accumulate=5)
    loss = sum(loader.weigh(batch.mean(batch.y)) / 5 for batch in loader)
    assert mean_over_ranks(loss) == pytest.approx(right)

# torch itself cannot send uint64 to another process.
in_workers = table | ds.Filter(bool) | ds.RankShard() | ds.WorkerShard(1)
loader = ds.Loader(in_workers | ds.Batch(2) | ds.ToTensor())
assert loader.gather([batch["id"] for batch in loader]).tolist() == ids.tolist()

# More tokens than half precision can count.
torch.set_default_dtype(torch.float16)
rows = ds.source([[1] * 4096] * 41) | ds.Pack(4096) | ds.RankShard() | ds.Batch(32) | ds.ToTensor()
loader = ds.Loader(rows)
assert [loader.weigh(1.0) for _ in loader] == [pytest.approx([42, 40][dist.get_rank()] / 41)]
torch.set_default_dtype(torch.float32)
print("all checked")
dist.destroy_process_group()
