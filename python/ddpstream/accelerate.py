"""An `Accelerator` that prepares `Loader`s. It imports Accelerate, 1.1 or later."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import accelerate
import torch
from accelerate.utils import DistributedType, recursively_apply, send_to_device

from ._batches.trees import is_tensor, map_tensors
from ._native import Error, Position
from ._ranks import gather_from_ranks
from ._runtime.hosts import Host, data_parallel_group, require_version
from ._runtime.loader import Loader
from ._runtime.weights import Step

__all__ = ["Accelerator"]

require_version("accelerate", accelerate.__version__)

_STATES = "ddpstream_loaders.json"  # In the folder of `save_state`.


class Accelerator(accelerate.Accelerator):
    """Accelerate's own, which also takes a `Loader` wherever it takes a DataLoader.

    Gradients, schedulers, `accumulate`, `gather_for_metrics` and `load_state` are then those of one
    process, also where the ranks' batches differ in size.
    """

    step: int
    sync_gradients: bool

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._loaders = _Loaders(self)
        self.register_save_state_pre_hook(lambda _models, _weights, to: self._loaders.save(to))
        self.register_load_state_pre_hook(lambda _models, folder: self._loaders.load(folder))

    def prepare(self, *args: Any, device_placement: Any = None) -> Any:
        for place, loader in enumerate(args):
            if isinstance(loader, Loader):
                self.prepare_data_loader(loader, device_placement and device_placement[place])
        return super().prepare(*args, device_placement=device_placement)  # It leaves those alone.

    def prepare_data_loader(
        self, data_loader: Any, device_placement: bool | None = None, *args: Any, **kwargs: Any
    ) -> Any:
        if not isinstance(data_loader, Loader):
            return super().prepare_data_loader(data_loader, device_placement, *args, **kwargs)
        moves = self.device_placement if device_placement is None else device_placement
        self._loaders.add(data_loader, moves)
        if self.distributed_type == DistributedType.DEEPSPEED:  # It would ask a DataLoader.
            config, key = (
                self.state.deepspeed_plugin.deepspeed_config,
                "train_micro_batch_size_per_gpu",
            )
            if config.get(key) == "auto":
                plan = data_loader.pipeline._plan_for(data_loader.group)
                config[key] = max(1, plan.global_batch() // plan.world)
        return data_loader

    @contextmanager
    def accumulate(self, *models: Any) -> Iterator[None]:
        if current := self._loaders.current():  # Accelerate syncs when its count comes round.
            self.step = self.gradient_accumulation_steps - 1 if current[1].ends_step else 0
        with super().accumulate(*models):
            yield

    def backward(self, loss: Any, **kwargs: Any) -> None:
        if current := self._loaders.current():
            loader, step = current
            if not step.is_weighed:
                loss = loader.weigh(loss)
                step.is_weighed = False  # A batch may have several losses.
            if self.distributed_type == DistributedType.DEEPSPEED:  # Its backward also steps.
                self.sync_gradients = step.ends_step
        super().backward(loss, **kwargs)

    def gather(self, tensor: Any) -> Any:
        if not self._loaders.may_be_uneven():
            return super().gather(tensor)
        return recursively_apply(
            lambda own: torch.cat(self._parts(own)), tensor, error_on_other_type=True
        )

    def _parts(self, tensor: Any) -> list[Any]:
        """Each rank's, whatever their lengths."""
        tensor = tensor.reshape(1) if tensor.ndim == 0 else tensor
        sizes = super().gather(torch.tensor([len(tensor)], device=self.device)).tolist()
        padding = tensor.new_zeros(max(*sizes, 1) - len(tensor), *tensor.shape[1:])
        parts = super().gather(torch.cat([tensor, padding])).chunk(len(sizes))
        return [part[:size] for part, size in zip(parts, sizes, strict=True)]

    def gather_for_metrics(self, input_data: Any, use_gather_object: bool = False) -> Any:
        current = self._loaders.current()
        if not (current and self._loaders.may_be_uneven()):
            return super().gather_for_metrics(input_data, use_gather_object)
        loader, step = current
        counts = super().gather(torch.tensor([step.count], device=self.device)).tolist()
        replica_size = len(counts) // loader.pipeline._plan_for(loader.group).world

        first, skipped = step.position.consumed - sum(counts[::replica_size]), []
        if loader.pipeline.indexed and loader.pipeline._plan_for(loader.group).skips:
            skipped = gather_from_ranks(step.skipped, None)[::replica_size]
            first -= sum(map(len, skipped))

        def joined(parts: list[Any]) -> Any:
            pairs = list(zip(parts, counts, strict=True))[::replica_size]
            parts = [_trimmed(part, count, max(counts)) for part, count in pairs]
            if any(counts) and [*map(len, parts)] == counts[::replica_size]:
                return loader._in_order(parts, first, skipped)
            return torch.cat(parts) if is_tensor(parts[0]) else [x for part in parts for x in part]

        if not use_gather_object and _has_only_tensors(input_data):
            return map_tensors(input_data, lambda own: joined(self._parts(own)))
        return joined(gather_from_ranks(list(input_data), None))

    def skip_first_batches(self, dataloader: Any, num_batches: int = 0) -> Any:
        if not isinstance(dataloader, Loader):
            return super().skip_first_batches(dataloader, num_batches)
        self._loaders.skip(dataloader, num_batches)
        return dataloader


