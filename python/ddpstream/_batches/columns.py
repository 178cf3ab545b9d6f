"""The samples and batches of plain rows, and of a table whose columns have roles."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from itertools import groupby, repeat
from operator import attrgetter
from typing import Any, Generic, Self

import numpy as np

from .._native import Error
from .._types import A, T
from .trees import is_tensor, map_tensors
from .windows import ListedOrigins, Origins, Padded, WindowBatch, pad, require_no_extra


@dataclass(eq=False, repr=False)
class MaskedBatch(Generic[A]):
    """Whatever is null, missing or padding is 0. `columns_of` names the columns of each part."""

    _origins: Origins = field(compare=False)
    _uneven: bool = field(compare=False)  # Whether its samples may differ in weight.
    x: A
    cat: A
    y: A
    y_mask: A  #: Like `y`: whether each is known.
    weight: A  #: Like `y` without its last dimension: 0 where no label is known.
    #: By name: arrays of numbers, `Padded` for a column of lists, and lists of texts or times.
    columns: dict[str, Any]

    _LISTS = ("keys",)

    def __getitem__(self, column: str) -> Any:
        return _named(self.columns, column)

    @property
    def keys(self) -> list[Any]:
        """Each window's key, or each plain row's number in the table's files."""
        return list(self._origins.keys()[: len(self)])

    @property
    def y_weight(self: "MaskedBatch") -> Any:
        """Like `y`: how much each counts."""
        return self.weight[..., None] * self.y_mask

    def mean(self: "MaskedBatch", losses: Any) -> Any:
        """The weighted mean of one loss for each of `y`, which is what `Loader.weigh` needs."""
        weights = self.y_weight
        losses = losses.reshape(weights.shape)
        known = losses.where(weights > 0, 0) if is_tensor(losses) else np.where(weights, losses, 0)
        if is_tensor(weights) and weights.element_size() < 4:  # Their sum would overflow.
            weights = weights.float()
        total = weights.sum()
        return (known * weights).sum() / (total + (total == 0))

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Calls `to` on its floats, and moves its codes and masks along."""
        device = self._parts()["x"][:0].to(*args, **kwargs).device
        moved: Self = map_tensors(
            self, lambda t: t.to(*args, **kwargs) if t.is_floating_point() else t.to(device)
        )
        return moved

    def __iter__(self: "MaskedBatch") -> Iterator[Any]:
        """It unpacks as `x, y`, unless that would leave out something that it has."""
        parts = self._parts()
        names = ("cat", "future_x", "future_cat", "static_x", "static_cat")
        more = [name for name in names if name in parts and all(parts[name].shape[1:])]
        more += [f"the column {name!r}" for name in parts.get("columns", ())]
        more += ["weights or unknown labels"] * (self._uneven and not (self.y_weight == 1).all())
        more += ["a mask"] * ("mask" in parts and not parts["mask"].all())
        if more:
            raise Error(
                f"this batch also has {', '.join(more)}, so it does not unpack as x, y; use its"
                " members, such as batch.x"
            )
        return iter((self.x, self.y))

    def _parts(self) -> dict[str, Any]:
        return {part.name: getattr(self, part.name) for part in fields(self) if part.compare}

    def _map(self, change: Callable[[Any], Any]) -> Self:
        return replace(self, **{name: change(part) for name, part in self._parts().items()})

    def __len__(self: "MaskedBatch") -> int:
        return len(self.x)

    def __repr__(self) -> str:
        parts = self._parts()
        columns = "".join(f", {name!r}" for name in parts.pop("columns", ()))
        shapes = ", ".join(
            f"{name}={list(part.shape)}" for name, part in parts.items() if all(part.shape[1:])
        )
        return f"{type(self).__name__}({shapes}{columns})"

    def __getstate__(self) -> dict[str, Any]:
        lists = {name: getattr(self, name) for name in self._LISTS}
        return {**vars(self), "_origins": ListedOrigins(lists)}


@dataclass(eq=False, repr=False)
class ColumnBatch(MaskedBatch[A]):
    """Windows. `x` and `cat` are [batch, length, columns], and `y` is [batch, targets, labels]."""

    mask: A  #: [batch, length]: false for padding, an unobserved row, and a null label in `x`.
    future_x: A  #: [batch, rows after the window up to its last target, columns]
    future_cat: A
    future_mask: A  #: [batch, those rows]: whether the table has each.
    static_x: A  #: [batch, columns]
    static_cat: A
    center: A  #: [batch, labels]
    scale: A

    _LISTS = ("keys", "times", "target_times")  # type: ignore[assignment]

    @property
    def times(self) -> list[Any]:
        """The time of each window's last row."""
        return list(self._origins.times()[: len(self)])

    @property
    def target_times(self) -> list[list[Any]]:
        """The times of each window's targets. Beyond the table they are None without `every`."""
        return list(self._origins.target_times()[: len(self)])

    def unscale(self: "ColumnBatch", y: Any) -> Any:
        """Takes `y`, or a prediction of it, back to the labels' own units."""
        return y.reshape(self.y.shape) * self.scale[:, None] + self.center[:, None]


