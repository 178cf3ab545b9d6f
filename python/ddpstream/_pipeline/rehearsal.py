"""Plays all the ranks of a pipeline in one process."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from .._batches.columns import ColumnBatch, RecordBatch, Sample
from .._batches.rows import Row
from .._batches.tokens import Document, PackedBatch
from .._batches.windows import Group, Padded, Window, WindowBatch
from .._native import Error, PackedRow, Rehearsal
from .pipeline import Pipeline
from .steps import Steps, unwrapped


def rehearse(
    pipeline: Pipeline, world: int, identify: Callable[[Any], Any] | None = None, epoch: int = 0
) -> Rehearsal:
    """Plays all `world` ranks in this process, and compares what they get with a lone one.

    `identify(sample)` returns something ordered that tells samples apart. Where batches have been
    collated, it gets a batch and returns an iterable of those.
    """
    if pipeline._traits.replicated:
        raise Error("every rank of a Replicated pipeline gets every sample; rehearse a RankShard")
    name, steps = identify or _identity, Steps(pipeline)
    if pipeline._tail:
        name = partial(_of_step, steps, identify or _identities)
    elif pipeline._traits.batched:
        name = partial(map, name)
    return steps.native().rehearse(pipeline._plan_for(), world, name, epoch)


def _of_step(steps: Steps, identify: Callable[[Any], Any], step: Any) -> Any:
    return identify(unwrapped(steps.finish(*step) if steps.wrap else step)[0])


def _identity(sample: Any) -> Any:
    if isinstance(sample, Document | PackedRow):
        return (sample.tokens if isinstance(sample, PackedRow) else sample).tobytes()
    if isinstance(sample, Row):
        return (sample["__url__"], sample["__key__"]) if "__key__" in sample else repr(sample)
    if isinstance(sample, Sample):
        return sample.key, getattr(sample, "time", None)
    if isinstance(sample, Window):
        return repr(sample) if sample.time is None else (sample.key, sample.time)
    return sample.key if isinstance(sample, Group) else sample


def _identities(batch: Any) -> Iterable[Any]:
    if isinstance(batch, PackedBatch):
        return list(batch.tokens.tolist())
    if isinstance(batch, Padded):
        return (row[:length].tolist() for row, length in zip(*batch, strict=True))
    if isinstance(batch, RecordBatch):
        return batch.keys
    if isinstance(batch, WindowBatch | ColumnBatch):
        return zip(batch.keys, batch.times, strict=True)
    if hasattr(batch, "tolist"):
        return list(batch.tolist())
    raise Error("give rehearse a function that returns the identities in a collated batch")
