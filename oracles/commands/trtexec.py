"""trtexec, and TensorRT-RTX's tool of the same grammar, as an oracle."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from oracles.binding import bind, calibration_files, for_candidate
from oracles.commands.command import CommandOracle, repro_script
from oracles.errors import MachineError, UsageError
from oracles.flags import ROLES, Role, parse_flag, value_of
from oracles.hosting.job import Job
from oracles.hosting.pool import Pool
from oracles.logs.pasted import release_of
from oracles.observation import Observation
from oracles.oracle import Recipe
from oracles.profile import profile_flags, read_profile
from oracles.request import Flag, Range, Request

NAMES = ("trtexec", "tensorrt_rtx")
JETSON_PATH = "/usr/src/tensorrt/bin"
BUILD_ONLY = ("--skipInference", "--buildOnly")
BUILT = re.compile(r"Engine built in|Starting inference|Created engine with size")


def installed_trtexec() -> str | None:
    return shutil.which("trtexec") or shutil.which("trtexec", path=JETSON_PATH)


def model_in(words: Sequence[str]) -> str | None:
    flags = [parse_flag(word) for word in words]
    if model := next((value_of(flag) for flag in flags if flag.name == "--onnx"), None):
        return model
    if foreign := next((flag for flag in flags if ROLES.get(flag.name) is Role.FOREIGN), None):
        raise UsageError(f"the command has {foreign.name} and no --onnx, and only ONNX models can be reduced")
    return None


class TrtexecOracle(CommandOracle):
    def __init__(self, pool: Pool, argv: Sequence[str]) -> None:
        super().__init__(pool, argv)
        self.given = [_rooted(parse_flag(word)) for word in self.words]
        self.skip: list[str] = []
        helped = pool.run(Job(argv=(self.program, "--help"), timeout=120))
        if "--onnx" not in helped.output:
            last = (helped.fault or helped.output).strip().splitlines() or ["no output"]
            raise MachineError(f"{self.program} is installed but does not run: {last[-1]}")
        self.offered = set(re.findall(r"--\w+", helped.output))
        self.release = release_of(helped.output.splitlines())
        self.needs_whole_file = not self.release  # release 7 and earlier print none, and may not read external data
        self.name = f"{Path(self.program).name} {self.release}".strip()

    def profile(self) -> dict[str, Range]:
        return read_profile(self.given)

    def flags(self, inputs: Sequence[str], outputs: Sequence[str]) -> tuple[Flag, ...]:
        return bind(self.given, inputs, outputs)

    def learn(self, original: Observation) -> None:
        if not BUILT.search(original.output):
            self.skip = [flag for flag in BUILD_ONLY if flag in self.offered][:1]

    def job(self, request: Request) -> Job:
        files = {name: text.encode() for name, text in calibration_files(request.flags).items()}
        for flag in request.flags:  # a timing cache is read as well as written
            if flag.name == "--timingCacheFile" and os.path.isfile(value_of(flag)):
                files[str(_redirected(flag).values[0])] = Path(value_of(flag)).read_bytes()
        return Job(argv=(self.program, *self._arguments(request)), files=files)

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
        command = (Path(self.program).name, *self._arguments(replace(request, flags=tuple(flags))))
        return Recipe(repro_script(command), command, calibration_files(request.flags), self.program, needs)

    def _arguments(self, request: Request) -> list[str]:
        flags = for_candidate(request)
        shapes = profile_flags(request)
        if request.original:  # as the user wrote it, mistakes included
            special = [flag for flag in flags if flag.name in ("--calib", "--loadInputs", "--saveDebugTensors")]
            taken = {"--onnx", *(flag.name for flag in special)}
            flags, shapes = [flag for flag in self.given if flag.name not in taken] + special, []
        words = ["--onnx=model.onnx", *shapes, *(str(_redirected(flag)) for flag in flags)]
        extra = self.skip if not set(BUILD_ONLY) & set(words) else []
        return words + extra + ["--verbose"] * (request.verbose and "--verbose" not in words)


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
