"""One run of a task or a command, with the files that it needs, and how it ended."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from oracles.request import Weights


@dataclass(frozen=True)
class Start:
    """A task that a process runs once, before it is given a job. A spare process runs it ahead of need."""

    task: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    keep_from: float = 0.0  # seconds that it must take for a process to be kept for further jobs
    tidy: str = ""  # a task to run after each job of a kept process. If it notes `spoiled`, the process is ended.


@dataclass(frozen=True)
class Job:
    task: str = ""  # a function of oracles/worker, as ".module:function"
    arguments: Mapping[str, Any] = field(default_factory=dict)  # its keyword arguments, fit for JSON
    argv: tuple[str, ...] = ()  # or else a command
    model: str = "model.onnx"  # which of the files is the model
    files: Mapping[str, bytes] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)  # name in the trial's folder -> path on the host's machine
    copies: Mapping[str, str] = field(default_factory=dict)  # name in the host's folder -> path on the host's machine
    weights: Weights = field(default_factory=Weights)
    env: Mapping[str, str] = field(default_factory=dict)
    timeout: float | None = None
    memory: int | None = None  # bytes that it may hold, in place of the host's limit
    landmarks: Mapping[str, Any] = field(default_factory=dict)  # to watch the output for: see oracles/landmarks.py
    fetch: tuple[str, ...] = ()  # files that it may leave, which come back in base64 as the note `fetched`
    start: Start | None = None  # without one, it has a process to itself
    residue: str = ""  # names what it leaves in its process for good. Only jobs with the same residue share one.
    fresh: bool = False  # its process must have run no job before
    last: bool = False  # its process must run no job after it


@dataclass(frozen=True)
class JobResult:
    status: int | None  # negative for a signal; None when the process was ended from outside
    output: str = ""
    seconds: float = 0.0
    fault: str = ""  # what went wrong with the machine, if anything
    notes: Mapping[str, Any] = field(default_factory=dict)  # what the task noted, for whoever wrote the job to read


@dataclass(frozen=True)
class HostSetup:
    python: tuple[str, ...] = ()  # the command for another interpreter, which may share no folder with us
    modules: tuple[str, ...] = ()  # the first that is installed is imported before any fork
    env: Mapping[str, str] = field(default_factory=dict)
    memory: int | None = None  # bytes that one job may hold
    wanted: str = ""  # lines with this text are kept when a long output is clipped
    fork: bool = True
    same_machine: bool = False  # `python` is known to share our folders

    @property
    def remote(self) -> bool:
        return bool(self.python) and not self.same_machine


@dataclass(frozen=True)
class Imported:
    """The first of a host's modules that is installed."""

    module: str = ""  # empty when there is none
    version: str = ""
    broken: str = ""  # why importing it failed

    def __str__(self) -> str:
        return f"{self.module} {self.version or self.broken}" if self.module else "no builder"
