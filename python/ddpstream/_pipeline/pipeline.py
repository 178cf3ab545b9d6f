"""Pipelines, and the bases of the stages."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import TYPE_CHECKING, Any, Generic, NoReturn, ParamSpec, TypeVar

from .. import _native
from .._batches.origins import Origin
from .._calls import Constructed, call_text
from .._native import Error, OpenContext, Plan, Position, Traits
from .._types import T
from .chain import BatchStage, Chain
from .epoch import Epoch
from .nodes import Context
from .steps import Steps

S = TypeVar("S")
P = ParamSpec("P")


class Pipeline(Chain, Generic[T]):
    """A source and the stages after it. It is immutable, and reads nothing until an epoch opens."""

    if not TYPE_CHECKING:  # A type checker asks the stage's `__ror__`, which knows the new type.

        def __or__(self, stage: "Stage") -> "Pipeline":
            if not isinstance(stage, Stage):
                raise Error(
                    f"{stage!r} is not a stage; make one, as in ToTensor() or Map(function)"
                )
            return replace(stage.attach(self), _calls=(*self._calls, *stage._calls))

    def epoch(self, number: int) -> Epoch[T]:
        """This rank's steps of an epoch, counted from 0."""
        return self.resume(Position(number))

    def resume(self, position: Position) -> Epoch[T]:
        """This rank's steps of the rest of an epoch. A stream has to replay the start.

        It refuses the position of a pipeline with other data, stages or seeds.
        """
        return Epoch(self, position, self._plan_for())

    def samples(self, epoch: int = 0) -> int:
        """The samples in an epoch over all ranks, before `drop_last` removes any."""
        self._require_length()
        return self._samples(self._plan_for(), epoch)

    def steps(self, epoch: int = 0) -> int:
        """The steps that every rank takes in an epoch."""
        self._require_length(batched=True)
        return self._plan_for().steps_in(self.samples(epoch))

    def position_of(self, epoch: int, step: int) -> Position:
        """The position just before a step of an epoch, without going there."""
        return self._position_of(epoch, step, None)

    def origins(self, epoch: int | Position, step: int) -> list[list[Origin]]:
        """Where each sample of this rank's batch in a step came from. A packed row has several.

        Give a position in place of the epoch to count the steps from there. It reads no sample,
        except that `Pack` and `Bucket` need their lengths. One that is skipped has its entry too.
        """
        self._require_length(batched=True)
        start = epoch if isinstance(epoch, Position) else Position(epoch)
        found = Steps(self).native().origins(self._plan_for(), start, step)
        return [[Origin(*fields) for fields in sample] for sample in found]

    def __iter__(self) -> NoReturn:
        raise Error("a pipeline is not iterable. Loop over pipeline.epoch(e), or Loader(pipeline).")

    def _require_length(self, batched: bool = False) -> None:
        if not self.indexed:
            raise Error("a stream has no length; count its samples as you read them")
        if batched and not self._traits.batched:
            raise Error("without Batch the ranks may differ by a step; ask for samples()")

    def _position_of(self, epoch: int, step: int, group: Any) -> Position:
        self._require_length(batched=True)
        return Steps(self).native().position_of(self._plan_for(group), epoch, step)

    def _samples(self, plan: Plan, epoch: int) -> int:
        return len(self._node.open(Context(OpenContext(plan, epoch, 0, 0), workers=self._workers)))

    def _after_batch(self, stage: BatchStage) -> "Pipeline":
        return replace(self, _tail=(*self._tail, stage))


def starts_pipeline(source: Callable[P, Pipeline[S]]) -> Callable[P, Pipeline[S]]:
    """Makes the `repr` of a source's pipeline its call."""

    @wraps(source)
    def call(*args: P.args, **kwargs: P.kwargs) -> Pipeline[S]:
        return replace(source(*args, **kwargs), _calls=(call_text(source, args, kwargs),))

    return call


class Stage(Constructed):
    """The base of all that can stand to the right of `|`.

    To name a chain of stages, derive from it and have `attach` return `pipeline | ... | ...`.
    """

    def attach(self, pipeline: Pipeline) -> Pipeline:
        """Returns `pipeline` with this stage at its end. `pipeline | stage` calls it."""
        raise NotImplementedError

    if TYPE_CHECKING:

        def __ror__(self, pipeline: Pipeline) -> Pipeline: ...

    else:

        def __ror__(self, other: object) -> NoReturn:
            raise Error(
                f"a {type(other).__name__} is no pipeline; write ds.source(samples) | {self!r}"
            )


class BuiltIn(Stage):
    """A stage of the C++ library. Its rules, marks and description are those of C++."""

    _digests: tuple[int, ...] = ()  # Where a stream is digested before it; see `Observations`.

    def _bind(self, before: Traits) -> _native.Stage:
        raise NotImplementedError

    def attach(self, pipeline: Pipeline) -> Pipeline:
        try:
            return pipeline._then(self._bind, self._digests)
        except TypeError as error:  # The extension module's message shows only C++'s signature.
            raise Error(
                f"{self!r} has an argument of the wrong type; see help(ds.{type(self).__name__})"
            ) from error


class SameType(BuiltIn):
    """A stage whose output has the type of its input."""

    if TYPE_CHECKING:

        def __ror__(self, pipeline: Pipeline[S]) -> Pipeline[S]: ...


class Makes(BuiltIn, Generic[T]):
    """A stage whose output is of type `T`."""

    if TYPE_CHECKING:

        def __ror__(self, pipeline: Pipeline) -> Pipeline[T]: ...
