"""What one pass learns about its data by reading it, in the rank or in its worker processes."""

from dataclasses import dataclass, field
from typing import Any

from .._native import Error
from .digest import Digest
from .fingerprints import Fingerprint

#: The places at which a stream is digested: before any function that may augment its elements,
#: where the ranks take turns, and where the workers do.
SOURCE, RANKS, WORKERS = range(3)
SLOTS = 48  #: The digests of each place. The first is of the whole stream.
BITS = 20  #: Of a digest. Their squares can be summed over a million ranks.


@dataclass
class Observations:
    """`places` and `sources` say what to observe."""

    places: tuple[int, ...] = (WORKERS,)
    sources: tuple[Fingerprint, ...] = ()
    probes: str = ""
    #: At `place * SLOTS + k`, that of the first `2 ** (k - 1)` elements that passed the place.
    digests: dict[int, int] = field(default_factory=dict)

    def for_worker(self, is_thread: bool = False) -> "Observations":
        """An empty copy. Probing sets the global generators, so a thread leaves it to its rank."""
        return Observations(self.places, () if is_thread else self.sources)

    def probe(self) -> str:
        """A data set may open files that must not cross a fork, so call it where it is read."""
        self.probes = ",".join(source.probe() for source in self.sources)
        return self.probes

    def add_from_worker(self, digests: dict[int, int]) -> None:
        if any(self.digests.setdefault(slot, digest) != digest for slot, digest in digests.items()):
            raise Error(
                "each worker reads the stream ahead of WorkerShard, and they have read different"
                " elements, so samples would be lost and repeated. Seed what is random there, open"
                " files anew for each pass, or move WorkerShard after Batch."
            )


class StreamDigest:
    """Digests some of the elements that pass one place, or only their ids."""

    def __init__(self, digests: dict[int, int], place: int) -> None:
        self.digests, self.place, self.digest = digests, place, Digest()

    def __call__(self, count: int, element: Any = None, element_id: int | None = None) -> None:
        if element_id is None:  # The stream has ended.
            self.digests[self.place * SLOTS] = Digest([count, self.digest.value()]).value(BITS)
            return
        self.digest.add(element_id if self.place == RANKS else element)
        if count.bit_count() == 1:
            self.digests[self.place * SLOTS + count.bit_length()] = self.digest.value(BITS)
