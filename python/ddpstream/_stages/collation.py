"""The stages that turn a list of samples into arrays or tensors, and those that follow them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Self, overload

import numpy as np

from .._batches.collate import to_arrays
from .._batches.columns import (
    ColumnBatch,
    ColumnWindow,
    MaskedBatch,
    Record,
    RecordBatch,
    Sample,
    batch_of,
)
from .._batches.rows import Row
from .._batches.tokens import Document, PackedBatch
from .._batches.trees import is_tensor, map_arrays, map_tensors
from .._batches.windows import Group, Padded, Window, WindowBatch
from .._checks.digest import leaves
from .._native import Description, Error, MeasuredRows, PackedRow, Traits, normalization_for
from .._pipeline.chain import BatchStage
from .._pipeline.pipeline import Pipeline, S, SameType, Stage
from .._types import A, T

if TYPE_CHECKING:
    from numpy.typing import NDArray  # noqa: F401
    from torch import Tensor  # noqa: F401


class Collation(Stage, BatchStage, Generic[A, T]):
    """Its batches have parts of type `A`. `T` is the type of the user's `collate`, or None."""

    _collates = True
    collate: Callable[[list[Any]], Any] | None = None

    def attach(self, pipeline: Pipeline) -> Pipeline:
        pipeline._traits.require_batches(not isinstance(self, ToArrays))
        return pipeline._after_batch(self)

    if TYPE_CHECKING:

        @overload
        def __ror__(
            self: "Default[A]", p: Pipeline[list[Window]], /
        ) -> Pipeline[WindowBatch[A]]: ...
        @overload
        def __ror__(
            self: "Default[A]", p: Pipeline[list[ColumnWindow]], /
        ) -> Pipeline[ColumnBatch[A]]: ...
        @overload
        def __ror__(
            self: "Default[A]", p: Pipeline[list[Record]], /
        ) -> Pipeline[RecordBatch[A]]: ...
        @overload
        def __ror__(
            self: "Default[A]", p: Pipeline[list[PackedRow]], /
        ) -> Pipeline[PackedBatch[A]]: ...
        @overload
        def __ror__(self: "Default[A]", p: Pipeline[list[Document]], /) -> Pipeline[Padded]: ...
        @overload
        def __ror__(self: "Collation[A, Callable[..., S]]", p: Pipeline, /) -> Pipeline[S]: ...
        @overload
        def __ror__(self, p: Pipeline, /) -> Pipeline: ...
        def __ror__(self, p: Pipeline, /) -> Pipeline: ...


Default = Collation[A, None]


class ToArrays(Collation["NDArray[Any]", T]):
    """Collates each batch into NumPy arrays, within its tuples and dicts. It needs no torch.

    `collate(samples)` replaces the rules. It never gets an empty list.
    """

    @overload
    def __init__(self: "ToArrays[None]") -> None: ...
    @overload
    def __init__(self, *, collate: T) -> None: ...
    def __init__(self, *, collate: Any = None) -> None:
        self.collate = collate

    def _apply(self, batch: Any, epoch: int, batch_id: int) -> Any:
        return (self.collate or to_arrays)(batch)

    def _wrapper(self) -> Callable[..., Any] | None:
        return None if self.collate else batch_of


class ToTensor(Collation["Tensor", T]):
    """Collates each batch into tensors, as a DataLoader does. Windows give a `WindowBatch`.

    `collate(samples)` is DataLoader's `collate_fn`. It never gets an empty list.
    """

    @overload
    def __init__(self: "ToTensor[None]") -> None: ...
    @overload
    def __init__(self, *, collate: T) -> None: ...
    def __init__(self, *, collate: Any = None) -> None:
        self.collate = collate

    def _apply(self, batch: Any, epoch: int, batch_id: int) -> Any:
        import torch

        if self.collate:
            return self.collate(batch)
        own = batch[0] is None or isinstance(batch[0], Window | Group | Sample | PackedRow | Row)
        if own or any(isinstance(leaf, Document) for leaf in leaves(batch[0])):
            return map_arrays(to_arrays(batch), torch.from_numpy)
        return torch.utils.data.default_collate(batch)

    def _wrapper(self) -> Callable[..., Any] | None:
        from torch import from_numpy

        def wrap(parts: dict[str, Any], origins: Any) -> Any:
            for name, part in parts.items():
                parts[name] = (
                    map_arrays(part, from_numpy) if name == "columns" else from_numpy(part)
                )
            return batch_of(parts, origins)

        return None if self.collate else wrap


