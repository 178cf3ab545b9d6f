"""Groups, windows and their batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from typing import Any, Generic, NamedTuple, Self

import numpy as np

from .. import _native
from .._native import Error
from .._types import A, T


@dataclass
class Group(Generic[T]):
    """All the rows with one key, in order of time. `T` is the type of its windows."""

    rows: Any  #: A list of the source's rows. From a table, an array [rows, features].
    key: Any
    times: list[Any]
    labels: Any = None  #: From a table, an array [rows].
    _handle: Any = field(default=None, repr=False, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_handle": None}


@dataclass
class Window:
    """Consecutive rows, and the target rows that hold their label."""

    rows: Any  #: A list of the source's rows. From a table, an array [length, features].
    targets: Any  #: A list of rows. From a table, an array [targets] of labels.
    key: Any = None
    time: Any = None  #: That of the last row.
    target_time: Any = None  #: That of the last target: when the whole label is known.
    _first_target_time: Any = field(default=None, repr=False, compare=False)


def require_no_extra(sample: Any, names: set[str], kind: Any, advice: str) -> None:
    """Collation would lose an attribute that is no field of `kind`."""
    if extra := sorted(names - {part.name for part in fields(kind)}):
        raise Error(
            f"a function has set the attribute {extra[0]!r} of a {type(sample).__name__}, which"
            f" would not reach its batch; {advice}"
        )


class Padded(NamedTuple):
    """Groups or documents, filled up with zeros to the longest in the batch."""

    values: Any  #: [batch, longest, ...]
    lengths: Any  #: [batch]


def pad(rows: Any, counts: Any, fill: int = 0) -> Padded:
    """From the rows of all samples, one after the other, and how many each has."""
    lengths = np.array(counts)
    values = np.full((len(lengths), lengths.max(), *rows.shape[1:]), fill, rows.dtype)
    values[np.arange(lengths.max()) < lengths[:, None]] = rows
    return Padded(values, lengths)


@dataclass
class ListedOrigins:
    """Stands in for the extension module's `Origins`, in a batch that Python made or unpickled."""

    lists: dict[str, list[Any]]

    def __getattr__(self, name: str) -> Callable[[], list[Any]]:
        if name not in vars(self).get("lists", ()):
            raise AttributeError(name)
        return lambda: self.lists[name]


Origins = _native.Origins | ListedOrigins


@dataclass(eq=False, repr=False, slots=True)
class WindowBatch(Generic[A]):
    """A batch of windows, as tensors or arrays. It unpacks as `x, y`."""

    x: A  #: The input rows. From a table, [batch, length, features].
    y: A  #: The target rows. From a table, [batch, targets] labels.
    _origins: Origins = field(compare=False)

    def __iter__(self) -> Iterator[A]:
        return iter((self.x, self.y))

    @property
    def keys(self) -> list[Any]:
        """Each window's key: a number or a string, or a tuple for several columns or none."""
        return list(self._origins.keys()[: len(self)])

    @property
    def times(self) -> list[Any]:
        """The time of each window's last row: a number, a date, a datetime or a timedelta."""
        return list(self._origins.times()[: len(self)])

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Calls `to` on both tensors. It is also how Lightning moves a batch to its device."""
        return self._map(lambda tensor: tensor.to(*args, **kwargs))

    def _map(self, change: Callable[[Any], Any]) -> Self:
        return type(self)(change(self.x), change(self.y), self._origins)

    def __len__(self: "WindowBatch") -> int:
        return len(self.x)

    def __repr__(self: "WindowBatch") -> str:
        return f"WindowBatch(x={list(self.x.shape)}, y={list(self.y.shape)})"

    def __reduce__(self) -> tuple[Any, ...]:
        origins = ListedOrigins({"keys": self.keys, "times": self.times})
        return WindowBatch, (self.x, self.y, origins)
