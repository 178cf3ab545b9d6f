"""Time three epochs of the reference job on a device. Prints one JSON line for each epoch."""

import argparse
import json
import time
from collections.abc import Iterable
from typing import Any

import torch

import ddpstream as ds


def make_batches(data: str, device: str, method: str) -> Iterable[Any]:
    table = ds.parquet(data, label="cqr", drop=["id", "userid", "next_date_trans"])
    windows = table | ds.GroupBy("idd", order_by="date_trans") | ds.SlidingWindow(14)
    batches = windows | ds.Shuffle(0) | ds.RankShard() | ds.Batch(512) | ds.WorkerShard(2)
    if method == "CutOnDevice":
        return ds.Loader(batches | ds.CutOnDevice(device))
    loader = ds.Loader(batches | ds.ToTensor() | ds.ToDevice(device))
    return list(loader) if method == "preloaded" else loader


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("device")
    parser.add_argument("method", choices=["preloaded", "ToDevice", "CutOnDevice"])
    parser.add_argument("matrix_size", type=int, help="each step squares such a matrix, unless 0")
    args = parser.parse_args()
    matrix = torch.ones(args.matrix_size, args.matrix_size, device=args.device)
    total = torch.ones((), device=args.device)
    batches = make_batches(args.data, args.device, args.method)
    for _ in range(3):
        start_time, sample_count = time.perf_counter(), 0
        for batch in batches:
            sample_count += len(batch.x)
            if args.matrix_size:
                total += (matrix @ matrix)[0, 0] + batch.x.sum()
        total.item()  # Synchronises with the device.
        print(json.dumps({"seconds": time.perf_counter() - start_time, "samples": sample_count}))


if __name__ == "__main__":
    main()
