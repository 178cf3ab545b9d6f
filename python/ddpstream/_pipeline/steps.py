"""Opens the end of a pipeline: Batch, the stages after it, and whoever runs them."""

import gc
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from .. import _native
from .._batches.columns import MaskedBatch, Sample, total_weight
from .._batches.labels import count_labels, labels_of
from .._batches.trees import emptied, is_array
from .._checks.observations import Observations
from .._native import Error, OpenContext, PackedRow, Samples, TableReader
from .chain import BatchStage, Chain
from .nodes import Context
from .workers import Place


@dataclass
class Weighed:
    """A batch on its way to the Epoch, with the weight that it had before any Map took it apart."""

    batch: Any
    weight: float


def unwrapped(step: Any) -> tuple[Any, float | None]:
    """A step's batch, and its weight if its samples may differ in that."""
    return (step.batch, step.weight) if isinstance(step, Weighed) else (step, total_weight(step))


@dataclass
class Finish:
    """Turns a list of samples into the batch that the user gets."""

    stages: tuple[BatchStage, ...]
    epoch: int
    fill: bool = False
    example: Callable[[], Any] | None = None  #: Gives a sample to stand in an empty batch.

    def __call__(self, batch: Any, batch_id: int) -> Any:
        if self.example is None or len(batch) > 0:
            return self.apply(batch, batch_id)
        if self.fill:
            return self.apply([self.example()], batch_id)
        # Only a sample can show a collate function the types and shapes.
        cut = next((i + 1 for i, stage in enumerate(self.stages) if stage._collates), 0)
        if cut:
            batch, weight = unwrapped(self.apply([self.example()], batch_id, slice(cut)))
            batch = emptied(batch) if weight is None else Weighed(emptied(batch), 0)
        return self.apply(batch, batch_id, slice(cut, None))

    def apply(self, batch: Any, batch_id: int, part: slice = slice(None)) -> Any:
        weight, packed = None, False
        for stage in self.stages[part]:
            if weight is None:
                batch, weight = unwrapped(batch)
            if stage._collates and isinstance(batch, list) and isinstance(batch[0], PackedRow):
                weight, packed = sum(row.label_count() for row in batch), True
            given, batch = batch, stage._apply(batch, self.epoch, batch_id)
            if stage._is_function and isinstance(given, MaskedBatch):
                weight = _weight_after_function(batch if isinstance(batch, MaskedBatch) else given)
            if packed and not stage._wrapper():
                weight = _count_labels(batch, weight)
        return batch if weight is None else Weighed(batch, weight)


def _weight_after_function(batch: MaskedBatch) -> float | None:
    """It may have changed the weights or masks. All ranks assume so, in order to agree."""
    batch._uneven = True
    return total_weight(batch)


def _count_labels(batch: Any, otherwise: float | None) -> float | None:
    """A function of the user's may have masked some. Those on a GPU would have to be waited for."""
    labels = labels_of(batch)
    return (
        count_labels(batch) if is_array(labels) and getattr(labels, "is_cpu", True) else otherwise
    )


