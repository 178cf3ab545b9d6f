"""Lightning in one process: resuming from every checkpoint, and what it must be told."""

import os
import pickle
import sys

import lightning
import pandas as pd
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from programs import Job
from torch.utils.data import DataLoader

import ddpstream as ds
import ddpstream.lightning

pytestmark = pytest.mark.filterwarnings("ignore")
EPOCHS = 3


def loader(samples, size=2):
    return ds.Loader(samples | ds.RankShard() | ds.Batch(size) | ds.ToTensor())


def shuffled(count):
    return ds.source(range(count)) | ds.Shuffle(0)


def packed():
    """Its three epochs have 2, 3 and 4 rows, in some order."""
    rows = ds.Mix([[[2] * 2, [3] * 3, [4] * 4]], samples=1) | ds.Pack(1)
    return loader(rows | ds.Map(lambda row: row.tokens), 1)


LOADERS = {
    "indexed": lambda: loader(shuffled(6)),
    "stream": lambda: loader(ds.from_factory(lambda epoch: range(9 * epoch, 9 * epoch + 6))),
    "cycled": lambda: [loader(shuffled(10)), loader(shuffled(4))],
    "uneven epochs": packed,
}


class Recorder(lightning.LightningModule):
    def __init__(self, estimates=False):
        super().__init__()
        self.w, self.estimates = torch.nn.Parameter(torch.ones(1)), estimates
        self.seen, self.validations = [], 0

    def training_step(self, batch, batch_idx):
        self.seen.append((self.current_epoch, (batch_idx, str(batch))))
        return self.w.sum()

    def validation_step(self, batch):
        self.validations += not self.trainer.sanity_checking

    def configure_optimizers(self):
        assert not self.estimates or self.trainer.estimated_stepping_batches
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(model, *loaders, ckpt_path=None, callbacks=(), **options):
    quiet = dict.fromkeys(["enable_progress_bar", "enable_model_summary", "logger"], False)
    options |= {"max_epochs": EPOCHS, "enable_checkpointing": bool(callbacks), **quiet}
    trainer = lightning.Trainer(accelerator="cpu", callbacks=list(callbacks), **options)
    trainer.fit(model, *loaders, ckpt_path=ckpt_path)
    return model


@pytest.mark.parametrize("validates", [False, True])
@pytest.mark.parametrize("options", [{}, {"max_steps": 99}], ids=["by epochs", "by steps"])
@pytest.mark.parametrize("kind", LOADERS)
def test_every_checkpoint_resumes_with_the_batches_after_it(kind, options, validates, tmp_path):
    def run(**more):
        valid = [loader(shuffled(2))] * validates
        estimates = kind != "uneven epochs" and validates
        return fit(Recorder(estimates), LOADERS[kind](), *valid, **options, **more).seen

    whole = run(
        callbacks=[
            ModelCheckpoint(tmp_path, "within-{step}", save_top_k=-1, every_n_train_steps=1),
            ModelCheckpoint(tmp_path, "after-{step}", save_top_k=-1),
        ]
    )
    checkpoints = sorted(tmp_path.iterdir())
    assert len(checkpoints) == len(whole) + EPOCHS
    for path in checkpoints:
        assert run(ckpt_path=path) == whole[int(path.stem.split("=")[1]) :], path.name


def test_epochs_of_different_lengths_are_whole_and_validated():
    steps = [packed().pipeline.steps(epoch) for epoch in range(EPOCHS)]
    assert sorted(steps) == [2, 3, 4]
    model = fit(Recorder(), packed(), loader(shuffled(2)))
    assert [epoch for epoch, _ in model.seen] == [e for e, n in enumerate(steps) for _ in range(n)]
    assert model.validations == EPOCHS
    with pytest.raises(ds.Error, match="They have 9 steps in all"):
        fit(Recorder(estimates=True), packed())


def test_a_resume_with_another_global_batch_is_refused(tmp_path):
    saving = ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, every_n_train_steps=1)
    fit(Recorder(), loader(shuffled(12)), callbacks=[saving])
    with pytest.raises(ds.Error, match="began with another global batch"):
        fit(Recorder(), loader(shuffled(12), 1), ckpt_path=tmp_path / "step=2.ckpt")


