"""Pickles what travels between a rank and its workers.

DataLoader's queues pickle in a background thread, which only prints an error, and the other side
then waits for ever. So they are given bytes.
"""

import io
import pickle
from multiprocessing.reduction import ForkingPickler
from typing import Any

from .._batches.trees import as_signed, is_tensor
from .._native import Error

_SMALL = 1 << 16  # The bytes of a tensor that is quicker to copy than to share.
_MOST_SHARED = 32  # The tensors in one message. Each takes a file descriptor.


class _Pickler(pickle.Pickler):
    shared = 0

    def reducer_override(self, obj: Any) -> Any:
        if not is_tensor(obj) or str(obj.layout) != "torch.strided" or obj.is_nested:
            return NotImplemented
        if (signed := as_signed(obj)) is not obj:
            return _viewed, (signed, obj.dtype)
        if obj.untyped_storage().nbytes() > obj.nbytes:  # A view would take its whole base along.
            obj = obj.clone()
        if obj.nbytes > _SMALL and self.shared < _MOST_SHARED:
            self.shared += 1
            return pickle.loads, (bytes(ForkingPickler.dumps(obj)),)
        return _by_value(obj)


def _viewed(tensor: Any, dtype: Any) -> Any:
    return tensor.view(dtype)


def _by_value(tensor: Any) -> Any:
    import torch

    in_numpy = tensor.dtype in (torch.float32, torch.float64, torch.int64, torch.int32, torch.bool)
    if in_numpy and type(tensor) is torch.Tensor and tensor.is_cpu and not tensor.requires_grad:
        return torch.from_numpy, (tensor.numpy(force=True),)  # Torch's own way is far slower.
    return tensor.__reduce_ex__(pickle.HIGHEST_PROTOCOL)


def packed(value: Any) -> bytes:
    file = io.BytesIO()
    try:
        _Pickler(file, pickle.HIGHEST_PROTOCOL).dump(value)
    except Exception as error:
        raise Error(
            f"a sample or a batch cannot be sent between a rank and its worker ({error}). It must"
            " be possible to pickle it, and large tensors need room in /dev/shm, which Docker's"
            " --shm-size sets. Without WorkerShard, nothing is sent."
        ) from error
    return file.getvalue()


def sendable(error: Exception) -> Exception:
    """DataLoader sends an exception as its class and its text, and a local class cannot be sent."""
    try:
        pickle.dumps(type(error))
    except (pickle.PicklingError, AttributeError):
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error
