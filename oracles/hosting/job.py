"""One run of a script or a command, with the files that it needs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from oracles.request import Weights

# The host replaces these in arguments and environment values.
TRIAL_FOLDER = "\0trial"
HOST_PYTHON = "\0python"


@dataclass(frozen=True)
class Job:
    script: str = ""  # Python source. It finds the model in sys.argv[1] and may call note(**facts).
    argv: tuple[str, ...] = ()  # or else a command
    model: str = "model.onnx"  # which of the files is the model
    files: Mapping[str, bytes] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)  # name -> a path on the host's machine
    weights: Weights = field(default_factory=Weights)
    env: Mapping[str, str] = field(default_factory=dict)
    timeout: float | None = None


@dataclass(frozen=True)
class HostSetup:
    python: tuple[str, ...] = ()  # the command for another interpreter, which may share no folder with us
    modules: tuple[str, ...] = ()  # the first that is installed is imported before any fork
    env: Mapping[str, str] = field(default_factory=dict)
    memory: int | None = None  # bytes that one job may hold
    wanted: str = ""  # lines with this text are kept when a long output is clipped
    fork: bool = True
