"""Hashes of whatever can be seen in a sample, or in each sample of a batch."""

import hashlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from itertools import islice
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._batches.tokens import PackedBatch
from .._batches.trees import is_array, is_tensor
from .._native import PackedRow

T = TypeVar("T")
Hashes = NDArray[np.uint64]

_MOST_VALUES = 1024  # Of one array or one sample. More would cost much and tell little.


def spread(items: Sequence[T], most: int) -> Sequence[T]:
    """At most that many, at even distances."""
    return items[:: -(-len(items) // most) or 1]


def parts_of(batch: Any) -> Sequence[Any] | None:
    if isinstance(batch, list | tuple):
        return batch
    if isinstance(batch, Mapping):
        return [batch[name] for name in sorted(batch, key=str)]
    if isinstance(batch, PackedRow | PackedBatch):
        return [batch.tokens]
    if isinstance(batch, SimpleNamespace):
        return parts_of(vars(batch))
    if is_dataclass(batch) and not isinstance(batch, type):
        return [getattr(batch, member.name, None) for member in fields(batch) if member.compare]
    return None


def leaves(sample: Any, depth: int = 8) -> Iterator[Any]:
    """What its containers hold. Of a long one, only a part."""
    parts = parts_of(sample) if depth else None
    if parts is None:
        yield sample
    for part in spread(parts or (), 64):
        yield from leaves(part, depth - 1)


def _rows_of(array: Any, rows: int) -> NDArray[Any] | None:
    """Some of the values in each row of an array or a tensor, or None if they cannot be seen."""
    if is_tensor(array):
        torch = sys.modules["torch"]
        if array.layout != torch.strided or array.is_meta or array.is_nested or array.is_quantized:
            return None
    elif array.dtype.hasobject:
        return None
    width = int(np.prod(array.shape)) // max(rows, 1)
    some = array.reshape(rows, width)[:, :: -(-width // _MOST_VALUES) or 1]
    if is_tensor(some):
        is_narrow = some.is_floating_point() and some.element_size() < 4  # NumPy lacks some.
        some = (some.float() if is_narrow else some).numpy(force=True)
    return np.ascontiguousarray(some)


class Digest:
    """A running hash of samples. It is the same in every process.

    A `portable` one leaves out of each path the folders that it shares with the one before, so it
    is also the same where the data is mounted elsewhere.
    """

    def __init__(self, samples: Iterable[Any] = (), portable: bool = True) -> None:
        self.complete = True  #: Whether it knew the types of all that it was shown.
        self._hash = hashlib.blake2b(digest_size=8)
        self._portable, self._path = portable, ""
        for sample in samples:
            self.add(sample)

    def add(self, sample: Any) -> None:
        for leaf in islice(leaves(sample), _MOST_VALUES):
            content = self._bytes_of(leaf)
            self.complete &= content is not None
            self._hash.update(content or b"")
            self._hash.update(b"\0")

    def value(self, bits: int = 32) -> int:
        return int.from_bytes(self._hash.digest()) >> (64 - bits)

    def _bytes_of(self, leaf: Any) -> bytes | None:
        if isinstance(leaf, str | os.PathLike):
            return self._shortened(os.fsdecode(leaf)).encode(errors="backslashreplace")
        if isinstance(leaf, bytes):
            return leaf
        if isinstance(leaf, int | float | np.generic | None):
            return str(leaf).encode()
        if not is_array(leaf) and hasattr(type(leaf), "__array_interface__"):  # Such as an image.
            leaf = np.asarray(leaf)
        values = _rows_of(leaf, 1) if is_array(leaf) else None
        return None if values is None else values.tobytes()

    def _shortened(self, text: str) -> str:
        if not self._portable or "/" not in text:
            return text
        shared = os.path.commonprefix([self._path or text, text])
        self._path = text
        return text[shared.rfind("/") + 1 :]


@cache
def _multipliers() -> Hashes:
    return np.random.PCG64(0).random_raw(_MOST_VALUES) | np.uint64(1)


def _mixed(hashes: Hashes) -> Hashes:
    hashes = (hashes ^ hashes >> np.uint64(32)) * _multipliers()[0]
    return hashes ^ hashes >> np.uint64(29)


def _hashes_of_rows(array: Any) -> Hashes | None:
    rows = _rows_of(array, len(array))
    if rows is None or rows.dtype.kind not in "biufmM" or rows.itemsize > 8:
        return None if rows is None else _hashes_of_each(rows)
    values = rows.view(f"u{rows.itemsize}").astype(np.uint64)
    if rows.dtype.kind == "i" and rows.shape[1] >= 8:  # Tokens are padded to the batch's longest.
        values[np.logical_and.accumulate(values[:, ::-1] == values[:, -1:], 1)[:, ::-1]] = 0
    return _mixed((values ^ values >> np.uint64(32)) @ _multipliers()[: rows.shape[1]])


def _hashes_of_each(samples: Iterable[Any]) -> Hashes | None:
    digests = [Digest([sample], portable=False) for sample in samples]
    known = all(digest.complete for digest in digests)
    return np.array([digest.value(64) for digest in digests], np.uint64) if known else None


def _is_scalar(value: Any) -> bool:
    return not value.ndim if is_array(value) else parts_of(value) is None


def sample_hashes(batch: Any, listed: bool = False) -> Hashes | None:
    """One for each sample of a batch, or None if some of it cannot be seen.

    A batch is an array, a container of columns, or a list of samples. Unless `listed` says that it
    is the last, a short list of arrays or containers is taken for columns, as DataLoader's is.
    """
    if is_array(batch) and batch.ndim:
        return _hashes_of_rows(batch)
    parts = parts_of(batch)
    if parts is None or all(map(_is_scalar, parts)):
        return _hashes_of_each(batch if isinstance(batch, list | tuple) else [batch])
    if isinstance(batch, list | tuple) and (listed or len(batch) > 8):
        return _hashes_of_each(batch)
    columns = [sample_hashes(part) for part in parts]
    size = max(len(column) if column is not None else 0 for column in columns)
    hashes = np.zeros(size, np.uint64)
    for column in columns:
        if column is None:
            return None
        if len(column) not in (0, 1, size):  # They are samples of different lengths.
            return _hashes_of_each(batch if isinstance(batch, list | tuple) else [batch])
        hashes = _mixed(hashes + column) if len(column) else hashes
    return hashes
