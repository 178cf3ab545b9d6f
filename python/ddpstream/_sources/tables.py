"""Parquet, CSV and data frames as sources."""

import difflib
import os
import re
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from numbers import Integral
from operator import or_
from typing import Any, Literal, TypedDict, Unpack, overload

from .. import _native, _ranks
from .._batches.columns import ColumnWindow, Record
from .._batches.windows import Window
from .._native import Description, Error, Samples, Vocabulary
from .._pipeline.chain import traits_with
from .._pipeline.nodes import Context, Node, Once, outside_an_epoch
from .._pipeline.pipeline import Pipeline, starts_pipeline
from .._pipeline.shard_access import ShardAccess
from .locations import Location, Locations, paths_of
from .shards import ShardNode
from .stores import mount

Column = str | int  #: A frame's columns may have whole numbers as their names.


class TableOptions(TypedDict, total=False):
    """The keywords that give no column a role. They are the C++ options of the same names."""

    label: Column | None
    features: Sequence[Column]
    drop: Sequence[Column]
    where: str
    nulls: Literal["error", "skip", "zero", "ffill"]
    memory: int | str
    cache: Location
    date_order: Literal["unknown", "day_first", "month_first"]
    decimal_mark: Literal[".", ","]
    block_rows: int
    threads: int
    repeats: Literal["keep", "error", "first", "last"]
    time_format: str
    null_marks: Sequence[str | float]
    cache_limit: int | str
    snapshot: str
    prepared: Location
    zone: str
    allow: Sequence[str]
    storage_options: Mapping[str, Any]


class RoleOptions(TableOptions, total=False):
    """The keywords of `parquet`, `csv` and `table`, which the manual's pages on tables explain.

    With one that gives columns a role, such as `categorical`, windows make a `ColumnBatch`.
    """

    categorical: Sequence[Column]
    future_features: Sequence[Column]
    static_features: Sequence[Column]
    labels: Sequence[Column] | None
    weight: Column | None
    every: Any
    calendar: Sequence[str]
    text: Sequence[Column]
    vocabulary: Vocabulary | str
    columns: Sequence[Column]
    hashed: Mapping[Any, int]
    min_count: int
    same_codes: Mapping[Any, Column]
    pad: Mapping[Any, int]


ROLES = RoleOptions.__annotations__.keys() - TableOptions.__annotations__.keys()
LISTS = (
    "features",
    "drop",
    "allow",
    "categorical",
    "future_features",
    "static_features",
    "labels",
    "calendar",
    "text",
    "columns",
)
#: The options that say nothing about features or labels.
_OF_ROWS = {
    "where",
    "memory",
    "cache",
    "cache_limit",
    "threads",
    "snapshot",
    "prepared",
    "allow",
    "storage_options",
}
Rows = Pipeline[Record[Window]]
RoleRows = Pipeline[Record[ColumnWindow]]


@overload
def parquet(location: Locations, **options: Unpack[TableOptions]) -> Rows: ...
@overload
def parquet(
    location: Locations, *, columns: Sequence[Column], **options: Unpack[TableOptions]
) -> Pipeline: ...
@overload
def parquet(location: Locations, **options: Unpack[RoleOptions]) -> RoleRows: ...
@overload
def parquet(location: Locations, *, like: Pipeline, **options: Unpack[RoleOptions]) -> Pipeline: ...
@starts_pipeline
def parquet(location: Locations, **options: Any) -> Pipeline:
    """Starts a pipeline from Parquet: a file, a folder, a Delta table, a pattern or a list.

    Any of them may be at `s3://`, or at any URI of fsspec's. Its samples are its rows, unless
    `GroupBy` follows. With `columns` and no label, features or other role, each is a dict of those
    columns as they are stored, whatever their types, and they are read in place.

    With `like=pipeline` it takes the options of that pipeline's table, its features in their order,
    its vocabulary, its scales and the moments of its `Normalize()`. Other keywords replace those.

    The usual keywords are `label`, `features`, `drop`, `categorical`, `where`, `nulls` and
    `memory`. `RoleOptions` lists them all.
    """
    rows = _start(paths_of(location), "parquet", options)
    given = {name for name, value in options.items() if value is not None}
    return StoredRowsNode.of(rows) if given - _OF_ROWS == {"columns"} else rows


