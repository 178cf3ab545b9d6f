"""An image classifier on tar shards, which may be on S3, in plain PyTorch.

python examples/make_image_shards.py digits
torchrun --nproc-per-node 2 examples/python/images.py run 'digits/train-{0000..0004}.tar'

Kill it, and start it again on any number of ranks. It still sees every image once.
"""

import io
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from PIL import Image
from torch import nn

import ddpstream as ds


def decode(sample: ds.Row) -> tuple[Any, int, str]:
    pixels = np.asarray(Image.open(io.BytesIO(sample["png"])), np.float32) / 120 - 1
    return pixels[None], int(sample["cls"]), sample["__key__"]


def main(out: str, shards: str) -> None:
    dist.init_process_group("gloo")
    images = ds.tar(shards) | ds.Shuffle(0) | ds.Map(decode) | ds.RankShard() | ds.WorkerShard(2)
    loader = ds.Loader(images | ds.Batch(global_size=12) | ds.ToTensor())

    torch.manual_seed(0)
    layers = nn.Sequential(nn.Conv2d(1, 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16 * 36, 10))
    model = nn.parallel.DistributedDataParallel(layers)
    adam = torch.optim.Adam(model.parameters(), 0.01)
    parts: dict[str, Any] = {"model": model, "optimizer": adam, "loader": loader}
    seen: list[tuple[str, bool]] = []  # Each image's key, and whether the model got it right
    checkpoint = Path(out) / "last.pt"
    checkpoint.parent.mkdir(exist_ok=True)
    if checkpoint.exists():
        states, seen = torch.load(checkpoint)
        for name, state in states.items():
            parts[name].load_state_dict(state)

    steps = 0
    for steps, (x, y, keys) in enumerate(loader, 1):
        logits = model(x)
        adam.zero_grad()
        torch.autograd.backward(loader.weigh(nn.functional.cross_entropy(logits, y)))
        adam.step()
        of_ranks: list[Any] = [None] * dist.get_world_size()
        dist.all_gather_object(
            of_ranks, list(zip(keys, (logits.argmax(1) == y).tolist(), strict=True))
        )
        seen += [image for own in of_ranks for image in own]
        if steps % 10 == 0 and dist.get_rank() == 0:
            states = {name: part.state_dict() for name, part in parts.items()}
            torch.save((states, seen), f"{out}/draft")
            Path(out, "draft").replace(checkpoint)
    if dist.get_rank() == 0:
        report = {"steps": steps, "images": len(seen), "distinct": len(dict(seen))}
        print(json.dumps(report | {"accuracy": np.mean([right for _, right in seen[-300:]])}))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
