"""Notes between ranks, through the process group's store.

A collective would hang where only some ranks read a loader, or would fall among the model's own.
Nothing here waits for another rank.
"""

import json
import sysconfig
import time
import traceback
from collections import Counter
from collections.abc import Callable
from typing import Any

from .._checks.digest import Digest
from .._ranks import distributed

_STARTED = time.time()  # torchrun's store outlives a restart, so it may have older notes.
_LIBRARIES = (*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), "<frozen")
_PASSES: Counter[str] = Counter()  # By the name of a board.


def call_site() -> str:
    """A name for the place in the user's program that is calling, the same on all ranks.

    Launchers take other ways on rank 0, so of installed packages only the nearest call counts.
    """
    calls: list[tuple[str, int]] = []
    for frame, line in traceback.walk_stack(None):
        is_ours = frame.f_globals.get("__name__", "").partition(".")[0] == "ddpstream"
        if not (is_ours or (calls and frame.f_code.co_filename.startswith(_LIBRARIES))):
            calls.append((frame.f_code.co_name, line))
    return str(Digest(calls).value(64))


class Board:
    """The notes of one group on one topic. Once the store has gone, it is empty."""

    def __init__(self, topic: str, group: Any) -> None:
        dist = distributed()
        self.rank: int = dist.get_rank()
        self.members: list[int] = dist.get_process_group_ranks(group or dist.group.WORLD)
        self.name = f"ddpstream/{hash(tuple(self.members))}/{topic}/"
        self._store = dist.distributed_c10d._get_default_store()

    @property
    def is_open(self) -> bool:
        return self._store is not None

    def count_pass(self) -> int:
        """Numbers this rank's passes on the topic from 0, so that they pair with other ranks'."""
        _PASSES[self.name] += 1
        return _PASSES[self.name] - 1

    def post(self, key: str, note: Any) -> None:
        self._ask(lambda: self._store.set(self.name + key, _dated(note)))

    def read(self, key: str) -> Any:
        """None if there is no such note yet."""
        key = self.name + key
        return _if_fresh(self._ask(lambda: self._store.check([key]) and self._store.get(key)))

    def post_first(self, key: str, note: Any) -> Any:
        """Posts a note unless a rank has already, and returns the one that stands."""
        mine, found = _dated(note), b""
        for _ in range(2):  # The second time replaces a note from before a restart.
            found = self._ask(lambda: self._store.compare_set(self.name + key, found, mine)) or b""  # noqa: B023
            if (standing := _if_fresh(found)) is not None:
                return standing
        return note

    def _ask(self, request: Callable[[], Any]) -> Any:
        try:
            return request() if self.is_open else None
        except RuntimeError:  # The rank that has the store may finish before the others.
            self._store = None
            return None


def _dated(note: Any) -> str:
    return json.dumps([time.time(), note])


def _if_fresh(stored: bytes | None) -> Any:
    posted, note = json.loads(stored) if stored else (0, None)
    return note if posted >= _STARTED else None
