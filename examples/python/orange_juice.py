"""Forecasts weekly sales of orange juice two and three weeks ahead, and prints their MAPE.

torchrun --nproc-per-node 2 examples/python/orange_juice.py orange_juice.parquet [FIRST_ORIGIN]

The data is Dominick's, from the R package bayesm (Montgomery, Marketing Science, 1997), with a row
for each store, brand and week. The origins are twelve weeks, every other one from 135. The models
see no label after the first. Their settings were chosen with first origins of 85, 97 and 109.
"""

import json
import sys

import torch
import torch.distributed as dist
from torch import Tensor, nn

import ddpstream as ds

WEEKS, WIDTH, EPOCHS = 8, 64, 6
KNOWN = ["price", "relative_price", "deal", "feat", *(f"price{brand}" for brand in range(1, 12))]


class Forecaster(nn.Module):
    """From a batch to the logarithm of its sales."""

    def __init__(self, columns: ds.ColumnSummary) -> None:
        super().__init__()
        sizes = [columns.vocabulary.size(name) for name in columns.static_cat]
        self.embeddings = nn.ModuleList(nn.Embedding(size, WIDTH) for size in sizes)
        for table in self.embeddings.parameters():
            nn.init.normal_(table, std=0.05)
        self.first = nn.Linear(len(KNOWN) + 9, WIDTH)
        layers = nn.ReLU(), nn.Dropout(0.2), nn.Linear(WIDTH, WIDTH), nn.ReLU()
        self.rest = nn.Sequential(*layers, nn.Linear(WIDTH, 1))

    def forward(self, batch: ds.ColumnBatch) -> Tensor:
        """How this week's offers differ from the window's says how its sales differ from those."""
        usual = batch.x[..., 1:5].sum(1) / batch.mask.sum(1, keepdim=True).clamp_min(1)
        own, rivals = batch.future_x[:, -2:, :4].flatten(1), batch.future_x[:, -1, 4:]
        hidden = self.first(torch.cat([usual, own, 0.3 * rivals, batch.center - 8], 1))
        for embedding, codes in zip(self.embeddings, batch.static_cat.T, strict=True):
            hidden = hidden + embedding(codes)
        logarithm: Tensor = batch.center + self.rest(hidden)
        return logarithm


def relative_errors(model: nn.Module, batch: ds.ColumnBatch) -> Tensor:
    errors: Tensor = (model(batch) - batch.unscale(batch.y)[:, 0]).expm1().abs()
    return errors


def score(groups: ds.Pipeline, horizon: int, origins: range) -> Tensor:
    """Fits one model, and returns the error of each of its forecasts."""
    windows = groups | ds.SlidingWindow(WEEKS, horizon=horizon, min_length=0)
    split = ds.SplitByTime(origins[0] + 1)
    normalize = ds.Normalize(ds.measure(groups, split.train()))

    def loader(side: ds.Stage) -> ds.Loader:
        samples = windows | side | ds.Scale("window") | ds.Shuffle(0) | ds.RankShard()
        return ds.Loader(samples | ds.Batch(global_size=512) | ds.ToTensor() | normalize)

    train, test = loader(split.train()), loader(split.valid())
    torch.manual_seed(0)
    model = nn.parallel.DistributedDataParallel(Forecaster(ds.columns_of(train.pipeline)))
    adam = torch.optim.AdamW(model.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(adam, 3e-3, EPOCHS * len(train))
    for _ in range(EPOCHS):
        for batch in train:
            adam.zero_grad()
            train.weigh(batch.mean(relative_errors(model, batch))).backward()
            adam.step()
            schedule.step()

    model.eval()
    with torch.no_grad():
        parts = [(relative_errors(model, batch), batch.times) for batch in test]
    errors: Tensor = test.gather([errors for errors, _ in parts])
    return errors[[week in origins for week in test.gather([weeks for _, weeks in parts])]]


def main(path: str, first_origin: str = "135") -> None:
    dist.init_process_group("gloo")
    table = ds.parquet(
        path,
        labels="logmove",
        features="logmove",
        future_features=KNOWN,
        categorical=["store", "brand"],
        every=1,
    )
    groups = table | ds.GroupBy("store", "brand", order_by="week")
    origins = range(int(first_origin), int(first_origin) + 24, 2)
    errors = torch.cat([score(groups, horizon, origins) for horizon in (2, 3)])
    if dist.get_rank() == 0:
        print(json.dumps({"points": len(errors), "mape": 100 * errors.mean().item()}))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
