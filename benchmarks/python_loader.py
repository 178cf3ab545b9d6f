"""Time ds.Loader on the reference job, or it or DataLoader on a dataset. Prints a line an epoch."""

import argparse
import json
import time
from collections.abc import Iterable
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset, DistributedSampler

import ddpstream as ds


class Images(Dataset[tuple[torch.Tensor, int]]):
    """A cheap transform, so that the loader's own time shows."""

    def __init__(self) -> None:
        self.pixels = torch.randint(256, (40_000, 3, 32, 32), dtype=torch.uint8)

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, i: int) -> tuple[torch.Tensor, int]:
        return self.pixels[i].flip(2) / 255, i % 10


def make_loader(way: str, data: str) -> Iterable[Any]:
    if way == "table":
        table = ds.parquet(data, label="cqr", drop=["id", "userid", "next_date_trans"], threads=2)
        windows = table | ds.GroupBy("idd", order_by="date_trans") | ds.SlidingWindow(14)
        samples = windows | ds.Shuffle(0) | ds.RankShard() | ds.Batch(512)
    elif way == "dataset":
        samples = ds.source(Images()) | ds.Shuffle(0) | ds.RankShard(0, 2) | ds.Batch(128)
    else:
        images = Images()
        return DataLoader(images, 128, sampler=DistributedSampler(images, 2, 0), num_workers=2)
    return ds.Loader(samples | ds.WorkerShard(2) | ds.ToTensor())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("way", choices=["table", "dataset", "DataLoader"])
    parser.add_argument("--data", help="the table")
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()
    loader = make_loader(args.way, args.data)
    for _ in range(args.epochs):
        start = time.perf_counter()
        steps = sum(1 for _ in loader)
        print(json.dumps({"steps": steps, "seconds": time.perf_counter() - start}))


if __name__ == "__main__":
    main()
