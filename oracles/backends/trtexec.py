"""trtexec, and TensorRT-RTX's tool of the same grammar, as a backend."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from oracles.backends.backend import Recipe, Traits
from oracles.backends.command import CommandBackend, repro_script
from oracles.backends.elsewhere import find_there
from oracles.backends.hosted import SHARED_TIMING_CACHE
from oracles.binding import bind, calibration_files, for_candidate
from oracles.errors import MachineError, UsageError
from oracles.flags import ROLES, Flag, Role, build_flags, parse_flag, value_of
from oracles.hosting.job import Job
from oracles.hosting.pool import Pool
from oracles.logs.pasted import release_of
from oracles.request import Request
from oracles.shapes import Typed, profile_flags, read_profiles

NAMES = ("trtexec", "tensorrt_rtx")
JETSON_PATH = "/usr/src/tensorrt/bin"
BUILD_ONLY = ("--skipInference", "--buildOnly")
LEVEL, TIMING_CACHE = "--builderOptimizationLevel", "--timingCacheFile"


def installed_trtexec(pool: Pool) -> str | None:
    """On the machine that builds."""
    names = ["trtexec", f"{JETSON_PATH}/trtexec"]
    if not pool.remote:
        return next(filter(None, map(shutil.which, names)), None)
    found = find_there(pool, programs=names)
    return next((found[name].path for name in names if name in found), None)


def model_in(words: Sequence[str]) -> str | None:
    flags = [parse_flag(word) for word in words]
    if model := next((value_of(flag) for flag in flags if flag.name == "--onnx"), None):
        return model
    if foreign := next((flag for flag in flags if ROLES.get(flag.name) is Role.FOREIGN), None):
        raise UsageError(f"the command has {foreign.name} and no --onnx, and only ONNX models can be reduced")
    return None


class TrtexecBackend(CommandBackend):
    def __init__(self, pool: Pool, argv: Sequence[str]) -> None:
        super().__init__(pool, argv)
        self.given = [_rooted(parse_flag(word)) for word in self.words]
        helped = pool.run(Job(argv=(self.program, "--help"), timeout=120))
        if "--onnx" not in helped.output:
            lines = (helped.fault or helped.output).strip().splitlines() or ["no output"]
            cause = next((line for line in lines if "[E]" in line), lines[-1])
            raise MachineError(f"{self.program} is installed but does not run: {cause}")
        self.offered = set(re.findall(r"--\w+", helped.output))
        release = release_of(helped.output.splitlines())
        name = f"{Path(self.program).name} {release}".strip()
        self.traits = Traits(
            name,
            identity=self._identity(name),
            release=release,
            jobs=len(pool.slots),
            remote=pool.remote,
            needs_whole_file=not release,  # release 7 and earlier print none, and may not read external data
            has_levels=LEVEL in self.offered,
            has_timing_cache=TIMING_CACHE in self.offered,
            takes_trtexec_flags=True,
            runs_engines=True,
        )

    @property
    def build_only(self) -> list[str]:
        """The flag with which it runs no engine, if it has one."""
        return [flag for flag in BUILD_ONLY if flag in self.offered][:1]

    def profiles(self) -> tuple[Typed, ...]:
        return read_profiles(self.given)

    def flags(self, inputs: Sequence[str], outputs: Sequence[str]) -> tuple[Flag, ...]:
        return bind(self.given, inputs, outputs)

    def api_flags(self, flags: tuple[Flag, ...], comparing: bool) -> tuple[Flag, ...] | None:
        return tuple(build_flags(flags)) if all(flag.name in ROLES for flag in flags) else None

    def job(self, request: Request) -> Job:
        files = {name: text.encode() for name, text in calibration_files(request.flags).items()}
        for flag in request.flags:  # a timing cache is read as well as written
            if flag.name == TIMING_CACHE and os.path.isfile(value_of(flag)):
                files[str(_redirected(flag).values[0])] = Path(value_of(flag)).read_bytes()
        return self.luggage.packed(Job(argv=(self.program, *self._arguments(request)), files=files))

    def recipe(self, request: Request) -> Recipe:
        needs: dict[str, str] = {}
        flags = []
        for flag in request.flags:
            if flag.name == "--loadInputs":
                needs |= {PurePath(path).name: path for _, path in flag.entries}
                flag = replace(flag, entries=tuple((name, PurePath(path).name) for name, path in flag.entries))
            elif (
                not flag.binds
                and flag.values
                and os.path.isabs(flag.values[0])
                and ROLES.get(flag.name) is not Role.WRITES
            ):
                needs[PurePath(flag.values[0]).name] = flag.values[0]
                flag = replace(flag, values=(f"./{PurePath(flag.values[0]).name}",))
            flags.append(flag)
        portable, words = self.portable(needs), self._arguments(replace(request, flags=tuple(flags)))
        command = (Path(self.program).name, *map(portable.word, words))
        return Recipe(repro_script(command), command, calibration_files(request.flags), self.program, portable.needs)

    def _arguments(self, request: Request) -> list[str]:
        flags = for_candidate(request, has_int64=not self.traits.predates_9)
        shapes = profile_flags(request.builder_profiles)
        if request.original:  # as the user wrote it, mistakes included
            special = [flag for flag in flags if flag.name in ("--calib", "--loadInputs", "--saveDebugTensors")]
            taken = {"--onnx", *(flag.name for flag in special)}
            flags, shapes = [flag for flag in self.given if flag.name not in taken] + special, []
        words = ["--onnx=model.onnx", *shapes, *(str(_redirected(flag)) for flag in flags)]
        if request.shortcuts.lowest_level:
            words = _with_setting(words, LEVEL, "0")
        if request.shortcuts.timing_cache:
            words = _with_setting(words, TIMING_CACHE, SHARED_TIMING_CACHE)
        if request.build_only and set(BUILD_ONLY).isdisjoint(words):
            words += self.build_only
        if request.verbose and "--verbose" not in words:
            words.append("--verbose")
        return words


def _with_setting(words: Sequence[str], name: str, value: str) -> list[str]:
    """trtexec refuses most flags a second time."""
    return [*(word for word in words if parse_flag(word).name != name), f"{name}={value}"]


def _rooted(flag: Flag) -> Flag:
    """A path of the user's, made to hold in a trial's folder."""
    if flag.values and ROLES.get(flag.name) in (None, Role.LOADS) and os.path.exists(flag.values[0]):
        return replace(flag, values=(os.path.abspath(flag.values[0]),))
    return flag


def _redirected(flag: Flag) -> Flag:
    writes = ROLES.get(flag.name) is Role.WRITES or (flag.name not in ROLES and re.match("--(save|export)", flag.name))
    if not writes or not flag.values or flag.name == "--saveDebugTensors":
        return flag
    return replace(flag, values=("." if flag.name == "--tempdir" else f"{flag.name[2:]}.out",))
