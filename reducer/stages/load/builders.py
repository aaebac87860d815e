"""Choose the backend. The builder is the user's own wherever there is one."""

import importlib.util
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from oracles.backends.backend import Backend
from oracles.backends.command import CommandBackend
from oracles.backends.function import FunctionBackend
from oracles.backends.onnxruntime import ENVIRONMENT, RuntimeBackend
from oracles.backends.polygraphy import PolygraphyBackend
from oracles.backends.program import ProgramBackend
from oracles.backends.tensorrt.backend import TensorRTBackend
from oracles.backends.trtexec import TrtexecBackend, installed_trtexec
from oracles.binding import bind
from oracles.errors import MachineError, UsageError
from oracles.flags import ROLES, Role, build_flags, value_of
from oracles.hosting.job import HostSetup
from oracles.hosting.placement import Placement
from oracles.hosting.pool import Pool
from oracles.request import Flag
from oracles.shapes import Typed, read_profiles
from reducer.settings import Settings, split_words
from reducer.stages.load.invocation import Invocation

MODULES = ("tensorrt", "tensorrt_rtx")


@dataclass(frozen=True)
class Builder:
    """A backend, with the profiles and the flags that its first case gets."""

    backend: Backend
    profiles: tuple[Typed, ...]
    bind_flags: Callable[[Sequence[str], Sequence[str]], tuple[Flag, ...]]  # given the inputs and outputs


def open_builder(call: Invocation, settings: Settings, stack: ExitStack, note: Callable[[str], None]) -> Builder:
    memory = settings.max_memory and settings.max_memory << 20
    setup = HostSetup(split_words(settings.python or ()), env=ENVIRONMENT, memory=memory, wanted=call.wanted.match)
    placement = Placement(setup, settings.jobs, settings.devices, settings.scheduler or "")

    def pool(*modules: str) -> Pool:
        opened = placement.open(*modules)
        stack.callback(opened.close)
        return opened

    if settings.devices and any(word.startswith("--device=") for word in (*map(str, call.flags), *settings.command)):
        raise UsageError("--devices and --device cannot be used together")
    profiles, flags = read_profiles(call.flags), build_flags(call.flags)
    elsewhere = settings.python or settings.scheduler
    default = not (settings.builder or settings.oracle or call.tool or elsewhere)
    if settings.builder == "trtexec" or (default and not importlib.util.find_spec("tensorrt") and installed_trtexec()):
        if settings.python or not (program := installed_trtexec()):
            raise MachineError("--builder trtexec needs trtexec on this machine's PATH")
        return _from_command(TrtexecBackend(pool(), [program, *map(str, call.flags)]))
    if idle := [flag.name for flag in call.flags if ROLES[flag.name] in (Role.NEUTRAL, Role.WRITES)]:
        note(f"ignoring {', '.join(idle)}: no bearing on the build")
    if call.tool or settings.oracle or settings.builder == "onnxruntime":
        if flags:
            advice = "put it in the command" if call.tool else "leave it out"
            raise UsageError(f"{flags[0].name} cannot be honoured by this builder; {advice}")
        if call.tool == "program":
            extras = settings.model_as or "", settings.with_files
            return Builder(ProgramBackend(pool(), settings.command, call.path, *extras), profiles, lambda *_: ())
        if call.tool:
            kind = TrtexecBackend if call.tool == "trtexec" else PolygraphyBackend
            if any(profiles):
                raise UsageError("give the shapes inside the command, after --")
            return _from_command(kind(pool(), settings.command))
        if settings.oracle:
            return Builder(FunctionBackend(settings.oracle, settings.jobs or 1), profiles, lambda *_: ())
        return Builder(RuntimeBackend(pool("onnxruntime"), settings.provider), profiles, lambda *_: ())
    modules = (settings.builder,) if settings.builder else MODULES
    backend = TensorRTBackend(pool(*modules), modules)
    flags = [_located(flag) if ROLES[flag.name] is Role.LOADS and not elsewhere else flag for flag in flags]
    backend.check([*bind([flag for flag in flags if not flag.name.endswith("IOFormats")], (), ()), *_io_formats(flags)])
    return Builder(backend, profiles, lambda inputs, outputs: bind(flags, inputs, outputs))


def _io_formats(flags: Sequence[Flag]) -> list[Flag]:
    """Each listed format as a flag of its own, which fits the trivial model that checks it."""
    listed = (flag for flag in flags if flag.name.endswith("IOFormats"))
    return [replace(flag, values=(item,)) for flag in listed for item in value_of(flag).split(",")]


def _located(flag: Flag) -> Flag:
    path = value_of(flag)
    if os.path.exists(path):
        return replace(flag, values=(os.path.abspath(path),))
    if os.path.dirname(path):
        raise UsageError(f"{flag.name}: there is no file {path}")
    return flag  # for the system's loader to find


def _from_command(backend: CommandBackend) -> Builder:
    return Builder(backend, backend.profiles(), backend.flags)


def open_release(python: str, stack: ExitStack) -> TensorRTBackend:
    pool = Placement(HostSetup(split_words(python))).open(*MODULES)
    stack.callback(pool.close)
    return TensorRTBackend(pool, MODULES)