@dataclass(eq=False, repr=False)
class RecordBatch(MaskedBatch[A]):
    """Plain rows. `x`, `cat` and `y` are [batch, columns]."""


class Sample:
    """One sample, with the members of its batch less their first dimension, and its `key`.

    It is a view of a batch, and makes each member when that is first used.
    """

    _batch: "_SharedBatch"
    _place: int

    def __init__(self, **members: Any) -> None:
        self.__dict__.update(members)

    def __getattr__(self, name: str) -> Any:
        if name == "_batch" or "_batch" not in self.__dict__ or name not in self._batch.names:
            message = f"a {type(self).__name__} has no {name!r}; print it to see its members"
            raise AttributeError(message, name=name, obj=self)
        value = self.__dict__[name] = self._batch.member(name, self._place)
        return value

    def __dir__(self) -> list[str]:
        return [*getattr(self.__dict__.get("_batch"), "names", ()), *super().__dir__()]

    def __getitem__(self, column: str) -> Any:
        if "columns" in self.__dict__:
            return _named(self.columns, column)
        return _cell(_named(self._batch.parts["columns"], column), self._place)

    def __setitem__(self, column: str, value: Any) -> None:
        self.columns[column] = value

    def __getstate__(self) -> dict[str, Any]:
        names = [*getattr(self.__dict__.get("_batch"), "names", ()), *self.__dict__]
        return {name: getattr(self, name) for name in names if name not in ("_batch", "_place")}

    def __repr__(self) -> str:
        members = (f"{n}={v!r}" for n, v in self.__getstate__().items() if not n.startswith("_"))
        return f"{type(self).__name__}({', '.join(members)})"


class _SharedBatch:
    """The members of some samples. Their keys and times are listed when the first is needed."""

    def __init__(self, parts: dict[str, Any], origins: Any, detached: bool) -> None:
        self.parts, self.origins = parts, origins
        self.shared: dict[str, Any] = {}
        self.lists = {"key": "keys"}
        if "mask" in parts:
            self.lists |= {"time": "times", "target_times": "target_times"}
        else:
            self.shared["_pads"] = origins.pads()
        self.names = dict.fromkeys([*parts, *self.lists, *self.shared])
        if detached:
            parts.update({name: getattr(origins, of)() for name, of in self.lists.items()})
            self.origins = None

    def member(self, name: str, place: int) -> Any:
        if name == "columns":
            return {column: _cell(cells, place) for column, cells in self.parts[name].items()}
        return self.shared[name] if name in self.shared else self.part(name)[place]

    def part(self, name: str) -> Any:
        if name not in self.parts:
            self.parts[name] = getattr(self.origins, self.lists[name])()
        return self.parts[name]


def _named(columns: dict[str, Any], name: str) -> Any:
    if name not in columns:
        raise KeyError(
            f"{name!r} is not among the columns that come by name, {list(columns)}; features are in"
            " x and cat, in the order that ds.columns_of gives, or add it to the source's columns="
        )
    return columns[name]


def _cell(cells: Any, place: int) -> Any:
    return cells.values[place, : cells.lengths[place]] if type(cells) is Padded else cells[place]


class ColumnWindow(Sample):
    """A window of a table with roles, as a function sees it.

    It has the members of a `ColumnBatch` less their first dimension, such as `x`, `y` and `weight`,
    and its `key`, `time` and `target_times`. A function may change them and return it.
    """


