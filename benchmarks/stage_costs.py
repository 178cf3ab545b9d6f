"""Time each of Python's sources and stages beside a plain loop that does its work for one process.

It prints a JSON line for each: the microseconds for a sample on both sides, opening included.
"""

import argparse
import gzip
import json
import random
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import torch

import ddpstream as ds

BATCH = 256
Case = tuple[Callable[[], ds.Pipeline], Callable[[], Iterable[Any]]]


def batched(samples: Iterable[Any]) -> Iterator[list[Any]]:
    rest = iter(samples)
    return iter(lambda: list(islice(rest, BATCH)), [])


def shuffled(samples: Iterable[Any]) -> list[Any]:
    order = list(samples)
    random.shuffle(order)
    return order


def buffered(samples: Iterable[Any]) -> Iterator[Any]:
    rest = iter(samples)
    held = list(islice(rest, 1000))
    for sample in rest:
        place = random.randrange(len(held))
        yield held[place]
        held[place] = sample
    yield from shuffled(held)


def windows_of(rows: list[tuple[int, int]]) -> Iterator[Any]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[0]].append(row)
    for group in groups.values():
        group.sort(key=itemgetter(1))
        yield from ((group[i : i + 8], group[i + 8]) for i in range(len(group) - 8))


def bucketed(samples: list[str]) -> Iterable[str]:
    pools = (samples[first : first + 16_384] for first in range(0, len(samples), 16_384))
    return chain.from_iterable(sorted(pool, key=len) for pool in pools)


def of_objects(count: int) -> dict[str, Case]:
    """Both sides give lists of samples."""
    numbers, rows = list(range(count)), [divmod(n, 100) for n in range(count)]
    texts, source = ["x" * (n % 97) for n in numbers], ds.source(numbers)
    groups = ds.GroupBy(itemgetter(0), order_by=itemgetter(1))
    return {
        "source": (lambda: source, lambda: numbers),
        "source, a stream": (lambda: ds.source(iter(numbers)), lambda: numbers),
        "Map": (lambda: source | ds.Map(str), lambda: map(str, numbers)),
        "RandomMap": (
            lambda: source | ds.RandomMap(0, lambda n, draw: n + draw.uniform()),
            lambda: (n + random.Random(n).random() for n in numbers),
        ),
        "Filter": (lambda: source | ds.Filter(bool), lambda: filter(bool, numbers)),
        "FlatMap": (
            lambda: ds.source(rows) | ds.FlatMap(iter),
            lambda: chain.from_iterable(map(iter, rows)),
        ),
        "Shuffle": (lambda: source | ds.Shuffle(0), lambda: shuffled(numbers)),
        "ShuffleBuffer": (lambda: source | ds.ShuffleBuffer(0, 1000), lambda: buffered(numbers)),
        "SplitByKey": (
            lambda: source | ds.SplitByKey(0.2, int).train(),
            lambda: [n for n in numbers if hash((n, 0)) % 5],
        ),
        "GroupBy and SlidingWindow": (
            lambda: ds.source(rows) | groups | ds.SlidingWindow(8),
            lambda: windows_of(rows),
        ),
        "Mix": (lambda: ds.Mix([numbers, texts]), lambda: shuffled(numbers + texts)),
        "Bucket": (lambda: ds.source(texts) | ds.Bucket(), lambda: bucketed(texts)),
    }


def of_files(count: int, folder: Path) -> dict[str, Case]:
    text = "".join(f'{{"id": {n}, "text": "{"word " * (n % 40)}"}}\n' for n in range(count))
    plain, packed, tokens = folder / "a.jsonl", folder / "a.jsonl.gz", folder / "a.bin"
    plain.write_text(text)
    packed.write_bytes(gzip.compress(text.encode(), 1))
    (np.arange(100 * count) % 100).astype(np.uint16).tofile(tokens)
    saved = [folder / f"{number}.pt" for number in range(10)]
    for path in saved:
        torch.save(list(range(count // 10)), path)

    def documents() -> list[Any]:
        values = np.fromfile(tokens, np.uint16).astype(np.int64)
        return shuffled(np.split(values, np.flatnonzero(values == 99)[:-1] + 1))

    shuffle = ds.Shuffle(0)
    return {
        "lines": (
            lambda: ds.lines(plain, cache=folder / "cache") | shuffle,
            lambda: shuffled(plain.read_text().splitlines()),
        ),
        "lines, gzip": (
            lambda: ds.lines(packed, cache=folder / "cache") | shuffle,
            lambda: shuffled(gzip.decompress(packed.read_bytes()).decode().splitlines()),
        ),
        "tokens": (lambda: ds.tokens(tokens, eos=99, cache=folder / "cache") | shuffle, documents),
        "from_shards": (
            lambda: ds.from_shards(saved, torch.load, cache=folder / "cache") | shuffle,
            lambda: shuffled(chain.from_iterable(map(torch.load, saved))),
        ),
    }


def of_tables(count: int, folder: Path) -> dict[str, Case]:
    """Both sides give arrays."""
    frame = pd.DataFrame(np.random.default_rng(0).random((count, 9)), columns=[*"abcdefghy"])
    frame.to_parquet(parquet := folder / "a.parquet")
    pl.from_pandas(frame).write_csv(csv := folder / "a.csv")

    def arrays(values: Any) -> Iterator[Any]:
        order = np.random.default_rng().permutation(len(values))
        return (values.take(order[first : first + BATCH], 0) for first in range(0, count, BATCH))

    def read(table: pl.DataFrame) -> Iterator[Any]:
        return arrays(table.cast(pl.Float32).to_numpy(order="c"))

    options: dict[str, Any] = {"label": "y", "cache": folder / "cache"}
    return {
        "parquet": (lambda: ds.parquet(parquet, **options), lambda: read(pl.read_parquet(parquet))),
        "csv": (lambda: ds.csv(csv, **options), lambda: read(pl.read_csv(csv))),
        "table": (
            lambda: ds.table(frame, **options),
            lambda: arrays(np.ascontiguousarray(frame, np.float32)),
        ),
    }


def microseconds(make: Callable[[], Iterable[Any]]) -> float:
    start, count = time.perf_counter(), sum(map(len, make()))
    return 1e6 * (time.perf_counter() - start) / count


def compare(name: str, case: Case, is_table: bool) -> None:
    def ours() -> Iterable[Any]:
        samples = case[0]() | ds.Shuffle(0) if is_table else case[0]()
        batches = samples | ds.RankShard() | ds.Batch(BATCH)
        return ds.Loader(batches | ds.ToArrays() if is_table else batches)

    plain = microseconds(case[1] if is_table else lambda: batched(case[1]()))
    print(json.dumps({"case": name, "ours": microseconds(ours), "plain": plain}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=int)
    count = parser.parse_args().samples
    with tempfile.TemporaryDirectory() as folder:
        for name, case in (of_objects(count) | of_files(count, Path(folder))).items():
            compare(name, case, is_table=False)
        for name, case in of_tables(count, Path(folder)).items():
            compare(name, case, is_table=True)


if __name__ == "__main__":
    main()
