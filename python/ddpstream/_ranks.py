"""This process's place among the ranks. It never imports torch, but uses it if the program has."""

import os
import sys
import traceback
from typing import Any

import numpy as np

from . import _native


def distributed() -> Any:
    """`torch.distributed` once it has a process group, and otherwise None."""
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def find_shard(group: Any = None) -> tuple[int, int]:
    """The rank and the world size, from `torch.distributed` or else the launcher's variables."""
    if dist := distributed():
        return dist.get_rank(group), dist.get_world_size(group)
    # Lightning starts the other ranks within `fit`. Until then the first is alone, so all must be.
    by_lightning = "NODE_RANK" in os.environ and not {"RANK", "SLURM_PROCID"} & os.environ.keys()
    if by_lightning and {"lightning", "pytorch_lightning"} & sys.modules.keys():
        return 0, 1
    rank, world = _native.detect_launch()
    return rank, world


def sum_over_ranks(numbers: Any, group: Any) -> list[Any]:
    dist = distributed()
    device = "cpu" if "gloo" in dist.get_backend_config(group) else "cuda"
    tensor = sys.modules["torch"].tensor(np.asarray(numbers), device=device)  # Never in half.
    dist.all_reduce(tensor, group=group)
    return list(tensor.tolist())


def gather_from_ranks(value: Any, group: Any) -> list[Any]:
    dist = distributed()
    values = [None] * dist.get_world_size(group)
    dist.all_gather_object(values, value, group=group)
    return values


def broadcast_to_ranks(value: Any, group: Any) -> Any:
    """That of the group's first rank."""
    dist, values = distributed(), [value]
    dist.broadcast_object_list(values, dist.get_global_rank(group, 0) if group else 0, group)
    return values[0]


def called_from(module: str) -> bool:
    frames = (frame for frame, _ in traceback.walk_stack(None))
    return any(frame.f_globals.get("__name__") == module for frame in frames)


def dataloader_worker() -> Any:
    """torch's description of the DataLoader's worker that this process is, or None."""
    data = sys.modules.get("torch.utils.data")
    return data.get_worker_info() if data else None


def is_first_process() -> bool:
    """False in a worker, and in all but the first rank of a process group."""
    dist = distributed()
    return not dataloader_worker() and not (dist and dist.get_rank())
