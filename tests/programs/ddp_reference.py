"""What `probe ddp` does, with Python's DistributedDataParallel. Run it under torchrun."""

import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

folder = Path(sys.argv[1])
dist.init_process_group("gloo")
model = nn.Sequential(nn.Linear(5, 16), nn.Tanh(), nn.Linear(16, 1))
for parameter, start in zip(model.parameters(), torch.load(folder / "weights.pt"), strict=True):
    parameter.data.copy_(start)
ddp = nn.parallel.DistributedDataParallel(model)
adam = torch.optim.Adam(ddp.parameters(), 0.01)

mine = torch.load(folder / "samples.pt")[dist.get_rank() :: dist.get_world_size()]
for x, y in torch.utils.data.DataLoader(mine, batch_size=8):
    adam.zero_grad()
    nn.functional.mse_loss(ddp(x), y).backward()
    nn.utils.clip_grad_norm_(ddp.parameters(), 0.5)
    adam.step()
if dist.get_rank() == 0:
    torch.save(model.state_dict(), folder / "reference.pt")
dist.destroy_process_group()
