"""Sources of Python's own samples."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from .. import _native
from .._checks.fingerprints import Fingerprint, fetch
from .._native import Description, Error, Samples
from .._pipeline.chain import traits_with
from .._pipeline.epoch import Epoch
from .._pipeline.nodes import Context, Node
from .._pipeline.pipeline import Pipeline, starts_pipeline
from .._runtime.loader import Loader


@starts_pipeline
def source(samples: Any) -> Pipeline:
    """Starts a pipeline from a sequence or an iterable, or from a function that makes an iterable.

    Anything with a length and `[i]` is indexed: a list, a torch `Dataset`, a Hugging Face one. Any
    other iterable is a stream, and has its `set_epoch` called if it has one.

    Every rank needs the same elements in the same order, which a `Loader` checks.
    """
    if _is_indexed(samples):
        fixed = isinstance(samples, range | tuple) or hasattr(samples, "_fingerprint")
        return Pipeline(
            SequenceNode(Fingerprint(samples)), traits_with(indexed=True, borrowed=not fixed)
        )
    if isinstance(samples, Iterable):
        return Pipeline(IterableNode(samples), traits_with())
    if callable(samples):
        return from_factory(samples)
    raise Error(f"a {type(samples).__name__} is no source; give a sequence or an iterable")


@starts_pipeline
def from_factory(factory: Callable[..., Any], *, indexed: bool = False) -> Pipeline:
    """Starts a pipeline from `factory()` or `factory(epoch)`, which makes each epoch's iterable.

    It is a stream, unless `indexed` says that the factory makes a sequence.
    """
    parameters = inspect.signature(factory).parameters.values()
    takes_epoch = any(
        p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        for p in parameters
    )
    node = FactoryNode(factory, takes_epoch, Fingerprint() if indexed else None)
    return Pipeline(node, traits_with(indexed=indexed, varies=True, lengths_vary=indexed))


def _is_indexed(samples: Any) -> bool:
    """Also refuses what would give each rank other elements, or not the user's samples."""
    kinds = {kind.__name__ for kind in type(samples).__mro__}
    sampler = getattr(getattr(samples, "batch_sampler", None), "sampler", None)
    # These are a DistributedSampler, and what Hugging Face's split_dataset_by_node returns.
    sharded = hasattr(sampler, "num_replicas") or getattr(samples, "_distributed", None)
    if isinstance(samples, Loader | Epoch | Pipeline) or sharded:
        raise Error(
            f"this {type(samples).__name__} is already sharded, and sharding twice would lose"
            " samples. Give source the dataset itself."
        )
    if isinstance(samples, set | frozenset) or "Random" in type(sampler).__name__:
        raise Error(
            f"this {type(samples).__name__} may have another order on each rank; give source a"
            " sorted list or a dataset, and add Shuffle"
        )
    if isinstance(samples, str | bytes | Mapping) or kinds & {"DataFrame", "Series"}:
        raise Error(
            f"a {type(samples).__name__} is no list of samples; give source a list, or read"
            " columns with table(frame) or parquet(path)"
        )
    has_items = hasattr(samples, "__getitem__") and hasattr(samples, "__len__")
    return has_items and "IterableDataset" not in kinds


def _open_sequence(samples: Any) -> Samples:
    return _native.sequence(len(samples), partial(fetch, samples))


@dataclass(eq=False)
class SequenceNode(Node):
    fingerprint: Fingerprint  #: It holds the sequence.

    def open(self, context: Context) -> Samples:
        return _open_sequence(self.fingerprint.samples)

    def describe(self) -> Description:
        return self.fingerprint.describe()

    def fingerprints(self) -> tuple[Fingerprint, ...]:
        return (self.fingerprint,)


@dataclass(eq=False)
class IterableNode(Node):
    samples: Any
    was_opened: bool = False

    def open(self, context: Context) -> Samples:
        if self.was_opened and self.reads_once():
            raise Error(
                "this source can be read only once, and it has been opened before; to read it in"
                " every epoch, start the pipeline with from_factory(lambda: the_iterable)"
            )
        self.was_opened = True
        if hasattr(self.samples, "set_epoch"):
            self.samples.set_epoch(context.native.epoch)
        return _native.iterated(self.samples)

    def reads_once(self) -> bool:
        return isinstance(self.samples, Iterator)


@dataclass(eq=False)
class FactoryNode(Node):
    factory: Callable[..., Any]
    takes_epoch: bool
    made: Fingerprint | None  #: Only an indexed factory has one.

    def open(self, context: Context) -> Samples:
        make = partial(self.factory, context.native.epoch) if self.takes_epoch else self.factory
        if self.made is None:
            return _native.iterated(make())
        self.made.samples = None  # The last epoch's may be large.
        samples = make()
        if not _is_indexed(samples):
            raise Error(f"the factory made a {type(samples).__name__}; leave out indexed=True")
        self.made.samples = samples
        return _open_sequence(samples)

    def fingerprints(self) -> tuple[Fingerprint, ...]:
        return (self.made,) if self.made else ()
