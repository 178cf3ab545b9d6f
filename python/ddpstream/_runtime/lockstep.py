"""Keeps the ranks of a stream in step, with one all-reduce for each step of the optimizer."""

from typing import Any, NamedTuple

import numpy as np

from .._checks.observations import SLOTS, WORKERS
from .._native import Position
from .._pipeline.epoch import Epoch
from .._ranks import gather_from_ranks, sum_over_ranks
from .agreement import different_streams, other_data


class Fetched(NamedTuple):
    batch: Any
    count: int  # type: ignore[assignment]
    position: Position  #: After it.
    weight: float | None  #: If its samples may differ in that.
    skipped: tuple[int, ...] = ()


class Lockstep:
    """It serves one pass, from `start`. If it `compares`, the ranks must read the same stream."""

    def __init__(self, epoch: Epoch, start: Position, group: Any, compares: bool) -> None:
        self.epoch, self.start, self.group, self.compares = epoch, start, group, compares
        self.digests: dict[int, int] = {}  #: Those that any rank has of the stream.
        self.skipped = 0  #: Over all ranks, so far.
        self._examples: list[Any] = []
        self._replayed = epoch.position().consumed - epoch.steps()
        self._batches: int | None = None  # Those with samples, over all ranks and the whole epoch.

    def even_out(self, read: list[Fetched], wanted: int, first: int) -> tuple[list[Fetched], int]:
        """Adds empty batches until this rank has as many as any, and gives each the position that
        all ranks share. `first` is the number of the first. It also returns all ranks' samples."""
        epoch = self.epoch
        self._examples = list(epoch._steps.latest) or self._examples
        counts = [one.count for one in read] + [0] * (wanted - len(read))
        mine = [
            int(not self._examples),
            self._replayed,
            epoch.skipped(),
            *counts,
            *map(bool, counts),
        ]
        sums = sum_over_ranks(np.concatenate([mine, self._digest_moments()]), self.group)
        lacking, replayed, self.skipped, *rest = sums[: len(mine)]
        totals, ranks = rest[:wanted], rest[wanted:]
        self._compare_digests(sums[len(mine) :])
        if self._batches is None:
            self._batches = replayed
            if int(self.start._identity.get("batches", replayed)) != replayed:
                raise other_data("the stream gives another number of batches than")
        if lacking and any(totals):  # A rank has no sample to model an empty batch on.
            self._examples = next(filter(None, gather_from_ranks(self._examples, self.group)))

        evened = []
        for place in range(np.count_nonzero(totals)):
            if place == len(read):
                empty, weight = epoch._steps.empty_step(self.start.epoch, self._examples[0])
                read.append(Fetched(empty, 0, epoch.position(), weight))
            self._batches += ranks[place]
            position = read[place].position._shared(first + place + 1)
            identity = position._identity | {"batches": str(self._batches)}
            evened.append(read[place]._replace(position=position._with_identity(identity)))
        return evened, sum(totals)

    def _digest_moments(self) -> Any:
        """For each slot: whether this rank has its digest, the digest, and its square."""
        moments = np.zeros((WORKERS * SLOTS if self.compares else 0, 3), np.int64)
        for slot, digest in self.epoch._steps.observations.digests.items():
            if slot < len(moments):
                moments[slot] = 1, digest, digest * digest
        return moments.ravel()

    def _compare_digests(self, sums: list[int]) -> None:
        """The ranks that have a digest agree on it if its variance is 0."""
        for slot, ranks in enumerate(sums[::3]):
            if ranks:
                total, squares = sums[3 * slot + 1 : 3 * slot + 3]
                if ranks * squares != total * total:
                    raise different_streams()
                self.digests[slot] = total // ranks
