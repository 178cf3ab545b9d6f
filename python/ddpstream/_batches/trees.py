"""Functions over batches of any structure."""

import copy
import sys
from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from .._native import Error
from .tokens import PackedBatch


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or is_tensor(value)


def map_parts(batch: Any, change: Callable[[Any], Any]) -> Any:
    """A container like `batch` with each part changed. Anything else comes back as it is."""
    if is_dataclass(batch) and hasattr(batch, "_map"):  # It is one of this package's.
        return batch._map(change)
    if isinstance(batch, Mapping):
        changed = copy.copy(batch) if isinstance(batch, MutableMapping) else {}
        changed.update({name: change(part) for name, part in batch.items()})
        return changed
    if isinstance(batch, list | tuple):
        return getattr(batch, "_make", type(batch))([change(part) for part in batch])
    if is_dataclass(batch) and not isinstance(batch, type):
        other = copy.copy(batch)
        for member in fields(batch):
            object.__setattr__(other, member.name, change(getattr(batch, member.name)))
        return other
    return batch


def copied(sample: Any) -> Any:
    """A deep copy. Of a tensor that is a view, it copies only what the view shows."""
    if isinstance(sample, str | bytes | int | float | None):
        return sample
    if type(sample) is dict:
        return {name: copied(part) for name, part in sample.items()}
    if is_array(sample):
        return sample.clone() if is_tensor(sample) else sample.copy()
    other = map_parts(sample, copied)
    return copy.deepcopy(sample) if other is sample else other


def as_signed(values: Any) -> Any:
    """torch cannot unpickle its wider unsigned types, so those travel as signed ones."""
    name = str(values.dtype) if is_tensor(values) else ""
    if name not in ("torch.uint16", "torch.uint32", "torch.uint64"):
        return values
    return values.view(getattr(sys.modules["torch"], name.removeprefix("torch.u")))


def map_tensors(batch: Any, change: Callable[[Any], Any]) -> Any:
    if is_tensor(batch):
        return change(batch)
    return map_parts(batch, lambda part: map_tensors(part, change))


def map_arrays(batch: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(batch, np.ndarray):
        return change(batch)
    if isinstance(batch, list):  # Of texts.
        return batch
    return map_parts(batch, lambda part: map_arrays(part, change))


def emptied(batch: Any) -> Any:
    """What a collated batch of one sample would be without it."""
    if isinstance(batch, PackedBatch):
        return batch._emptied()
    if is_array(batch) and batch.shape[:1] in ((), (1,)):
        return batch[:0] if batch.ndim else batch
    if isinstance(batch, list | tuple) and len(batch) == 1 and not hasattr(batch, "_fields"):
        [part] = batch
        if not (is_array(part) and part.shape[:1] == (1,)):  # It is the sample's own, as a name is.
            return batch[:0]
    empty = map_parts(batch, emptied)
    if empty is batch and not isinstance(batch, str | int | float | tuple | None):
        raise Error(
            f"this rank has no sample in a step, and the {type(batch).__name__} in its batches has"
            " no first dimension to leave empty; use Loader(pipeline, fill=True)"
        )
    return empty
