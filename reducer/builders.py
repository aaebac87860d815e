"""Choose the oracle. The builder is the user's own wherever there is one."""

import importlib.util
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from oracles import runtime
from oracles.binding import bind
from oracles.commands.command import CommandOracle
from oracles.commands.polygraphy import PolygraphyOracle
from oracles.commands.program import ProgramOracle
from oracles.commands.trtexec import TrtexecOracle, installed_trtexec
from oracles.errors import MachineError, UsageError
from oracles.flags import ROLES, Role, value_of
from oracles.function import FunctionOracle
from oracles.hosting.job import HostSetup
from oracles.hosting.pool import Placement, Pool
from oracles.oracle import Oracle
from oracles.profile import read_profile
from oracles.request import Flag, Range
from oracles.tensorrt.oracle import TensorRTOracle
from reducer.invocation import Invocation
from reducer.settings import Settings, split_words

MODULES = ("tensorrt", "tensorrt_rtx")


@dataclass(frozen=True)
class Builder:
    """An oracle, with the profile and the flags that its first case gets."""

    oracle: Oracle
    profile: dict[str, Range]
    bind_flags: Callable[[Sequence[str], Sequence[str]], tuple[Flag, ...]]  # given the inputs and outputs


def bearing(flags: Sequence[Flag]) -> list[Flag]:
    """The flags that change a build."""
    return [flag for flag in flags if ROLES.get(flag.name) in (Role.BUILD, Role.LOADS, Role.READS)]


def open_builder(call: Invocation, settings: Settings, stack: ExitStack, note: Callable[[str], None]) -> Builder:
    memory = settings.max_memory and settings.max_memory << 20
    setup = HostSetup(
        split_words(settings.python or ()), env=runtime.ENVIRONMENT, memory=memory, wanted=call.wanted.match
    )
    placement = Placement(setup, settings.jobs, settings.devices, settings.scheduler or "")

    def pool(*modules: str) -> Pool:
        opened = placement.open(*modules)
        stack.callback(opened.close)
        return opened

    if settings.devices and any(word.startswith("--device=") for word in (*map(str, call.flags), *settings.command)):
        raise UsageError("--devices and --device cannot be used together")
    profile, flags = read_profile(call.flags), bearing(call.flags)
    elsewhere = settings.python or settings.scheduler
    default = not (settings.builder or settings.oracle or call.tool or elsewhere)
    if settings.builder == "trtexec" or (default and not importlib.util.find_spec("tensorrt") and installed_trtexec()):
        if settings.python or not (program := installed_trtexec()):
            raise MachineError("--builder trtexec needs trtexec on this machine's PATH")
        return _from_command(TrtexecOracle(pool(), [program, *map(str, call.flags)]), {})
    if idle := [flag.name for flag in call.flags if ROLES[flag.name] in (Role.NEUTRAL, Role.WRITES)]:
        note(f"ignoring {', '.join(idle)}: no bearing on the build")
    if call.tool or settings.oracle or settings.builder == "onnxruntime":
        if flags:
            advice = "put it in the command" if call.tool else "leave it out"
            raise UsageError(f"{flags[0].name} cannot be honoured by this builder; {advice}")
        if call.tool == "program":
            extras = settings.model_as or "", settings.with_files
            return _from_command(ProgramOracle(pool(), settings.command, call.path, *extras), profile)
        if call.tool:
            kind = TrtexecOracle if call.tool == "trtexec" else PolygraphyOracle
            if profile:
                raise UsageError("give the shapes inside the command, after --")
            return _from_command(kind(pool(), settings.command), {})
        if settings.oracle:
            return Builder(FunctionOracle(settings.oracle, settings.jobs or 1), profile, lambda *_: ())
        return Builder(runtime.RuntimeOracle(pool("onnxruntime"), settings.provider), profile, lambda *_: ())
    modules = (settings.builder,) if settings.builder else MODULES
    oracle = TensorRTOracle(pool(*modules), modules)
    flags = [_located(flag) if ROLES[flag.name] is Role.LOADS and not elsewhere else flag for flag in flags]
    oracle.check([*bind([flag for flag in flags if not flag.name.endswith("IOFormats")], (), ()), *_io_formats(flags)])
    return Builder(oracle, profile, lambda inputs, outputs: bind(flags, inputs, outputs))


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


def _from_command(oracle: CommandOracle, profile: dict[str, Range]) -> Builder:
    return Builder(oracle, oracle.profile() | profile, oracle.flags)


def open_release(python: str, stack: ExitStack) -> TensorRTOracle:
    pool = Placement(HostSetup(split_words(python))).open(*MODULES)
    stack.callback(pool.close)
    return TensorRTOracle(pool, MODULES)
