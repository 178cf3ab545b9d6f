"""The stages that share samples among ranks and workers, and gather them into steps."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any

from .. import _native
from .._calls import Constructed
from .._checks.observations import RANKS, SOURCE
from .._native import Error, Traits
from .._pipeline.pipeline import BuiltIn, Pipeline, S, SameType
from .._pipeline.workers import Workers


@dataclass(frozen=True, repr=False)
class Contiguous(Constructed):
    """A policy of `RankShard`: each rank takes one run of an indexed pipeline."""


@dataclass(frozen=True, repr=False)
class ByKey(Constructed):
    """A policy of `RankShard`: samples with equal `key(sample)` go to one rank, as a stream."""

    key: Callable[[Any], Any]


class RankShard(SameType):
    """Gives each rank its own part of the samples. By default they take them in turn.

    The rank is found when an epoch opens, from `torch.distributed` or else the launcher's
    variables. `RankShard(rank, world)` overrides that. A policy comes last, as in
    `RankShard(Contiguous())` or `RankShard(0, 2, ByKey(key))`.
    """

    _digests = SOURCE, RANKS

    def __init__(
        self,
        rank: int | Contiguous | ByKey | None = None,
        world: int | None = None,
        policy: Contiguous | ByKey | None = None,
    ) -> None:
        if isinstance(rank, Contiguous | ByKey):
            rank, policy = None, rank
        if (rank is None) != (world is None):
            raise Error("give RankShard both the rank and the world size, or neither")
        if not isinstance(policy, Contiguous | ByKey | None):
            raise Error(f"{policy!r} is no policy; give Contiguous() or ByKey(key)")
        self._shard = None if rank is None or world is None else (rank, world)
        self._policy = policy
        Traits().plan_for(*self._shard or (0, 1))  # This checks them.

    def _bind(self, before: Traits) -> _native.Stage:
        key = self._policy.key if isinstance(self._policy, ByKey) else None
        return _native.rank_shard(before, isinstance(self._policy, Contiguous), key)

    def attach(self, pipeline: Pipeline) -> Pipeline:
        return replace(super().attach(pipeline), _shard=self._shard)


@dataclass(frozen=True, repr=False)
class Replicated(SameType):
    """Stands in for `RankShard` where every rank is meant to get every sample."""

    _digests = (SOURCE,)

    def _bind(self, before: Traits) -> _native.Stage:
        return _native.replicated(before)


@dataclass(frozen=True, repr=False)
class WorkerShard(SameType):
    """Shares a rank's work among `count` workers. The order never depends on timing.

    A table's batches are made by threads. Python's functions run in processes, which start with
    each epoch by multiprocessing's `start_method`, and first call `init(worker number)`.
    `prefetch` is how many results may wait for each worker.

    With `persistent`, the processes last as long as the pipeline, and keep the copy of the data
    that they began with. With `threads`, Python's functions run in threads instead, which suits
    those that release the GIL.
    """

    count: int
    _: KW_ONLY
    prefetch: int | None = None
    init: Callable[[int], object] | None = None
    start_method: str | None = None
    persistent: bool = False
    threads: bool = False
    _digests = (SOURCE,)

    def _bind(self, before: Traits) -> _native.Stage:
        return _native.worker_shard(before, self.count, self.prefetch)

    def attach(self, pipeline: Pipeline) -> Pipeline:
        return replace(
            super().attach(pipeline),
            _workers=Workers(self.init, self.start_method, self.persistent, self.threads),
        )


@dataclass(frozen=True, repr=False)
class Batch(BuiltIn):
    """Gathers lists of `size` samples for each rank, or of `global_size` over all ranks together.

    Nothing is padded or repeated. On an indexed pipeline all ranks take the same number of steps.
    `drop_last` leaves out the samples that do not fill a last one.
    """

    size: int | None = None
    _: KW_ONLY
    global_size: int | None = None
    drop_last: bool = False

    def _bind(self, before: Traits) -> _native.Stage:
        return _native.batch(
            before, self.size or self.global_size or 0, self.size is None, self.drop_last
        )

    def __post_init__(self) -> None:
        if (self.size is None) == (self.global_size is None):
            raise Error("give Batch either the size for each rank, or global_size")

    if TYPE_CHECKING:

        def __ror__(self, pipeline: Pipeline[S]) -> Pipeline[list[S]]: ...
