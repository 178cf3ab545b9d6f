"""One pass of a Loader: its batches, their weights, and the checks on them."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, Protocol

from .._batches.labels import has_token_labels
from .._checks.observations import RANKS, SOURCE, WORKERS, Observations
from .._native import Position, TableReader
from .._pipeline.epoch import Epoch
from .._pipeline.pipeline import Pipeline
from .._ranks import distributed, sum_over_ranks
from . import agreement
from .lockstep import Fetched, Lockstep
from .weights import Count, Shares, Step, counter_for


class Settings(Protocol):
    """What a pass needs of its Loader."""

    pipeline: Pipeline
    accumulate: int
    count: Count | None
    fill: bool
    group: Any
    check: bool
    _site: str
    _tables: TableReader
    _position: Position
    _step: int


class Reader:
    """Reads the batches of one optimizer step at a time, since their weights need their sum."""

    def __init__(self, loader: Settings) -> None:
        self.loader, pipeline = loader, loader.pipeline
        self.start, self.number, self.accumulate = loader._position, loader._step, loader.accumulate
        self.plan = pipeline._plan_for(loader.group)
        self.observations = Observations(())
        if loader.check:
            self.observations = Observations(
                (SOURCE, RANKS, WORKERS), pipeline._node.fingerprints()
            )
        self.epoch = Epoch(
            pipeline, self.start, self.plan, loader.fill, self.observations, loader._tables
        )
        self.digests = self.observations.digests
        self.samples = 0  #: Over all ranks, so far.
        self.skipped = 0  #: The same.
        self.own_skips: list[int] = []  #: Their places among this rank's samples of the pass.
        self._own_samples = 0
        self._count = counter_for(loader.count)

    def observed(self) -> Callable[[], dict[str, str]]:
        """What the pass adds to its pipeline's identity. Unlike the pass, it can be pickled."""
        return partial(agreement.observed_parts, self.observations.probes, self.digests)

    def __iter__(self) -> Iterator[tuple[Any, Step]]:
        indexed, group, dist = self.loader.pipeline.indexed, self.loader.group, distributed()
        read = self._fetch()
        self.epoch._steps.probe_unless_workers_do()
        compare = self._comparison()
        lockstep, ranks = None, self.plan.world if indexed else 1
        if not indexed and self.plan.world > 1 and dist:
            lockstep = Lockstep(self.epoch, self.start, group, compare is not None)
            ranks, self.digests = dist.get_world_size(group), lockstep.digests
        if compare and (lockstep or not read):
            compare()
        # A framework that knows the length never asks for the batch after the last.
        due = self.number + min(agreement.LOOK, self.epoch.total_steps() - 1) if indexed else -1
        consumed, compared = self.start.consumed, -1
        while True:
            if lockstep:
                read, total = lockstep.even_out(read, self._wanted(), self.number)
                self.skipped = lockstep.skipped
            elif indexed and read:
                total, consumed = read[-1].position.consumed - consumed, read[-1].position.consumed
                total -= self._newly_skipped() if self.plan.skips else 0
            else:
                total = sum(one.count for one in read)
                self.skipped = self.skipped if indexed else self.epoch.skipped()
            if compared < len(self.digests):
                compared, saved = len(self.digests), self.start._identity
                # The probes go by the sources' places, which may have moved.
                changed = agreement.mix_has_changed(self.start, self.loader.pipeline._node.describe)
                agreement.require_as_saved(
                    saved, "" if changed else self.observations.probes, self.digests
                )
            if not read:
                return
            self.samples += total
            shares, accumulate = self._shares(read, ranks), self.accumulate
            may_need_count = not (shares or self._count) and ranks * accumulate > 1
            for place, (batch, count, position, _, skipped) in enumerate(read, 1):
                if compare and self.number == due:
                    compare()
                weight, ends = count * ranks * accumulate / (total or 1), place == len(read)
                unsure = may_need_count and has_token_labels(batch)
                yield (
                    batch,
                    Step(
                        self.number,
                        count,
                        weight,
                        ends,
                        position,
                        shares,
                        accumulate,
                        unsure,
                        skipped,
                    ),
                )
                self.number += 1
            read = self._fetch()

    def _skipped_in_latest(self, delivered: int) -> tuple[int, ...]:
        """Their places in this rank's latest batch, which follows so many samples."""
        end, first = self.epoch.steps(), delivered + len(self.own_skips)
        places = self.epoch._steps.skips.within(end - 1, end)
        self.own_skips += places
        return tuple(place - first for place in places)

    def _newly_skipped(self) -> int:
        """Over all ranks, in the latest batches of an indexed pipeline."""
        before, dist = self.skipped, distributed()
        self.skipped = len(self.own_skips)
        if dist and self.plan.world == dist.get_world_size(self.loader.group) > 1:
            [self.skipped] = sum_over_ranks([self.skipped], self.loader.group)
        return self.skipped - before

    def _wanted(self) -> int:
        return self.accumulate - self.number % self.accumulate

    def _fetch(self) -> list[Fetched]:
        epoch, opened, read = self.epoch, self.epoch._open(), []
        for batch in islice(epoch, self._wanted()):
            before, self._own_samples = self._own_samples, opened.samples()
            skipped = self._skipped_in_latest(before) if self.plan.skips else ()
            read.append(
                Fetched(
                    batch, self._own_samples - before, opened.position(), epoch._weight, skipped
                )
            )
        return read

    def _shares(self, read: list[Fetched], ranks: int) -> Shares | None:
        """An empty batch is shown to no function. So whether a step has shares must not depend on
        what one returns, or the ranks would differ in that."""
        count = self._count if self.loader.count != "samples" else None
        if count is None and (self._count or any(one.weight is None for one in read)):
            return None
        own = []
        for one in read:
            items = count(one.batch) if count and one.count else None
            known = (n for n in (items, one.weight, one.count) if n is not None)
            own.append(float(next(known)) if one.count else 0.0)
        return Shares(self.number, own, ranks, self.loader.group)

    def _comparison(self) -> Callable[[], None] | None:
        """A function that compares this pass with the other ranks', if they are to share one."""
        dist, loader, plan = distributed(), self.loader, self.plan
        if not (loader.check and dist and 1 < plan.world == dist.get_world_size(loader.group)):
            return None
        identity = agreement.identity_of(self.epoch, plan, self.start, self.number, self.accumulate)
        if loader.pipeline.indexed:
            return partial(
                agreement.compare_through_store, identity, plan, loader._site, loader.group
            )
        return partial(agreement.compare_collectively, identity, plan, loader.group)
