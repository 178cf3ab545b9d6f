"""Pipelines over tables whose order and values are pinned.

As a script, it prints what the installed version gives, in the format of stored/orders-N.json.
"""

import hashlib
import json
from itertools import islice

import numpy as np
import pyarrow as pa

import ddpstream as ds

BY_USER = ds.GroupBy("user", order_by="day")
ROLES = {"categorical": ["city"], "future_features": ["b"], "weight": "w"}
PARTS = "x cat mask future_x future_cat future_mask static_cat y y_mask weight tokens".split()  # noqa: SIM905


def history(nulls=False):
    """It has 97 users in no order, with gaps in their days."""
    n = np.arange(4000)
    n = n[(n * 7919) % 23 > 0]
    columns = {"a": n * 0.5, "b": n % 13 * 1.0, "y": n % 11 * 1.0}
    if nulls:
        for step, name in zip((17, 19, 7), columns, strict=True):
            columns[name][(n % step == 3) | (n % 41 == 0)] = np.nan
    others = {"city": [f"c{i % 5}" for i in n], "w": 1 + n % 3}
    return pa.table({"user": n * 31 % 97, "day": n // 97, **columns, **others})


def wide():
    """Its 19 MB make several blocks of the default size, which depends on the width of a row."""
    n = np.arange(12_000)
    features = {f"f{i}": (n + i).astype(np.float32) for i in range(400)}
    return pa.table({"user": n // 6, "day": n % 6, "y": n % 7, **features})


def posts():
    n = range(900)
    ids = [list(range(i, i + 1 + i * 7 % 23)) for i in n]
    return pa.table({"a": list(n), "y": [i % 2 for i in n], "ids": ids, "text": [*map(str, n)]})


def groups(nulls="error", **options):
    options = {"features": ["a", "b"], "block_rows": 400, **options}
    return ds.table(history(nulls != "error"), nulls=nulls, **options) | BY_USER


def rows(**options):
    return ds.table(posts(), label="y", block_rows=100, **options)


def tokens():
    return ds.tokens(rows(), "ids")


def windows(length=4, **shape):
    return ds.SlidingWindow(length, **shape)


def side(split):
    return groups(label="y") | windows(targets=2) | split


SHUFFLED = {
    "label": lambda: groups(label="y") | windows(),
    "labels": lambda: groups(labels=["y"]) | windows(),
    "no label": lambda: groups() | windows(horizon=0),
    "default blocks, label": lambda: ds.table(wide(), label="y") | BY_USER | windows(),
    "default blocks, labels": lambda: ds.table(wide(), labels=["y"]) | BY_USER | windows(),
    "gaps": lambda: groups(label="y") | windows(3, max_gap=1, stride=2, horizon=2),
    "latest": lambda: groups(label="y") | windows(latest=True, horizon=0),
    "latest with gaps": lambda: groups(label="y") | windows(latest=True, max_gap=1),
    "key split": lambda: side(ds.SplitByKey(0.3).train()),
    "time split": lambda: side(ds.SplitByTime(20).valid()),
    "late split": lambda: side(ds.Shuffle(1)) | ds.SplitByTime(20).valid(),
    "split groups": lambda: groups(label="y") | ds.SplitByKey(0.3).valid() | windows(),
    "padded label": lambda: groups(label="y") | windows(min_length=1),
    "scaled label": lambda: side(ds.SplitByKey(0.3).train()) | ds.Scale("key"),
    "roles": lambda: groups(label="y", every=1, **ROLES) | windows(min_length=2, targets=2),
    "forecast": lambda: groups("zero", labels=["y", "a"], **ROLES) | windows(forecast=True),
    **{
        f"{nulls}, {name}": lambda nulls=nulls, name=name: (
            groups(nulls, features=["a", "y"], **{name: "y"}) | windows(targets=2, stride=2)
        )
        for nulls in ("skip", "zero", "ffill")
        for name in ("label", "labels")
    },
    "rows": lambda: rows(features=["a"]) | ds.SplitByKey(0.2).train(),
    "lists and text": rows,
    "pack": lambda: tokens() | ds.Pack(32),
    "cut": lambda: tokens() | ds.Pack(32, cut=True),
}
OTHERS = {
    "mix of windows": lambda: ds.Mix(
        [(side(ds.SplitByKey(0.5).train()), 1), (side(ds.Take(900)), 2)]
    ),
    "mix of rows": lambda: ds.Mix([rows(), rows(where="a < 300")], samples=700),
    "mix of packs": lambda: ds.Mix([tokens() | ds.Pack(32), tokens() | ds.Pack(32, cut=True)]),
    "bucket of tokens": lambda: tokens() | ds.Shuffle(3) | ds.Bucket(pool=200),
    "bucket of rows": lambda: rows() | ds.Shuffle(3) | ds.Bucket(lambda r: len(r["ids"]), pool=200),
    "stream of groups": lambda: groups("zero", label="y") | ds.Shuffle(3) | windows(max_gap=1),
}
NAMES = [*SHUFFLED, *OTHERS]


def loader(name):
    samples = SHUFFLED[name]() | ds.Shuffle(3) if name in SHUFFLED else OTHERS[name]()
    return ds.Loader(samples | ds.RankShard(1, 2) | ds.Batch(5) | ds.ToArrays())


def digest(batches, pipeline):
    """A hash of all that the batches hold, after their number."""
    # Version 0.1 did not mask a null label among the features.
    has_null_label = pipeline == "forecast" or pipeline in (
        f"{n}, labels" for n in ("skip", "zero", "ffill")
    )
    names = [name for name in PARTS if name != "mask" or not has_null_label]
    found, count = hashlib.sha256(), 0
    for batch in batches:
        parts = [getattr(batch, name, None) for name in (*names, "values", "keys")]
        parts += [np.asarray(c[0]) for c in getattr(batch, "columns", {}).values()]
        found.update(repr([p.tolist() if hasattr(p, "tolist") else p for p in parts]).encode())
        count += 1
    return f"{count} batches, {found.hexdigest()[:16]}"


def stopped(name):
    """A state within the second epoch, and the batches after it."""
    first = loader(name)
    first.set_epoch(1)
    batches = iter(first)
    list(islice(batches, 2))
    return {"state": first.state_dict(), "rest": digest(batches, name)}


if __name__ == "__main__":
    print("{\n" + ",\n".join(f"{json.dumps(n)}: {json.dumps(stopped(n))}" for n in NAMES) + "\n}")
