"""The rules by which Python's samples become arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _native
from .._native import Error, PackedRow
from .columns import Sample, collate_samples
from .rows import Row, collate_rows
from .tokens import Document, PackedBatch
from .windows import Group, ListedOrigins, Window, WindowBatch, pad, require_no_extra


def _stack(samples: list[Any]) -> Any:
    try:
        array = np.stack([np.asarray(sample) for sample in samples])
    except ValueError as error:
        raise Error(f"one batch has samples of different shapes ({error}); give collate") from None
    if array.dtype.kind not in "biufc":
        kind = type(samples[0]).__name__
        raise Error(f"no rule turns this {kind} into numbers; Map the samples, or give collate")
    return array


def to_arrays(samples: list[Any]) -> Any:
    first = samples[0]
    if first is None:
        raise Error(
            "a sample is or holds None; check that each Map returns a value, or give collate"
        )
    if isinstance(first, str | bytes):
        return samples
    if isinstance(first, PackedRow):
        return PackedBatch(*_native.collate_rows(samples))
    if isinstance(first, Document):
        return pad(np.concatenate(samples), [len(document) for document in samples])
    if isinstance(first, Sample):
        return collate_samples(samples)
    if isinstance(first, Window):
        names = set[str]().union(*map(vars, samples))
        require_no_extra(first, names, Window, "change its rows or targets, or return a tuple")
        origins = ListedOrigins(
            {"keys": [w.key for w in samples], "times": [w.time for w in samples]}
        )
        x, y = _stack([w.rows for w in samples]), _stack([w.targets for w in samples])
        return WindowBatch(x, y, origins)
    if isinstance(first, Group):
        rows = _stack([row for group in samples for row in group.rows])
        return pad(rows, [len(group.rows) for group in samples])
    if isinstance(first, Row):
        return collate_rows(samples)
    if isinstance(first, Mapping):
        return {name: to_arrays([sample[name] for sample in samples]) for name in first}
    if isinstance(first, tuple):
        parts = [to_arrays(list(part)) for part in zip(*samples, strict=True)]
        return getattr(first, "_make", tuple)(parts)
    return _stack(samples)
