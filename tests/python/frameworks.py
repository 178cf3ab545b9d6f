"""One job in each framework. Usage: torchrun ... frameworks.py FRAMEWORK FOLDER RUN...

A run is `whole`, `stopped` (in its second epoch), `resumed`, or `weighed` by the script itself.
With `stream-` ahead of that, its data is a stream. It leaves its weights, its validation and its
logged loss in FOLDER/RUN.pt.
"""

import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from devices import DEVICE, ON_CPU, get_lightning_options, init_process_group
from torch import nn

import ddpstream as ds

EPOCHS, ACCUMULATE, STOP, RATE = 3, 2, 6, 0.1
_RANDOM = torch.Generator().manual_seed(0)
X = torch.randn(7, 3, generator=_RANDOM, dtype=torch.float64)
X = torch.cat([X, torch.randn(60, 3, generator=_RANDOM, dtype=torch.float64)])
SAMPLES = [{"x": x, "labels": x.sin().sum(0, keepdim=True)} for x in X]


class Model(nn.Module):
    """Like many, it cannot take an empty batch."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1)).double()

    def forward(self, x, labels):
        logits = self.layers(x.view(len(x), -1))
        return {"loss": (logits - labels).square().mean(), "logits": logits}


def training(run):
    """67 samples are 7 batches, and so 4 steps of which the last is short."""
    samples = ds.source(SAMPLES) | ds.Shuffle(1) | ds.RankShard()
    if "stream" in run:  # The second rank runs dry first.
        samples = ds.source([SAMPLES[:50], SAMPLES[50:]]) | ds.RankShard() | ds.FlatMap(list)
    return samples | ds.Batch(global_size=10) | ds.ToTensor()


def loaders(run, to_device=None, **options):
    # The last of these steps has one sample, so the other ranks' batches are empty.
    valid = ds.source(SAMPLES[:7]) | ds.RankShard() | ds.Batch(1) | ds.ToTensor()
    train = training(run)
    if to_device:
        train, valid = train | to_device, valid | to_device
    return ds.Loader(train, fill=True, **options), ds.Loader(valid, fill=True)


def checkpoint_of(run, folder):
    return folder / ("stream-checkpoint" if "stream" in run else "checkpoint")


def validate(model, valid):
    with torch.no_grad():
        outputs = [model(**batch) for batch in valid]
    losses = [output["loss"].repeat(len(output["logits"])) for output in outputs]
    return valid.gather([output["logits"] for output in outputs]), valid.gather(
        losses
    ).mean().item()


def plain(run, folder):
    init_process_group()
    model, steps = Model().to(DEVICE), 0
    train, valid = loaders(run, ds.ToDevice(DEVICE), accumulate=ACCUMULATE)
    if "resumed" in run:
        weights, state = torch.load(checkpoint_of(run, folder))
        model.load_state_dict(weights)
        train.load_state_dict(state)
    shared = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), RATE)
    while train.epoch < EPOCHS:
        for batch in train:
            (train.weigh(shared(**batch)["loss"]) / ACCUMULATE).backward()
            if train.ends_step:
                optimizer.step()
                optimizer.zero_grad()
                if (steps := steps + 1) == STOP and "stopped" in run:
                    if dist.get_rank() == 0:
                        saved = model.state_dict(), train.state_dict()
                        torch.save(saved, checkpoint_of(run, folder))
                    return model, None, None
    return model, *validate(model, valid)


def in_fsdp(run, folder):
    """A stopped run is killed, with no chance to clean up."""
    import torch.distributed.checkpoint as dcp
    from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
    from torch.distributed.fsdp import fully_shard

    init_process_group()
    model, steps = Model().to(DEVICE), 0
    train, valid = loaders(run, ds.ToDevice(DEVICE), accumulate=ACCUMULATE)
    fully_shard(model, mesh=dist.init_device_mesh(DEVICE, (dist.get_world_size(),)))
    optimizer = torch.optim.SGD(model.parameters(), RATE)
    state = {"model": model, "loader": train}
    if run == "resumed":
        dcp.load(state, checkpoint_id=checkpoint_of(run, folder))
    while train.epoch < EPOCHS:
        for batch in train:
            (train.weigh(model(**batch)["loss"]) / ACCUMULATE).backward()
            if train.ends_step:
                optimizer.step()
                optimizer.zero_grad()
                if (steps := steps + 1) == STOP and run == "stopped":
                    dcp.save(state, checkpoint_id=checkpoint_of(run, folder))
                if steps == STOP + 1 and run == "stopped":
                    os.kill(os.getpid(), signal.SIGKILL)
    whole = Model().to(DEVICE)
    whole.load_state_dict(
        get_model_state_dict(model, options=StateDictOptions(full_state_dict=True))
    )
    return whole, *validate(whole, valid)


def in_accelerate(run, folder):
    from ddpstream.accelerate import Accelerator

    accelerator = Accelerator(cpu=ON_CPU, gradient_accumulation_steps=ACCUMULATE)
    model, steps = Model(), 0
    optimizer = torch.optim.SGD(model.parameters(), RATE)
    shared, optimizer, train, valid = accelerator.prepare(model, optimizer, *loaders(run))
    if "resumed" in run:
        accelerator.load_state(checkpoint_of(run, folder))
    for _ in range(EPOCHS - ("resumed" in run)):
        for batch in train:
            with accelerator.accumulate(shared):
                loss = shared(**batch)["loss"]
                accelerator.backward(train.weigh(loss) if run == "weighed" else loss)
                optimizer.step()
                optimizer.zero_grad()
            steps += accelerator.sync_gradients
            if steps == STOP and "stopped" in run:
                accelerator.save_state(checkpoint_of(run, folder))
                return model, None, None
    logits, losses = [], []
    for batch in valid:
        with torch.no_grad():
            output = model(**batch)
        logits.append(accelerator.gather_for_metrics(output["logits"]))
        losses += accelerator.gather_for_metrics([output["loss"].item()])
    return model, torch.cat(logits), sum(losses) / len(losses)


def in_lightning(run, folder):
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model, self.outputs, self.validated = Model(), [], None

        def training_step(self, batch, batch_idx):
            loss = self.model(**batch)["loss"]
            return train.weigh(loss, batch_idx) if run == "weighed" else loss

        def validation_step(self, batch):
            output = self.model(**batch)
            self.log("val_loss", output["loss"], sync_dist=True)
            self.outputs.append(output["logits"])

        def on_validation_epoch_end(self):
            self.validated, self.outputs = valid.gather(self.outputs), []

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), RATE)

    module, (train, valid), path = Module(), loaders(run), checkpoint_of(run, folder)
    saving = lightning.pytorch.callbacks.ModelCheckpoint(
        folder, path.name, every_n_train_steps=STOP
    )
    trainer = lightning.Trainer(
        **get_lightning_options(),
        max_epochs=EPOCHS,
        max_steps=STOP + 1 if "stopped" in run else -1,
        accumulate_grad_batches=ACCUMULATE,
        precision="64-true",
        callbacks=[saving] if "stopped" in run else [],
        enable_checkpointing="stopped" in run,
        enable_progress_bar=False,
        enable_model_summary=False,
        logger=False,
    )
    trainer.fit(module, train, valid, ckpt_path=f"{path}.ckpt" if "resumed" in run else None)
    return module.model, module.validated, trainer.callback_metrics["val_loss"].item()


def in_trainer(run, folder):
    import transformers

    from ddpstream.huggingface import Trainer

    class ByTokens(Model):
        def forward(self, x, labels, num_items_in_batch=None, **_):
            logits = self.layers(x)
            return {"loss": (logits - labels).square().sum() / num_items_in_batch, "logits": logits}

    path = checkpoint_of(run, folder)
    arguments = transformers.TrainingArguments(
        path,
        use_cpu=ON_CPU,
        num_train_epochs=EPOCHS,
        max_steps=STOP if "stopped" in run else 5 * EPOCHS if "stream" in run else -1,
        gradient_accumulation_steps=ACCUMULATE,
        optim="sgd",
        learning_rate=RATE,
        lr_scheduler_type="constant",
        max_grad_norm=0,
        save_steps=STOP if "stopped" in run else 99,
        disable_tqdm=True,
        report_to=[],
    )
    model, (train, valid) = ByTokens() if run == "weighed" else Model(), loaders(run)
    trainer = Trainer(model, arguments, train_dataset=train, eval_dataset=valid)
    trainer.train(f"{path}/checkpoint-{STOP}" if "resumed" in run else None)
    predictions = torch.from_numpy(trainer.predict(valid).predictions)
    return model, predictions, trainer.evaluate()["eval_loss"]


if __name__ == "__main__":
    framework, folder, *runs = sys.argv[1:]
    for run in runs:
        model, *validated = globals()[framework](run, Path(folder))
        if dist.get_rank() == 0:
            torch.save((model.state_dict(), *validated), Path(folder) / f"{run}.pt")
        dist.barrier()
    dist.destroy_process_group()
