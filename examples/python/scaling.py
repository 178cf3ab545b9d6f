"""Scaling, in Accelerate: any number of ranks takes the same steps to the same weights.

accelerate launch --multi_gpu --num_processes 4 examples/python/scaling.py
"""

import json

import torch
from torch import Tensor, nn

import ddpstream as ds
from ddpstream.accelerate import Accelerator

Image = tuple[Tensor, int]


class Images(torch.utils.data.Dataset[Image]):
    """Noise, of which the top half is brighter in class 1."""

    def __len__(self) -> int:
        return 2003

    def __getitem__(self, i: int) -> Image:
        pixels = torch.randn(1, 8, 8, generator=torch.Generator().manual_seed(i))
        pixels[:, :4] += i % 2
        return pixels, i % 2


def maybe_mirror(image: Image, random: ds.Random) -> Image:
    return (image[0].flip(2), image[1]) if random.uniform() < 0.5 else image


def main() -> None:
    accelerator = Accelerator(cpu=not torch.cuda.is_available())
    images = ds.source(Images()) | ds.Shuffle(0) | ds.RandomMap(0, maybe_mirror) | ds.RankShard()
    loader = ds.Loader(images | ds.Batch(global_size=128) | ds.WorkerShard(2) | ds.ToTensor())

    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(144, 2))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
    for _ in range(2):
        right = []
        for pixels, labels in loader:
            logits = model(pixels)
            accelerator.backward(nn.functional.cross_entropy(logits, labels))
            optimizer.step()
            optimizer.zero_grad()
            right += accelerator.gather_for_metrics(logits.argmax(1) == labels).tolist()

    norm = nn.utils.parameters_to_vector(model.parameters()).norm().item()
    result = {"steps": len(loader), "samples": len(right), "right": sum(right), "norm": norm}
    accelerator.print(json.dumps(result))
    accelerator.end_training()


if __name__ == "__main__":
    main()