@overload
def csv(location: Locations, **options: Unpack[TableOptions]) -> Rows: ...
@overload
def csv(location: Locations, **options: Unpack[RoleOptions]) -> RoleRows: ...
@overload
def csv(location: Locations, *, like: Pipeline, **options: Unpack[RoleOptions]) -> Pipeline: ...
@starts_pipeline
def csv(location: Locations, **options: Any) -> Pipeline:
    """The same as `parquet`, for CSV with a header."""
    return _start(paths_of(location), "csv", options)


@overload
def table(data: Any, **options: Unpack[TableOptions]) -> Rows: ...
@overload
def table(data: Any, **options: Unpack[RoleOptions]) -> RoleRows: ...
@overload
def table(data: Any, *, like: Pipeline, **options: Unpack[RoleOptions]) -> Pipeline: ...
@starts_pipeline
def table(data: Any, **options: Any) -> Pipeline:
    """The same for Parquet or CSV, by each file's name, or for a pandas, polars or Arrow frame.

    A frame is anything that has `__arrow_c_stream__`. It is copied into a temporary file.
    """
    if hasattr(data, "collect_schema") and hasattr(data, "collect"):  # A polars LazyFrame
        data = data.collect()
    if hasattr(data, "__arrow_c_stream__") and len(getattr(data, "shape", ())) != 1:
        return _start([FrameCopy.NAME], "parquet", options, FrameCopy(data))
    return _start(paths_of(data), "by_name", options)


@dataclass(eq=False)
class TableNode(Node):
    """A table's groups, or with no `key` its rows. The first `open` lists and indexes it.

    Its copies in other processes read the files that this one has listed.
    """

    locations: list[str]
    format: _native.FileFormat
    options: Mapping[str, Any]
    has_roles: bool
    frame: "FrameCopy | None"
    like: Node | None
    key: Sequence[str] | None = None
    time: str = ""
    listing: _native.Listing | None = field(default=None, init=False)
    inherited: tuple[list[str], Vocabulary, str] | None = field(default=None, init=False)
    opened: Once[Samples] = field(default_factory=Once, init=False)

    def spec(self) -> _native.TableSpec:
        """Checks the options, and reads nothing."""
        settings, columns = _native.TableOptions(), _native.Columns()
        for name, value in self.options.items():
            if name == "storage_options":
                continue
            try:
                setattr(columns if name in ROLES else settings, name, _native_option(name, value))
            except (AttributeError, TypeError):
                raise Error(_bad_option(name, value)) from None
        return _native.TableSpec(
            self.locations, self.format, settings, columns if self.has_roles else None
        )

    def open(self, context: Context) -> Samples:
        return self.opened.get(self._index, of_table=True)

    def mount(self) -> None:
        mount([*self.locations, self.options.get("prepared")], self.options.get("storage_options"))

    def _index(self) -> Samples:
        self.mount()
        spec = self.spec()
        if listing := self.listing or (self.frame and self.frame.listing):
            spec.give_files(listing)
        if self.inherited and _ranks.dataloader_worker():  # So it need not open the other table.
            spec.inherit(*self.inherited)
        elif self.like:
            spec.give_like(self._model(self.like).describe())
        samples = spec.open_rows() if self.key is None else spec.open_groups(self.key, self.time)
        self.listing = _native.listing_of(samples)
        self.inherited = _native.inherited(samples) if self.like else None
        return samples

    def _model(self, like: Node) -> Node:
        """A source alone is grouped as this table is."""
        if isinstance(like, TableNode) and like.key is None and self.key is not None:
            return replace(like, key=self.key, time=self.time)
        return like

    def describe(self) -> Description:
        samples = self.open(outside_an_epoch())
        return _native.describe_table(samples) + _native.describe_columns(samples)

    @cached_property
    def with_masks(self) -> Node:
        return replace(self, has_roles=True)


@dataclass(eq=False)
class StoredRowsNode(ShardNode):
    """The `columns` of Parquet, read in place. A `GroupBy` reads the table instead."""

    table: Pipeline
    sides: tuple[Any, ...]  #: Of the splits that directly follow it.

    @classmethod
    def of(cls, table: Pipeline, sides: tuple[Any, ...] = ()) -> Pipeline:
        access = ShardAccess(partial(_open_stored_rows, table._node, sides))
        return Pipeline(cls(access, table, sides), traits_with(indexed=True))

    def as_table(self) -> Pipeline:
        return reduce(or_, self.sides, self.table)


