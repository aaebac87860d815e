"""The interface between the reducer and whatever builds its candidates."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from threading import Event
from typing import Protocol

from oracles.observation import Observation
from oracles.request import Request


@dataclass(frozen=True)
class Traits:
    """All that differs between backends, as far as their callers are concerned."""

    name: str  # for people: "TensorRT-RTX 1.7.1.116 (Python API)"
    identity: str  # a journal is used only for the same one, so its form must not change between releases
    release: str = ""  # the builder's version, when known
    jobs: int = 1  # how many builds may run at once
    opaque: bool = False  # the user's own code runs, so exit status 0 and unknown output prove nothing
    in_process: bool = False  # it is a callable, which may be any predicate and need not be a builder
    remote: bool = False  # every byte of a model crosses a network
    needs_whole_file: bool = False  # it may not find external data unless the original had some
    reads_profile: bool = True  # else it is not known to build with the profile that it is given
    has_levels: bool = False  # it can take the shortcut of a lower optimization level
    has_timing_cache: bool = False  # it can take the shortcut of a shared timing cache
    takes_trtexec_flags: bool = False
    tells_shapes: bool = False  # it answers a request to describe
    runs_engines: bool = False  # when it is given input values, which needs a GPU
    compares_itself: bool = False  # by rules that the user chose, so a model that passes it is right
    is_onnxruntime: bool = False  # its optimizers can be switched off by name, and the reference is no second opinion
    may_use_tf32: bool = False  # though it is onnxruntime, for its provider computes on an NVIDIA GPU
    searches_by_api: bool = False  # it is a command, in whose place the Python API builds all that need not be fresh

    def predates(self, *number: int) -> bool:
        """Whether it is a classic TensorRT before this one. Release 7 does not tell its version, and RTX is at 1."""
        own = tuple(map(int, re.findall(r"\d+", self.release)[:2])) or (7, 0)
        return (7,) <= own < number

    @property
    def predates_9(self) -> bool:
        """Such a TensorRT has neither int64 nor strong typing."""
        return self.predates(9)


@dataclass(frozen=True)
class Recipe:
    """How someone else repeats a build, given the model as `model.onnx`."""

    script: str = ""  # the text of repro.py
    command: tuple[str, ...] = ()
    files: Mapping[str, str] = field(default_factory=dict)  # further text files, by name
    program: str = ""  # where the command's program is on this machine
    needs: Mapping[str, str] = field(default_factory=dict)  # the user's own files: name -> path
    data: Mapping[str, bytes] = field(default_factory=dict)  # further files that are not text, by name


class Backend(Protocol):
    """Every method may be called from several threads."""

    traits: Traits

    def observe(self, request: Request, cancel: Event, fresh: bool = False) -> Observation:
        """Build one model; with `fresh`, just as the user does, in a process that has built nothing."""

    def recipe(self, request: Request) -> Recipe:
        """How to repeat that build without the reducer."""

    def rehearse(self, recipe: Recipe, request: Request) -> Observation:
        """Run a recipe's script as its reader would."""

    def environment(self) -> dict[str, str]:
        """Fields for the Environment section of a bug report."""
