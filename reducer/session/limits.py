"""How long a build may take, learnt from the builds so far."""

import math
from dataclasses import dataclass, field

SHORTEST = 30.0  # seconds, when the user gave no limit
PATIENCE = 10  # times the slowest build that finished
HANG_PATIENCE = 4  # times what a candidate of that size should take
CONFIRMATION = 3  # times the user's limit


@dataclass
class Limits:
    timeout: float | None
    hang: bool = False
    floor: float = 1.0
    finished: list[tuple[int, float]] = field(default_factory=list)  # (nodes, seconds)

    @property
    def strict(self) -> float | None:
        """For confirming. A hang that has shrunk until it only just passes the limit is merely slow."""
        return self.timeout and self.timeout * (CONFIRMATION if self.hang else 1)

    def usual(self, nodes: int) -> float:
        if self.timeout is None:
            return _rounded(max([SHORTEST, *(PATIENCE * seconds for _, seconds in self.finished)]))
        if not self.hang:
            return self.timeout
        # A guess is enough here, because what it accepts is later confirmed at the strict limit.
        alike = [seconds * max(1, nodes / max(1, size)) for size, seconds in self.finished if size <= 2 * nodes + 8]
        larger = [seconds for _, seconds in self.finished]
        expected = max(alike) if alike else min(larger, default=self.timeout * nodes / 200)
        return max(self.floor, min(self.timeout, _rounded(max(1, HANG_PATIENCE * expected))))


def _rounded(seconds: float) -> float:
    """A power of two, so that the limit seldom changes between a build's start and its turn."""
    return float(2 ** math.ceil(math.log2(seconds)))
