"""Logged values in Lightning. Usage: torchrun --nproc-per-node 2 lightning_on_ranks.py"""

import lightning
import pytest
import pytorch_lightning
import torch
import torchmetrics
from devices import get_lightning_options
from lightning.pytorch.strategies import DDPStrategy

import ddpstream as ds

SIZES = 23, 4  # The second rank runs dry, and the sum of the counts is odd.
VALUES = torch.cat([torch.arange(float(size)) for size in SIZES])


def files(sizes=SIZES, **options):
    numbers = ds.source(sizes) | ds.RankShard() | ds.FlatMap(lambda n: torch.arange(float(n)))
    return ds.Loader(numbers | ds.Batch(5) | ds.ToTensor(), **options)


def trainer(package=lightning, **options):
    quiet = dict.fromkeys(["enable_progress_bar", "enable_model_summary", "logger"], False)
    return package.Trainer(
        max_epochs=1, enable_checkpointing=False, **get_lightning_options(), **quiet, **options
    )


def logs_of(package, fill, **options):
    class Model(package.LightningModule):
        def __init__(self):
            super().__init__()
            self.large = torchmetrics.classification.BinaryAccuracy()

        def validation_step(self, x, batch_idx, dataloader_idx):
            self.log("mean", x.mean(), sync_dist=True)
            self.log_dict({"given": x.mean()}, sync_dist=True, batch_size=len(x))
            self.log("sum", x.sum(), sync_dist=True, reduce_fx="sum")
            self.log("max", x.max() - 99 if len(x) else 0, sync_dist=True, reduce_fx=torch.max)
            if not dataloader_idx:
                self.large.update(x > 9, torch.ones_like(x))
                self.log("large", self.large, add_dataloader_idx=False)

    loaders = [files(fill=fill), files((3, 8), fill=fill)]
    return trainer(package, **options).validate(Model(), loaders, verbose=False)


for package, fill, precision in [(lightning, False, "16-true"), (pytorch_lightning, True, 32)]:
    first, second = logs_of(package, fill, precision=precision)
    for name in ("mean", "given"):
        assert first[f"{name}/dataloader_idx_0"] == pytest.approx(VALUES.mean())
        assert second[f"{name}/dataloader_idx_1"] == pytest.approx((3 + 28) / 11)
    assert (first["sum/dataloader_idx_0"], first["max/dataloader_idx_0"]) == (VALUES.sum(), -77)
    assert first["large"] == pytest.approx(13 / 27)


class Slope(lightning.LightningModule):
    def __init__(self, automatic=True):
        super().__init__()
        self.w, self.seen = torch.nn.Parameter(torch.zeros(())), []
        self.automatic_optimization = automatic

    def training_step(self, x):
        self.log("x", x.mean(), sync_dist=True, on_epoch=True)
        loss = (self.w * x).mean()
        if not self.automatic_optimization:
            self.optimizers().zero_grad()
            self.manual_backward(loss)
            self.optimizers().step()
        return loss

    def on_train_batch_end(self, *_):
        self.seen.append(self.trainer.callback_metrics["x_step"].item())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1)


STEPS = [16 / 9, 7, 12, 17, 21]  # The mean of each step's samples.
for automatic in (True, False):
    model, fitting = Slope(automatic), trainer()
    fitting.fit(model, files())
    assert model.seen == pytest.approx(STEPS)
    assert -model.w.item() == pytest.approx(sum(STEPS))
    assert fitting.callback_metrics["x_epoch"] == pytest.approx(VALUES.mean())
    assert "log" not in vars(model)


class OneReplica(DDPStrategy):
    """As with tensor parallelism, both ranks must get the same batches."""

    @property
    def distributed_sampler_kwargs(self):
        return {"num_replicas": 1, "rank": 0}


model = Slope()
trainer(strategy=OneReplica()).fit(model, files((7,)))
assert model.seen == [2, 5.5]


class Gathering(lightning.LightningModule):
    def validation_step(self, x):
        self.log("all", self.all_gather({"x": x})["x"].sum())


assert trainer().validate(Gathering(), files((3, 3)), verbose=False) == [{"all": 6}]
with pytest.raises(ds.Error, match=r"loader\.gather\(outputs\)"):
    trainer().validate(Gathering(), files((3, 4)), verbose=False)


class Doubling(lightning.LightningModule):
    def predict_step(self, x, batch_idx):
        return {"twice": 2 * x}


filled = files(fill=True)
predicted = [batch["twice"] for batch in trainer().predict(Doubling(), filled)]
assert len(torch.cat(predicted)) == SIZES[torch.distributed.get_rank()]
assert filled.gather(predicted).sum() == 2 * VALUES.sum()
print("all checked")
