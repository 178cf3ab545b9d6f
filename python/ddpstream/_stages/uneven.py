"""The stages for samples of uneven length."""

import operator
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from .. import _native
from .._arguments import whole
from .._batches.tokens import own_length
from .._batches.windows import Group
from .._native import Error, PackedRow, Traits
from .._pipeline.pipeline import Makes, SameType


@dataclass(frozen=True, repr=False)
class Pack(Makes[PackedRow]):
    """Packs documents into rows of `length` tokens, each of which is a `PackedRow`.

    A document is a sequence of tokens, or a mapping with `input_ids` and further fields of that
    length. Its `labels` are unshifted, with -100 for the tokens that are not to be learnt.

    It packs by best fit, which cuts only the documents that are longer than a row, or with `cut`
    wherever a row ends. `too_long` says what becomes of those. The default is "split" for bare
    tokens, so that each is in exactly one row, and "error" with labels. The token `pad` fills up a
    row. Rows come by the length of what they hold, so put `Shuffle` after it.
    """

    length: int
    _: KW_ONLY
    cut: bool = False
    pad: int = 0
    too_long: Literal["split", "truncate", "drop", "error"] | None = None

    def _bind(self, before: Traits) -> _native.Stage:
        policies = _native.TooLong.__members__
        if self.too_long not in (None, *policies):
            raise Error(f"too_long={self.too_long!r} is not one of {', '.join(policies)}")
        policy = policies.get(self.too_long or "")
        return _native.pack(before, whole(self.length, "Pack's length"), self.cut, self.pad, policy)


@dataclass(frozen=True, repr=False)
class Bucket(SameType):
    """Puts samples of like length next to each other, so that a step pads little.

    It sorts each `pool` of consecutive samples by `length(sample)`, so it goes after `Shuffle`. The
    default is a sample's own length, or that of its `input_ids`. Every rank asks every sample, so
    put what is costly after it. A sample whose length changes between reads is an error.
    """

    length: Callable[[Any], int] | None = None
    _: KW_ONLY
    pool: int = 16_384

    def _bind(self, before: Traits) -> _native.Stage:
        return _native.bucket(
            before, self._length_of, self.length is None, whole(self.pool, "pool")
        )

    def __post_init__(self) -> None:
        if not (self.length is None or callable(self.length)):
            raise Error("give Bucket a function that returns a sample's length, or pool=size")

    def _length_of(self, sample: Any) -> int:
        if self.length:
            return operator.index(self.length(sample))
        if (length := len(sample.rows) if type(sample) is Group else own_length(sample)) < 0:
            raise Error(
                f"give Bucket a function that returns the length of a {type(sample).__name__}"
            )
        return length
