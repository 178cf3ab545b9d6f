"""Writes a made-up log of clicks as Parquet: make_click_data.py FILE [ROWS]

Users and items have random 64-bit ids. Each item is of one of two kinds, and a user clicks on the
kind that most of their recent items have. So a model must relate the item to the recent ones.
"""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def main(path: str, rows: str = "60000") -> None:
    random, count = np.random.default_rng(0), int(rows)
    users = random.integers(0, 2**64, count // 20, dtype=np.uint64)
    items = random.integers(0, 2**64, 200, dtype=np.uint64)  # Its kind is the parity of its place.
    user, item = random.integers(0, len(users), count), random.integers(0, len(items), count)
    lengths = random.integers(1, 12, count)
    recent = 2 * random.integers(0, len(items) // 2, lengths.sum()) + np.repeat(user % 2, lengths)
    table = {
        "impression": np.arange(count) + 2**60,
        "user": users[user],
        "item": items[item],
        "recent": pa.ListArray.from_arrays(np.append(0, lengths.cumsum()), items[recent]),
        "price": random.lognormal(3, 1, count),
        "click": random.random(count) < np.where(user % 2 == item % 2, 0.85, 0.1),
    }
    pq.write_table(pa.table(table), path)


if __name__ == "__main__":
    main(*sys.argv[1:])