def _has_only_tensors(data: Any) -> bool:
    try:
        recursively_apply(lambda tensor: tensor, data, error_on_other_type=True)
    except TypeError:
        return False
    return bool(is_tensor(data) or len(data))  # An empty list is an empty batch's objects.


def _trimmed(part: Any, count: int, longest: int) -> Any:
    """Without a filler's entries, or the surplus of `loss.repeat(batch_size)` in a short batch."""
    is_repeated = is_tensor(part) and len(part) >= longest and bool((part == part[:1]).all())
    return part[:count] if not count or (is_repeated and part.is_floating_point()) else part


class _Loaders(Host[Loader]):
    """Those that one Accelerator has prepared."""

    def __init__(self, accelerator: Accelerator) -> None:
        self.accelerator = accelerator
        self._moves: dict[Loader, bool] = {}  # Whether each one's batches go to the device.
        self._open: list[Loader] = []
        self._trained: set[Loader] = set()
        self._restored: dict[Loader, dict[str, Any]] = {}  # Until their next pass ends.
        Host.accelerate_is_ours = True
        Host.active.add(self)

    def add(self, loader: Loader, moves: bool) -> None:
        accelerator, is_new = self.accelerator, loader not in self._moves
        if is_new and loader._told_own_length and self._ranks() > 1:
            raise Error(
                "len(loader) has given one rank's batches, so a schedule made from it would end"
                " early; make the Accelerator first, and ask before you read from the loader"
            )
        self._moves[loader] = moves
        config = getattr(accelerator, "parallelism_config", None)
        if loader.group is None and config:
            loader.group = data_parallel_group(config.non_data_parallel_size)

    def _ranks(self) -> int:
        """How often a prepared scheduler steps for each step of the optimizer."""
        return 1 if self.accelerator.split_batches else int(self.accelerator.num_processes)

    def drives(self, loader: Loader) -> bool:
        return loader in self._moves

    def length_of_another(self, loader: Loader) -> int | None:
        if loader._counts or loader.pipeline._shard:  # It is not going to be prepared.
            return None
        return loader._length() * self._ranks()

    def current(self) -> tuple[Loader, Step] | None:
        """The batch of the innermost loop, unless a DataLoader or a second Loader is open too."""
        if not self._open or self.accelerator.gradient_state.in_dataloader:
            return None
        loader = self._open[-1]
        if not loader._recent or (len(self._open) > 1 and torch.is_grad_enabled()):
            return None
        return loader, loader._recent[-1]

    def may_be_uneven(self) -> bool:
        in_dataloader = self.accelerator.gradient_state.in_dataloader
        return bool(self._moves) and self.accelerator.num_processes > 1 and not in_dataloader

    def begin(self, loader: Loader) -> None:
        accumulate = self.accelerator.gradient_accumulation_steps
        loader.accumulate = accumulate if accumulate > 1 else loader.accumulate
        self._open = [*(one for one in self._open if one is not loader), loader]

    def deliver(self, loader: Loader, batch: Any, step: Step) -> Any:
        return send_to_device(batch, self.accelerator.device) if self._moves[loader] else batch

    def end(self, loader: Loader, is_complete: bool) -> None:
        self._open = [one for one in self._open if one is not loader]
        restored = self._restored.pop(loader, None)
        if loader._has_weighed:
            self._trained.add(loader)
        elif restored and restored["step"] and is_complete and loader._counts:
            raise Error(
                "load_state has resumed this loader within its epoch, and the loop has skipped all"
                " the rest too; leave out the skipping, or use skip_first_batches"
            )

    def save(self, folder: str) -> None:
        """A loader that has only validated starts afresh."""
        states = [
            loader.state_dict() if loader._has_weighed or loader in self._trained else None
            for loader in self._moves
        ]
        own = self.accelerator
        each_node = own.project_configuration.save_on_each_node
        if states and (own.is_local_main_process if each_node else own.is_main_process):
            Path(folder, _STATES).write_text(json.dumps(states))

    def load(self, folder: str) -> None:
        path = Path(folder, _STATES)
        states = json.loads(path.read_text()) if path.exists() else []
        for loader, state in zip(self._moves, states, strict=False):
            if state:
                loader.load_state_dict(state)
                self._restored[loader] = state
                if loader._is_at_end():
                    loader.set_epoch(loader.epoch + 1)  # As a script that counts its steps does.

    def skip(self, loader: Loader, batches: int) -> None:
        state = self._restored.get(loader)
        if state and batches and batches == state["step"]:
            loader.load_state_dict(state)
        elif state and loader._step:
            # Only reading on shows that a stream was saved at its end, and the next epoch is due.
            if not (batches or loader.pipeline.indexed or any(True for _ in loader)):
                return
            raise Error(
                f"load_state has resumed this loader after {state['step']} batches, not {batches};"
                " leave out skip_first_batches"
            )
        elif batches:
            if not loader.pipeline.indexed:
                raise Error("a stream cannot skip batches; resume it with load_state")
            epoch = (loader._start or (Position(loader.epoch + 1),))[0].epoch
            position = loader.pipeline._position_of(epoch, batches, loader.group)
            loader.load_state_dict({"position": position.to_string(), "step": batches})
