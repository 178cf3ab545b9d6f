"""A pipeline in the place of a DataLoader."""

import importlib
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, zip_longest
from time import perf_counter
from typing import Any, Generic, NoReturn, Self, TypeVar

import numpy as np

from .. import _native
from .._batches.trees import as_signed, is_array, is_tensor, map_tensors
from .._calls import call_text
from .._native import Error, Position
from .._pipeline.pipeline import Pipeline
from .._ranks import called_from, dataloader_worker, distributed, gather_from_ranks
from .._types import T
from . import hosts
from .agreement import mix_has_changed
from .board import call_site
from .reader import Reader
from .weights import Count, Step, counter_for, watch_empty_batch

Loss = TypeVar("Loss")

WRAPPED = (
    "a Loader has its rank's batches already, and a DataLoader around it would shard or repeat"
    " them a second time. Use the Loader in its place, with Accelerator from"
    " ddpstream.accelerate or Trainer from ddpstream.huggingface."
)


@dataclass(frozen=True)
class Report:
    """How a loader's latest pass has gone so far."""

    samples: int  #: Over all ranks.
    samples_per_second: float  #: Over all ranks.
    data_share: float  #: The share of this rank's time that it spent waiting for the loader.
    skipped: int = 0  #: The samples that a `Map` has skipped, over all ranks.


