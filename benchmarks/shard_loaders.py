"""Time one way from shards to shuffled raw samples. Prints a JSON line for each of two epochs.

It is processor time, in one process, with the files in the page cache and ddpstream's own cache
empty. The first epoch includes opening and counting. Imports are not timed.
"""

import argparse
import gzip
import importlib
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import webdataset

import ddpstream as ds

SHARDS, BUFFER = 96, 1000
#: The samples in a shard, and the mean bytes of each.
SIZES = {
    "tar-small": (1000, 2_500),
    "tar-photos": (100, 110_000),
    "parquet": (1000, 2000),
    "jsonl-gz": (1000, 2000),
    "jsonl-zst": (1000, 2000),
}
Epoch = Callable[[int], Iterable[Any]]


def make(folder: Path) -> None:
    """LitData gets a copy in its own format."""
    (folder / "data").mkdir(parents=True)
    random, (count, size) = np.random.default_rng(0), SIZES[folder.name]
    words = np.array([f"w{i:x}" for i in range(50_000)])
    chunks = importlib.import_module("litdata.streaming").Cache(f"{folder}/lit", chunk_bytes="64MB")
    ending = "tar" if folder.name.startswith("tar") else folder.name.replace("-", ".")
    for shard in range(SHARDS):
        path = folder / f"data/{shard:04}.{ending}"
        sizes = random.integers(size // 4, size * 7 // 4, count)
        rows: list[dict[str, Any]]
        if path.suffix == ".tar":
            rows = [
                {"__key__": f"{shard}-{i}", "jpg": random.bytes(n), "cls": b"7"}
                for i, n in enumerate(sizes)
            ]
            with webdataset.TarWriter(str(path), encoder=False) as writer:
                for row in rows:
                    writer.write(row)
        else:
            texts = (" ".join(words[random.zipf(1.3, n // 4) % len(words)]) for n in sizes)
            rows = [
                {"id": f"{shard}-{i}", "text": text, "score": i / 7} for i, text in enumerate(texts)
            ]
            if path.suffix == ".parquet":
                pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=1000)
            else:
                with (
                    gzip.open(path, "wb", 6)
                    if path.suffix == ".gz"
                    else pa.output_stream(path) as out
                ):
                    out.write("".join(json.dumps(row) + "\n" for row in rows).encode())
        for i, row in enumerate(rows):
            chunks[shard * count + i] = row
    chunks.done()
    chunks.merge()


def ours(files: list[Path]) -> Epoch:
    samples: ds.Pipeline
    if files[0].suffix == ".tar":
        samples = ds.tar(files)
    elif files[0].suffix == ".parquet":
        samples = ds.parquet(files, columns=["id", "text", "score"])
    else:
        samples = ds.lines(files) | ds.Map(json.loads)
    loader = ds.Loader(samples | ds.Shuffle(0) | ds.RankShard() | ds.Batch(256))
    return lambda _epoch: (sample for batch in loader for sample in batch)


def by_webdataset(files: list[Path]) -> Epoch:
    samples = webdataset.WebDataset([*map(str, files)], shardshuffle=SHARDS).shuffle(BUFFER)
    return lambda _epoch: samples


def by_datasets(files: list[Path]) -> Epoch:
    read = (
        datasets.Dataset.from_parquet
        if files[0].suffix == ".parquet"
        else datasets.Dataset.from_json
    )
    rows = read([*map(str, files)], streaming=True)
    return lambda epoch: rows.shuffle(epoch, buffer_size=BUFFER)


def by_litdata(files: list[Path]) -> Epoch:
    samples = importlib.import_module("litdata").StreamingDataset(
        str(files[0].parents[1] / "lit"), shuffle=True
    )
    return lambda _epoch: samples


def by_zephon(files: list[Path]) -> Epoch:
    zephon = importlib.import_module("zephon")
    data = zephon.Dataset.from_path("all", str(files[0].parent))
    mixture = zephon.MixtureSpec({"all": 1.0})
    work = partial(
        zephon.StaticMixtureWorkSource,
        [data],
        mixture,
        shuffle_shards=True,
        shuffle_within_shard=True,
    )
    return lambda epoch: zephon.Pipeline(work(seed=epoch, chunk_size=BUFFER))


WAYS = {
    "ddpstream": ours,
    "webdataset": by_webdataset,
    "datasets": by_datasets,
    "litdata": by_litdata,
    "zephon": by_zephon,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("way", choices=[*WAYS, "make"])
    parser.add_argument("data", type=Path, help=f"A folder that is named one of {', '.join(SIZES)}")
    args = parser.parse_args()
    if args.way == "make":
        return make(args.data)
    importlib.import_module(args.way)
    for copy in args.data.glob("data/*.raw"):  # Zephon leaves decompressed shards behind.
        copy.unlink()
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        start = time.process_time()
        epoch = WAYS[args.way](sorted(args.data.glob("data/0*")))
        for number in range(2):
            samples = sum(1 for _ in epoch(number))
            print(json.dumps({"samples": samples, "seconds": time.process_time() - start}))
            start = time.process_time()


if __name__ == "__main__":
    main()
