"""Cuts a table's windows on the device. It follows tensor/cut_on_device.hpp."""

import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from .. import _native
from .._batches.columns import batch_of
from .._batches.trees import map_arrays
from .._batches.windows import WindowBatch
from .._native import Error
from .._pipeline.pipeline import Pipeline
from .collation import Collation, Moments, Normalization, Normalize, ToDevice, ToTensor

if TYPE_CHECKING:
    from torch import Tensor  # noqa: F401


class CutOnDevice(Collation["Tensor", None]):
    """Stands for `ToTensor | Normalize | ToDevice` on a table's windows.

    It sends each block once, into `memory` bytes of the device, and cuts the windows from it there.
    A batch is for the CUDA stream on which it was fetched. It has not yet run on a GPU.
    """

    _moments = None  # C++ gives it only the windows, and collates nothing.

    def __init__(
        self, device: Any, *, memory: int = 256 << 20, normalization: Normalization | None = None
    ) -> None:
        self._arguments = device, memory, normalization
        self._device: Any = None  # Plain "cuda" is the GPU that is current at the first batch.
        self._stream: Any = None
        self._normalize = Normalize(normalization or Normalization())
        self._cache = _native.DeviceBlockCache(memory, self._normalize._moments)
        self._held: dict[int, tuple[Any, Any]] = {}  # For each part: all rows, and all windows.
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        device, memory, normalization = self._arguments
        return partial(CutOnDevice, device, memory=memory, normalization=normalization), ()

    def bytes_sent(self) -> int:
        """All that has gone to the device so far."""
        return self._cache.bytes_sent()

    def attach(self, pipeline: Pipeline) -> Pipeline:
        pipeline._traits.require_batches(True)
        if pipeline._tail or not (pipeline._traits.windows and pipeline._traits.native):
            raise Error(
                "CutOnDevice follows Batch on a table's windows, with no Map, Filter or Bucket"
                " ahead of it. For other batches, use ToTensor and ToDevice."
            )
        return pipeline._after_batch(self)

    def _checked(self, description: _native.Description, traits: _native.Traits) -> "CutOnDevice":
        moments = self._normalize._checked(description, traits)._moments
        if len(moments) != len(self._normalize._moments):  # The table has masks, and had none then.
            self._normalize = Normalize(Normalization([*map(Moments._make, moments)]))
            self._cache = _native.DeviceBlockCache(self._arguments[1], moments)
        return self

    def _apply(self, batch: Any, epoch: int, batch_id: int) -> Any:
        """Only for the sample that an empty batch is modelled on."""
        batch = ToTensor()._apply(batch, epoch, batch_id)
        if isinstance(batch, WindowBatch):
            self._normalize._apply(batch, epoch, batch_id)
        return ToDevice(self._device or self._arguments[0])._apply(batch, epoch, batch_id)

    def _wrapper(self) -> Callable[..., Any]:
        return self._cut

    def _cut(self, named: dict[str, Any], origins: Any) -> Any:
        with self._lock:
            self._follow_stream()
            try:
                parts = self._carry_out(*self._cache.plan_for(origins))
            except BaseException:
                self._cache.clear()
                raise
        names = ("x", "y") if len(parts) == 2 else _native.WINDOW_PARTS
        named = map_arrays(named, self._send)
        return batch_of(dict(zip(names, parts, strict=True)) | named, origins)

    def _follow_stream(self) -> None:
        """A block may be overwritten only after the cuts from it, whichever stream those are on."""
        import torch

        self._device = self._device or torch.empty(0, device=self._arguments[0]).device
        if self._device.type == "cuda":
            before, self._stream = self._stream, torch.cuda.current_stream(self._device)
            if before is not None and before != self._stream:
                self._stream.wait_stream(before)

    def _pinned(self, array: Any) -> Any:
        import torch

        tensor = torch.from_numpy(array)
        if self._device.type != "cuda":
            return tensor
        with torch.cuda.device(self._device):  # Or pinning would make a context on the first GPU.
            return tensor.pin_memory()

    def _send(self, array: Any) -> Any:
        return self._pinned(array).to(self._device, non_blocking=True)

    def _write(self, row: int, block: list[Any]) -> None:
        import torch

        for part, shift, count in self._cache.cuts():
            rows = self._pinned(block[part]).flatten(0, 1)
            if part not in self._held:
                shape = self._cache.capacity(), *rows.shape[1:]
                with torch.inference_mode(False):  # Or only that mode could write to it.
                    held = torch.empty(shape, dtype=rows.dtype, device=self._device)
                    self._held[part] = held, held[shift:].unfold(0, count, 1).movedim(-1, 1)
            self._held[part][0][row : row + len(rows)].copy_(rows, non_blocking=True)

    def _carry_out(self, blocks: list[Any], parts: list[Any], rows: Any) -> list[Any]:
        for block in blocks:
            self._write(*block)
        if len(rows) == 0:
            return [self._send(part) for part in parts]
        rows = self._send(rows)
        parts = [
            self._held[i][1].index_select(0, rows) if i in self._held else self._send(part)
            for i, part in enumerate(parts)
        ]
        if self._cache.scales():
            x, *_, y, y_mask, _, center, scale = parts
            y.sub_(center[:, None]).div_(scale[:, None]).masked_fill_(~y_mask, 0)
            for column, label in self._cache.labels_in_x():
                past = x[:, :, column].sub_(center[:, label, None]).div_(scale[:, label, None])
                past.masked_fill_(past.isnan(), 0)
        return parts