@pytest.mark.parametrize("roles", [{"label": "y"}, {"labels": "y"}])
def test_a_tables_batch_unpacks_logs_and_takes_the_precision(roles):
    class Model(lightning.LightningModule):
        def validation_step(self, batch):
            x, y = batch
            assert x.dtype == y.dtype == torch.float64
            self.log("y", y.mean())

    table = ds.table(pd.DataFrame({"t": range(9), "x": 1, "y": range(9)}), **roles)
    windows = loader(table | ds.GroupBy(order_by="t") | ds.SlidingWindow(4))
    trainer = lightning.Trainer(accelerator="cpu", precision="64-true", logger=False)
    assert trainer.validate(Model(), windows, verbose=False) == [{"y": 6}]


def test_an_exception_on_an_empty_batch_names_fill():
    class Flattening(Recorder):
        def training_step(self, x):
            return x.view(len(x), -1).sum() * self.w

    empty = ds.Loader(ds.source(range(1)) | ds.RankShard(1, 2) | ds.Batch(1) | ds.ToTensor())
    with pytest.raises(RuntimeError, match="fill=True"):
        fit(Flattening(), empty)


def test_a_run_with_no_loader_is_left_alone(monkeypatch):
    class Unwrapped(Recorder):
        def on_train_batch_end(self, *_):
            assert "log" not in vars(self)

    monkeypatch.setattr(lightning.pytorch, "__version__", "2.4.0")
    assert len(fit(Unwrapped(), DataLoader(range(4), 2)).seen) == 2 * EPOCHS
    with pytest.raises(ds.Error, match=r"does not support lightning 2\.4\.0"):
        fit(Recorder(), loader(shuffled(4)))


def test_the_callback_registers_itself_and_can_be_pickled():
    callbacks = pickle.loads(pickle.dumps(lightning.Trainer(logger=False).callbacks))
    assert sum(isinstance(one, ddpstream.lightning.Callback) for one in callbacks) == 1
    assert isinstance(ddpstream.lightning.Callback(), lightning.Callback)
    code = "import sys, ddpstream.lightning; print({'torch', 'lightning'} & set(sys.modules))"
    assert Job(sys.executable, "-c", code).finish().out == "set()\n"


def test_before_fit_the_processes_that_lightning_starts_see_what_the_first_did(monkeypatch):
    assert "RANK" not in os.environ
    for name, value in {"LOCAL_RANK": "1", "NODE_RANK": "0", "WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    assert len(loader(shuffled(12))) == 6
    rows = ds.table(pd.DataFrame({"x": [1, 3], "y": 0}), label="y")
    assert ds.measure(rows).features[0].mean == 2


def test_a_sum_that_an_empty_batch_has_spoilt_is_not_logged():
    class Summing(lightning.LightningModule):
        total = 0.0

        def validation_step(self, x):
            self.total += x.mean().item() * len(x)

        def on_validation_epoch_end(self):
            self.log("total", self.total)

    def validate(rank):
        samples = ds.source([1.0, 2.0, 3.0]) | ds.RankShard(rank, 2) | ds.Batch(1) | ds.ToTensor()
        return lightning.Trainer(logger=False).validate(Summing(), ds.Loader(samples))

    assert validate(0) == [{"total": 4}]
    with pytest.raises(ds.Error, match="'total' is NaN"):
        validate(1)


@pytest.mark.parametrize("every", [None, 5])
@pytest.mark.parametrize(("weight", "samples"), [(3, 20), (1, 32), (1, 12)])
def test_a_mix_may_change_at_the_end_of_an_epoch(tmp_path, every, weight, samples):
    def mix(weight, samples):
        return loader(
            ds.Mix({"a": (range(99), weight), "b": (range(99, 199), 1)}, samples=samples), 4
        )

    def seen(data, epochs, checkpoint=None):
        found = []

        class Module(Recorder):
            def training_step(self, batch, batch_idx):
                found.extend(batch.tolist())
                return self.w.sum()

        saving = ModelCheckpoint(tmp_path, "last", every_n_train_steps=every)
        options = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning.Trainer(
            accelerator="cpu", max_epochs=epochs, callbacks=[saving], limit_val_batches=0, **options
        )
        trainer.fit(Module(), data, ckpt_path=checkpoint)
        return found

    found = seen(mix(1, 20), 2) + seen(mix(weight, samples), 4, tmp_path / "last.ckpt")
    assert len(set(found)) == len(found) == 40 + 2 * samples
    order = [n for batch in loader(ds.Mix({"a": range(99)}), 4) for n in batch.tolist()]
    assert [n for n in found if n < 99] == order[: sum(n < 99 for n in found)]
