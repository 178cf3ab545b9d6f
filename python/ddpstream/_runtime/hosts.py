"""What the integrations with frameworks share, and how a Loader finds the one that drives it."""

import re
import sys
import weakref
from typing import Any, Generic

from .._native import Error
from .._ranks import distributed
from .._types import A
from .weights import Step

SUPPORTED = {  # The oldest version, and the first that is not supported.
    "lightning": ((2, 5), (3, 0)),
    "accelerate": ((1, 1), (2, 0)),
    "transformers": ((4, 57), (6, 0)),
}


class Host(Generic[A]):
    """A framework's run. It weighs the batches of the loaders, of type `A`, that it `drives`."""

    active: "weakref.WeakSet[Host]" = weakref.WeakSet()
    reads_ahead = False  #: If so, it tells each loader which batch is in training.
    accelerate_is_ours = False  #: Whether one of this package's classes has made an Accelerator.

    def drives(self, loader: A) -> bool:
        raise NotImplementedError

    def length(self, loader: Any) -> int:
        """`len` of an indexed loader."""
        return int(loader._length())

    def length_of_another(self, loader: A) -> int | None:
        """The same for one that it does not drive, if it has a say in that."""
        return None

    def begin(self, loader: A) -> None:
        """Before a pass opens."""

    def deliver(self, loader: A, batch: Any, step: Step) -> Any:
        return batch

    def end(self, loader: A, is_complete: bool) -> None:
        """After a pass, also one that was given up."""


def host_of(loader: Any) -> Host | None:
    return next((host for host in Host.active if host.drives(loader)), None)


def require_version(name: str, version: str) -> None:
    oldest, beyond = SUPPORTED[name]
    if not oldest <= tuple(map(int, re.findall(r"\d+", version)[:2])) < beyond:
        wanted = f"{name}>={oldest[0]}.{oldest[1]},<{beyond[0]}"
        raise Error(f"ddpstream does not support {name} {version}; install '{wanted}'")


def refuse_stock_accelerator() -> None:
    state = sys.modules.get("accelerate.state")
    if state is None or not state.is_initialized() or Host.accelerate_is_ours:
        return
    if state.PartialState().num_processes > 1 or state.GradientState().num_steps > 1:
        raise Error(
            "Accelerate's own Accelerator would get the schedule, accumulation and gathering wrong"
            " for a Loader. Write `from ddpstream.accelerate import Accelerator`, and pass the"
            " Loader to prepare."
        )


def refuse_stock_trainer(caller: Any) -> None:
    """`caller` is the frame that asks a Loader for its length."""
    frames = caller, caller.f_back or caller
    modules = [frame.f_globals.get("__name__") for frame in frames]
    if modules != ["transformers.trainer_utils", "transformers.trainer"]:
        return
    if not getattr(frames[1].f_locals.get("self"), "_takes_loaders", False):
        raise Error(
            "the Trainer of transformers would shard a Loader a second time. Write"
            " `from ddpstream.huggingface import Trainer`."
        )


_GROUPS: "weakref.WeakKeyDictionary[Any, dict[int, Any]]" = weakref.WeakKeyDictionary()


def data_parallel_group(replica_size: int) -> Any:
    """This rank's group, where each `replica_size` consecutive ranks share a model and a batch."""
    dist = distributed()
    if replica_size <= 1 or not dist:
        return None
    groups = _GROUPS.setdefault(dist.group.WORLD, {})
    if replica_size not in groups:
        ranks = range(dist.get_world_size())
        members = [list(ranks[first::replica_size]) for first in range(replica_size)]
        groups[replica_size] = dist.new_subgroups_by_enumeration(members)[0]
    return groups[replica_size]
