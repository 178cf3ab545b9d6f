"""Files of tokens or of lines, and a table's list column, as sources."""

import os
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Unpack

from .. import _native
from .._batches.tokens import Document
from .._native import Description, Error, Samples, Traits
from .._pipeline.chain import traits_with
from .._pipeline.nodes import Context, Node, Once
from .._pipeline.pipeline import Pipeline, starts_pipeline
from .._pipeline.shard_access import ShardAccess
from .locations import Location, Locations, paths_of
from .shards import ShardNode, ShardOptions, native_options
from .tables import stored_rows


@starts_pipeline
def tokens(
    files: Locations | Pipeline,
    column: str | None = None,
    *,
    eos: int | None = None,
    token_bytes: int | None = None,
    cache: Location = "",
) -> Pipeline[Document]:
    """Gives each `Document` of Megatron's `.bin` and `.idx`, or of flat files of tokens.

    Those, as llm.c and nanoGPT write them, need `eos`: the token that ends a document, or -1 if
    each file is one. `token_bytes` is for files with no header, and is 2 by default. The files are
    mapped. One that changes while it is in use is an error.

    `tokens(rows, column)` reads a column of lists from a table's plain rows instead.
    """
    if not isinstance(files, Pipeline) and column is None:
        node = CorpusNode("token_files", paths_of(files), (eos, token_bytes, os.fspath(cache)))
        return Pipeline(node, traits_with(indexed=True))
    if isinstance(files, Pipeline) and (rows := stored_rows(files)):
        files = rows.as_table()
    if not (isinstance(files, Pipeline) and files._traits.table and files._traits.runs and column):
        raise Error('for a column, write tokens(parquet(path), "name"), before any Shuffle or Map')
    return files._then(partial(_column, column))


def _column(name: str, before: Traits) -> _native.Stage:
    return _native.list_column(before, name)


@starts_pipeline
def lines(files: Locations, **options: Unpack[ShardOptions]) -> Pipeline[str]:
    """Starts a pipeline from the lines of UTF-8 text or JSONL. Blank ones are left out.

    The files may be compressed with gzip, zstd, bzip2 or lz4, and at any URI of fsspec's.
    """
    native_options(options)
    return Pipeline(LinesNode(paths_of(files), options), traits_with(indexed=True))


@dataclass(eq=False)
class LinesNode(Node):
    """Maps plain local files, and reads any others in blocks. It chooses on first use."""

    paths: list[Any]
    options: ShardOptions

    @cached_property
    def chosen(self) -> Node:
        native_options(self.options, self.paths)
        if _native.can_be_mapped(self.paths):
            return CorpusNode("text_files", self.paths, (str(self.options.get("cache") or ""),))
        return ShardNode(ShardAccess(partial(_open_lines, self.paths, self.options)))

    def open(self, context: Context) -> Samples:
        return self.chosen.open(context)

    def describe(self) -> Description:
        return self.chosen.describe()


def _open_lines(paths: list[Any], options: ShardOptions) -> _native.ShardReader:
    return _native.open_lines(paths, native_options(options, paths))


@dataclass(eq=False)
class CorpusNode(Node):
    """It is opened once, and its copy in another process has the same files."""

    function: str  #: Its name in the extension module, which cannot itself be pickled.
    locations: list[str]
    options: tuple[Any, ...]
    files: list[_native.FileStamp] = field(default_factory=list)
    opened: Once[tuple[Samples, Description]] = field(default_factory=Once)

    def open(self, context: Context) -> Samples:
        return self.opened.get(self._index, of_table=False)[0]

    def describe(self) -> Description:
        return self.opened.get(self._index, of_table=False)[1]

    def _index(self) -> tuple[Samples, Description]:
        for file in self.files:
            file.require_unchanged()
        paths: list[Any] = [file.path for file in self.files] or [*self.locations]
        samples, description, self.files = getattr(_native, self.function)(paths, *self.options)
        return samples, description
