"""Every sample exactly once, on any number of GPUs.

A pipeline is a source followed by stages, with the names and the order that they have in C++::

    batches = ds.source(dataset) | ds.Shuffle(0) | ds.RankShard() | ds.Batch(64) | ds.ToTensor()
    for batch in ds.Loader(batches):
        ...
"""

from ._batches.columns import ColumnBatch, ColumnWindow, Record, RecordBatch
from ._batches.origins import Origin
from ._batches.rows import Row
from ._batches.tokens import Document, PackedBatch
from ._batches.windows import Group, Padded, Window, WindowBatch
from ._native import Error, PackedRow, Position, Random, Rehearsal, Vocabulary
from ._pipeline.epoch import Epoch
from ._pipeline.pipeline import Pipeline, Stage
from ._pipeline.rehearsal import rehearse
from ._runtime.audit import audit
from ._runtime.loader import Loader, Report
from ._sources.corpus import lines, tokens
from ._sources.mix import Mix
from ._sources.objects import from_factory, source
from ._sources.shards import from_shards, tar
from ._sources.tables import csv, parquet, table
from ._stages.basic import Filter, FlatMap, Map, RandomMap, Shuffle, ShuffleBuffer, Take
from ._stages.collation import Moments, Normalization, Normalize, ToArrays, ToDevice, ToTensor
from ._stages.device import CutOnDevice
from ._stages.grouping import GroupBy, Scale, SlidingWindow, SplitByKey, SplitByTime, WholeGroups
from ._stages.materialize import Materialize
from ._stages.sharding import Batch, ByKey, Contiguous, RankShard, Replicated, WorkerShard
from ._stages.uneven import Bucket, Pack
from ._summaries import (
    ColumnSummary,
    MaterializeSummary,
    MixSummary,
    TableSummary,
    WindowSummary,
    columns_of,
    measure,
    summarize,
)

Error.__module__ = __name__  # So a traceback shows the name that a program catches.

__all__ = [
    "Batch", "Bucket", "ByKey", "ColumnBatch", "ColumnSummary", "ColumnWindow", "Contiguous",
    "CutOnDevice", "Document", "Epoch", "Error", "Filter", "FlatMap", "Group", "GroupBy", "Loader",
    "Map", "Materialize", "MaterializeSummary", "Mix", "MixSummary", "Moments", "Normalization",
    "Normalize", "Origin", "Pack", "PackedBatch", "PackedRow", "Padded", "Pipeline", "Position",
    "Random", "RandomMap", "RankShard", "Record", "RecordBatch", "Rehearsal", "Replicated",
    "Report", "Row", "Scale", "Shuffle", "ShuffleBuffer", "SlidingWindow", "SplitByKey",
    "SplitByTime", "Stage", "TableSummary", "Take", "ToArrays", "ToDevice", "ToTensor",
    "Vocabulary", "WholeGroups", "Window", "WindowBatch", "WindowSummary", "WorkerShard", "audit",
    "columns_of", "csv", "from_factory", "from_shards", "lines", "measure", "parquet", "rehearse",
    "source", "summarize", "table", "tar", "tokens",
]  # fmt: skip
