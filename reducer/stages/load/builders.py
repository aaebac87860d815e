"""Choose the backend. The builder is the user's own wherever there is one."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from oracles.backends.backend import Backend
from oracles.backends.command import CommandBackend
from oracles.backends.elsewhere import find_there
from oracles.backends.function import FunctionBackend
from oracles.backends.onnxruntime import RuntimeBackend
from oracles.backends.polygraphy import PolygraphyBackend
from oracles.backends.program import ProgramBackend
from oracles.backends.provider_options import option_flags, option_profiles
from oracles.backends.tensorrt.backend import TensorRTBackend
from oracles.backends.tensorrt.release import Refused
from oracles.backends.through_api import ThroughApi
from oracles.backends.trtexec import JETSON_PATH, TIMING_CACHE, TrtexecBackend, installed_trtexec
from oracles.binding import bind
from oracles.errors import MachineError, UsageError
from oracles.flags import IO_FORMATS, ROLES, Flag, Role, build_flags, parse_flag, value_of
from oracles.hosting.head_start import ENVIRONMENT, found_installs
from oracles.hosting.installs import our_install
from oracles.hosting.job import HostSetup
from oracles.hosting.placement import Placement
from oracles.hosting.pool import Pool
from oracles.request import Request
from oracles.shapes import Typed, read_profiles
from reducer.settings import Settings, split_words
from reducer.stages.load.invocation import Invocation
from reducer.stages.load.machine import OURS, Machine, api_of_release, find_api

MODULES = ("tensorrt", "tensorrt_rtx")
EVERYWHERE = "in the environment of reduce, the active one and the python on PATH"
NONE_OF_THEIRS = "no tensorrt or trtexec of yours was found"

Note = Callable[[str], None]


@dataclass(frozen=True)
class Builder:
    """A backend, with the profiles and the flags that its first case gets."""

    backend: Backend
    profiles: tuple[Typed, ...]
    bind_flags: Callable[[Sequence[str], Sequence[str]], tuple[Flag, ...]]  # given the inputs and outputs
    where: str = ""  # for the user's eyes only, as it holds local paths
    stop: Callable[[], None] = lambda: None  # ends the builds that are under way
    api: TensorRTBackend | None = None  # of a command's own release

    def __str__(self) -> str:
        return ", ".join(filter(None, (self.backend.traits.name, self.where)))


def open_builder(call: Invocation, settings: Settings, stack: ExitStack, note: Note) -> Builder:
    given = [*call.flags, *map(parse_flag, settings.command)]
    if settings.devices and any(flag.name == "--device" and flag.values for flag in given):
        raise UsageError("--devices and --device cannot be used together")
    memory = settings.max_memory and settings.max_memory << 20
    setup = HostSetup(split_words(settings.python or ()), env=ENVIRONMENT, memory=memory, wanted=call.wanted.match)
    afar = f"through `{settings.python}`" if settings.python else "on the cluster" if settings.scheduler else ""
    machine = Machine(Placement(setup, settings.jobs, settings.devices, settings.scheduler or ""), stack, afar)
    builder = _chosen(call, settings, machine, note)
    return replace(builder, stop=machine.stop, api=_api_for(builder.backend, machine, note))


def _api_for(backend: Backend, machine: Machine, note: Note) -> TensorRTBackend | None:
    if not isinstance(backend, CommandBackend) or not backend.traits.release:
        return None
    try:
        found = api_of_release(backend.traits.release, backend.program, machine)
        return TensorRTBackend(found.pool, MODULES) if found else None
    except MachineError as error:
        note(f"the Python API cannot build in your command's place: {error}")
        return None


def searching_backend(builder: Builder, flags: tuple[Flag, ...], note: Note) -> Backend:
    """For a command, the Python API builds the candidates if it honours these flags."""
    command, api = builder.backend, builder.api
    if not isinstance(command, CommandBackend) or api is None:
        return command
    both = ThroughApi(command, api)
    if (request := both.translated(Request(b"", flags=flags))) is None:
        return command
    api.start_builder(request)
    note(f"{api.traits.name} builds the candidates if it fails alike, and your command confirms the result")
    return both


def _chosen(call: Invocation, settings: Settings, machine: Machine, note: Note) -> Builder:
    if settings.compare and not call.tool and settings.builder != "trtexec":  # the runner gives it to each build
        call = replace(call, flags=tuple(flag for flag in call.flags if flag.name != TIMING_CACHE))
    if not (call.tool or settings.oracle or settings.builder == "onnxruntime"):
        return _tensorrt(call, settings.builder, machine, note)

    profiles = read_profiles(call.flags)
    _note_idle_flags(call, note)
    if flags := build_flags(call.flags):
        advice = "leave it out" if settings.oracle else "give the provider's own option with --provider-option"
        raise UsageError(
            f"{flags[0].name} cannot be honoured by this builder; {'put it in the command' if call.tool else advice}"
        )
    if settings.oracle:
        return Builder(FunctionBackend(settings.oracle, settings.jobs or 1), profiles, lambda *_: ())
    if not call.tool:
        return _onnxruntime(settings, profiles, machine)
    if call.tool == "program":
        pool, alias = machine.pool(), settings.model_as or ""
        program = ProgramBackend(pool, settings.command, call.path, alias, settings.with_files)
        return replace(_from_command(program, machine), profiles=profiles)
    if any(profiles):
        raise UsageError("give the shapes inside the command, after --")
    if call.tool == "polygraphy":
        return _from_command(PolygraphyBackend(machine.pool(), settings.command), machine)
    return _trtexec(machine.pool(), settings.command, machine, note)


def _tensorrt(call: Invocation, asked: str | None, machine: Machine, note: Note) -> Builder:
    """Classic TensorRT's Python API, else trtexec, else TensorRT-RTX. One that is broken is not passed over."""
    modules = MODULES if asked is None else () if asked == "trtexec" else (asked,)
    found = find_api(modules, machine)
    if asked == "trtexec" or (asked is None and not found.is_classic):
        if program := installed_trtexec(found.pool):
            if not machine.afar:
                found.pool.close()  # TensorRT-RTX is loaded in it
            pool = found.pool if machine.afar else machine.pool()
            return _trtexec(pool, [program, *map(str, call.flags)], machine, note)
        if asked:
            raise MachineError(f"--builder trtexec: there is none on PATH or in {JETSON_PATH} {machine.afar}".strip())
    try:
        backend = TensorRTBackend(found.pool, modules)
    except MachineError as error:
        place = EVERYWHERE if found.where == OURS else found.where
        raise MachineError(f"{error}\nIt was looked for {place}; --builder and --python choose another.") from None
    if found.where != OURS or asked:
        return replace(_python_api(call, backend, note), where=found.where)
    try:
        return replace(_python_api(call, backend, note), where=f"{OURS}; {NONE_OF_THEIRS}")
    except Refused as error:
        advice = "activate its environment, or give --python"
        raise UsageError(f"{error}. That builder is used because {NONE_OF_THEIRS}; {advice}") from None


