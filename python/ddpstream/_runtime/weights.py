"""How much each batch counts in its step of the optimizer."""

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from .._batches.labels import count_labels
from .._native import Error, Position
from .._ranks import distributed, sum_over_ranks

Count = Callable[[Any], float | None] | Literal["samples", "labels", "shifted labels"]

NEEDS_WEIGH = (
    "this rank's batch was empty or filled, and its loss was not weighted, so the step would be"
    " wrong; call backward on loader.weigh(loss)"
)
NEEDS_COUNT = (
    "these batches have a label for each token, and the weight of a mean loss depends on what it"
    ' covers. Give the Loader count="shifted labels" for a causal language model, count="labels"'
    ' for another loss by tokens, count="samples" for one by samples, or a function of the batch.'
)
_FILL_NOTE = (
    "This rank's batch is empty, since it has fewer samples than the others. If the model cannot"
    " take that, use ddpstream.Loader(pipeline, fill=True), and leave its filler out of any sums"
    " of your own, as loader.gather does."
)


class Shares:
    """The items in this rank's batches of one step. The other ranks' are asked for on first use."""

    def __init__(self, first: int, own: list[float], ranks: int, group: Any) -> None:
        self.first, self.own, self.ranks, self.group = first, own, ranks, group

    @cached_property
    def total(self) -> float:
        if self.ranks > 1 and not distributed():
            raise Error(
                "samples that differ in weight can be weighed only in a process group;"
                " call init_process_group first"
            )
        own = sum(self.own, 0.0)
        return float(sum_over_ranks([own], self.group)[0]) if self.ranks > 1 else own


@dataclass(slots=True)
class Step:
    """A batch that has been delivered."""

    number: int  #: Within its epoch.
    count: int  #: Its samples.
    by_samples: float  #: Its weight, if all samples count alike.
    ends_step: bool
    position: Position  #: After it.
    shares: Shares | None  #: Where samples differ in weight or in their items.
    accumulate: int
    needs_count: bool
    skipped: Sequence[int] = ()  #: The places in it of the samples that a Map has left out.
    is_weighed: bool = False

    @property
    def items(self) -> float:
        """What its mean loss covers."""
        return self.shares.own[self.number - self.shares.first] if self.shares else self.count

    def weight(self) -> float:
        """The factor on its mean loss. It may take an all-reduce, so all ranks must call it."""
        if self.needs_count:
            raise Error(NEEDS_COUNT)
        if self.shares is None:
            return self.by_samples
        return self.items * self.shares.ranks * self.accumulate / (self.shares.total or 1)


def counter_for(count: Count | None) -> Callable[[Any], float | None] | None:
    if count is None or callable(count):
        return count
    if count not in ("samples", "labels", "shifted labels"):
        raise Error(f'count={count!r} is not "samples", "labels", "shifted labels" or a function')
    shifted = count == "shifted labels"
    return lambda batch: None if count == "samples" else count_labels(batch, shifted)


def note_empty_batch(error: BaseException | None) -> None:
    if error is not None and _FILL_NOTE not in getattr(error, "__notes__", ()):
        error.add_note(_FILL_NOTE)


def watch_empty_batch(hooks: ExitStack, is_filled: bool, is_weighed: Callable[[], bool]) -> None:
    """Until `hooks` is closed, an unweighted step is an error, and a model's exception gets a note.

    A generator cannot see what the body of its loop does, so these are torch's global hooks.
    """
    torch = sys.modules.get("torch")
    if torch is None:
        return
    from torch.optim.optimizer import register_optimizer_step_pre_hook

    def before_step(*_: Any) -> None:
        if not is_weighed():
            raise Error(NEEDS_WEIGH)

    def after_forward(*_: Any) -> None:
        note_empty_batch(sys.exception())

    if torch.is_grad_enabled():
        hooks.enter_context(register_optimizer_step_pre_hook(before_step))
    if not is_filled:
        register = torch.nn.modules.module.register_module_forward_hook
        hooks.enter_context(register(after_forward, always_call=True))
