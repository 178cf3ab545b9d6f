"""Tells whether two ranks or workers are fed the same samples, from a bounded record of each."""

from typing import Any, Self

import numpy as np

from .. import _native
from .digest import Digest, Hashes

_KEPT = 1024  # Distinct samples in a record.
_LEAST = 16  # Fewer may be shared by chance, or by a sampler's padding.


class Record:
    """The first batches that were fed, and how often the samples with the lowest hashes were.

    Whatever the order, all records choose the same samples, so they show what share two have in
    common. This is a bottom-k sketch.
    """

    def __init__(self) -> None:
        self.batches: list[int] = []  #: The size and the hash of each in turn, as C++ has them.
        self._hashes = np.zeros(0, np.uint64)
        self._counts = np.zeros(0, np.int64)
        self._pending: list[Hashes] = []

    def add(self, hashes: Hashes | None) -> None:
        if len(self.batches) < 2 * _native.AUDITED_BATCHES:
            self.batches += (0, 0) if hashes is None else (len(hashes), Digest([hashes]).value(63))
        if hashes is not None:
            self._pending.append(hashes)
        if len(self._pending) == 256:
            self._settle()

    def _settle(self) -> None:
        hashes = np.concatenate([self._hashes, *self._pending])
        counts = np.concatenate([self._counts, np.ones(len(hashes) - len(self._counts), np.int64)])
        low = hashes <= self._bound()
        distinct, places = np.unique(hashes[low], return_inverse=True)
        self._hashes = distinct[:_KEPT]
        self._counts = np.bincount(places, counts[low])[:_KEPT].astype(np.int64)
        self._pending = []

    def _bound(self) -> np.uint64:
        """It has all the hashes up to this one."""
        return np.uint64(self._hashes[-1] if len(self._hashes) == _KEPT else 2**64 - 1)

    def to_lists(self) -> list[Any]:
        self._settle()
        return [self.batches, self._hashes.tolist(), self._counts.tolist()]

    @classmethod
    def from_lists(cls, batches: list[int], hashes: list[int], counts: list[int]) -> Self:
        record = cls()
        record.batches = batches
        record._hashes, record._counts = np.array(hashes, np.uint64), np.array(counts, np.int64)
        return record

    def in_common(self, other: Self) -> str:
        """What both are fed, in words, or "" if that is no more than the data explains.

        Equal samples in the data meet within a rank about as often as between two. A repeated
        shard meets only between them.
        """
        if _native.fed_alike(self.batches, other.batches):
            return "the same batches"
        self._settle()
        other._settle()
        bound = min(self._bound(), other._bound())
        counts = [record._counts[record._hashes <= bound] for record in (self, other)]
        shared = len(np.intersect1d(self._hashes, other._hashes, assume_unique=True))
        repeated = sum(np.count_nonzero(own > 1) for own in counts)
        share = shared / max(min(map(len, counts)), 1)
        if shared < _LEAST + 4 * repeated or share < 0.1:
            return ""
        return f"the same samples, about {share:.0%} of them so far"