def stored_rows(pipeline: Pipeline) -> StoredRowsNode | None:
    """The pipeline's node, if it reads Parquet in place and has no stage but splits."""
    node, traits = pipeline._node, pipeline._traits
    is_plain = not (traits.ranked or traits.replicated or traits.workers or traits.batched)
    return node if isinstance(node, StoredRowsNode) and is_plain else None


def _open_stored_rows(table: Any, sides: tuple[Any, ...]) -> _native.ShardReader:
    table.mount()
    return _native.open_parquet(table.spec(), [side._rows() for side in sides])


def column_name(column: Any) -> Any:
    """Arrow turns a whole number into text. Anything else comes back as it is."""
    return str(column) if isinstance(column, Integral) else column


def _bad_option(name: str, value: Any) -> str:
    known = RoleOptions.__annotations__
    if name not in known:
        close = difflib.get_close_matches(name, known, 1)
        advice = f"did you mean {close[0]}?" if close else f"they are {', '.join(known)}"
        return f"{name}={value!r} is no option of a table; {advice}"
    expected = re.sub(r"<class '|'>|[\w.]+\.", "", str(known[name]))
    expected = re.sub(r"Literal\[(.*)\]", r"one of \1", expected)
    several = ". For several, write labels=" * (name == "label")
    return f"{name}={value!r} is no option of a table; expected {expected}{several}"


def _native_option(name: str, value: Any) -> Any:
    choices = {"nulls": _native.Nulls, "date_order": _native.DateOrder, "repeats": _native.Repeats}
    if name in choices:
        return choices[name].__members__.get(value)
    if name == "null_marks":
        return [str(mark) for mark in ([value] if isinstance(value, str | int | float) else value)]
    if name == "vocabulary" and isinstance(value, str):
        return Vocabulary.parse(value)
    if name == "every" and hasattr(value, "total_seconds"):
        seconds = value.total_seconds()
        return f"{seconds:f}s" if seconds % 86_400 else f"{seconds // 86_400:.0f}d"
    if name in LISTS:
        return [column_name(one) for one in ([value] if isinstance(value, Column) else value)]
    if name in ("label", "weight"):
        return column_name(value)
    if name in ("hashed", "pad"):
        return {column_name(column): number for column, number in value.items()}
    if name == "same_codes":
        return {column_name(column): column_name(other) for column, other in value.items()}
    return str(value) if name in ("memory", "cache", "cache_limit", "prepared", "every") else value


def _start(
    locations: list[str], kind: str, options: Mapping[str, Any], frame: "FrameCopy | None" = None
) -> Pipeline:
    options, like, has_roles = dict(options), None, False
    if (other := options.pop("like", None)) is not None:
        model = other._node.source() if isinstance(other, Pipeline) else None
        if not isinstance(model, TableNode):
            raise Error(f"like takes a pipeline that begins with one table, not {other!r}")
        like, has_roles = other._node, model.has_roles
        own = {"snapshot", "drop", "features", "vocabulary"}
        own |= {"label", "labels"} if options.keys() & {"label", "labels"} else set()
        options = {name: one for name, one in model.options.items() if name not in own} | options
    given = {name: one for name, one in options.items() if one is not None}
    has_roles |= any(name in ROLES for name in given)
    node = TableNode(locations, _native.FileFormat[kind], given, has_roles, frame, like)
    node.spec()
    flags = "indexed", "table", "columns", "runs", "of_table", "native"
    return Pipeline(node, traits_with(None, **dict.fromkeys(flags, True)))


class FrameCopy:
    """A data frame as a Parquet file with no name, so nothing is left however the process ends.

    Other processes reach it through this one's descriptor.
    """

    NAME = "the data frame"

    def __init__(self, frame: Any) -> None:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        path = f"{os.path.realpath('/proc/self')}/fd/{file.fileno()}"
        _native.write_frame(frame.__arrow_c_stream__(), path)
        self.listing = _native.Listing.of_frame(self.NAME, path)
