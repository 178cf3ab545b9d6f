"""Runs Python's functions in threads, or in the processes of `torch.utils.data.DataLoader`."""

import gc
import pickle
import random
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any, Protocol

import numpy as np

from .. import _native
from .._native import Error, OpenContext, Plan
from .._ranks import dataloader_worker
from .nodes import Once
from .shard_access import server
from .transport import packed, sendable

Place = tuple[Plan, int, int]  #: A pass's plan, its epoch, and the samples that it begins after.
_PASSES = count()


class Task(Protocol):
    """What a worker does with the tickets of one pass."""

    def __call__(self, ticket: Any, /) -> Any: ...

    def for_pass(self, place: Place, /) -> "Task":
        """A copy with no state, for another pass or thread."""

    def settings(self) -> object:
        """Persistent workers serve another pass of their pipeline if this is equal."""


@dataclass(frozen=True)
class Workers:
    """How to start a pipeline's workers, and those that persist between its passes."""

    init: Callable[[int], object] | None = None
    start_method: str | None = None
    persistent: bool = False
    threads: bool = False
    idle: Once[dict[int | None, tuple[object, Any]]] = field(default_factory=Once, init=False)

    def map(
        self, task: Task, tickets: Iterable[Any], context: OpenContext, worker: int | None = None
    ) -> Iterator[Any]:
        """`task(ticket)` for each ticket in order, from all workers or from that one."""
        plan = context.plan
        place, numbers = (
            (plan, context.epoch, context.consumed),
            range(plan.workers) if worker is None else [worker],
        )
        if self.threads:
            return self._in_threads(task, tickets, place, numbers)
        try:
            import torch
        except ImportError:
            raise Error(
                "WorkerShard runs Python's functions in the processes of torch's DataLoader;"
                " install torch, or give it threads=True"
            ) from None
        # DataLoader would seed the workers of all ranks alike, and draw from the model's generator.
        seed = _native.random_for(
            torch.initial_seed(), context.epoch, plan.rank << 20 | numbers[0]
        )()
        server.start()

        def start(calls: Any, sampler: Iterable[bytes]) -> Any:
            return torch.utils.data.DataLoader(
                calls,
                batch_size=None,
                sampler=sampler,
                num_workers=len(numbers),
                collate_fn=_as_it_is,
                worker_init_fn=partial(_initialise_process, self.init, numbers[0]),
                multiprocessing_context=self.start_method,
                generator=torch.Generator().manual_seed(seed),
                prefetch_factor=plan.queue_capacity(True),
                persistent_workers=self.persistent,
            )

        if not self.persistent:
            return map(pickle.loads, iter(start(Calls(task), map(packed, tickets))))
        idle, settings = self.idle.get(dict, of_table=True), (task.settings(), context.progress)
        earlier, loader = idle.pop(worker, (None, None))
        if earlier != settings:
            loader = start(CallsOfPasses(task), Tickets())
        heading = next(_PASSES), place, seed
        loader.sampler.own = (packed((heading, ticket)) for ticket in tickets)
        return _lent(
            iter(loader), partial(idle.__setitem__, worker, (settings, loader)), loader.sampler
        )

    def _in_threads(
        self, task: Task, tickets: Iterable[Any], place: Place, numbers: Iterable[int]
    ) -> Iterator[Any]:
        with ExitStack() as stack:
            workers: list[Callable[[Any], Future[Any]]] = []
            for number in numbers:
                thread = ThreadPoolExecutor(1)
                stack.callback(thread.shutdown, cancel_futures=True)
                thread.submit(_initialise, self.init, number, 0).result()
                workers.append(partial(thread.submit, partial(_guarded, task.for_pass(place))))
            waiting: deque[Future[Any]] = deque()
            for turn, ticket in enumerate(tickets):
                waiting.append(workers[turn % len(workers)](ticket))
                if len(waiting) > len(workers) * place[0].queue_capacity(True):
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()


class Tickets:
    """A sampler whose tickets each pass replaces."""

    own: Generator[bytes, None, None]

    def __iter__(self) -> Iterator[bytes]:
        return self.own


def _lent(
    results: Iterator[bytes], give_back: Callable[[], None], tickets: Tickets
) -> Iterator[Any]:
    """Workers serve one pass at a time, and no other after an error."""
    with suppress(GeneratorExit):
        yield from map(pickle.loads, results)
    tickets.own.close()
    give_back()


def _guarded(task: Task, ticket: Any) -> Any:
    try:
        return task(ticket)
    except StopIteration as error:  # It would pass for the end of the epoch.
        raise RuntimeError(
            "a function of the pipeline raised StopIteration; catch it there"
        ) from error


@dataclass
class Calls:
    """A task as a DataLoader's dataset."""

    task: Task
    serves_a_rank = True

    def __getitem__(self, ticket: bytes) -> bytes:
        try:
            return packed(self._call(pickle.loads(ticket)))
        except Exception as error:
            if (other := sendable(error)) is error:
                raise
            raise other from error

    def _call(self, ticket: Any) -> Any:
        return _guarded(self.task, ticket)


class CallsOfPasses(Calls):
    """Each ticket says which pass it is of. A new pass is seeded as new workers would be."""

    number = -1

    def _call(self, ticket: Any) -> Any:
        import torch

        (number, place, seed), own = ticket
        if number != self.number:
            self.number, self.task = number, self.task.for_pass(place)
            seed = _native.random_for(seed, 0, dataloader_worker().id)() % 2**32
            random.seed(seed)
            np.random.seed(seed)
            torch.default_generator.manual_seed(seed)
        return super()._call(own)


def _as_it_is(value: Any) -> Any:
    return value


def _initialise(init: Callable[[int], object] | None, first: int, worker: int) -> None:
    if init:
        init(first + worker)


def _initialise_process(init: Callable[[int], object] | None, first: int, worker: int) -> None:
    gc.freeze()  # A forked child must not collect its parent's garbage, such as earlier workers.
    _initialise(init, first, worker)
