"""The part of a pipeline that its stages build, and that its epochs run."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

from .. import _native
from .._calls import AsWritten
from .._checks.observations import SOURCE
from .._native import Error, Input, Plan, Traits
from .._ranks import find_shard
from .join import JoinNode
from .nodes import CacheNode, DigestNode, ForkNode, Node, ScanNode, StageNode
from .workers import Workers


def traits_with(traits: Traits | None = None, **flags: bool) -> Traits:
    changed = copy.copy(traits or Traits())
    for name, value in flags.items():
        setattr(changed, name, value)
    return changed


class BatchStage:
    """A stage that can follow Batch, where it is a function of each batch."""

    _collates = False
    _is_function = False  # It calls one of the user's.
    _local = False  # It must run in the rank's own process, and so must those after it.

    @property
    def _measures(self) -> bool:
        """Whether it normalises by the moments of the pipeline's own table."""
        return False

    def _checked(self, description: _native.Description, traits: Traits) -> "BatchStage":
        """The stage to run in a pass over these tables."""
        return self

    def _apply(self, batch: Any, epoch: int, batch_id: int) -> Any:
        raise NotImplementedError

    def _wrapper(self) -> Callable[..., Any] | None:
        """Makes its result from a batch that C++ has collated, if C++ can do its work."""
        return None


@dataclass(frozen=True, repr=False, eq=False)
class Chain(AsWritten):
    _node: Node
    _traits: Traits
    _shard: tuple[int, int] | None = None
    _workers: Workers = field(default_factory=Workers)
    _tail: tuple[BatchStage, ...] = ()  # The stages after Batch.
    _may_be_augmented: bool = False  # A function upstream may give each rank other random values.
    _calls: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # Each pipeline has persistent workers of its own.
        object.__setattr__(self, "_workers", replace(self._workers))

    @property
    def indexed(self) -> bool:
        """Whether it knows its length and can seek. If not, it is a stream."""
        return self._traits.indexed

    def _plan_for(self, group: Any = None) -> Plan:
        shard = (self._shard or find_shard(group)) if self._traits.ranked else (0, 1)
        return self._traits.plan_for(*shard)

    def _then(
        self,
        bind: Callable[[Traits], _native.Stage],
        digests: tuple[int, ...] = (),
        wrap: Callable[[Node], Node] | None = None,
    ) -> Self:
        """Adds a stage's nodes, as its transition says.

        For each of `digests`, a node first hashes a stream's elements, so that ranks can compare.
        """
        before, stage = self._traits, bind(self._traits)
        node = self._merged() if stage.input == Input.merged else self._node
        if stage.input == Input.stream and before.indexed:
            node = ScanNode(node, before)
        is_shared = not (self._may_be_augmented or before.ranked or before.workers)
        for place in digests if not stage.after.indexed else ():
            node = DigestNode(node, place) if place != SOURCE or is_shared else node
        if stage.input == Input.forked and not before.batched:
            node = ForkNode(node)
        if stage.opens:
            node = StageNode(node, partial(bind, before))
        node = wrap(node) if wrap else node
        node = CacheNode(node, stage.after) if stage.cached else node
        augmented = self._may_be_augmented or SOURCE in digests
        return replace(self, _node=node, _traits=stage.after, _may_be_augmented=augmented)

    def _merged(self) -> Node:
        """The last node, with the outputs of any workers ahead of Batch as one stream again."""
        if not self._traits.forked or self._traits.batched:
            return self._node
        if self._node.reads_once():
            raise Error(
                "each worker reads the stream ahead of it, and this source can be read only once;"
                " start the pipeline with from_factory(lambda: the_iterable)"
            )
        return JoinNode(self._node, self._workers)
