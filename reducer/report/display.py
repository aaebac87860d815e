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

    def close(self) -> None:
        """The run is over."""
