"""Runs costly stages once for a whole job."""

import os
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Unpack

from .. import _native
from .._native import Description, Error, OpenContext, Samples, ShardReader, Traits
from .._pipeline.chain import traits_with
from .._pipeline.nodes import Context, Node, Once, ScanNode
from .._pipeline.pipeline import Pipeline, S, Stage
from .._pipeline.shard_access import ShardAccess
from .._pipeline.workers import Place, Workers
from .._ranks import dataloader_worker
from .._sources.locations import Location
from .._sources.shards import ShardNode, ShardOptions, native_options


class Materialize(Stage):
    """Runs the stages ahead of it once, and stores their samples as Parquet in a folder or URI.

    The result is an indexed source, also after `Filter` or `FlatMap`, that knows its samples'
    lengths. All ranks, and the workers of a later `WorkerShard`, share the work. A killed job keeps
    its finished parts.

    It makes a few samples again on opening, and refuses a folder that disagrees. For stages that
    are not deterministic, give a `version`, which is compared instead. The other options are those
    of `tar`.
    """

    def __init__(
        self, folder: Location, *, version: str | int | None = None, **options: Unpack[ShardOptions]
    ) -> None:
        if "prepared" in options:
            raise Error("Materialize keeps its index in its own folder; leave out prepared=")
        native_options(options)
        self.folder, self.options = os.fspath(folder), options
        self.version = None if version is None else str(version)

    def attach(self, pipeline: Pipeline) -> Pipeline:
        before = pipeline._traits
        _native.MaterializeSettings.check(before)
        stream = ScanNode(pipeline._node, before) if before.indexed else pipeline._node
        node = MaterializeNode(ShardAccess(self._open_stored), self, stream, before)
        return Pipeline(node, traits_with(indexed=True))

    def _settings(self) -> _native.MaterializeSettings:
        options = native_options(self.options, [self.folder])
        return _native.MaterializeSettings(self.folder, self.version, options)

    def _open_stored(self) -> ShardReader:
        return _native.open_materialized(self._settings())

    if TYPE_CHECKING:

        def __ror__(self, pipeline: Pipeline[S]) -> Pipeline[S]: ...


@dataclass(eq=False)
class MaterializeNode(ShardNode):
    stage: Materialize
    upstream: Node
    before: Traits
    is_complete: bool = False
    opened: Once[Samples] = field(default_factory=Once)

    def open(self, context: Context) -> Samples:
        if not self.is_complete:
            self._build(context)
            self.is_complete = True
        stored = partial(super().open, context)
        return self.opened.get(lambda: self.stage._settings().with_lengths(stored()), of_table=True)

    def describe(self) -> Description:
        return self.upstream.describe() + self.stage._settings().describe()

    def builder(self) -> _native.Materializer:
        def open_part(native: OpenContext) -> Samples:
            return self.upstream.open(Context(native))

        return _native.Materializer(
            self.stage._settings(), self.upstream.describe(), self.before, open_part
        )

    def _build(self, context: Context) -> None:
        own = self.builder()
        own.verify()
        is_shared = min(context.native.plan.workers, own.missing()) > 1 and not dataloader_worker()
        with closing(self._in_workers(context)) as steps:
            own.finish(steps if is_shared else ())

    def _in_workers(self, context: Context) -> Generator[None, None, None]:
        """Yields whenever a worker has tried to build a part, until none finds one."""
        pool, idle = replace(context.workers or Workers(), persistent=False), 0
        for has_built in pool.map(BuildPart(self), count(), context.native):
            if (idle := 0 if has_built else idle + 1) == context.native.plan.workers:
                return
            yield


@dataclass
class BuildPart:
    """Builds a part in a worker, if one is free."""

    node: MaterializeNode
    own: _native.Materializer | None = None

    def __call__(self, _ticket: int) -> bool:
        self.own = self.own or self.node.builder()
        return self.own.build_next()

    def for_pass(self, _place: Place) -> "BuildPart":
        return BuildPart(self.node)

    def settings(self) -> object:
        return None
