"""Pipelines whose states are stored. As a script, it prints those of the installed version."""

import json
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

import ddpstream as ds

STORED = Path(__file__).with_name("stored")


class Squares:
    def __len__(self):
        return 40

    def __getitem__(self, i):
        return i * i


def pipelines():
    """Their samples are plain values."""
    n = np.arange(300)
    frame = pa.table({"user": n % 7, "day": n // 7, "x": n, "y": n % 5})
    windows = ds.table(frame, label="y", block_rows=50) | ds.GroupBy("user", order_by="day")
    rows = ds.table(frame, features="x", block_rows=50) | ds.SplitByKey(0.3).train()
    documents = [ds.tokens(STORED / name) | ds.Pack(4) for name in ("uint16", "int32")]
    shuffled = {
        "list": ds.source([f"/data/{i}.jpg" for i in range(40)]),
        "data set": ds.source(Squares()),
        "windows": windows | ds.SlidingWindow(30) | ds.Map(lambda w: [w.key, w.time]),
        "rows": rows | ds.Map(lambda row: row.key),
    }
    samples = {name: source | ds.Shuffle(5) for name, source in shuffled.items()} | {
        "bucket": ds.source(["x" * (i % 9) for i in range(40)]) | ds.Shuffle(1) | ds.Bucket(),
        "mix": ds.Mix(documents, samples=30) | ds.Map(lambda row: row.tokens.tolist()),
        "stream": ds.from_factory(lambda: range(60)) | ds.ShuffleBuffer(2, 9),
    }
    return {name: own | ds.RankShard(1, 2) | ds.Batch(3) for name, own in samples.items()}


def stopped(pipeline):
    """A state within the second epoch, and the first batches after it."""
    loader = ds.Loader(pipeline)
    loader.set_epoch(1)
    batches = iter(loader)
    next(batches), next(batches)
    return {"state": loader.state_dict(), "rest": list(islice(batches, 5))}


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(stopped(p))}" for name, p in pipelines().items()]
    print("{\n" + ",\n".join(lines) + "\n}")