def _python_api(call: Invocation, backend: TensorRTBackend, note: Note) -> Builder:
    _note_idle_flags(call, note)
    pool = backend.pool
    flags = [_located(flag, pool) if ROLES[flag.name] is Role.LOADS else flag for flag in build_flags(call.flags)]
    _check_calibration(flags, pool, note)
    # A list of formats can be bound only to the model that it is for.
    for remark in backend.check([given if given.name in IO_FORMATS else bind([given], (), ())[0] for given in flags]):
        note(remark)
    return Builder(backend, read_profiles(call.flags), lambda inputs, outputs: bind(flags, inputs, outputs))


def _trtexec(pool: Pool, argv: Sequence[str], machine: Machine, note: Note) -> Builder:
    _check_calibration([parse_flag(word) for word in argv], pool, note)
    return _from_command(TrtexecBackend(pool, argv), machine)


def _onnxruntime(settings: Settings, profiles: tuple[Typed, ...], machine: Machine) -> Builder:
    """For another provider than the CPU's, which ours may lack, the user's own install comes first."""
    options = dict(settings.provider_options)
    if own := option_profiles(options):
        if any(profiles):
            raise UsageError("give the shapes either as provider options or as --minShapes and the like, not both")
        profiles = own
    installs = [our_install()]
    if not machine.afar and not settings.provider.lower().startswith("cpu"):
        theirs = [install for install in found_installs() if "onnxruntime" in install.modules and not install.is_ours]
        installs = [*theirs, *installs]
    refusals = []
    for install in installs:
        where = machine.afar or f"in {install.python}"
        try:
            backend = RuntimeBackend(machine.pool("onnxruntime", install=install), settings.provider, any(profiles))
        except MachineError as error:
            refusals.append(f"{error} ({where})")
            continue
        return Builder(backend, profiles, lambda *_: option_flags(options), where)
    raise MachineError("\n".join(refusals))


def _from_command(backend: CommandBackend, machine: Machine) -> Builder:
    return Builder(backend, backend.profiles(), backend.flags, f"at {backend.program} {machine.afar}".strip())


def _note_idle_flags(call: Invocation, note: Note) -> None:
    if idle := [flag.name for flag in call.flags if ROLES[flag.name] in (Role.NEUTRAL, Role.WRITES)]:
        note(f"ignoring {', '.join(idle)}: no bearing on the build")


def _check_calibration(flags: Sequence[Flag], pool: Pool, note: Note) -> None:
    for path in (value_of(flag) for flag in flags if flag.name == "--calib"):
        if os.path.exists(path):
            continue
        if pool.remote and find_there(pool, [path]):
            raise UsageError(f"--calib: copy {path} to this machine, since it is rewritten for each candidate")
        note(f"--calib: there is no file {path}, so INT8 is calibrated on random data, as trtexec does")


def _located(flag: Flag, pool: Pool) -> Flag:
    path = value_of(flag)
    if pool.remote:
        if there := find_there(pool, [path]).get(path):
            return replace(flag, values=(there.path,))
    elif os.path.exists(path):
        return replace(flag, values=(os.path.abspath(path),))
    if os.path.dirname(path):
        raise UsageError(
            f"{flag.name}: there is no file {path}" + (" on the machine that builds" if pool.remote else "")
        )
    return flag  # for the system's loader to find


def open_release(named: str, stack: ExitStack, note: Note) -> TensorRTBackend:
    """`named` is an interpreter's command, or a pip requirement."""
    from oracles.hosting.environments import interpreter_with, requirement_in  # few runs need these imports

    python = interpreter_with(requirement, note) if (requirement := requirement_in(named)) else named
    pool = Placement(HostSetup(split_words(python))).open(*MODULES)
    stack.callback(pool.close)
    return TensorRTBackend(pool, MODULES)
