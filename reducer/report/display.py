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

    def say(self, label: str, text: str = "", style: str = "bold") -> None:
        """One line. The first of a run names the builder."""

    def note(self, text: str) -> None:
        self.say("Note: ", text)

    def warn(self, text: str) -> None:
        warnings.warn(text, stacklevel=2)

    def progress(self, progress: Progress) -> None:
        """Called before every build."""

    def tried(self, tried: Judged) -> None:
        """A candidate has its verdict."""

    def declined(self, decline: Decline) -> None:
        """A rule left a node alone."""

    def own_fault(self, culprit: str, error: Exception) -> None:
        """A pass or a rule raised this, and the run goes on without that edit."""
        self.warn(f"{fault_in_words(culprit, error)}; this is a fault of reduce itself, and --debug shows where")

    def close(self) -> None:
        """The run is over."""
