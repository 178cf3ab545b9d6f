"""A pipeline is a chain of nodes, as in C++. Each opens the one upstream, and then its own stage.

Nodes can be pickled if the user's functions can.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, NamedTuple

from .. import _native
from .._checks.fingerprints import Fingerprint
from .._checks.observations import WORKERS, Observations, StreamDigest
from .._native import Description, OpenContext, Samples
from .._types import A

_LEFT_TO_PARENT: list[Any] = []


class Context(NamedTuple):
    """What a node is told when it is opened."""

    native: OpenContext
    observations: Observations | None = None
    end_turn: Callable[[], None] | None = None  #: A worker calls it between two inputs.
    workers: Any = None  #: The pipeline's `Workers`, for a node that starts some.


def outside_an_epoch() -> Context:
    return Context(OpenContext(_native.Traits().plan_for(0, 1), 0, 0, 0))


class Once(Generic[A]):
    """Holds what is made on first use. A pickled copy is empty."""

    def __init__(self) -> None:
        self.value: A | None = None
        self.process = os.getpid()

    def get(self, make: Callable[[], A], of_table: bool) -> A:
        if of_table and self.process != os.getpid():
            # A forked child has neither the table's threads nor its own connections to its files.
            _LEFT_TO_PARENT.append(self.value)
            self.value, self.process = None, os.getpid()
        if self.value is None:
            self.value = make()
        return self.value

    def __reduce__(self) -> tuple[Any, ...]:
        return Once, ()


class Node:
    def open(self, context: Context) -> Samples:
        raise NotImplementedError

    def describe(self) -> Description:
        """The identity of the chain up to here. For a table or a corpus, this opens the files."""
        return Description()

    def fingerprints(self) -> tuple[Fingerprint, ...]:
        """The Python sources upstream, which can be compared only by reading some samples."""
        return ()

    def reads_once(self) -> bool:
        return False

    def source(self) -> "Node":
        return self

    @property
    def with_masks(self) -> "Node":
        """The same chain, had its table been given roles."""
        return self


@dataclass(eq=False)
class Link(Node):
    """The base of all nodes but sources."""

    upstream: Node

    def describe(self) -> Description:
        return self.upstream.describe()

    def fingerprints(self) -> tuple[Fingerprint, ...]:
        return self.upstream.fingerprints()

    def reads_once(self) -> bool:
        return self.upstream.reads_once()

    def source(self) -> Node:
        return self.upstream.source()

    @cached_property
    def with_masks(self) -> Node:
        return replace(self, upstream=self.upstream.with_masks)


@dataclass(eq=False)
class StageNode(Link):
    bind: Callable[[], _native.Stage]
    opens: bool = True  #: If not, the stage follows Batch, and only its description is needed.

    def open(self, context: Context) -> Samples:
        samples = self.upstream.open(context)
        return self.bind().open(samples, context.native) if self.opens else samples

    def describe(self) -> Description:
        return self.upstream.describe() + self.bind().description


@dataclass(eq=False)
class CacheNode(Link):
    """Opens its upstream the first time only."""

    traits: _native.Traits
    opened: Once[Samples] = field(default_factory=Once, init=False)

    def open(self, context: Context) -> Samples:
        return self.opened.get(lambda: self.upstream.open(context), self.traits.of_table)

    def describe(self) -> Description:
        if not (self.traits.of_table and self.traits.runs):
            return self.upstream.describe()
        return self.upstream.describe() + _native.describe_columns(self.open(outside_an_epoch()))

    def reads_once(self) -> bool:
        return False


@dataclass(eq=False)
class ScanNode(Link):
    """An indexed sequence as a stream, with the shards carried out that were only marked on it."""

    traits: _native.Traits

    def open(self, context: Context) -> Samples:
        end_turn = context.end_turn if self.traits.workers else None
        whole = context._replace(native=context.native.ahead_of_scan())
        return self.upstream.open(whole).scan(context.native, self.traits.ranked, end_turn)


@dataclass(eq=False)
class DigestNode(Link):
    """The same stream, digested if the pass that opens it observes this place."""

    place: int

    def open(self, context: Context) -> Samples:
        stream, observations = self.upstream.open(context), context.observations
        if observations is None or self.place not in observations.places:
            return stream
        return stream.spot_checked(StreamDigest(observations.digests, self.place))


class ForkNode(Link):
    """One worker's part of a stream."""

    def open(self, context: Context) -> Samples:
        # Ahead of the fork every worker must see the same, as if one of them read for all.
        own = context.native
        shared = Context(OpenContext(own.plan, own.epoch, 0, 0), context.observations)
        return DigestNode(self.upstream, WORKERS).open(shared).fork(own, context.end_turn)
