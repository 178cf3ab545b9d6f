"""Accelerate's other calls. Usage: torchrun --nproc-per-node 2 accelerate_on_ranks.py FOLDER"""

import sys
from itertools import islice
from unittest import mock

import accelerate
import pytest
import torch
from devices import ON_CPU
from torch.utils.data import DataLoader

import ddpstream as ds
from ddpstream.accelerate import Accelerator


def numbers(count, size=2, **options):
    rows = ds.source(torch.arange(float(count))[:, None]) | ds.RankShard() | ds.Batch(size)
    return ds.Loader(rows | ds.ToTensor(), **options)


early, stock = numbers(40), accelerate.Accelerator(cpu=ON_CPU)
assert len(early) == 10
with pytest.raises(ds.Error, match=r"from ddpstream\.accelerate import Accelerator"):
    list(stock.prepare(numbers(40)))

accelerator = Accelerator(cpu=ON_CPU, gradient_accumulation_steps=4)
with pytest.raises(ds.Error, match="make the Accelerator first"):
    accelerator.prepare(early)

# A schedule that is made before prepare ends with the run. Each epoch has 3 steps.
loader, model = numbers(40), torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(model.parameters(), 1.0)
assert len(loader) == 20
scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / 12)
model, optimizer, loader, scheduler = accelerator.prepare(model, optimizer, loader, scheduler)
assert len(loader) == 10
rates = []
for x in (x for _ in range(2) for x in loader):
    with accelerator.accumulate(model):
        accelerator.backward(model(x).mean())
        optimizer.step(), scheduler.step(), optimizer.zero_grad()
    rates += scheduler.get_last_lr() * accelerator.sync_gradients
assert rates == pytest.approx([1 - step / 6 for step in range(1, 7)])

# Every sample is gathered once and in order, in each of the usual ways.
for count, size, fill in [(11, 2, False), (5, 1, False), (5, 1, True)]:
    found = {"tensor": [], "objects": [], "loss": [], "gather": []}
    for x in accelerator.prepare(numbers(count, size, fill=fill)):
        found["tensor"] += accelerator.gather_for_metrics({"x": (x, x)})["x"][1][:, 0].tolist()
        found["objects"] += accelerator.gather_for_metrics([str(n) for n in x[:, 0].tolist()])
        found["loss"] += accelerator.gather_for_metrics(x.mean().repeat(size)).tolist()
        found["gather"] += accelerator.gather(x)[:, 0].tolist()
    assert found["tensor"] == [*map(float, found["objects"])] == list(range(count))
    assert (len(found["loss"]), sum(found["loss"])) == (count, sum(range(count)))
    assert fill or sorted(found["gather"]) == list(range(count))

stream = ds.from_factory(lambda: range(9)) | ds.RankShard() | ds.Batch(2)
batches = accelerator.prepare(ds.Loader(stream))
assert [n for x in batches for n in accelerator.gather_for_metrics(x)] == [*range(9)]

# The Accelerator of an earlier run may still be there, and answer `len`.
for later in [Accelerator(cpu=ON_CPU), Accelerator(cpu=ON_CPU)]:
    counted = numbers(40)
    assert (len(counted), len(later.prepare(counted))) == (20, 10)

# A DataLoader is left alone.
ordinary = accelerator.prepare(DataLoader(torch.arange(11), 2))
assert [n for x in ordinary for n in accelerator.gather_for_metrics(x).tolist()] == [*range(11)]


def train(batches, steps=None):
    seen = []
    for x in islice(batches, steps):
        accelerator.backward(model(x).mean())
        seen += x[:, 0].tolist()
    return seen


# Skipping the batches that load_state has skipped already changes nothing.
whole = train(loader)
for steps, skipped, rest in [(3, 3, whole[6:]), (10, 10, []), (10, 0, whole)]:
    train(loader, steps)
    accelerator.save_state(sys.argv[1])
    accelerator.wait_for_everyone()
    train(loader, 1)
    accelerator.load_state(sys.argv[1])
    assert train(accelerator.skip_first_batches(loader, skipped)) == rest
    accelerator.wait_for_everyone()
assert train(accelerator.skip_first_batches(loader, 4)) == whole[8:]
with pytest.raises(ds.Error, match="load_state_dict"):
    accelerate.skip_first_batches(loader, 4)

# A script that saved after a stream's last batch asks for all of the next epoch.
rows = ds.from_factory(lambda: torch.arange(12.0)[:, None]) | ds.RankShard() | ds.Batch(2)
streamed = accelerator.prepare(ds.Loader(rows | ds.ToTensor()))


def resumed_after(steps):
    train(streamed, steps)
    accelerator.save_state(sys.argv[1])
    accelerator.wait_for_everyone()
    accelerator.load_state(sys.argv[1])
    return train(accelerator.skip_first_batches(streamed, 0))


assert len(resumed_after(3)) == 6
with pytest.raises(ds.Error, match="after 2 batches, not 0"):
    resumed_after(2)

# DeepSpeed needs a GPU. Its backward steps whenever it is told to sync.
syncs = []
engine = mock.Mock(backward=lambda *_, **__: syncs.append(accelerator.sync_gradients))
accelerator.deepspeed_engine_wrapped = engine
with mock.patch.object(Accelerator, "distributed_type", accelerate.DistributedType.DEEPSPEED):
    train(loader)
assert syncs == [step in (3, 7, 9) for step in range(10)]
print("all checked")
accelerator.end_training()
