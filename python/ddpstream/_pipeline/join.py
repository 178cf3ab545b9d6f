"""Runs a stream in each worker, and joins their outputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

from .. import _native
from .._checks.observations import Observations
from .._native import OpenContext, Plan, Samples, Skips
from .nodes import Context, Link, Node
from .workers import Place, Workers

_CHUNK = 64  # The samples of a stream that travel between processes together.


@dataclass(eq=False)
class JoinNode(Link):
    """Runs a stream in each worker, and is the stream of their outputs.

    Each worker has a DataLoader of its own, so that one which is ahead of the others waits.
    """

    workers: Workers

    def open(self, context: Context) -> Samples:
        parts, own, observations = [], context.native, context.observations or Observations()
        workers = context.workers or self.workers
        for worker in range(own.plan.workers):
            chunks = Chunks(
                self.upstream, own.plan, own.epoch, worker, observations.for_worker(workers.threads)
            )
            parts.append(
                _unpacked(workers.map(chunks, count(), own, worker), observations, own.skips)
            )
        return _native.merged(parts)


class Chunks:
    """Gives the next few outputs of one worker's stream with what it has observed, or None after
    the last."""

    def __init__(
        self, node: Node, plan: Plan, epoch: int, worker: int, observations: Observations
    ) -> None:
        self.node, self.arguments, self.observations = node, (plan, epoch, 0, worker), observations
        self.stream: Samples | None = None
        self.messages: list[Any] = []
        self.must_probe = worker == 0
        self.ended = False
        self.skips: Skips | None = None
        self.error: Exception | None = None

    def for_pass(self, place: Place) -> "Chunks":
        return Chunks(self.node, *place[:2], self.arguments[3], self.observations.for_worker())

    def settings(self) -> object:
        return self.observations.places

    def __call__(self, _ticket: int) -> tuple[Any, ...] | None:
        if self.error:
            raise self.error
        if self.ended:
            return None
        try:
            self._fill()
        except Exception as error:  # It is raised after the outputs that came before it.
            self.error = error
        probes = self.observations.probe() if self.must_probe else ""
        messages, self.messages[:], self.must_probe = self.messages[:], [], False
        own = self.skips
        skipped = (own.failures(), own.limit(), own.latest()) if own else (0, 0, b"")
        return messages, dict(self.observations.digests), probes, skipped

    def _fill(self) -> None:
        if self.stream is None:
            end_turn = partial(self.messages.append, None)
            native = OpenContext(*self.arguments)
            self.skips = native.skips
            self.stream = self.node.open(Context(native, self.observations, end_turn))
        while not self.ended and len(self.messages) < 2 * _CHUNK:
            if message := self.stream.next_with_id():
                self.messages.append(message)
            else:
                self.ended = True


def _unpacked(chunks: Iterator[Any], observations: Observations, skips: Skips) -> Iterator[Any]:
    counted = 0
    for messages, digests, probes, (failures, limit, latest) in iter(partial(next, chunks), None):
        skips.add(failures - counted, limit, latest)
        counted = failures
        observations.add_from_worker(digests)
        observations.probes = probes or observations.probes
        yield from messages