class Moments(NamedTuple):
    """A column's mean and standard deviation."""

    mean: float = 0
    deviation: float = 1


@dataclass(frozen=True)
class Normalization:
    """What `measure` finds in a table, and `Normalize` applies to its batches."""

    features: Sequence[Moments] = ()
    label: Moments = field(default_factory=Moments)
    _source: MeasuredRows = field(default_factory=MeasuredRows, compare=False, repr=False)

    @classmethod
    def _of(cls, moments: list[tuple[float, float]], source: MeasuredRows) -> Self:
        *features, label = map(Moments._make, moments)
        return cls(tuple(features), label, source)


_NEEDS_THE_TABLE = (
    "Normalize reads these columns from the table, to keep their nulls at 0. Choose rows with"
    " where=, and Map the batches after Normalize."
)


@dataclass(frozen=True, repr=False)
class Normalize(SameType, BatchStage):
    """After a table's samples are collated, gives each feature mean 0 and deviation 1.

    With no argument it measures the training side of its pipeline's splits, so both sides get the
    same moments. Given moments are refused if they were measured on rows that those hold out.
    """

    normalization: Normalization | None = None

    def attach(self, pipeline: Pipeline) -> Pipeline:
        if not isinstance(self.normalization, Normalization | None):
            raise Error(f"Normalize takes what measure gives, not {self.normalization!r}")
        if not pipeline._tail or not isinstance(pipeline._tail[-1], ToArrays | ToTensor):
            raise Error("Normalize scales windows. Put it right after ToArrays or ToTensor.")
        if pipeline._traits.columns and not pipeline._traits.native:
            raise Error(_NEEDS_THE_TABLE)
        return pipeline._after_batch(self)

    @property
    def _measures(self) -> bool:
        return self.normalization is None

    def _checked(self, description: Description, traits: Traits) -> "Normalize":
        own = self.normalization
        given = ([*own.features, own.label], own._source) if own else None
        return Normalize(Normalization._of(*normalization_for(description, traits, given)))

    @property
    def _moments(self) -> list[tuple[float, float]]:
        """C++ applies these while it collates."""
        return list(self.normalization.features if self.normalization else ())

    def _apply(self, batch: Any, epoch: int, batch_id: int) -> Any:
        """For windows that have passed through Python. It rounds as C++ does."""
        if isinstance(batch, MaskedBatch):
            raise Error(_NEEDS_THE_TABLE)
        if self._moments:
            x = batch.x.numpy() if is_tensor(batch.x) else batch.x
            means, deviations = np.transpose(self._moments)
            if x.shape[-1] != len(means):
                raise Error(
                    f"the normalisation is for {len(means)} features, and the table has"
                    f" {x.shape[-1]}; give both tables the same features"
                )
            x -= means.astype(np.float32)
            x *= np.minimum(1 / deviations, np.finfo(np.float32).max).astype(np.float32)
        return batch


@dataclass(frozen=True, repr=False)
class ToDevice(SameType, BatchStage):
    """Moves the tensors of each batch to a device, in the rank's own process."""

    device: Any

    _local = True

    def attach(self, pipeline: Pipeline) -> Pipeline:
        if not pipeline._tail:
            raise Error("ToDevice moves tensors. Put it after ToTensor.")
        return pipeline._after_batch(self)

    def _apply(self, batch: Any, epoch: int, batch_id: int) -> Any:
        return map_tensors(batch, lambda tensor: tensor.to(self.device))
