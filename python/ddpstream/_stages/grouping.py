"""Groups, windows, and the splits between training and validation."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, overload

from .. import _native
from .._batches.columns import ColumnWindow, Record
from .._batches.windows import Group, Window
from .._checks.digest import spread
from .._checks.fingerprints import Fingerprint
from .._native import Error, RowFilter, Samples, Traits
from .._pipeline.chain import traits_with
from .._pipeline.nodes import Context, Link
from .._pipeline.pipeline import BuiltIn, Makes, Pipeline, S, SameType, Stage
from .._sources.tables import Column, StoredRowsNode, TableNode, column_name, stored_rows

Field = Callable[[Any], Any]


@dataclass(frozen=True, repr=False)
class WholeGroups(SameType):
    """Vouches that this pipeline's shards split it between groups only, so `GroupBy` may follow."""

    def _bind(self, before: Traits) -> _native.Stage:
        return _native.whole_groups(before)


class GroupBy(BuiltIn):
    """Gathers the rows with equal keys, wherever they lie, and gives one `Group` for each key.

    The parts of the key, and `order_by`, are column names for a table, and otherwise functions of a
    row. With `adjacent`, equal keys must be next to each other, and one group is held at a time.
    With no key, a table is one series.
    """

    def __init__(
        self,
        *key: Column | Field | list[Column],
        order_by: Column | Field | None = None,
        adjacent: bool = False,
    ) -> None:
        parts = [part for given in key for part in (given if isinstance(given, list) else [given])]
        self._key: tuple[Any, ...] = tuple(map(column_name, parts))
        self._time, self._adjacent = column_name(order_by), adjacent

    def attach(self, pipeline: Pipeline) -> Pipeline:
        if (rows := stored_rows(pipeline)) and not any(map(callable, self._key)):
            pipeline = rows.as_table()
        node, before, timed = pipeline._node, pipeline._traits, self._time is not None
        table = isinstance(node, TableNode) and before.table
        fits = all(isinstance(part, str) == table for part in [*self._key, *[self._time] * timed])
        by_name = all(isinstance(part, str) for part in self._key)
        _native.check_grouping(before, by_name, table, fits, self._adjacent)
        if isinstance(node, TableNode) and table:
            groups = replace(node, key=self._key, time=str(self._time or ""))
            flags = {"table": False, "native": False, "groups": True, "timed": timed}
            return replace(
                pipeline, _node=groups, _traits=traits_with(before, columns=node.has_roles, **flags)
            )
        if not self._key:
            raise Error("GroupBy needs a key")
        return pipeline._then(
            self._bind, wrap=KeyProbe if self._bind(before).after.indexed else None
        )

    def _bind(self, before: Traits) -> _native.Stage:
        key = self._key[0] if len(self._key) == 1 else self._composite
        return _native.group_by(before, key, self._time, self._adjacent)

    def _composite(self, row: Any) -> tuple[Any, ...]:
        return tuple(part(row) for part in self._key)

    if TYPE_CHECKING:

        @overload
        def __ror__(self, pipeline: Pipeline[Record[S]]) -> Pipeline[Group[S]]: ...
        @overload
        def __ror__(self, pipeline: Pipeline) -> Pipeline[Group[Window]]: ...
        def __ror__(self, pipeline: Pipeline) -> Pipeline: ...


@dataclass(eq=False)
class KeyProbe(Link):
    """Records some of the groups' keys, since a grouped stream's order has no other fingerprint."""

    keys: Fingerprint = field(default_factory=Fingerprint)

    def open(self, context: Context) -> Samples:
        groups = self.upstream.open(context)
        self.keys.samples = [groups.read(i).key for i in spread(range(len(groups)), 16)]
        return groups

    def fingerprints(self) -> tuple[Fingerprint, ...]:
        return (*self.upstream.fingerprints(), self.keys)


def _with_masks(pipeline: Pipeline) -> Pipeline:
    """Padding and scales need a `ColumnBatch`, so a table that has no roles is given empty ones."""
    before = pipeline._traits
    if before.columns or not before.of_table or not (before.groups or before.windows):
        return pipeline
    return replace(
        pipeline, _node=pipeline._node.with_masks, _traits=traits_with(before, columns=True)
    )