class Steps:
    """The last node of a pipeline. It serves one epoch."""

    def __init__(
        self,
        chain: Chain,
        fill: bool = False,
        observations: Observations | None = None,
        tables: TableReader | None = None,
    ) -> None:
        chain._traits.require_sharded()
        self.traits, self.node, self.fill = chain._traits, chain._merged(), fill
        self.workers = chain._workers
        self.observations = observations or Observations()
        self.description = self.node.describe()  # So the rank opens its files before any worker.
        self.latest: list[Any] = []  #: A sample of a stream's latest batch.
        self.tables = tables or TableReader()
        self._check_tables(any(stage._measures for stage in chain._tail))
        tail = tuple(stage._checked(self.description, self.traits) for stage in chain._tail)
        self.chain = replace(chain, _tail=tail)
        cut = next((i for i, stage in enumerate(tail) if stage._local), len(tail))
        self.shared, self.local = tail[:cut], tail[cut:]
        #: If C++ alone makes the batches, this wraps its arrays.
        self.wrap = tail[0]._wrapper() if tail and self.traits.native else None

    def _check_tables(self, measures: bool) -> None:
        try:
            return self.tables.begin(self.description, measures)
        except Error:
            gc.collect()  # A loader that is only waiting to be collected does not count.
        self.tables.begin(self.description, measures)

    def native(self) -> _native.LastNode:
        return _native.LastNode(self._open, self.description, self.traits, self.wrap is not None)

    def _open(self, native: OpenContext) -> Samples:
        context = Context(native, self.observations, workers=self.workers)
        self.skips = native.skips
        samples = self.node.open(context)
        if self.wrap:
            return self._of_table(samples, native)
        if not self.traits.indexed:
            made = self._of_stream(samples, native) if self.traits.batched else samples
        elif self.traits.workers:
            made = self._from_processes(samples, native)
        else:
            made = _indexed_steps(self.chain, samples, native, self.shared, self.fill)
        return made.map_with_id(Finish(self.local, native.epoch).apply) if self.local else made

    def probe_unless_workers_do(self) -> None:
        if (
            self.workers.threads
            or not self.traits.workers
            or (self.traits.forked and self.traits.batched)
        ):
            self.observations.probe()

    def empty_step(self, epoch: int, example: Any) -> tuple[Any, float | None]:
        """What a rank whose stream has run dry delivers while the others go on."""
        return unwrapped(Finish(self.chain._tail, epoch, self.fill, lambda: example)([], 0))

    def _from_processes(self, samples: Samples, context: OpenContext) -> Samples:
        """An indexed sequence whose steps are made by workers, in the order in which it is read."""
        chain, observations = self.chain, self.observations
        made = _indexed_steps(chain, samples, context.without_reading(), self.shared, self.fill)
        tickets = range(len(made)) if self.traits.batched else range(*context.share_of(len(made)))
        place = context.plan, context.epoch, context.consumed
        skips = context.skips
        opened = None if self.traits.of_table else (made, skips)
        read = Read(
            chain,
            place,
            self.shared,
            self.fill,
            opened,
            observations.for_worker(self.workers.threads),
        )

        def results() -> Iterator[Any]:
            for number, (step, probes, skipped) in enumerate(
                self.workers.map(read, tickets, context)
            ):
                observations.probes = probes or observations.probes
                if skipped:
                    skips.record(number, skipped[0])
                    skips.add(len(skipped[0]), skips.limit(), skipped[1])
                yield step

        made_by_workers = results()
        return _native.sequence(len(made), lambda _indices: (next(made_by_workers),))

    def _of_stream(self, samples: Samples, context: OpenContext) -> Samples:
        latest, finish = self.latest, Finish(self.shared, context.epoch)

        def note(batch: list[Any], _batch_id: int) -> list[Any]:
            latest[:] = batch[-1:]
            return batch

        batches = samples.batch(context).map_with_id(note)
        if not self.traits.forked:
            return batches.map_with_id(finish)
        tickets = _each(batches)
        return _native.iterated(self.workers.map(FinishBatch(finish), tickets, context))

    def _of_table(self, samples: Samples, context: OpenContext) -> Samples:
        """C++ makes these batches, as far as ToTensor and Normalize. `finish` does the rest."""
        collate, *rest = self.chain._tail
        normalize = rest.pop(0) if rest and hasattr(rest[0], "_moments") else None
        self._after = Finish(tuple(rest), context.epoch)
        self._empty = Finish(self.chain._tail, context.epoch, self.fill, samples.example)
        return _native.table_batches(
            samples, context, getattr(normalize or collate, "_moments", ())
        )

    def finish(self, batch_id: int, arguments: tuple[Any, ...]) -> Any:
        """A table's batch, from what the extension module gives."""
        if arguments and self.wrap:
            weight, batch = arguments[1].weight, self.wrap(*arguments)
            batch = Weighed(batch, weight) if weight is not None else batch
            return self._after.apply(batch, batch_id) if self._after.stages else batch
        empty = self._empty
        if empty.example and isinstance(empty.example(), Sample):  # Normalize cannot run on it.
            empty = replace(empty, stages=(empty.stages[0], *self._after.stages))
        return empty([], batch_id)


def _each(stream: Samples) -> Iterator[tuple[Any, int]]:
    """It is a generator, so that a StopIteration from a user's function becomes an error."""
    while pair := stream.next_with_id():
        yield pair


@dataclass
class FinishBatch:
    """Finishes a stream's batches in a worker. A ticket is a batch and its id."""

    finish: Finish

    def __call__(self, ticket: tuple[Any, int]) -> Any:
        return self.finish(*ticket)

    def for_pass(self, place: Place) -> "FinishBatch":
        return FinishBatch(replace(self.finish, epoch=place[1]))

    def settings(self) -> object:
        return "batches"


def _indexed_steps(
    chain: Chain, samples: Samples, context: OpenContext, stages: tuple[BatchStage, ...], fill: bool
) -> Samples:
    if not chain._traits.batched:
        return samples
    finish = Finish(stages, context.epoch, fill, samples.example)
    return samples.batch(context).map_with_id(finish)


@dataclass
class Read:
    """Makes an indexed pipeline's steps in a worker. One that was forked has them open already."""

    chain: Chain
    place: Place
    stages: tuple[BatchStage, ...]
    fill: bool
    opened: tuple[Samples, _native.Skips] | None
    observations: Observations

    def __call__(self, ticket: int) -> tuple[Any, str, tuple[list[int], bytes] | None]:
        """The step, with the first one the probes of the sources, and what it has skipped."""
        if self.opened is None:
            context = OpenContext(*self.place, 0)
            samples = self.chain._node.open(Context(context))
            self.opened = (
                _indexed_steps(self.chain, samples, context, self.stages, self.fill),
                context.skips,
            )
        steps, skips = self.opened
        step, places = steps.read(ticket), skips.within(ticket, ticket + 1)
        return (
            step,
            self.observations.probe() if ticket == 0 else "",
            (places, skips.latest()) if places else None,
        )

    def for_pass(self, place: Place) -> "Read":
        return replace(self, place=place, opened=None)

    def settings(self) -> object:
        return self.fill, self.observations.places

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "opened": None}