class Record(Sample, Generic[T]):
    """A table's plain row, as a function sees it.

    It has `x`, `cat`, `y`, `y_mask`, `weight` and `key`, and lists, texts and the source's
    `columns` as `record["name"]`. A function may change them and return it.
    """

    # `T` is the type of the windows that its table would give.


def batch_of(parts: dict[str, Any], origins: Any) -> WindowBatch | ColumnBatch | RecordBatch:
    """A table's batch, from the parts that C++ has collated."""
    if len(parts) == 2:
        return WindowBatch(parts["x"], parts["y"], origins)
    return (ColumnBatch if "mask" in parts else RecordBatch)(origins, origins.uneven(), **parts)


def samples_of(parts: dict[str, Any], origins: Any, detached: bool) -> list[Sample]:
    """The samples of a batch. If they are `detached`, they keep none of the table in memory."""
    batch = _SharedBatch(parts, origins, detached)
    kind: type[Sample] = ColumnWindow if "mask" in parts else Record
    samples = list(map(object.__new__, repeat(kind, len(parts["x"]))))
    for place, sample in enumerate(samples):
        sample._batch, sample._place = batch, place
    return samples


def collate_samples(samples: list[Any]) -> ColumnBatch | RecordBatch:
    """A member that no function has used is gathered from the batches that the samples view."""
    first, used = samples[0], set[str]().union(*map(vars, samples))
    are_views = all("_batch" in vars(sample) for sample in samples)
    views = groupby(samples, attrgetter("_batch")) if are_views else ()
    runs = [(batch, [sample._place for sample in own]) for batch, own in views]

    def is_gathered(name: str) -> bool:
        return 0 < 2 * len(runs) < len(samples) and name not in used

    def member(name: str, join: Callable[[list[Any]], Any] = list) -> Any:
        if is_gathered(name):
            return _gathered([(batch.part(name), places) for batch, places in runs])
        return join(list(map(attrgetter(name), samples)))

    def column(name: str) -> Any:
        fill = getattr(first, "_pads", {}).get(name, 0)
        if is_gathered("columns"):
            return _gathered(
                [(batch.parts["columns"][name], places) for batch, places in runs], fill
            )
        return _column([sample[name] for sample in samples], fill)

    kind = RecordBatch if isinstance(first, Record) else ColumnBatch
    own = {"key", "time", "target_times", "_batch", "_place", "_pads"}
    require_no_extra(first, used - own, kind, 'change its x, or set a column as sample["name"]')
    names = [part.name for part in fields(kind) if part.compare and part.name != "columns"]
    parts = {name: member(name, np.stack) for name in names}
    parts["columns"] = {name: column(name) for name in first.columns}
    lists = {"keys": member("key")}
    if kind is ColumnBatch:
        lists |= {"times": member("time"), "target_times": member("target_times")}
    return kind(ListedOrigins(lists), True, **parts)  # A function may have changed the weights.


def _gathered(pieces: list[tuple[Any, list[int]]], fill: int = 0) -> Any:
    """Joins the entries at some places of several arrays, lists or `Padded`."""
    if isinstance(pieces[0][0], Padded):
        lists = [(part.values[places], part.lengths[places]) for part, places in pieces]
        flat = [values[np.arange(values.shape[1]) < lengths[:, None]] for values, lengths in lists]
        return pad(np.concatenate(flat), np.concatenate([lengths for _, lengths in lists]), fill)
    if isinstance(pieces[0][0], list):
        return [part[place] for part, places in pieces for place in places]
    return np.concatenate([part[places] for part, places in pieces])


def _column(cells: list[Any], fill: int) -> Any:
    if isinstance(cells[0], np.ndarray | list):
        return pad(np.concatenate(cells), [len(cell) for cell in cells], fill)
    is_number = np.asarray(cells[0]).dtype.kind in "biuf"
    return np.array(cells) if is_number else cells


def total_weight(batch: Any) -> float | None:
    """The weight of a batch whose samples may differ in weight."""
    uneven = isinstance(batch, MaskedBatch) and batch._uneven
    return float(batch.y_weight.sum()) if uneven and batch.y.shape[-1] else None
