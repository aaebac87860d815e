"""The interface between the reducer and whatever builds its candidates."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from threading import Event

from oracles.observation import Observation
from oracles.request import Request


@dataclass(frozen=True)
class Recipe:
    """How someone else repeats a build, given the model as `model.onnx`."""

    script: str = ""  # the text of repro.py
    command: tuple[str, ...] = ()
    files: Mapping[str, str] = field(default_factory=dict)  # further text files, by name
    program: str = ""  # where the command's program is on this machine
    needs: Mapping[str, str] = field(default_factory=dict)  # the user's own files: name -> path


class Oracle(ABC):
    """Builds candidates. Every method may be called from several threads."""

    name = ""  # for people: "TensorRT-RTX 1.7.1.116 (Python API)"
    release = ""  # the builder's version, when known
    jobs = 1  # how many builds may run at once
    opaque = False  # the user's own code runs, so exit status 0 and unknown output prove nothing
    remote = False  # every byte of a model crosses a network
    needs_whole_file = False  # it may not find external data unless the original had some

    @property
    def identity(self) -> str:
        """Everything about the builder that could change a verdict."""
        return self.name

    @abstractmethod
    def build(self, request: Request, cancel: Event, fresh: bool = False) -> Observation:
        """Build one model; with `fresh`, in a process that has no history."""

    def recipe(self, request: Request) -> Recipe:
        return Recipe()

    def rehearse(self, recipe: Recipe, request: Request) -> Observation | None:
        """Run the recipe's script as its reader would; None when there is no script."""
        return None

    def check_machine(self) -> None:  # noqa: B027
        """Raise MachineError if even a trivial model fails."""

    def learn(self, original: Observation) -> None:  # noqa: B027
        """Adapt to how the original failed."""

    def environment(self) -> dict[str, str]:
        """Fields for the Environment section of a bug report."""
        return {}

    def close(self) -> None:  # noqa: B027
        """End every process."""
