"""The device of the tests on real ranks: the CPU with Gloo, or under gpu-check CUDA with NCCL."""

import os

import torch
import torch.distributed as dist

ON_CPU = "DDPSTREAM_TEST_CUDA" not in os.environ
DEVICE = "cpu" if ON_CPU else "cuda"

if not ON_CPU and torch.cuda.device_count() < int(os.environ.get("WORLD_SIZE", 0)):
    # To share a GPU, each rank acts as a node of its own. NCCL and the frameworks accept that.
    _rank = os.environ["RANK"]
    os.environ |= {"LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "1", "GROUP_RANK": _rank}
    os.environ["NCCL_HOSTID"] = f"host-{_rank}"


def init_process_group():
    if dist.is_initialized():
        return
    if not ON_CPU:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("gloo" if ON_CPU else "nccl")


def get_lightning_options():
    local_world_size = int(os.environ["LOCAL_WORLD_SIZE"])
    node_count = int(os.environ["WORLD_SIZE"]) // local_world_size
    return {"accelerator": DEVICE, "devices": local_world_size, "num_nodes": node_count}
