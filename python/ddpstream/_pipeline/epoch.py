"""One rank's pass over a pipeline."""

import atexit
import os
import weakref
from typing import Generic, Self

from .. import _native
from .._checks.observations import Observations
from .._native import Error, Plan, Position
from .._ranks import dataloader_worker
from .._types import T
from .chain import Chain
from .steps import Steps, unwrapped
from .workers import Calls


class Epoch(Generic[T]):
    """One rank's pass over a pipeline: an iterator over its steps.

    Its workers stop when it is closed or dropped.
    """

    def __init__(
        self,
        chain: Chain,
        start: Position,
        plan: Plan,
        fill: bool = False,
        observations: Observations | None = None,
        tables: _native.TableReader | None = None,
    ) -> None:
        worker = dataloader_worker()
        if worker and worker.num_workers > 1 and not isinstance(worker.dataset, Calls):
            raise Error(
                "every worker of this DataLoader would deliver the same samples. Use"
                " Loader(pipeline) in place of the DataLoader, and WorkerShard for its workers."
            )
        self._steps = Steps(chain, fill, observations, tables)
        self._opened: _native.Epoch | None = self._steps.native().resume(plan, start)
        self._plan, self._process, self._ended = plan, os.getpid(), False
        self._weight: float | None = None  # The latest batch's, if its samples may differ in that.
        _OPEN.add(self)

    def __iter__(self) -> Self:
        return self

    def __repr__(self) -> str:
        if self._opened is None:
            return "<Epoch, closed>"
        place = f"{self.position().epoch} of rank {self._plan.rank} of {self._plan.world}"
        return f"<Epoch {place}, after {self.steps()} step{'s' * (self.steps() != 1)}>"

    def __next__(self) -> T:
        if self._ended:
            raise StopIteration
        if self._process != os.getpid():
            raise Error("this epoch was opened before a fork; open another in this process")
        try:
            step = self._open().next(self)
            if self._steps.wrap and step is not self:
                try:
                    step = self._steps.finish(*step)
                except BaseException:
                    self._open().fail()
                    raise
        except StopIteration as error:  # It would pass for the end of the epoch.
            raise RuntimeError(
                "a function of the pipeline raised StopIteration; catch it there"
            ) from error
        if step is self:
            self._ended = True
            raise StopIteration
        batch, self._weight = unwrapped(step)
        return batch  # type: ignore[no-any-return]

    def position(self) -> Position:
        """Where to resume so as to go on after the step that was seen last."""
        return self._open().position()

    def steps(self) -> int:
        """The steps that this rank has seen since the position that it began at."""
        return self._open().steps()

    def samples(self) -> int:
        """The samples in those steps."""
        return self._open().samples()

    def dropped(self) -> int:
        """This rank's samples that `drop_last` leaves out. A stream knows them at its end."""
        return self._open().dropped()

    def skipped(self) -> int:
        """The samples that a `Map` has skipped in those steps. A stream counts those read ahead."""
        return self._open().skipped()

    def total_steps(self) -> int:
        """What `steps()` will be at the end, on an indexed pipeline."""
        return self._open().totals()[0]

    def total_samples(self) -> int:
        """What `samples()` will be at the end, on an indexed pipeline that skips none."""
        return self._open().totals()[1]

    def close(self) -> None:
        """Stops the workers. The batches that it has given stay valid."""
        self._opened = None

    def _open(self) -> _native.Epoch:
        if self._opened is None:
            raise Error("this epoch has been closed; call epoch(e) on the pipeline for another")
        return self._opened


_OPEN: weakref.WeakSet[Epoch] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """No thread may be reading from S3 when that shuts down."""
    for epoch in list(_OPEN):
        epoch.close()
