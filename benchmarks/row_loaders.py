"""Time one way from a file of plain rows to shuffled tensors. Prints a JSON line for each epoch.

A row has 15 floats, two categories and a label. The categories are integers already, so that
Hugging Face's datasets has no texts to encode. Imports are not timed.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

import ddpstream as ds

ROWS, BATCH = 1_000_000, 512
FEATURES, CATEGORIES = [f"f{i}" for i in range(15)], ["city", "device"]
Epoch = Callable[[int], Iterable[Any]]


def make(path: Path) -> None:
    rng = np.random.default_rng(0)
    columns: dict[str, Any] = {name: rng.random(ROWS, np.float32) for name in [*FEATURES, "y"]}
    columns |= {name: rng.integers(100, size=ROWS) for name in CATEGORIES}
    pq.write_table(pa.table(columns), path, row_group_size=100_000)


def ddpstream(path: Path, _cache: str) -> Epoch:
    rows = ds.parquet(path, labels="y", categorical=CATEGORIES)
    batches = rows | ds.Shuffle(0) | ds.RankShard() | ds.Batch(BATCH) | ds.WorkerShard(2)
    loader = ds.Loader(batches | ds.ToTensor())
    return lambda _: ((batch.x, batch.cat, batch.y) for batch in loader)


def tensors(rows: pa.Table) -> list[torch.Tensor]:
    """From Arrow, which is faster than any of the formats that datasets converts to."""
    parts = (
        np.stack([rows[name].to_numpy() for name in names], 1)
        for names in (FEATURES, CATEGORIES, ["y"])
    )
    return [torch.from_numpy(part) for part in parts]


def opened(path: Path, cache: str) -> Any:
    return datasets.Dataset.from_parquet(
        str(path), cache_dir=cache, keep_in_memory=True
    ).with_format("arrow")


def shuffle(path: Path, cache: str) -> Epoch:
    rows = opened(path, cache)
    return lambda epoch: map(tensors, rows.shuffle(epoch).iter(BATCH))


def flatten_indices(path: Path, cache: str) -> Epoch:
    rows = opened(path, cache)
    return lambda epoch: map(
        tensors,
        rows.shuffle(epoch)
        .flatten_indices(keep_in_memory=True, writer_batch_size=100_000)
        .iter(BATCH),
    )


def dataloader(path: Path, cache: str) -> Epoch:
    rows = opened(path, cache)

    def epoch(number: int) -> Iterable[Any]:
        order = np.random.default_rng(number).permutation(ROWS).tolist()
        batches = [order[first : first + BATCH] for first in range(0, ROWS, BATCH)]
        return DataLoader(rows, None, sampler=batches, num_workers=2, collate_fn=tensors)

    return epoch


class Batches(IterableDataset[list[torch.Tensor]]):
    def __init__(self, rows: Any) -> None:
        self.rows = rows

    def __iter__(self) -> Iterator[list[torch.Tensor]]:
        worker = get_worker_info()
        assert worker
        return map(tensors, self.rows.shard(worker.num_workers, worker.id).iter(BATCH))


def streaming(path: Path, cache: str) -> Epoch:
    """Through a buffer in each of two processes, which is a weaker shuffle than the others."""
    rows = opened(path, cache).to_iterable_dataset(num_shards=20).with_format("arrow")

    def epoch(number: int) -> Iterable[Any]:
        shuffled = rows.shuffle(number, buffer_size=10_000, max_buffer_input_shards=1)
        return DataLoader(Batches(shuffled), None, num_workers=2)

    return epoch


def main() -> None:
    ways = {
        way.__name__: way for way in (ddpstream, shuffle, flatten_indices, dataloader, streaming)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("way", choices=[*ways, "make"])
    parser.add_argument("data", type=Path)
    args = parser.parse_args()
    if args.way == "make":
        return make(args.data)
    with tempfile.TemporaryDirectory() as cache:
        start = time.perf_counter()
        epoch = ways[args.way](args.data, cache)
        for number in range(2):
            samples = sum(len(x) for x, _, _ in epoch(number))
            print(json.dumps({"samples": samples, "seconds": time.perf_counter() - start}))
            start = time.perf_counter()


if __name__ == "__main__":
    main()
