"""What a run tells its user while it works."""

import warnings
from dataclasses import dataclass

from reducer.faults import fault_in_words
from reducer.report.fix import Decline


@dataclass(frozen=True)
class Progress:
    step: str
    nodes: int
    builds: int
    seconds: float

    def __str__(self) -> str:
        unit = "node " if self.nodes == 1 else "nodes"
        return f"{self.seconds:6.1f} s {self.builds:4} builds {self.nodes:7,} {unit}  {self.step}"


@dataclass(frozen=True)
class Judged:
    """One candidate."""

    maker: str  # the name of its pass or rule
    edit: str
    nodes: int
    verdict: str
    accepted: bool
    seconds: float  # to make, check and build it


class Display:
    """The quiet display of a library call: only warnings are shown."""

    def builder(self, name: str) -> None:
        """The builder is known. Always the first call."""

    def note(self, text: str) -> None:
        """Something worth knowing."""

    def warn(self, text: str) -> None:
        warnings.warn(text, stacklevel=2)

    def failure(self, message: str) -> None:
        """This failure is about to be reduced."""

    def progress(self, progress: Progress) -> None:
        """Called before every build."""

    def tried(self, tried: Judged) -> None:
        """A candidate has its verdict."""

    def declined(self, decline: Decline) -> None:
        """A rule left a node alone."""

    def own_fault(self, culprit: str, error: Exception) -> None:
        """A pass or a rule raised this, and the run goes on without that edit."""
        self.warn(
            f"a fault of reduce itself, which cost an edit: {fault_in_words(culprit, error)}; --debug shows where"
        )

    def close(self) -> None:
        """The run is over."""
