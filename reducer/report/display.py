"""What a run tells its user while it works."""

import warnings
from dataclasses import dataclass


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

    title: str  # of its pass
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

    def tripped(self, title: str, error: Exception) -> None:
        """A pass raised this, and the run goes on without that edit."""

    def close(self) -> None:
        """The run is over."""
