"""What can be told of a Python source, which has no footer or index to take a hash of."""

import os
import random
import sys
import time
from collections.abc import Iterator, Sequence, Sized
from contextlib import contextmanager, suppress
from itertools import zip_longest
from typing import Any

import numpy as np

from .. import _native
from .._batches.trees import is_array
from .digest import Digest, parts_of, spread

_PROBES = 10
_ENOUGH = 8  # Stable probes, which must all differ before two sources count as different.
_FIELDS = 8
_PROBING_SECONDS = 5
_UNSTABLE = "?"


def fetch(samples: Any, indices: Sequence[int]) -> Any:
    if whole_batch := getattr(samples, "__getitems__", None):
        return whole_batch(list(indices))
    return [samples[i] for i in indices]


def _is_a(samples: Any, module: str, name: str) -> bool:
    return type(samples) is getattr(sys.modules.get(module), name, None)


def _stored(samples: Any) -> Sequence[Any] | None:
    """Some of the samples, if reading them runs none of the user's code."""
    if type(samples) in (list, tuple, range) or is_array(samples):
        is_cheap = len(samples) and isinstance(samples[0], str | int)
        return [samples[i] for i in spread(range(len(samples)), 1024 if is_cheap else 64)]
    if _is_a(samples, "datasets", "Dataset"):  # Its own fingerprint may be random, or a path's.
        rows = samples.with_format("arrow")[list(spread(range(len(samples)), 64))]
        return list(rows.to_pylist())
    return None


def _is_file_list(value: Any, size: int) -> bool:
    """Whether it has a path, or a path and a label, for each sample of a data set."""
    if type(value) not in (list, tuple) or len(value) != size:
        return False
    firsts = (one[0] if isinstance(one, tuple) and one else one for one in spread(value, 64))
    return all(isinstance(first, str | os.PathLike) for first in firsts)


def _members_of(samples: Any) -> list[Any]:
    """What decides a data set's samples, as far as its members show."""
    if _is_a(samples, "torch.utils.data", "Subset"):
        return [samples.indices, samples.dataset]
    if _is_a(samples, "torch.utils.data", "ConcatDataset"):
        return list(spread(samples.datasets, 16))
    members = [member for _, member in sorted(getattr(samples, "__dict__", {}).items())]
    subsets = [member for member in members if _is_a(member, "torch.utils.data", "Subset")]
    return subsets + [member for member in members if _is_file_list(member, len(samples))]


class Fingerprint:
    """The fingerprint of an indexed source. If a stage makes that, it sets `samples` on opening."""

    def __init__(self, samples: Any = None) -> None:
        self.samples, self._is_given = samples, samples is not None
        self._latest: dict[tuple[int, ...], tuple[Sequence[Any], int]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Fingerprint, (self.samples if self._is_given else None,)

    def describe(self) -> _native.Description:
        """What can be known for certain."""
        samples = self.samples
        if isinstance(samples, range) and samples.step == 1 and abs(samples.stop) < 2**63:
            return _native.Description.of_numbers(samples.start, len(samples))
        return _native.Description.of_data(self._text_of(samples, ()))

    def _text_of(self, samples: Any, place: tuple[int, ...]) -> str:
        if not isinstance(samples, Sized):  # What a Subset takes from need not have a length.
            return "samples"
        if (stored := _stored(samples)) is not None:
            return f"{len(samples)} samples with hash {self._hash_of(stored, place)}"
        parts = _members_of(samples) if len(place) < 4 else []
        texts = [self._text_of(part, (*place, i)) for i, part in enumerate(parts)]
        return f"{len(samples)} samples" + f" from ({', '.join(texts)})" * bool(texts)

    def _hash_of(self, stored: Sequence[Any], place: tuple[int, ...]) -> int:
        """The same objects in the same places are the same data, even if a rank has changed its
        own in place."""
        earlier, _ = self._latest.get(place, (None, 0))
        if earlier is None or [*map(id, stored)] != [*map(id, earlier)]:
            self._latest[place] = stored, Digest(stored).value()
        return self._latest[place][1]

    def probe(self) -> str:
        """The hashes of a few samples, with a comma between the data sets that it is made of."""
        samples = self.samples
        if samples is None:
            return ""
        if (stored := _stored(samples)) is not None:
            return "" if self._is_given else " ".join([str(Digest(stored).value())] * _ENOUGH)
        is_joined = _is_a(samples, "torch.utils.data", "ConcatDataset")
        parts = spread(samples.datasets, 4) if is_joined else [samples]
        deadline = time.monotonic() + _PROBING_SECONDS
        with _generators_kept():
            return ",".join(_probes_of(part, deadline) for part in parts)


def _probes_of(samples: Any, deadline: float) -> str:
    """Each sample is read more than once, in case it is random. Its fields count separately, so a
    label or an id still tells where the image beside it is augmented."""

    def stable(one: list[str], index: int) -> list[str]:
        other = _hashes_of_fields(samples, index, deadline)
        return [a if a == b else _UNSTABLE for a, b in zip(one, other, strict=False)]

    indices = sorted({i * len(samples) // _PROBES for i in range(_PROBES)})
    if len(indices) < _ENOUGH:
        return ""
    probes = [stable(_hashes_of_fields(samples, i, deadline), i) for i in indices]
    if any(_UNSTABLE in probe for probe in probes):  # Then the others may be equal by chance.
        probes = [stable(probe, i) for probe, i in zip(probes, indices, strict=True)]
    return " ".join("/".join(probe) or _UNSTABLE for probe in probes)


def _hashes_of_fields(samples: Any, index: int, deadline: float) -> list[str]:
    if time.monotonic() < deadline:
        with suppress(Exception):  # It is raised when the epoch comes to that sample.
            [sample] = fetch(samples, [index])
            fields = parts_of(sample)
            fields = fields if fields and len(fields) <= _FIELDS else [sample]
            return [str(Digest([field]).value()) for field in fields]
    return []


@contextmanager
def _generators_kept() -> Iterator[None]:
    """So that probing does not change the draws of the transforms, or of the model."""
    torch = sys.modules.get("torch")
    states = random.getstate(), np.random.get_state(), torch and torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        if torch:
            torch.set_rng_state(states[2])


def probes_differ(one: str, other: str) -> bool:
    """Whether the probes of two pipelines, with a comma between sources, show different data."""
    for first, second in zip(one.split(","), other.split(","), strict=False):
        probes = zip(first.split(), second.split(), strict=False)
        fields = [zip(a.split("/"), b.split("/"), strict=False) for a, b in probes]
        for pairs in zip_longest(*fields, fillvalue=(_UNSTABLE, _UNSTABLE)):
            stable = [pair for pair in pairs if _UNSTABLE not in pair]
            if len(stable) >= _ENOUGH and all(a != b for a, b in stable):
                return True
    return False
