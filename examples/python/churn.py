"""Churn, in Lightning: windows of 14 days from Parquet, on a disk or on S3.

python examples/make_churn_data.py data --rows 200000
python examples/python/churn.py data run
"""

import json
import sys
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torchmetrics.classification import BinaryAccuracy

import ddpstream as ds


class Churn(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(15, 16, 2, batch_first=True)
        self.head = nn.Sequential(nn.BatchNorm1d(16), nn.Linear(16, 1))
        self.accuracy = BinaryAccuracy()

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.lstm(x)[0][:, -1])
        return logits

    def training_step(self, batch: Any) -> Tensor:
        x, y = batch
        loss = binary_cross_entropy_with_logits(self(x), y)
        self.log("train_loss", loss, sync_dist=True)
        return loss

    def validation_step(self, batch: Any) -> None:
        x, y = batch
        logits = self(x)
        self.accuracy.update(logits.sigmoid(), y)
        self.log("val_loss", binary_cross_entropy_with_logits(logits, y), sync_dist=True)
        self.log("val_accuracy", self.accuracy)
        self.log("val_samples", float(len(y)), sync_dist=True, reduce_fx="sum")

    def configure_optimizers(self) -> dict[str, Any]:
        optimizer = torch.optim.Adam(self.parameters(), 0.01)
        scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer)
        return {"optimizer": optimizer, "lr_scheduler": scheduler, "monitor": "val_loss"}


def loader(samples: ds.Pipeline) -> ds.Loader:
    return ds.Loader(samples | ds.RankShard() | ds.Batch(512) | ds.WorkerShard(2) | ds.ToTensor())


def main(data: str, out: str) -> None:
    table = ds.parquet(data, label="cqr", drop=["id", "userid", "next_date_trans"])
    windows = table | ds.GroupBy("idd", order_by="date_trans") | ds.SlidingWindow(14)
    split = ds.SplitByKey(0.2)
    train = loader(windows | split.train() | ds.Shuffle(42))
    valid = loader(windows | split.valid())

    torch.manual_seed(0)
    best = ModelCheckpoint(out, "best", monitor="val_loss")
    trainer = lightning.Trainer(
        max_epochs=2, devices=2, callbacks=[best], logger=False, enable_progress_bar=False
    )
    trainer.fit(Churn(), train, valid)
    if trainer.is_global_zero:
        print(json.dumps({name: float(value) for name, value in trainer.callback_metrics.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