@dataclass(frozen=True, repr=False)
class SlidingWindow(BuiltIn):
    """Gives every `Window` of `length` consecutive rows, within each group or over the source.

    Its label is in `targets` rows, from `horizon` rows after its last. A step in time beyond
    `max_gap` splits a group: that is a number or a timedelta, or for a table a text such as "1mo".
    With `latest`, each group gives only the window that ends it.

    Two options are for tables, and give a `ColumnBatch`. With `min_length`, histories of that many
    rows or more are padded. With `forecast`, a group gives the one that ends at its last label.
    """

    length: int
    _: KW_ONLY
    stride: int = 1
    horizon: int = 1
    targets: int = 1
    max_gap: Any = None
    latest: bool = False
    min_length: int | None = None
    forecast: bool = False

    def attach(self, pipeline: Pipeline) -> Pipeline:
        needs_masks = self.min_length is not None or self.forecast
        return super().attach(_with_masks(pipeline) if needs_masks else pipeline)

    def _bind(self, before: Traits) -> _native.Stage:
        shape = self.length, self.stride, self.horizon, self.targets, self.max_gap
        return _native.sliding_window(before, *shape, self.latest, self.min_length, self.forecast)

    if TYPE_CHECKING:

        @overload
        def __ror__(self, pipeline: Pipeline[Group[S]]) -> Pipeline[S]: ...
        @overload
        def __ror__(self, pipeline: Pipeline) -> Pipeline[Window]: ...
        def __ror__(self, pipeline: Pipeline) -> Pipeline: ...


@dataclass(frozen=True, repr=False)
class Scale(Makes[ColumnWindow]):
    """Centres and scales a table's labels, and the features that are labels.

    `by` is "key", for each key's training rows or else the window, or "window". It follows
    `SlidingWindow` or a split, and gives a `ColumnBatch`, whose `unscale` undoes it.
    """

    by: Literal["key", "window"]

    def _bind(self, before: Traits) -> _native.Stage:
        return _native.scale(before, self.by == "key")

    def __post_init__(self) -> None:
        if self.by not in ("key", "window"):
            raise Error(f'Scale is by "key" or by "window", not by {self.by!r}')

    def attach(self, pipeline: Pipeline) -> Pipeline:
        return super().attach(_with_masks(pipeline))


class Split(Stage):
    """No sample or label is on both of its sides, and an indexed pipeline stays indexed."""

    def train(self) -> "Side":
        """The stage that keeps the samples to train on."""
        return Side(self, False)

    def valid(self) -> "Side":
        """The stage that keeps those that are held out."""
        return Side(self, True)

    def attach(self, pipeline: Pipeline) -> Pipeline:
        raise Error("a split has two sides. Add .train() or .valid().")


@dataclass(frozen=True, repr=False)
class SplitByKey(Split):
    """Holds out about `fraction` of the keys, by a hash, so that new data moves none across.

    Groups and windows know their key. A table's plain row is split by the column that `key` names,
    or else by its place in its file. For other samples, `key(sample)` gives it.
    """

    fraction: float
    key: Field | str | None = None
    _: KW_ONLY
    seed: int = 0


@dataclass(frozen=True, repr=False)
class SplitByTime(Split):
    """Holds out the windows whose last target is at `start` or later.

    One whose first target is earlier is on neither side, since training has that label too.
    For a table, `start` may also be a text. For its plain rows, `time` names a column, and for
    other samples `time(sample)` gives their time.
    """

    start: Any
    time: Field | str | None = None


@dataclass(frozen=True, repr=False)
class Side(SameType):
    """One side of a split."""

    split: Any
    held_out: bool

    def __post_init__(self) -> None:
        side = "valid" if self.held_out else "train"
        object.__setattr__(self, "_calls", (f"{self.split!r}.{side}()",))

    def _bind(self, before: Traits) -> _native.Stage:
        split = self.split
        if isinstance(split, SplitByKey):
            return _native.split_by_key(
                before, split.fraction, split.seed, column_name(split.key), self.held_out
            )
        return _native.split_by_time(before, split.start, column_name(split.time), self.held_out)

    def attach(self, pipeline: Pipeline) -> Pipeline:
        field = self.split.key if isinstance(self.split, SplitByKey) else self.split.time
        if (rows := stored_rows(pipeline)) and not callable(field):
            super().attach(rows.table)  # This checks it.
            return StoredRowsNode.of(rows.table, (*rows.sides, self))
        return super().attach(pipeline)

    def _rows(self) -> RowFilter:
        split = self.split
        column = column_name(split.key if isinstance(split, SplitByKey) else split.time) or ""
        if not isinstance(column, str):
            raise Error("measure needs a split by the table's own key or time, or by a column")
        if isinstance(split, SplitByKey):
            return RowFilter.by_key(split.fraction, split.seed, column, self.held_out)
        return RowFilter.by_time(split.start, column, self.held_out)
