"""The stages that change, choose and shuffle samples."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any

from .. import _native
from .._arguments import whole
from .._checks.observations import SOURCE
from .._native import Error, Random, Traits
from .._pipeline.chain import BatchStage
from .._pipeline.nodes import StageNode
from .._pipeline.pipeline import Makes, Pipeline, SameType
from .._types import A


@dataclass(frozen=True, repr=False)
class Map(Makes[A], BatchStage):
    """Replaces each sample, or after `Batch` each batch, with `function(it)`.

    With `skip`, a type of exception or several, it leaves out the samples on which the function
    raises one. An indexed pipeline stays indexed: the sample keeps its position, and its batch is
    shorter. More than `max_skipped` in one rank's epoch are an error. The default is 100, or half
    of that rank's samples if those are fewer.
    """

    function: Callable[[Any], A]
    _: KW_ONLY
    skip: type[Exception] | tuple[type[Exception], ...] | None = None
    max_skipped: int | None = None
    _digests = (SOURCE,)
    _is_function = True

    def __post_init__(self) -> None:
        kinds = self.skip if isinstance(self.skip, tuple) else (self.skip,)
        if self.skip is None and self.max_skipped is None:
            return
        if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in kinds):
            raise Error(f"skip={self.skip!r} is no type of exception; give one, as in skip=OSError")

    def _bind(self, before: Traits) -> _native.Stage:
        if not self.skip:
            return _native.map(before, self.function)
        return _native.skipping_map(
            before, self.function, self.skip, whole(self.max_skipped, "max_skipped")
        )

    def attach(self, pipeline: Pipeline) -> Pipeline:
        of_batches = pipeline._traits.batched and not self.skip
        return pipeline._after_batch(self) if of_batches else super().attach(pipeline)

    def _apply(self, batch: Any, epoch: int, batch_id: int) -> A:
        return self.function(batch)


@dataclass(frozen=True, repr=False)
class RandomMap(Makes[A], BatchStage):
    """Like `Map`, with `function(sample, random)`.

    The draws depend on the seed, the epoch and where the sample came from, and not on the rank, the
    worker, shuffling or resuming. `numpy.random.default_rng(random())` gives any distribution.
    """

    seed: int
    function: Callable[[Any, Random], A]
    _digests = (SOURCE,)
    _is_function = True

    def _bind(self, before: Traits) -> _native.Stage:
        return _native.random_map(before, self.seed, self.function)

    def attach(self, pipeline: Pipeline) -> Pipeline:
        if not pipeline._traits.batched:
            return super().attach(pipeline)
        described = StageNode(pipeline._node, partial(self._bind, pipeline._traits), opens=False)
        return replace(pipeline._after_batch(self), _node=described)

    def _apply(self, batch: Any, epoch: int, batch_id: int) -> A:
        return self.function(batch, _native.random_for(self.seed, epoch, batch_id))


@dataclass(frozen=True, repr=False)
class Filter(SameType):
    """Keeps the samples for which `predicate(sample)` holds. The result is a stream."""

    predicate: Callable[[Any], object]

    def _bind(self, before: Traits) -> _native.Stage:
        return _native.filter(before, self.predicate)


@dataclass(frozen=True, repr=False)
class FlatMap(Makes[A]):
    """Replaces each element with the samples of `function(element)`. The result is a stream.

    After `RankShard` and `WorkerShard`, each element is expanded by one worker of one rank.
    """

    function: Callable[[Any], Iterable[A]]

    def _bind(self, before: Traits) -> _native.Stage:
        return _native.flat_map(before, self.function)


@dataclass(frozen=True, repr=False)
class Take(SameType):
    """Ends the epoch after `count` samples: in all, or after `RankShard` for each rank.

    After `Batch` it counts steps.
    """

    count: int

    def _bind(self, before: Traits) -> _native.Stage:
        return _native.take(before, whole(self.count, "Take's count"))


@dataclass(frozen=True, repr=False)
class Shuffle(SameType):
    """Gives an indexed pipeline a new order in every epoch, the same on all ranks.

    `lanes` is how many blocks of a table or of shards are mixed at a time. The default is 4 for
    each rank, and at least 8. Tar shards, whose blocks are small, use up to 24 times as many.
    """

    seed: int
    _: KW_ONLY
    lanes: int | None = None

    def _bind(self, before: Traits) -> _native.Stage:
        return _native.shuffle(before, self.seed, self.lanes)


@dataclass(frozen=True, repr=False)
class ShuffleBuffer(SameType):
    """Shuffles a stream by holding `size` samples, and giving out a random one at a time."""

    seed: int
    size: int

    def _bind(self, before: Traits) -> _native.Stage:
        return _native.shuffle_buffer(before, self.seed, whole(self.size, "the buffer's size"))
