"""Slow loader, in a plain DDP loop: each worker process has a simulator of its own.

torchrun --nproc-per-node 2 examples/python/slow_loader.py
"""

import json
import time

import torch
import torch.distributed as dist
from torch import Tensor, nn

import ddpstream as ds


class Simulator:
    """It stands for one that is slow, and cannot be shared between processes."""

    def run(self, seed: int) -> tuple[Tensor, Tensor]:
        time.sleep(0.002)
        state = torch.randn(4, generator=torch.Generator().manual_seed(seed))
        return state, state.sum(0, keepdim=True)


simulator: Simulator


def start_simulator(_worker: int) -> None:
    global simulator
    simulator = Simulator()


def simulate(seed: int) -> tuple[Tensor, Tensor]:
    return simulator.run(seed)


def main() -> None:
    dist.init_process_group("gloo")
    seeds = ds.source(range(1000)) | ds.Shuffle(0) | ds.RankShard()
    samples = seeds | ds.WorkerShard(2, init=start_simulator) | ds.Map(simulate)
    loader = ds.Loader(samples | ds.Batch(global_size=20) | ds.ToTensor())

    torch.manual_seed(0)
    model = nn.parallel.DistributedDataParallel(nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), 0.05)
    for x, y in loader:
        loss = nn.functional.mse_loss(model(x), y)
        torch.autograd.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
    if dist.get_rank() == 0:
        norm = nn.utils.parameters_to_vector(model.parameters()).norm().item()
        print(json.dumps({"loss": loss.item(), "norm": norm, **vars(loader.report())}))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
