"""The labels of a batch of tokens."""

from collections.abc import Mapping
from typing import Any

from .._native import Error
from .trees import is_array

IGNORED = -100


def labels_of(batch: Any) -> Any:
    return batch.get("labels") if isinstance(batch, Mapping) else getattr(batch, "labels", None)


def has_token_labels(batch: Any) -> bool:
    labels = labels_of(batch)
    if not (is_array(labels) and labels.ndim == 2 and "int" in str(labels.dtype)):
        return False
    inputs = batch.get("input_ids") if isinstance(batch, Mapping) else None
    if is_array(inputs) and inputs.shape == labels.shape:  # type: ignore[union-attr]
        return True
    return getattr(labels, "is_cpu", True) and bool((labels == IGNORED).any())


def count_labels(batch: Any, shifted: bool = False) -> float:
    """The labels that the loss covers. A causal model shifts them, and never predicts the first."""
    labels = labels_of(batch)
    if not is_array(labels):
        raise Error(f'count="labels" needs a tensor or array of that name, not {labels!r:.40}')
    return float(((labels[..., 1:] if shifted else labels) != IGNORED).sum())
