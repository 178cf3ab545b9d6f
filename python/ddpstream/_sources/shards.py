"""Tar shards, and any list of files, as sources that are read in place."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypedDict, Unpack

from .. import _native
from .._batches.rows import Row
from .._batches.trees import is_array
from .._checks.digest import Digest
from .._native import Description, Error, Samples, ShardReader
from .._pipeline.chain import traits_with
from .._pipeline.nodes import Context, Node
from .._pipeline.pipeline import Pipeline, starts_pipeline
from .._pipeline.shard_access import ShardAccess
from .._types import A
from .locations import Location, Locations, paths_of
from .stores import mount


class ShardOptions(TypedDict, total=False):
    """The keywords of `tar`, `lines` and `from_shards`. None of them affects the order."""

    memory: int | str  #: The most that loaded blocks may take in this process. It is "1G".
    cache: Location  #: The folder for the shards' counts.
    prepared: Location  #: A folder or URI for them that all ranks share, so that a job counts once.
    threads: int  #: How many load at a time.
    storage_options: Mapping[str, Any]  #: For fsspec.


def native_options(options: ShardOptions, locations: Iterable[Any] = ()) -> _native.ShardOptions:
    """Also mounts the stores that these need."""
    if unknown := options.keys() - ShardOptions.__annotations__.keys():
        known = ", ".join(ShardOptions.__annotations__)
        raise Error(f"{min(unknown)}= is no option of this source; they are {known}")
    cache, prepared = str(options.get("cache") or ""), str(options.get("prepared") or "")
    mount([*locations, prepared], options.get("storage_options"))
    return _native.ShardOptions(
        cache, prepared, str(options.get("memory", "1G")), options.get("threads", 0)
    )


@dataclass(eq=False)
class ShardNode(Node):
    access: ShardAccess

    def open(self, context: Context) -> Samples:
        return _native.accessed_shards(self.access.layout(), self.access)

    def describe(self) -> Description:
        return self.access.reader().description


def _start(open_reader: Callable[[], ShardReader]) -> Pipeline:
    return Pipeline(ShardNode(ShardAccess(open_reader)), traits_with(indexed=True))


@starts_pipeline
def tar(files: Locations, **options: Unpack[ShardOptions]) -> Pipeline[Row]:
    """Starts a pipeline from tar shards in WebDataset's layout, such as "train-{0000..1023}.tar".

    Each sample is a dict of `__key__`, `__url__`, and the bytes of each member by its extension, as
    in `sample["jpg"]`. The shards may be compressed, and at any URI of fsspec's.
    """
    native_options(options)
    return _start(partial(_open_tar, paths_of(files), options))


def _open_tar(paths: list[Any], options: ShardOptions) -> ShardReader:
    return _native.open_tar(paths, native_options(options, paths))


@starts_pipeline
def from_shards(
    shards: Iterable[Any],
    load: Callable[[Any], Iterable[A]],
    *,
    sizes: Iterable[int] | None = None,
    **options: Unpack[ShardOptions],
) -> Pipeline[A]:
    """Starts an indexed pipeline from a list of shards, or a pattern of files.

    `load(shard)` gives a shard's samples, and must give the same ones each time. Threads of the
    rank's own process call it ahead of their use, so put costly work on a sample into a `Map`.
    `sizes` has the number of samples in each shard. Without it they are loaded once to be counted,
    and the counts of local files are cached.
    """
    if isinstance(shards, set | frozenset):
        raise Error("a set may have another order on each rank; give from_shards a sorted list")
    native_options(options)
    given = os.fspath(shards) if isinstance(shards, str | os.PathLike) else list(shards)
    counts = [] if sizes is None else [int(size) for size in sizes]
    return _start(partial(_open_shards, given, load, counts, options))


def _open_shards(
    given: str | list[Any], load: Callable[[Any], Any], sizes: list[int], options: ShardOptions
) -> ShardReader:
    patterns: list[Any] = [given] if isinstance(given, str) else []
    settings = native_options(options, patterns)
    shards = given if isinstance(given, list) else _native.find_files(patterns)
    names: list[Any] = [_name_of(shard, number) for number, shard in enumerate(shards)]
    load_by_number = partial(_load, load, shards, names)
    if not sizes and all(map(os.path.isfile, names)):
        sizes = _native.cached_sizes(names, load_by_number, _version_of(load), settings)
    return _native.open_shards(names, load_by_number, sizes, settings)


def _name_of(shard: Any, number: int) -> str:
    if isinstance(shard, str | os.PathLike):
        return os.fsdecode(shard)
    return f"shard {number} with hash {Digest([shard]).value() % 10**6}"


def _version_of(load: Any) -> str:
    """Tells functions apart by their name, their code and the arguments that they carry."""
    if isinstance(load, partial):
        return f"{_version_of(load.func)} {Digest([load.args, load.keywords]).value()}"
    name = getattr(load, "__qualname__", type(load).__qualname__)
    if not (code := getattr(load, "__code__", None)):
        return f"{name} {Digest([getattr(load, '__dict__', {})]).value()}"
    carried = [cell.cell_contents for cell in load.__closure__ or ()]
    used = [load.__globals__.get(name) for name in code.co_names]
    values = [*code.co_consts, *(load.__defaults__ or ()), *carried, *used]
    plain = [value for value in values if isinstance(value, str | bytes | int | float)]
    return f"{name} {Digest([code.co_code, code.co_names, plain]).value()}"


def _load(
    load: Callable[[Any], Any], shards: list[Any], names: list[str], number: int
) -> Sequence[Any]:
    try:
        samples = load(shards[number])
        samples = list(samples) if isinstance(samples, Iterator) else samples
    except Exception as error:
        advice = "; load gets the URI, so use fsspec.open" * ("://" in names[number])
        error.add_note(f"ddpstream was loading {names[number]}{advice}")
        raise
    are_columns = isinstance(samples, tuple) and samples and all(map(is_array, samples))
    is_frame = hasattr(samples, "columns")
    if (
        are_columns
        or is_frame
        or isinstance(samples, Mapping | str | bytes)
        or not hasattr(samples, "__getitem__")
    ):
        raise Error(
            f"{names[number]}: load gave a {type(samples).__name__}, which is no list of samples;"
            " return a list, such as list(zip(x, y)) for columns or frame.to_dict('records')"
        )
    return samples
