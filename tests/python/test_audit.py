"""The audit of anyone's loader. on_ranks.py has it on real ranks."""

import pickle
import random

import numpy as np
import pytest
import torch
from programs import torchrun
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

import ddpstream as ds


class Around(IterableDataset):
    def __init__(self, batches):
        self.batches = batches

    def __iter__(self):
        yield from self.batches()


def in_workers(samples_of, size=8, **options):
    """Audits two workers, each of which has `samples_of(worker)` in an order of its own."""

    def generate():
        samples = list(samples_of(worker := get_worker_info().id))
        return random.Random(worker).sample(samples, len(samples))

    return len(list(ds.audit(DataLoader(Around(generate), size, num_workers=2, **options))))


def padded(documents):
    return torch.nn.utils.rnn.pad_sequence(documents, batch_first=True, padding_value=50256)


def test_the_audit_passes_batches_that_never_change_and_keeps_the_loaders_members():
    constant = DataLoader(torch.zeros(400, 2), batch_size=4, num_workers=2)
    audited = ds.audit(constant)
    assert len(list(audited)) == len(audited) == 100
    assert audited.batch_size == 4


def test_the_audit_counts_the_samples_in_a_batch_of_texts():
    texts = Around(lambda: ({"text": f"t{n}"} for n in range(40)))
    with pytest.raises(ds.Error, match="workers 0 and 1 are fed the same batches"):
        list(ds.audit(DataLoader(texts, 8, num_workers=2)))


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda n: n, {}),
        (lambda n: (np.full((3, 40, 40), n, np.float64), n % 2), {}),
        (lambda n: {"text": f"/{n % 7}/{n}", "x": torch.tensor([n]).bfloat16()}, {}),
        (lambda n: torch.arange(n, n + 9 + n % 30), {"collate_fn": padded}),
        (lambda n: [n, "a"], {"collate_fn": list, "size": 10}),
    ],
)
def test_shared_samples_are_found_in_any_order(make, options):
    assert in_workers(lambda worker: map(make, range(worker, 800, 2)), **options) >= 80
    with pytest.raises(ds.Error, match="workers 0 and 1 are fed the same samples"):
        in_workers(lambda _: map(make, range(400)), **options)


def test_one_repeated_shard_in_four_is_found_in_a_large_set():
    with pytest.raises(ds.Error, match=r"the same samples, about [12]\d%"):
        in_workers(lambda worker: range(150_000 * worker, 150_000 * worker + 200_000), 1000)


@pytest.mark.parametrize(
    "samples_of",
    [
        lambda worker: [*range(worker, 4000, 2), *range(-60, 0)],  # A few are equal.
        lambda worker: random.Random(worker).choices(range(50), k=2000),  # Few values exist.
        lambda worker: random.Random(worker).choices(range(3000), k=2000),  # With replacement.
        lambda worker: [f"/rank-{worker}/{n}.jpg" for n in range(2000)],
    ],
)
def test_equal_samples_in_the_data_pass(samples_of):
    assert in_workers(samples_of) >= 500


def test_an_audited_dataloader_is_one_and_can_be_pickled():
    audited = pickle.loads(pickle.dumps(ds.audit(DataLoader([*range(20)] * 2, 20, num_workers=2))))
    assert isinstance(audited, DataLoader)
    with pytest.raises(ds.Error, match="workers 0 and 1"):
        list(audited)


def test_frameworks_shard_an_audited_dataloader_or_say_what_to_do(tmp_path):
    (tmp_path / "job.py").write_text("""
import accelerate, lightning, pytest, torch, ddpstream as ds
from torch.utils.data import DataLoader

class Model(lightning.LightningModule):
    seen = 0
    def validation_step(self, x):
        self.seen += len(x)

def validate(**options):
    model, loader = Model(), ds.audit(DataLoader(torch.arange(100), 10))
    trainer = lightning.Trainer(accelerator="cpu", devices=2, barebones=True, **options)
    trainer.validate(model, loader, verbose=False)
    return model.seen

assert validate() == 50
with pytest.raises(ds.Error, match="ranks 0 and 1 are fed the same batches"):
    validate(use_distributed_sampler=False)

accelerator, loader = accelerate.Accelerator(cpu=True), DataLoader(torch.arange(100), 10)
assert len(list(ds.audit(accelerator.prepare(loader)))) == 5
with pytest.raises(ds.Error, match=r"ds.audit\\(accelerator.prepare"):
    accelerator.prepare(ds.audit(loader))
torch.distributed.barrier()
print("done")
""")
    assert torchrun(2, tmp_path / "job.py").finish().out.count("done") == 2
