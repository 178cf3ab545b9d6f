"""What can be asked of a table or a Mix."""

from dataclasses import dataclass, field
from typing import Any

from . import _native
from ._native import Error, Samples, Vocabulary
from ._pipeline.nodes import outside_an_epoch
from ._pipeline.pipeline import Pipeline
from ._sources.mix import MixNode
from ._stages.collation import Normalization
from ._stages.grouping import Side
from ._stages.materialize import MaterializeNode


@dataclass(frozen=True)
class TableSummary:
    """What indexing a table has found."""

    features: list[str]  #: In the order that they have in a row.
    files: int
    rows: int  #: Those that are left.
    groups: int
    blocks: int
    in_memory: bool
    in_order: bool
    filtered_files: int
    filtered_rows: int
    skipped_rows: int
    nulls: dict[str, int]
    repeated_rows: int
    snapshot: str = field(repr=False)  #: Its files, to store for the option of that name.
    newer_files: int  #: Those that that option has left out.
    warnings: list[str]  #: What looks wrong, each with a count, an example and the way out.
    findings: list[str]  #: Their names. Reading the table is an error unless `allow` has them all.


@dataclass(frozen=True)
class WindowSummary:
    """What `SlidingWindow` has made of a table's groups."""

    windows: int
    short_groups: int
    gaps: int
    lost_to_gaps: int
    unlabelled: int
    straddling: int = 0  #: After `SplitByTime(...).valid()`: those that are on neither side.


@dataclass(frozen=True)
class ColumnSummary:
    """The columns along the last dimension of each part of a batch, and what their codes mean."""

    x: list[str]
    cat: list[str]
    future_x: list[str]
    future_cat: list[str]
    static_x: list[str]
    static_cat: list[str]
    y: list[str]
    vocabulary: Vocabulary = field(repr=False)
    unknown: dict[str, int]  #: The rows, or for a static column the groups, that get code 0.


@dataclass(frozen=True)
class MixSummary:
    """What an epoch of a `Mix` takes from one of its sources."""

    size: int  #: The samples that the source has.
    drawn: int  #: Those in an epoch, with their repeats.
    passes: float  #: How often an epoch goes through the source.
    left: int  #: The samples that wait for a later epoch.


@dataclass(frozen=True)
class MaterializeSummary:
    """What a `Materialize` has stored."""

    samples: int
    skipped: int  #: Those that a `Map` ahead of it has left out.


def _require_pipeline(given: object) -> None:
    if not isinstance(given, Pipeline):
        raise Error(
            f"this needs a pipeline, not a {type(given).__name__}; a Loader has its .pipeline"
        )


def _open_runs(pipeline: Pipeline, takes_windows: bool) -> Samples:
    traits = pipeline._traits
    if not (traits.of_table and traits.runs) or (traits.windows and not takes_windows):
        raise Error(
            f"this needs the groups{', windows' * takes_windows} or rows of a table, before any"
            f" shuffle or Map{', and before SlidingWindow' * (not takes_windows)}"
        )
    return pipeline._node.open(outside_an_epoch())


def summarize(pipeline: Pipeline) -> Any:
    """The `TableSummary` of `table | GroupBy(...)`, or the `WindowSummary` of its windows.

    For a `Mix`, it is a `MixSummary` for each source, and for a `Materialize` a
    `MaterializeSummary`.
    """
    _require_pipeline(pipeline)
    if isinstance(stored := pipeline._node, MaterializeNode):
        return MaterializeSummary(pipeline.samples(), stored.builder().skipped())
    if isinstance(mix := pipeline._node, MixNode):
        sizes = [part.samples() for part in mix.sources]
        pairs = zip(sizes, mix.bind().quotas(sizes), strict=True)
        return [MixSummary(size, n, n and n / size, max(size - n, 0)) for size, n in pairs]
    try:
        runs = _open_runs(pipeline, takes_windows=True)
    except Error as error:
        if counts := getattr(error, "_counts", None):
            return WindowSummary(0, *counts)
        raise
    if pipeline._traits.windows:
        return WindowSummary(*_native.window_summary(runs))
    return TableSummary(*_native.table_summary(runs))


def columns_of(pipeline: Pipeline) -> ColumnSummary:
    """The columns and the vocabulary of any pipeline over plain rows, or a table with roles."""
    _require_pipeline(pipeline)
    if fields := pipeline._node.describe().columns():
        return ColumnSummary(*fields)
    raise Error("this pipeline has no table whose columns have roles; give it labels=[...]")


def measure(groups: Pipeline, side: Side | None = None) -> Normalization:
    """The moments of each feature and of the label, over all rows or one side of a split.

    For plain rows or with roles, the features are those of `x`, `static_x` and `y` in turn.
    """
    _require_pipeline(groups)
    if not isinstance(side, Side | None):
        raise Error("measure takes one side of a split, such as split.train()")
    runs = _open_runs(groups, takes_windows=False)
    return Normalization._of(*_native.measure(runs, side._rows() if side else None))
