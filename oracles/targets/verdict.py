"""What a target is, and what it can say."""

from collections.abc import Collection
from enum import Enum
from typing import NamedTuple, Protocol

from oracles.logs.signature import Signature
from oracles.observation import Observation


class Verdict(Enum):
    WANTED = "same failure"
    OTHER = "other failure"
    BUILDS = "builds"
    PAST = "got past the failure"  # it was stopped early, so it may or may not build
    UNRESOLVED = "unresolved"


PASSING = (Verdict.BUILDS, Verdict.PAST)


class Judgement(NamedTuple):
    verdict: Verdict
    failure: Signature | None = None


class Target(Protocol):
    @property
    def signature(self) -> Signature:
        """The failure that is wanted."""

    @property
    def is_root(self) -> bool:
        """Else the user chose a failure that follows another."""

    def remaining(self, seen: Observation, names: Collection[str]) -> Judgement:
        """For a model that should be cured: the first thing that still goes wrong, wanted or not."""

    def judge(self, seen: Observation, names: Collection[str]) -> Judgement:
        """`names` are those of the model that was built."""

    def pinned(self, signature: Signature, names: Collection[str]) -> "Target":
        """The target from here on, now that an accepted model has shown this signature."""