class Loader(Generic[T]):
    """Stands wherever a DataLoader does. Each pass over it is the next epoch of `pipeline`.

    - `accumulate` is the number of batches in one step of the optimizer.
    - `count` says what a batch's mean loss covers: its "samples", its "labels" other than -100, the
      "shifted labels" of a causal language model, or as many items as `count(batch)` returns.
    - `fill` is for a model that cannot take an empty batch. It gets one sample of weight 0.
    - `group` is the data-parallel process group, where that is not the whole world.
    - `pin_memory` pins the tensors of each batch, if there is a GPU.
    - `check` stops the job if the ranks differ in their data, stages, seeds or settings.

    All ranks deliver the same number of batches. On a stream, one that has run dry delivers empty
    ones until all have, so all ranks must iterate together.
    """

    batch_sampler = None  # Frameworks look for a sampler here, and then at `sampler`.

    def __init__(
        self,
        pipeline: Pipeline[T],
        *,
        accumulate: int = 1,
        count: Count | None = None,
        fill: bool = False,
        group: Any = None,
        pin_memory: bool = False,
        check: bool = True,
    ) -> None:
        if not isinstance(pipeline, Pipeline):
            raise Error(
                f"a Loader needs a pipeline, not a {type(pipeline).__name__}; start one with"
                " source(samples) | RankShard() | Batch(size)"
            )
        pipeline._traits.require_sharded()
        if not pipeline._traits.batched:
            raise Error("a Loader delivers batches. Add Batch(size) to the pipeline.")
        self.pipeline = pipeline
        self.accumulate: int = _native.at_least(1, "the batches to accumulate", accumulate)
        self.fill, self.group, self.pin_memory = fill, group, pin_memory
        counter_for(count)  # This checks it.
        self.count, self.check, self._site = count, check, call_site()
        self._tables = _native.TableReader()
        self._told_own_length = False  # Whether `len` has last given it, with no host's say.
        self._move_to(Position(), 0)
        self._forget_pass()

    def _move_to(self, position: Position, step: int) -> None:
        self._position, self._step = position, step
        self._start: tuple[Position, int] | None = position, step  # Of the next pass, if chosen.
        self._recent: deque[Step] = deque(maxlen=self.accumulate + 2)
        self._observed: Callable[[], dict[str, str]] = dict  # What a pass adds to the identity.
        self._current: Step | None = None  # The one in training, where the loop may read ahead.
        self._resumed_within: int | None = None  # The framework's epoch that a state was saved in.

    def _start_of(self, epoch: int) -> Position:
        """It keeps how far the sources of a named Mix have got."""
        parts = self._position._identity.items()
        kept = {name: text for name, text in parts if name.startswith(("progress", "source "))}
        return Position(epoch)._with_identity(kept)

    def _forget_pass(self) -> None:
        self._counts: list[int] = []  # This rank's samples in each batch.
        self._own_skips: list[int] = []
        self._first = self._samples = self._skipped = 0
        self._seconds = self._waited = 0.0
        self._has_weighed = False
        self._stand_in: Loader | None = None  # The copy that a framework reads in its place.

    @property
    def epoch(self) -> int:
        """The epoch that is under way, or else the one that comes next."""
        return self._position.epoch

    @property
    def sampler(self) -> Self:
        """Itself, for the frameworks that call `loader.sampler.set_epoch`."""
        return self

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch of the next pass. A state that was loaded for that epoch is kept."""
        if epoch == self._resumed_within:  # A loader that is cycled has more epochs than its run.
            return
        if epoch != self.epoch:
            self._move_to(self._start_of(epoch), 0)
        elif self._start is None:  # Lightning may call it on a pass that it goes on with.
            self._start = self._start_of(epoch), 0

    def __len__(self) -> int:
        """The steps of a whole epoch, also after a resume. A stream has no length."""
        hosts.refuse_stock_trainer(sys._getframe(1))
        if not self.pipeline.indexed:
            raise TypeError("a stream has no length")
        if host := hosts.host_of(self):
            return host.length(self)
        others = (host.length_of_another(self) for host in hosts.Host.active)
        length = next((length for length in others if length is not None), None)
        self._told_own_length = length is None
        return self._length() if length is None else length

    def _length(self, epoch: int | None = None) -> int:
        plan, position = self.pipeline._plan_for(self.group), self._position
        epoch = self.epoch if epoch is None else epoch
        # An epoch keeps the lanes that it began with, and the rows of Pack may depend on those.
        known = position.consumed > 0 and position._samples >= 0 and epoch == self.epoch
        if position.consumed == position._samples and "progress" in position._identity:
            known = False  # That epoch is over, and its Mix may have changed since.
        return plan.steps_in(position._samples if known else self.pipeline._samples(plan, epoch))

    def _steps_left(self, position: Position, step: int) -> int:
        """In the epoch of an indexed position that has been reached in so many steps."""
        if position._samples < 0:
            return self._length() - step
        plan = self.pipeline._plan_for(self.group)
        return min(plan.steps_in(position._samples - position.consumed), plan.max_steps - step)

    def _is_at_end(self) -> bool:
        return self.pipeline.indexed and self._steps_left(self._position, self._step) <= 0

    def __repr__(self) -> str:
        defaults = Loader.__init__.__kwdefaults__ or {}
        options = {name: getattr(self, name) for name in defaults}
        given = {name: value for name, value in options.items() if value != defaults[name]}
        return call_text(Loader, [self.pipeline], given)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, _index: object) -> NoReturn:
        raise Error(WRAPPED)

    def __getattr__(self, name: str) -> NoReturn:
        if name == "dataset" and called_from("accelerate.data_loader"):
            raise Error(
                "Accelerate cannot rebuild a Loader. To skip batches, call skip_first_batches on"
                " the Accelerator of ddpstream.accelerate, or load_state_dict on the Loader."
            )
        raise AttributeError(f"a Loader has no attribute {name!r}", name=name, obj=self)

    def state_dict(self) -> dict[str, Any]:
        """Where to go on after the batches delivered so far.

        It is the same on all ranks. Except on a stream, it holds on any number of them.
        """
        position, step = self._position, self._step
        if self._current:
            position, step = self._current.position, self._current.number + 1
        position = position._with_identity(position._identity | self._observed())
        return {"position": position.to_string(), "step": step}

    def load_state_dict(self, state: dict[str, Any], strict: bool = True) -> None:
        """Makes the next pass go on from a `state_dict`.

        That pass refuses the state of a pipeline with other data, stages or seeds, unless `strict`
        is false.
        """
        if not {"position", "step"} <= state.keys():
            raise Error(f"a dict of {list(state)} is no Loader's state; give what state_dict gave")
        position = Position.parse(state["position"])
        if position._samples > position.consumed and mix_has_changed(
            position, self.pipeline._node.describe
        ):
            samples = self.pipeline._samples(self.pipeline._plan_for(self.group), position.epoch)
            position._samples = samples if samples > position.consumed else position._samples
        self._move_to(position if strict else position.unchecked(), state["step"])

    def __iter__(self) -> Iterator[T]:
        if dataloader_worker() or called_from("accelerate.data_loader"):
            raise Error(WRAPPED)
        return self._batches()

    def _batches(self) -> Iterator[Any]:
        if host := hosts.host_of(self):
            host.begin(self)
        else:
            hosts.refuse_stock_accelerator()
        self._move_to(*self._start or (self._start_of(self.epoch + 1), 0))
        began = asked = perf_counter()
        reader = Reader(self)
        self._forget_pass()
        self._start, self._first, self._own_skips = None, self._position.consumed, reader.own_skips
        pins = self.pin_memory and importlib.import_module("torch").cuda.is_available()
        recent, hooks, is_watched, is_complete = self._recent, ExitStack(), False, False
        try:
            for batch, step in reader:
                if pins:
                    batch = map_tensors(batch, lambda t: t.pin_memory() if t.is_cpu else t)
                if recent is not self._recent:
                    raise Error(
                        "this pass has been given up, by set_epoch or by a later pass"
                        "; read one pass at a time"
                    )
                self._position, self._step, self._start = step.position, step.number + 1, None
                self._observed, self._samples = reader.observed(), reader.samples
                self._skipped = reader.skipped
                recent.append(step)
                self._counts.append(step.count)
                if host:
                    batch = host.deliver(self, batch, step)
                if not (step.count or is_watched or (host and host.reads_ahead)):
                    watch_empty_batch(hooks, self.fill, lambda: self._has_weighed)
                    is_watched = True
                now = perf_counter()
                self._seconds, self._waited = now - began, self._waited + now - asked
                yield batch
                asked = perf_counter()
                if is_watched and step.ends_step:
                    hooks.close()
                    is_watched = False
                if not (host and host.reads_ahead):
                    self._current = None
            self._skipped, is_complete, last = reader.skipped, True, reader.epoch.position()
        finally:
            hooks.close()
            reader.epoch.close()
            if host:
                host.end(self, is_complete)
        if recent is self._recent:
            current, self._position = self._current, last
            self._move_to(self._start_of(self.epoch + 1), 0)
            self._recent, self._current = recent, current  # A loop may have yet to weigh these.
            self._observed = reader.epoch._steps.description.identity().copy

    def _find(self, number: int | None) -> Step:
        for step in reversed(self._recent):
            if number in (step.number, None):
                return step
        raise Error("this loader has not just delivered such a batch; weigh each as it comes")

    def weigh(self, loss: Loss, step: int | None = None) -> Loss:
        """Scales a batch's mean loss, so that the ranks take the step of one process.

        It allows for the usual averaging: DDP's over the ranks, and your or your framework's
        division by `accumulate`. An empty or filled batch gets 0, and must still run backward.
        Where a table's samples differ in weight, give it `batch.mean(losses)`, on all ranks.

        The batch is the latest one, unless `step` gives its number, for a loop that reads ahead.
        Lightning, and this package's Accelerator and Trainer, weigh a loss that you have not.
        """
        host = hosts.host_of(self)
        if host and host.reads_ahead and self._current:
            found = self._current
        elif step is None and len(self._recent) > 1 and not self._has_weighed:
            raise Error(
                "the loop has read ahead, or skipped a batch; give weigh the batch's number, or"
                " resume with load_state_dict or skip_first_batches"
            )
        else:
            found = self._find(step)
            self._current = found if found is not self._recent[-1] else None
        self._has_weighed = found.is_weighed = True
        weight = found.weight()
        value: Any = loss
        weighted: Loss = (value.nan_to_num() if is_tensor(value) and not weight else value) * weight
        return weighted

    @property
    def ends_step(self) -> bool:
        """Whether the optimizer steps after the latest batch, which it also does after the last."""
        return (self._current or self._find(None)).ends_step

    def gather(self, outputs: Sequence[Any]) -> Any:
        """Joins what all ranks have made of their batches, with every sample once.

        `outputs` has a tensor, an array or a list for each batch of the latest pass, with an entry
        for each sample. All ranks must call it. The result is in the epoch's order, unless a
        stream's samples are added, dropped or moved after RankShard.
        """
        # Lightning reads a stream one batch ahead, also where it stops early.
        if not 0 <= len(self._counts) - len(outputs) <= (not self.pipeline.indexed):
            raise Error(
                f"there are {len(outputs)} outputs for {len(self._counts)} batches;"
                " give one for each"
            )
        pairs = list(zip(outputs, self._counts, strict=False))
        for part, count in pairs:
            if not (is_array(part) or isinstance(part, list)):
                raise Error(f"a {type(part).__name__} cannot be gathered; gather each of its parts")
            if count and (getattr(part, "ndim", 1) == 0 or len(part) != count):
                raise Error(f"a batch of {count} samples needs an output with as many entries")
        own = [part.detach().cpu() if is_tensor(part) else part for part, count in pairs if count]
        parts = [(joined := _joined(own), self._own_skips)]
        plan = self.pipeline._plan_for(self.group)
        if plan.world > 1:
            if not distributed() or distributed().get_world_size(self.group) != plan.world:
                raise Error(f"gathering needs a process group of this loader's {plan.world} ranks")
            sent = as_signed(joined), getattr(joined, "dtype", None), self._own_skips
            found = gather_from_ranks(sent, self.group)
            parts = [
                (one.view(kind) if is_tensor(one) else one, skips) for one, kind, skips in found
            ]
        return self._in_order(
            [part for part, _ in parts], self._first, [skips for _, skips in parts]
        )

    def _in_order(self, parts: list[Any], first: int, skipped: Sequence[list[int]] = ()) -> Any:
        """Joins what each rank has of the samples from position `first` on."""
        whole, plan = _joined(parts), self.pipeline._plan_for(self.group)
        if plan.contiguous:
            return whole
        first = first if self.pipeline.indexed else 0  # A stream's position counts steps.
        pairs = zip_longest(parts, skipped, fillvalue=list[int]())
        turns = (
            np.setdiff1d(np.arange(len(part) + len(gaps)), gaps)[: len(part)] * plan.world
            for part, gaps in pairs
        )
        places = [turn + (rank - first) % plan.world for rank, turn in enumerate(turns)]
        order = np.argsort(np.concatenate(places))
        return whole[order] if is_array(whole) else [whole[i] for i in order]

    def report(self) -> Report:
        """The rate of the latest pass, and how much of it was spent waiting for batches."""
        if self._stand_in:
            return self._stand_in.report()
        seconds = self._seconds or float("inf")
        return Report(self._samples, self._samples / seconds, self._waited / seconds, self._skipped)


def _joined(parts: list[Any]) -> Any:
    parts = [part for part in parts if len(part)]
    if parts and is_tensor(parts[0]):
        return sys.modules["torch"].cat(parts)
    return np.concatenate(parts) if parts and is_array(parts[0]) else list(chain(*parts))
