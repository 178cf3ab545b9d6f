"""Lightning's callback for `Loader`s. The package registers it, so a script needs no import.

It supports `lightning` and `pytorch_lightning` from 2.5 on, and imports neither by itself.
"""

import importlib
import inspect
import math
import sys
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import cache
from types import MethodType
from typing import Any

from ._lightning_module import STAND_INS, drop_prediction, parameters, pause_metrics
from ._native import Error, Position
from ._runtime.hosts import Host, data_parallel_group, require_version
from ._runtime.loader import Loader
from ._runtime.weights import NEEDS_WEIGH, Step, note_empty_batch

__all__ = ["Callback"]


class Callback:
    """Gives a run with a `Loader` the gradients, logged metrics and resuming of one process.

    It does nothing in a run that has none. Pass it to the Trainer yourself only where the package
    is on the path without being installed.
    """

    _package = ""
    _run: "_Run | None" = None

    def __new__(cls) -> "Callback":
        package = "lightning.pytorch" if "lightning" in sys.modules else "pytorch_lightning"
        kind: type[Callback] = cls if cls._package else _callback_class(package)
        return object.__new__(kind)

    def __reduce__(self) -> tuple[Any, ...]:
        return _callback_for, (self._package,)

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if next(one for one in trainer.callbacks if isinstance(one, Callback)) is self:
            self._run = _Run(trainer, self._package)

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if self._run:
            self._run.close()
        self._run = None

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        # The loaders keep their place, for a checkpoint that another callback may save now.
        if self._run and any(not step.count and not own.fill for own, step in self._run.batch):
            note_empty_batch(exception)
        self.teardown(trainer, pl_module, "")

    def on_load_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: Any) -> None:
        if self._run:
            self._run.checkpoint_epoch = checkpoint.get("epoch")

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if self._run and self._run.checkpoint_epoch is not None:
            self._run.resume()

    def on_train_batch_start(self, trainer: Any, *_: Any) -> None:
        if self._run:
            self._run.start_batch(trainer.train_dataloader, "training_step")

    def on_validation_batch_start(
        self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if self._run:
            self._run.start_batch(trainer.val_dataloaders, "validation_step")

    def on_test_batch_start(
        self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if self._run:
            self._run.start_batch(trainer.test_dataloaders, "test_step")

    def on_predict_batch_start(
        self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if self._run:
            self._run.start_batch(trainer.predict_dataloaders, "predict_step")

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        if self._run:
            self._run.until_batch_end.close()

    on_validation_batch_end = on_test_batch_end = on_predict_batch_end = on_train_batch_end

    def on_before_backward(self, trainer: Any, pl_module: Any, loss: Any) -> None:
        if self._run:
            self._run.weigh(loss)


@cache
def _callback_class(package: str) -> Any:
    base = importlib.import_module(package).Callback
    return type("Callback", (Callback, base), {"_package": package, "__module__": __name__})


def _callback_for(package: str) -> Callback:
    return _callback_class(package)()  # type: ignore[no-any-return]


def for_lightning() -> Callback:
    """The entry point `lightning.pytorch.callbacks_factory`."""
    return _callback_for("lightning.pytorch")


def for_pytorch_lightning() -> Callback:
    """The entry point `pytorch_lightning.callbacks_factory`."""
    return _callback_for("pytorch_lightning")


def _flattened(loaders: Any) -> Iterator[Any]:
    if isinstance(loaders, Mapping | list | tuple):
        for part in loaders.values() if isinstance(loaders, Mapping) else loaders:
            yield from _flattened(part)
    elif loaders is not None:
        yield getattr(loaders, "_loader", loaders)  # That of an audit.


class _Run(Host[Loader]):
    """One call of `fit`, `validate`, `test` or `predict`."""

    reads_ahead = True

    def __init__(self, trainer: Any, package: str) -> None:
        self.trainer, self.package = trainer, package
        self.module = trainer.lightning_module
        self.checkpoint_epoch: int | None = None
        self.batch: list[tuple[Loader, Step]] = []  #: The parts of the one that is under way.
        self._is_combined = False  # Whether it comes from several loaders.
        self._waiting: deque[tuple[Loader, Step]] = deque()  # Those that Lightning has fetched.
        self._is_complete: defaultdict[Loader, bool] = defaultdict(bool)  # Each one's last pass.
        self.until_batch_end = ExitStack()
        self.has_had_empty_batch = False
        Host.active.add(self)

    def close(self) -> None:
        self.until_batch_end.close()
        Host.active.discard(self)
        if self._is_complete:
            for method in STAND_INS:
                vars(self.module).pop(method.__name__, None)

    def drives(self, loader: Loader) -> bool:
        trainer = self.trainer
        given = trainer.val_dataloaders, trainer.test_dataloaders, trainer.predict_dataloaders
        return self._trains_on(loader) or any(loader is one for one in _flattened(given))

    def _trains_on(self, loader: Loader) -> bool:
        return any(loader is one for one in _flattened(self.trainer.train_dataloader))

    def _adopt(self, loader: Loader) -> None:
        if loader in self._is_complete:
            return
        require_version("lightning", sys.modules[self.package].__version__)
        self._is_complete[loader] = False
        for method in STAND_INS:
            setattr(self.module, method.__name__, MethodType(method, self.module))
        sampler = getattr(self.trainer.strategy, "distributed_sampler_kwargs", None)
        if loader.group is None and sampler:
            loader.group = data_parallel_group(self.trainer.world_size // sampler["num_replicas"])

    def length(self, loader: Loader) -> int:
        self._adopt(loader)
        trainer = self.trainer
        if not loader.pipeline._traits.lengths_vary or trainer.state.fn != "fit":
            return loader._length()
        if _is_estimating() and trainer.max_steps < 0:
            _require_equal_epochs(loader, trainer)
        trainer.reload_dataloaders_every_n_epochs = 1  # Only then does it ask in every epoch.
        return loader._length(trainer.fit_loop.epoch_progress.current.processed)

    def begin(self, loader: Loader) -> None:
        self._adopt(loader)
        if not self._is_complete[loader]:  # What was fetched of it will never be used.
            self._waiting = deque(one for one in self._waiting if one[0] is not loader)
        self._is_complete[loader] = False
        if self._trains_on(loader) and self.module.automatic_optimization:
            loader.accumulate = self.trainer.accumulate_grad_batches

    def deliver(self, loader: Loader, batch: Any, step: Step) -> Any:
        if step.number and len(loader._counts) == 1 and loader.pipeline.indexed:
            _require_same_steps(loader, step)
        self._waiting.append((loader, step))
        return batch

    def end(self, loader: Loader, is_complete: bool) -> None:
        self._is_complete[loader] |= is_complete

    def resume(self) -> None:
        """Lightning loads the states only if nothing has asked for the data before, as
        `estimated_stepping_batches` does, and it fetches from a stream before it sets the epoch."""
        loop = self.trainer.fit_loop
        loaders = [
            one for one in _flattened(self.trainer.train_dataloader) if isinstance(one, Loader)
        ]
        if not loaders:
            return
        loop._load_combined_loader_states()
        epoch = loop.epoch_progress.current.processed
        # After a whole epoch it loads none, but a named Mix must know how far its sources have got.
        states = [state for state in loop._combined_loader_states_to_load if "position" in state]
        for loader, state in zip(loaders, states, strict=False):
            if "progress" in (position := Position.parse(state["position"]))._identity:
                loader._position = position
                loader._move_to(loader._start_of(epoch), 0)
        if loop.restarting and epoch != self.checkpoint_epoch:
            _begin_epoch_afresh(loop)
        for loader in loaders:
            if loop.restarting:
                loader._resumed_within = epoch
            elif loader.epoch != epoch or loader._step > (not loader.pipeline.indexed):
                loader._move_to(loader._start_of(epoch), 0)
        if any(loader._start and not loader.pipeline.indexed for loader in loaders):
            iter(loop._data_fetcher)

    def start_batch(self, loaders: Any, hook: str) -> None:
        """Finds the steps that the batch is made of: the oldest of those that have been fetched."""
        self.batch = []
        self.until_batch_end.close()
        if not self._waiting or "dataloader_iter" in parameters(getattr(type(self.module), hook)):
            return
        own = list(_flattened(loaders))
        for entry in list(self._waiting):
            loader, step = entry
            if any(loader is one for one in own):
                own = [one for one in own if one is not loader and hook == "training_step"]
                self._waiting.remove(entry)
                self.batch.append(entry)
                loader._current = step
        self._is_combined = hook == "training_step" and len(list(_flattened(loaders))) > 1
        if self.batch and not (self._is_combined or self.batch[0][1].count):
            self.has_had_empty_batch = True
            pause_metrics(self.module, self.until_batch_end)
            if hook == "predict_step" and self.batch[0][0].fill:
                drop_prediction(self.module, self.until_batch_end)

    def weigh(self, loss: Any) -> None:
        if not self.trainer.training or any(step.is_weighed for _, step in self.batch):
            return
        if not self._is_combined and self.batch:
            weight = self.batch[0][1].weight()
            loss.register_hook(lambda gradient: gradient * weight)
        elif any(not step.count for _, step in self.batch):
            raise Error(f"{NEEDS_WEIGH}, for the part that comes from each of the loaders")


def _begin_epoch_afresh(loop: Any) -> None:
    """After a checkpoint at the end of an epoch, Lightning may go on counting that epoch's batches,
    and so would cut the next one short. It does with `max_steps`, and if the length changes."""
    batches = loop.epoch_loop
    if batches.restarted_on_train_batch_end:
        batches.batch_progress.increment_completed()
        batches._batches_that_stepped += 1
    for progress in (loop.epoch_progress.current, loop.epoch_progress.total):
        progress.completed = progress.processed
    loop._restarting = batches.restarting = False
    loop.reset_restart_stage()
    batches.reset_restart_stage()


def _is_estimating() -> bool:
    return any(frame.function == "estimated_stepping_batches" for frame in inspect.stack(0))


def _require_equal_epochs(loader: Loader, trainer: Any) -> None:
    epochs, accumulate = range(max(trainer.max_epochs, 1)), trainer.accumulate_grad_batches
    steps = [math.ceil(loader._length(epoch) / accumulate) for epoch in epochs]
    if len(set(steps)) > 1:
        raise Error(
            "this loader's epochs differ in length, so estimated_stepping_batches would be wrong."
            f" They have {sum(steps)} steps in all: give the scheduler that number."
        )


def _require_same_steps(loader: Loader, first: Step) -> None:
    """Lightning ends an epoch by its count of batches."""
    done = first.number + 1
    if done + loader._steps_left(first.position, done) != loader._length():
        raise Error(
            "this checkpoint's epoch began with another global batch, so Lightning would end it at"
            " the wrong step. Restore that batch, as Batch(global_size=...) does on any ranks."
        )
