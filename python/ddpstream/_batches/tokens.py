"""The samples and batches that `tokens` and `Pack` make."""

from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self

import numpy as np
from numpy.typing import NDArray

from .._native import Error
from .._types import A


class Document(np.ndarray[Any, np.dtype[np.int64]]):
    """An array of tokens. A batch of these is collated into `Padded`."""

    def __new__(cls, tokens: Any) -> Self:
        return tokens_in(own := as_document(tokens), 0, len(own)).view(cls)

    def __array_wrap__(self, array: Any, context: Any = None, scalar: bool = False) -> Any:
        return array[()] if scalar else super().__array_wrap__(array, context)


@dataclass(eq=False, repr=False)
class PackedBatch(Generic[A]):
    """Rows of `Pack`. A segment is a document, or the piece of it that is in one row."""

    tokens: A  #: [batch, length]
    segments: A  #: The same shape. They count from 1 in each row, and 0 is padding.
    positions: A  #: Within the segment, from 0. Padding has 0.
    labels: A  #: The next token of the segment, or -100. They need no shifting.
    cu_seqlens: A  #: Where each segment and each padding begins in the flat batch, and its end.
    max_seqlen: int
    #: The documents' further fields by name, in the shape of `tokens`, with 0 for padding.
    fields: dict[str, A] = field(default_factory=dict)

    def to(self: "PackedBatch", *args: Any, **kwargs: Any) -> "PackedBatch[A]":
        """Moves its tensors as their own `to` would. They keep their types."""
        device = self.tokens[:0].to(*args, **kwargs).device
        return self._map(lambda tensor: tensor.to(device))

    def model_inputs(self: "PackedBatch") -> dict[str, Any]:
        """The arguments of a Hugging Face causal model, with all that keeps documents apart.

        Its `labels` are unshifted, since such a model shifts them itself.
        """
        labels = self.labels[:, np.arange(-1, self.labels.shape[1] - 1)]  # The last is always -100.
        return {
            "input_ids": self.tokens,
            "position_ids": self.positions,
            "labels": labels,
            "use_cache": False,  # With a cache, the models ignore the bounds that positions show.
            # Flash attention needs these for a batch of several rows.
            "cu_seq_lens_q": self.cu_seqlens,
            "cu_seq_lens_k": self.cu_seqlens,
            "max_length_q": self.max_seqlen,
            "max_length_k": self.max_seqlen,
        }

    def __len__(self: "PackedBatch") -> int:
        return len(self.tokens)

    def __repr__(self: "PackedBatch") -> str:
        fields = "".join(f", {name!r}" for name in self.fields)
        return (
            f"PackedBatch(tokens={list(self.tokens.shape)}, max_seqlen={self.max_seqlen}{fields})"
        )

    def _map(self, change: Callable[[Any], Any]) -> Self:
        parts = self.tokens, self.segments, self.positions, self.labels, self.cu_seqlens
        fields = {name: change(part) for name, part in self.fields.items()}
        return type(self)(*map(change, parts), self.max_seqlen, fields)  # type: ignore[call-arg]

    def _emptied(self: "PackedBatch") -> "PackedBatch":
        empty = self._map(lambda part: part[:0])
        return replace(empty, cu_seqlens=self.cu_seqlens[:1], max_seqlen=0)


def own_length(sample: Any) -> int:
    """Its number of tokens or other items, or -1 if it has none."""
    if type(sample) in (list, str, bytes):  # The abstract classes below are slow to ask.
        return len(sample)
    if isinstance(sample, Mapping):
        sample = sample.get("input_ids")
    has_items = isinstance(sample, Sized) and getattr(sample, "ndim", 1) > 0
    return len(sample) if has_items and not isinstance(sample, tuple | Mapping) else -1


def fields_of(sample: Any) -> dict[str, NDArray[Any]]:
    """All that a mapping has besides its tokens, as int64 or float64."""
    fields = {}
    for name, given in sample.items() if isinstance(sample, Mapping) else ():
        if name == "input_ids":
            continue
        is_flat = own_length(given) >= 0 and np.ndim(given[:1]) == 1
        values = np.asarray(given if is_flat else None)
        if values.dtype.kind not in "biuf":
            raise Error(
                f"{name!r} has no number for each token, so Pack cannot carry it; leave it out"
            )
        fields[name] = np.ascontiguousarray(values, float if values.dtype.kind == "f" else np.int64)
    if not np.all(fields.pop("attention_mask", True)):
        raise Error("a sample's attention_mask has a 0; tokenise without padding ahead of Pack")
    for name in ("assistant_masks", "completion_mask"):  # As chat templates and TRL give them.
        if name in fields and len(fields[name]) == own_length(sample):
            fields["labels"] = np.where(
                fields[name], fields.get("labels", sample["input_ids"]), -100
            ).astype(np.int64)
    return fields


def as_document(sample: Any) -> Any:
    if isinstance(sample, Mapping) and "input_ids" in sample:
        sample = sample["input_ids"]
    if isinstance(sample, str | Mapping) or not isinstance(sample, Sized):
        raise Error(
            f"a {type(sample).__name__} is no sequence of tokens; Map each to its tokens, or to a"
            " dict with input_ids"
        )
    return np.frombuffer(sample, np.uint8) if isinstance(sample, bytes) else sample


def tokens_in(document: Any, first: int, count: int) -> NDArray[np.int64]:
    piece = np.asarray(document[first : first + count])
    if piece.shape != (count,) or (count and piece.dtype.kind not in "iu"):
        raise Error(
            f"a document has {piece.dtype} in {piece.ndim} dimensions; Map each to one list or"
            " array of whole numbers"
        )
    return np.ascontiguousarray(piece, np.int64)
