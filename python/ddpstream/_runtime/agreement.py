"""Checks that a pass has the same pipeline and data as the other ranks, and as its saved state."""

import time
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

from .. import _native
from .._checks.digest import Digest
from .._checks.fingerprints import probes_differ
from .._checks.observations import SLOTS, WORKERS
from .._native import Error, Plan, Position
from .._pipeline.epoch import Epoch
from .._ranks import broadcast_to_ranks, distributed, gather_from_ranks, sum_over_ranks
from .board import Board

Identity = dict[str, str]

LOOK = 3  #: A rank may read so many batches alone, without that counting as a pass.
_PATIENCE = 5  # The seconds to wait before an error, in case a rank has read another loader first.

_SAME_SOURCE = (
    "Give every rank the same files, and the whole source in the same order: sort sets and lists of"
    " files, seed any random_split or shuffle alike, and leave the sharding to RankShard"
)
_CAUSES = {
    "stages": "Give every rank the same stages and seeds, with no rank added to a seed",
    "data": _SAME_SOURCE,
    "details": _SAME_SOURCE,
    "samples": _SAME_SOURCE,
    "start": "Load the same state on every rank",
    "epoch": (
        "A pass or a look at a batch on one rank takes an epoch, so call set_epoch on every rank"
        " after it. A loader that one rank is to read whole needs Replicated"
    ),
    "batch": "Give every rank the same Batch and accumulate",
    "shard": "Give every rank the same policy of RankShard",
}
_TURN_OFF = "Loader(check=False) turns this check off."
_AUGMENTED = "If the source augments its samples itself, move that into a Map."

# The numbers of this rank's latest passes, with the hashes of their identities.
_RECENT: defaultdict[str, deque[tuple[int, int]]] = defaultdict(lambda: deque(maxlen=8))


def identity_of(epoch: Epoch, plan: Plan, start: Position, step: int, accumulate: int) -> Identity:
    """The pipeline's own, and the settings that may change at a resume but not between ranks."""
    steps = epoch._steps
    identity: Identity = steps.description.identity()
    identity["batch"] = (
        f"{plan.global_batch()} over all ranks, drop_last={plan.drop_last}, accumulate={accumulate}"
    )
    if plan.is_limited:
        identity["batch"] += f", Take({plan.max_steps})"
    identity["shard"] = "contiguous" if plan.contiguous else ""
    identity["probes"] = steps.observations.probes
    if plan.shuffled:
        identity["stages"] += f" in {plan.lanes} lanes" * bool(plan.lanes)
    if plan.shuffled or not steps.traits.indexed:
        identity["epoch"] = str(start.epoch)
    if steps.traits.indexed:
        identity["samples"] = str(epoch.position()._samples)
    identity["start"] = f"after {step} batches"
    return identity


def _certain(identity: Identity) -> Identity:
    return {name: text for name, text in identity.items() if name != "probes"}


def _disagreement(one: Identity, one_rank: int, other: Identity, other_rank: int) -> str:
    """The message that says how two ranks differ, or "" if they do not."""
    places = f"on rank {one_rank}", f"on rank {other_rank}"
    if found := _native.differences(_certain(one), places[0], _certain(other), places[1]):
        causes = (cause for part, cause in _CAUSES.items() if one.get(part) != other.get(part))
        cause = next(causes, "Give every rank the same Mix")
    elif probes_differ(one["probes"], other["probes"]):
        found = f"data: the source has other samples {places[0]} than {places[1]}"
        cause = f"{_SAME_SOURCE}. {_AUGMENTED[:-1]}"
    else:
        return ""
    return f"the ranks differ in {found}. Samples would be lost and repeated. {cause}. {_TURN_OFF}"


def _same_shard(plan: Plan) -> Error:
    return Error(
        f"several ranks have the same shard, and this one has RankShard({plan.rank}, {plan.world});"
        f" write RankShard(), which finds the rank. {_TURN_OFF}"
    )


def compare_through_store(identity: Identity, plan: Plan, site: str, group: Any) -> None:
    """Compares an indexed pass with that of the first rank to get here. The later rank raises.

    Passes are paired by where their loader was made, and by their number there. Each costs a rank
    two or three requests to the store.
    """
    board = Board(f"loader/{site}", group)
    number = board.count_pass()
    own = Digest([_certain(identity)], portable=False).value()
    is_new = all(own != earlier for _, earlier in _RECENT[board.name])
    _RECENT[board.name].append((number, own))
    board.post(f"recent/{board.rank}", list(_RECENT[board.name]))

    rank, other = board.post_first(f"{number}", [board.rank, identity])
    if message := _disagreement(other, rank, identity, board.rank):
        # If one of the two has read a pass alone, their numbers differ, and the other has this
        # same pass under another.
        deadline = time.monotonic() + _PATIENCE
        while _certain(other) != _certain(identity) and time.monotonic() < deadline:
            its = board.read(f"recent/{rank}") or ()
            if any(own == found and (is_new or n > number) for n, found in its):
                return
            time.sleep(0.02 + len(board.members) / 1000)
        raise Error(message)
    if board.post_first(f"{number}/shard/{plan.rank}", board.rank) != board.rank:
        raise _same_shard(plan)


def compare_collectively(identity: Identity, plan: Plan, group: Any) -> None:
    """The same for a stream, whose ranks iterate together anyway. All of them raise."""
    dist = distributed()
    rank, other = broadcast_to_ranks((dist.get_rank(), identity), group)
    message = _disagreement(other, rank, identity, dist.get_rank())
    # These sum to 0 if the shards are the ranks in any order.
    surplus = Digest([plan.rank]).value() - Digest([dist.get_rank(group)]).value()
    differing, surplus = sum_over_ranks([int(bool(message)), surplus], group)
    if differing:
        raise Error(next(filter(None, gather_from_ranks(message, group))))
    if surplus:
        raise _same_shard(plan)


def different_streams() -> Error:
    return Error(
        "the ranks differ in data: they have read different elements of the stream ahead of"
        " RankShard, so samples would be lost and repeated. Seed any shuffle or random filter alike"
        " on all ranks, and leave the sharding to RankShard, with no split_by_node."
        f" {_AUGMENTED} {_TURN_OFF}"
    )


def observed_parts(probes: str, digests: dict[int, int]) -> Identity:
    """What a state adds to its pipeline's identity. A stream may grow, so its end is left out."""
    kept = sorted(slot for slot in digests if slot % SLOTS and slot // SLOTS != WORKERS)
    stream = " ".join(f"{slot}:{digests[slot]}" for slot in kept)
    return {
        name: text for name, text in (("probes", probes), ("stream", stream)) if text.strip(",")
    }


def mix_has_changed(position: Position, describe: Callable[[], _native.Description]) -> bool:
    """Whether a Mix with named sources has other weights or sources than at a position."""
    saved = position._identity.get("weights")
    return saved is not None and saved != describe().identity().get("weights")


def require_as_saved(saved: Identity, probes: str, digests: dict[int, int]) -> None:
    """Compares what has been observed with a state. `resume` has compared the rest."""
    stream = (map(int, entry.split(":")) for entry in saved.get("stream", "").split())
    if any(digests.get(slot, digest) != digest for slot, digest in stream):
        raise other_data("the stream has other elements than")
    if probes_differ(saved.get("probes", ""), probes):
        raise other_data("the source has other samples than")


def other_data(found: str) -> Error:
    return Error(
        f"this state is of another pipeline, which differs in data: {found} when it was saved."
        " Samples would be repeated and lost. Restore that and seed any shuffle within it, or"
        f" accept the change with load_state_dict(state, strict=False). {_AUGMENTED}"
    )
