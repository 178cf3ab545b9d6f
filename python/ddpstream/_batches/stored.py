"""How Materialize stores the types that Parquet lacks: as a struct whose `__type__` names them."""

import importlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._native import Error
from .rows import Row
from .tokens import Document
from .trees import is_tensor

_TYPE = "__type__"


def tagged(value: Any) -> dict[str, Any]:
    """A mapping other than a `Row` comes back as a dict."""
    if isinstance(value, Mapping) and _TYPE not in value:
        return {_TYPE: "Row", **value} if isinstance(value, Row) else dict(value)
    if type(value) is tuple:
        return {_TYPE: "tuple", **{str(i): part for i, part in enumerate(value)}}
    if is_tensor(value) and type(value).__name__ == "Tensor" and value.is_cpu:
        torch = importlib.import_module("torch")
        data = value.detach().contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()
        return _array("tensor", str(value.dtype).removeprefix("torch."), value.shape, data)
    is_numpy = type(value) in (np.ndarray, Document) or isinstance(value, np.generic)
    if is_numpy and value.dtype.kind in "biufcmMSU" and value.dtype.itemsize:
        kind = "scalar" if isinstance(value, np.generic) else type(value).__name__
        return _array(kind, value.dtype.str, value.shape, value.tobytes())
    raise Error(
        f"Materialize cannot store this {type(value).__name__}, as it would not come back as it is."
        " Map the samples to 64-bit numbers, text, bytes, arrays or CPU tensors, and lists, tuples"
        f" or dicts of those, with no key {_TYPE}."
    )


def _array(kind: str, dtype: str, shape: tuple[int, ...], data: bytes) -> dict[str, Any]:
    return {_TYPE: kind, "dtype": dtype, "shape": list(shape), "data": data}


def untagged(fields: dict[str, Any]) -> Any:
    kind, rest = fields[_TYPE], {name: part for name, part in fields.items() if name != _TYPE}
    if kind in ("Row", "tuple"):
        return Row(rest) if kind == "Row" else tuple(rest.values())
    if kind == "tensor":
        torch = importlib.import_module("torch")
        tensor = torch.empty(rest["shape"], dtype=getattr(torch, rest["dtype"]))
        tensor.reshape(-1).view(torch.uint8).numpy()[:] = np.frombuffer(rest["data"], np.uint8)
        return tensor
    if kind in ("scalar", "ndarray", "Document"):
        array = np.frombuffer(bytearray(rest["data"]), rest["dtype"]).reshape(rest["shape"])
        return array[()] if kind == "scalar" else Document(array) if kind == "Document" else array
    return fields
