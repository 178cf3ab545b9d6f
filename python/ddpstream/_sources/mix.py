"""Several sources as one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Number
from typing import Any, overload

from .. import _native
from .._arguments import whole
from .._checks.fingerprints import Fingerprint
from .._native import Description, Error, Samples
from .._pipeline.nodes import Context, Node
from .._pipeline.pipeline import Pipeline, starts_pipeline
from .._types import T
from .objects import source


@overload
def Mix(
    sources: Iterable[Pipeline[T] | tuple[Pipeline[T], float]]
    | Mapping[str, Pipeline[T] | tuple[Pipeline[T], float]],
    *,
    samples: float | None = None,
    seed: int = 0,
    lanes: int | None = None,
) -> Pipeline[T]: ...
@overload
def Mix(
    sources: Iterable[Any], *, samples: float | None = None, seed: int = 0, lanes: int | None = None
) -> Pipeline: ...
@starts_pipeline
def Mix(
    sources: Iterable[Any], *, samples: float | None = None, seed: int = 0, lanes: int | None = None
) -> Pipeline:
    """Starts a pipeline from several indexed ones or sequences, or pairs of one and its weight.

    Their samples are spread evenly through an epoch of `samples`, by default as many as they have.
    Each pass over a source has a new order, so it needs no `Shuffle`. A source is repeated or cut
    short to meet its weight, and what an epoch leaves comes first in the next. `summarize` says by
    how much. `lanes` is as for `Shuffle`, in each source.

    In a dict, such as `{"web": (web, 0.7), "code": (code, 0.3)}`, the sources have names, and a
    state saves how far each has got. The weights, the sources and `samples` may then change at a
    resume.
    """
    names = []
    if isinstance(sources, Mapping) and all(isinstance(name, str) for name in sources):
        names, sources = list(sources), list(sources.values())
        if any(isinstance(entry, Number) for entry in sources):
            raise Error('give each name of a Mix its source, as in {"web": (web, 0.7)}')
    pairs = sources.items() if isinstance(sources, Mapping) else sources
    given = [] if isinstance(pairs, Pipeline) else list(pairs)
    weights = [entry[1] for entry in given if _is_weighted(entry)]
    if not given or len(weights) not in (0, len(given)):
        raise Error("give Mix a list of sources, or of (source, weight) for each")
    parts = [entry[0] if weights else entry for entry in given]
    parts = [part if isinstance(part, Pipeline) else source(part) for part in parts]
    node = MixNode(
        parts,
        [float(weight) for weight in weights],
        names,
        whole(samples, "samples"),
        seed,
        whole(lanes, "lanes"),
    )
    augmented = any(part._may_be_augmented for part in parts)
    return Pipeline(node, node.bind().traits, _may_be_augmented=augmented)


def _is_weighted(entry: Any) -> bool:
    is_pair = isinstance(entry, tuple | list) and len(entry) == 2
    return is_pair and isinstance(entry[1], Number) and not isinstance(entry[0], Number)


@dataclass(eq=False)
class MixNode(Node):
    sources: list[Pipeline]
    weights: list[float]
    names: list[str]
    samples: int | None
    seed: int
    lanes: int | None
    resumed: str = (
        ""  #: The schedule since the latest change, which later epochs and workers follow.
    )

    def bind(self) -> _native.Mix:
        traits = [part._traits for part in self.sources]
        return _native.Mix(traits, self.weights, self.names, self.samples, self.seed, self.lanes)

    @cached_property
    def schemas(self) -> list[str]:
        """Each source's schema, or "" after a Map. They are the same in every epoch."""
        own = [p._traits.table or p._traits.groups or p._traits.windows for p in self.sources]
        return [
            p._node.describe().schema() if is_own else ""
            for p, is_own in zip(self.sources, own, strict=True)
        ]

    def open(self, context: Context) -> Samples:
        inner = context._replace(native=context.native.for_sources())
        opened = [part._node.open(inner) for part in self.sources]
        mixed, self.resumed = self.bind().open(opened, self.schemas, context.native, self.resumed)
        return mixed

    def describe(self) -> Description:
        return self.bind().describe([part._node.describe() for part in self.sources])

    def fingerprints(self) -> tuple[Fingerprint, ...]:
        order = sorted(range(len(self.sources)), key=self.names.__getitem__ if self.names else None)
        return tuple(own for i in order for own in self.sources[i]._node.fingerprints())
