"""Predicts clicks from hashed 64-bit ids and a list of recent items, validated on unseen users.

python examples/make_click_data.py clicks.parquet
torchrun --nproc-per-node 2 examples/python/clicks.py clicks.parquet
"""

import json
import sys

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

import ddpstream as ds


class Model(nn.Module):
    def __init__(self, columns: ds.ColumnSummary) -> None:
        super().__init__()
        # Code 0 is for nulls and padding.
        self.items = nn.Embedding(columns.vocabulary.size("item"), 8, padding_idx=0)
        self.head = nn.Sequential(nn.Linear(8 + len(columns.x), 32), nn.ReLU(), nn.Linear(32, 1))
        self.items.weight.detach().mul_(0.1)

    def forward(self, batch: ds.RecordBatch[Tensor]) -> Tensor:
        recent, lengths = batch["recent"]
        taste = self.items(recent).sum(1) / lengths.clamp(min=1)[:, None]
        logits: Tensor = self.head(torch.cat([taste * self.items(batch.cat[:, 0]), batch.x], 1))
        return logits


def main(path: str) -> None:
    dist.init_process_group("gloo")
    rows = ds.parquet(
        path,
        label="click",
        features=["item", "recent", "price"],
        hashed={"item": 2**16},
        same_codes={"recent": "item"},
        columns=["impression", "user"],
    )
    split = ds.SplitByKey(0.2, "user")

    def loader(samples: ds.Pipeline) -> ds.Loader:
        batches = samples | ds.RankShard() | ds.Batch(global_size=256) | ds.ToTensor()
        return ds.Loader(batches | ds.Normalize())  # By the training users, on both sides

    train, valid = loader(rows | split.train() | ds.Shuffle(0)), loader(rows | split.valid())
    torch.manual_seed(0)
    model = nn.parallel.DistributedDataParallel(Model(ds.columns_of(train.pipeline)))
    adam = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(2):
        for batch in train:
            adam.zero_grad()
            loss = binary_cross_entropy_with_logits(model(batch), batch.y)
            torch.autograd.backward(train.weigh(loss))
            adam.step()

    with torch.no_grad():
        scored = [((model(b) > 0) == b.y, b["impression"], b["user"].tolist()) for b in valid]
    right, impressions, users = (valid.gather(list(part)) for part in zip(*scored, strict=True))
    if dist.get_rank() == 0:
        report = {"val_rows": len(impressions.unique()), "val_users": len(set(users))}
        print(json.dumps(report | {"val_accuracy": right.float().mean().item()}))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
