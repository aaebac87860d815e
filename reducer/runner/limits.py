"""How long a build may take, learnt from the builds so far."""

import math
import statistics
from dataclasses import dataclass, field
from typing import NamedTuple

from oracles.observation import Observation

SHORTEST = 30.0  # seconds, when the user gave no limit
UNSEEN = 2000.0  # seconds, until a build has been seen to pass; a failure says nothing of how long that takes
PATIENCE = 10  # times what a passing build of that size should take
HANG_PATIENCE = 4  # times what any build of that size should take
CONFIRMATION = 3  # times the user's limit
DEAR = 5.0  # seconds for a build, with its start
RECENT = 5  # builds, whose median tells whether builds are dear


class Finished(NamedTuple):
    nodes: int
    seconds: float
    passed: bool  # it built, or got past the failure
    whole: bool  # it was not stopped early
    cost: float = 0.0  # seconds, with its start

    def scaled_to(self, nodes: int) -> float:
        return self.seconds * max(1, nodes / max(1, self.nodes))


@dataclass
class Limits:
    timeout: float | None  # the user's
    finished: list[Finished] = field(default_factory=list)

    def learn(self, nodes: int, seen: Observation) -> None:
        if not seen.timed_out and not seen.fault:
            passed = seen.status == 0 or seen.stopped_early
            self.finished.append(Finished(nodes, seen.seconds, passed, not seen.stopped_early, seen.cost))

    def dear_seconds(self) -> float:
        """What a build has cost of late, or 0 if that is little."""
        usual = statistics.median([build.cost for build in self.finished[-RECENT:]] or [0])
        return usual if usual >= DEAR else 0

    def usual(self, nodes: int, whole: bool = True) -> float:
        """For a build that is not expected to hang. Unless `whole`, it will be stopped early if it passes."""
        if self.timeout is not None:
            return self.timeout
        passing = [build.scaled_to(nodes) for build in self.finished if build.passed and (build.whole or not whole)]
        expected = min(PATIENCE * min(passing), UNSEEN) if passing else UNSEEN
        slowest = max((build.seconds for build in self.finished), default=0)
        return _rounded(max(SHORTEST, expected, PATIENCE * slowest))

    def strict(self, nodes: int, hang: bool) -> float:
        """For confirming. A hang that has shrunk until it only just passes the limit is merely slow."""
        return self.usual(nodes) * (CONFIRMATION if hang else 1)

    def taken_for_a_hang(self, nodes: int) -> float:
        """A guess is enough here, because what it accepts is later confirmed at the strict limit."""
        timeout = self.usual(nodes)
        alike = [build.scaled_to(nodes) for build in self.finished if nodes / 8 <= build.nodes <= 2 * nodes + 8]
        larger = [build.seconds for build in self.finished if build.nodes >= nodes]
        expected = max(alike) if alike else min(larger, default=timeout * nodes / 200)
        return min(timeout, _rounded(max(1, HANG_PATIENCE * expected)))


def _rounded(seconds: float) -> float:
    """A power of two, so that the limit seldom changes between a build's start and its turn."""
    return float(2 ** math.ceil(math.log2(seconds)))
