"""Catches ranks and workers that are fed the same samples, by anyone's loader."""

import sys
import time
from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import Any, Generic, TypeVar

from .. import _native
from .._checks.digest import sample_hashes
from .._checks.overlap import Record
from .._native import Error
from .._ranks import called_from, distributed
from .board import Board, call_site
from .loader import Loader

T = TypeVar("T")
L = TypeVar("L", bound=Iterable[Any])

_SHARD_RANKS = "with RankShard, or with a DistributedSampler that has one seed on all ranks"
_SHARD_WORKERS = "with WorkerShard, or by get_worker_info() in the IterableDataset"
_PATIENCE = 2  # The seconds that a rank whose pass has ended waits to hear from the others.
_NEIGHBOURS = 4  # On each side. A rank compares itself with these and with the first.


def audit(loader: L, *, group: Any = None) -> L:
    """Wraps a loader, and raises if two ranks, or two DataLoader workers, get the same samples.

    It finds them in any order, in batches of tensors, arrays, numbers, strings and containers of
    those. A DataLoader stays one, so that a framework still shards it. `group` is the data-parallel
    process group, where that is not the whole world.
    """
    return _audited(loader, group, call_site())  # type: ignore[no-any-return]


def _audited(loader: Any, group: Any, site: str) -> Any:
    data = sys.modules.get("torch.utils.data")
    if not (data and issubclass(type(loader), data.DataLoader)):
        return Audited(loader, group, site)
    if isinstance(loader, AuditedDataLoader):
        return loader
    # Lightning makes another of the same class, with its own sampler, so the class has the audit.
    members = {"_audit": (group, site)}
    return _copy_as(type(type(loader).__name__, (AuditedDataLoader, type(loader)), members), loader)


def _copy_as(kind: Any, loader: Any) -> Any:
    copy = object.__new__(kind)
    vars(copy).update(vars(loader))
    return copy


class Audited(Generic[T]):
    """A loader under audit. Its other attributes are the loader's."""

    def __init__(self, loader: Any, group: Any, site: str) -> None:
        self._loader, self._audit = loader, (group, site)

    def __getattr__(self, name: str) -> Any:
        if name == "_loader":  # It is being unpickled.
            raise AttributeError(name)
        return getattr(self._loader, name)

    def __repr__(self) -> str:
        return f"ds.audit({self._loader!r})"

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[T]:
        return _audited_pass(self._loader, iter(self._loader), *self._audit)


class AuditedDataLoader:
    """The first base of an audited DataLoader's class. The second is the class that it had."""

    _audit: tuple[Any, str]

    def __iter__(self) -> Iterator[Any]:
        return _audited_pass(self, super().__iter__(), *self._audit)  # type: ignore[misc]

    def __getattribute__(self, name: str) -> Any:
        if name == "collate_fn" and called_from("accelerate.data_loader"):
            raise Error(
                "Accelerate makes a new DataLoader from this one's parts, which would lose the"
                " audit; audit its result, as in ds.audit(accelerator.prepare(loader))"
            )
        return super().__getattribute__(name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _audited, (_copy_as(type(self).__bases__[1], self), *self._audit)


def _audited_pass(loader: Any, batches: Iterator[T], group: Any, site: str) -> Iterator[T]:
    """It compares after 16 batches, at each doubling of that, and at the end."""
    workers = [Record() for _ in range(getattr(loader, "num_workers", 0))]
    whole, ranks = Record(), Ranks(loader, group, site) if distributed() else None
    listed = isinstance(loader, Loader) and not loader.pipeline._tail

    def compare(is_last: bool) -> None:
        for (one, first), (other, second) in combinations(enumerate(workers), 2):
            if common := first.in_common(second):
                raise _same_samples(f"workers {one} and {other}", common, _SHARD_WORKERS)
        if ranks:
            ranks.compare(whole, is_last)

    length = _length_of(loader)  # A framework that knows it never asks for more.
    count = 0
    for count, batch in enumerate(batches, 1):
        hashes = sample_hashes(batch, listed)
        whole.add(hashes)
        if len(workers) > 1:
            workers[(count - 1) % len(workers)].add(hashes)  # They take turns.
        if count == length or (count >= _native.AUDITED_BATCHES and count.bit_count() == 1):
            compare(count == length)
        yield batch
    if count != length:
        compare(True)


def _length_of(loader: Any) -> int | None:
    try:
        return len(loader)
    except (TypeError, NotImplementedError):
        return None


def _same_samples(who: str, common: str, way: str) -> Error:
    return Error(f"{who} are fed {common}; give each its own samples, {way}")


class Ranks:
    """Compares one pass's record with those of a few other ranks, so the cost stays linear."""

    def __init__(self, loader: Any, group: Any, site: str) -> None:
        self.board = board = Board(f"audit/{site}", group)
        self.sampler = getattr(loader, "sampler", None)
        self.number: int | None = None
        place, size = board.members.index(board.rank), len(board.members)
        near = {(place + step) % size for step in range(-_NEIGHBOURS, _NEIGHBOURS + 1)}
        self.peers = [board.members[i] for i in sorted({0, *near} - {place})]

    def compare(self, mine: Record, is_last: bool) -> None:
        board = self.board
        if self.number is None:  # A short look does not count as a pass.
            self.number = board.count_pass()
        epoch = str(getattr(self.sampler, "epoch", ""))  # It differs if a rank has read alone.
        key = f"{self.number % 4}/"
        board.post(f"{key}{board.rank}", [self.number, epoch, is_last, mine.to_lists()])
        deadline = time.monotonic() + _PATIENCE * is_last
        for peer in self.peers:
            while True:
                number, its_epoch, has_ended, lists = board.read(f"{key}{peer}") or [None] * 4
                is_current = number == self.number
                if is_current and its_epoch == epoch:
                    self._require_apart(mine, peer, Record.from_lists(*lists))
                if (is_current and has_ended) or time.monotonic() >= deadline or not board.is_open:
                    break
                time.sleep(0.02)

    def _require_apart(self, mine: Record, peer: int, other: Record) -> None:
        if common := mine.in_common(other):
            low, high = sorted((self.board.rank, peer))
            raise _same_samples(f"ranks {low} and {high}", common, _SHARD_RANKS)
