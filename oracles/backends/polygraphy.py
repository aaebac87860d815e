"""`polygraphy convert` and `polygraphy run` as a backend."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, product
from pathlib import Path, PurePath

from oracles.backends.backend import Recipe, Traits
from oracles.backends.command import CommandBackend, repro_script
from oracles.backends.polygraphy_flags import as_trtexec_flags
from oracles.backends.tensorrt.release import PRODUCTS
from oracles.binding import CALIBRATION_FILE, calibration_files, is_calibration, read_calibration
from oracles.errors import UsageError
from oracles.flags import CONVERTS_TO, Flag
from oracles.hosting.job import Job
from oracles.hosting.pool import Pool
from oracles.profile import POINTS
from oracles.request import Request
from oracles.shapes import Shapes, Typed, complete, parse_shapes

TOOLS = ("convert", "run")
PROFILE = {f"--trt-{point}-shapes": point for point in POINTS} | {"--input-shapes": "run", "--inputs": "run"}
# Flags that list names, and flags that list `name:setting`.
NAME_LISTS = ("--onnx-outputs", "--onnx-exclude-outputs", "--trt-outputs", "--trt-exclude-outputs", "--mark-debug")
SETTINGS = (
    "--tensor-dtypes",
    "--tensor-datatypes",
    "--tensor-formats",
    "--val-range",
    "--atol",
    "--rtol",
    "--abs",
    "--rel",
)
WRITES = re.compile(r"-o$|--output$|--log-file$|--save-(?!external-data)|--gen(?:-script)?$")
USE_RTX = "POLYGRAPHY_USE_TENSORRT_RTX"
LOADED = re.compile(r"Loaded Module: (tensorrt|tensorrt_rtx) +\| Version: (\d[\w.]*)")
RECORDED_INPUTS = ("--load-inputs", "--load-input-data")
RECORDED_OUTPUTS = ("--load-outputs", "--load-results")


def model_in(words: Sequence[str]) -> str | None:
    first = words[1:2] if len(words) > 1 and not words[1].startswith("-") else []
    written = {after for before, after in pairwise(words) if WRITES.match(before)}
    return next(iter([*first, *(word for word in words if word.endswith(".onnx") and word not in written)]), None)


def _grouped(words: Sequence[str]) -> list[Flag]:
    """argparse's grammar: a flag takes the words up to the next flag."""
    flags: list[Flag] = []
    for word in words:
        if re.match(r"--?[A-Za-z]", word):
            name, equals, value = word.partition("=")
            flags.append(Flag(name, (value,) if equals else ()))
        elif flags:
            flags[-1] = replace(flags[-1], values=(*flags[-1].values, word))
        else:
            raise UsageError(f"unexpected argument {word!r} in the Polygraphy command")
    return flags


def _named(value: str) -> tuple[str, str]:
    name, _, setting = value.rpartition(":")
    return name or "*", setting  # a setting without a name is the default


class PolygraphyBackend(CommandBackend):
    def __init__(self, pool: Pool, argv: Sequence[str]) -> None:
        super().__init__(pool, argv)
        self.tool, model = self.words[0], model_in(self.words)
        self.given = _grouped([word for word in self.words[1:] if word != model])
        if saved := next((flag for flag in self.given if flag.name in RECORDED_OUTPUTS), None):
            raise UsageError(
                f"{saved.name} holds the outputs of the whole model, from which every cut would differ; "
                "compare two runners instead, such as --trt --onnxrt"
            )
        caches = [path for flag in self.given if flag.name == "--calibration-cache" for path in flag.values]
        if far := next((path for path in caches if path in self._there), None):
            raise UsageError(
                f"--calibration-cache: copy {far} to this machine, since it is rewritten for each candidate"
            )
        name = f"polygraphy {self.tool}"
        self.env: dict[str, str] = {}  # what a reader must set to get the same builder
        shown, release = name, ""
        if loaded := self._loaded_builder():
            module, release = loaded
            shown = f"{PRODUCTS[module]} {release} ({name})"
            self.env = {USE_RTX: "1"} if module == "tensorrt_rtx" else {}
        traits = Traits(shown, self._identity(name), release, len(pool.slots), remote=pool.remote)
        self.traits = replace(traits, runs_engines=self.tool == "run" and "--trt" in self.words, compares_itself=True)

    def _loaded_builder(self) -> tuple[str, str] | None:
        """The module and release that it builds with, which it names before it finds that the model is empty."""
        options = {flag.name: flag.values for flag in self.given}
        makes_onnx = any(value.endswith("onnx") for name in CONVERTS_TO for value in options.get(name, ()))
        uses_tensorrt = not makes_onnx if self.tool == "convert" else "--trt" in options
        if not uses_tensorrt:
            return None
        argv = (self.program, "convert", "model.onnx", "-o", "model.engine", "-v")
        found = LOADED.search(self.pool.run(Job(argv=argv, files={"model.onnx": b""}, timeout=300)).output)
        return (found[1], found[2]) if found else None

    def profiles(self) -> tuple[Typed, ...]:
        """Each repeat of a shape flag belongs to the next profile."""
        given: dict[str, list[Shapes]] = {}
        for flag in self.given:
            if flag.name in PROFILE:
                given.setdefault(PROFILE[flag.name], []).append(parse_shapes(Flag(flag.name, (",".join(flag.values),))))
        running = complete({"opt": given.pop("run", [{}])[-1]})
        count = max(map(len, given.values()), default=1)
        return tuple(
            running | complete({point: each[number] for point, each in given.items() if number < len(each)})
            for number in range(count)
        )

    def flags(self, inputs: Sequence[str], outputs: Sequence[str]) -> tuple[Flag, ...]:
        self.inputs = list(inputs)
        return tuple(_bound(flag) for flag in self.given if flag.name not in PROFILE)

    def api_flags(self, flags: tuple[Flag, ...], comparing: bool) -> tuple[Flag, ...] | None:
        names = {flag.name for flag in flags}
        builds = self.tool == "convert" or "--trt" in names
        return as_trtexec_flags(flags) if builds and (not comparing or "--onnxrt" in names) else None

    def job(self, request: Request) -> Job:
        files = {name: text.encode() for name, text in calibration_files(request.flags).items()}
        return self.luggage.packed(Job(argv=(self.program, *self._arguments(request)), files=files))

    def recipe(self, request: Request) -> Recipe:
        portable, command = self.portable(), [Path(self.program).name]
        for word in self._arguments(request):
            path, function = _script_and_function(word)
            is_file = os.path.isabs(path) and portable.exists(path)
            command.append(f"./{portable.name_for(path)}{function}" if is_file else portable.word(word))
        shown = (*(f"{name}={value}" for name, value in self.env.items()), *command)
        files = calibration_files(request.flags)
        return Recipe(repro_script(command, self.env), shown, files, self.program, portable.needs)

    def _arguments(self, request: Request) -> list[str]:
        words = [self.tool, "model.onnx"]
        for flag in request.flags:
            if flag.name in RECORDED_INPUTS and [port.name for port in request.inputs] != self.inputs:
                continue  # they are for other inputs
            values = _values(flag)
            words += [flag.name, *values] if values or not flag.binds else []
        if request.original:
            return words + [word for flag in self.given if flag.name in PROFILE for word in (flag.name, *flag.values)]
        profiles = request.builder_profiles
        if self.tool == "convert" or "--trt" in words:
            for profile, point in product(profiles, POINTS):
                words += _shape_flag(f"--trt-{point}-shapes", profile.at(point))
        words += _shape_flag("--input-shapes", profiles[0].at("opt"))
        return [*words, "-vv"] if request.verbose else words


def _shape_flag(name: str, shapes: Shapes) -> list[str]:
    items = [f"{tensor}:[{','.join(map(str, shape))}]" for tensor, shape in shapes.items()]
    return [name, *items] if items else []


def _bound(flag: Flag) -> Flag:
    if flag.name == "--calibration-cache" and flag.values and os.path.isfile(flag.values[0]):
        return read_calibration(flag)
    if flag.name in NAME_LISTS and flag.values != ("mark", "all"):
        return Flag(flag.name, (), "tensor", tuple((name, "") for name in flag.values))
    if flag.name in (*SETTINGS, "--layer-precisions"):
        return Flag(flag.name, (), "tensor" if flag.name in SETTINGS else "node", tuple(map(_named, flag.values)))
    if WRITES.match(flag.name) or flag.name == "--calibration-cache":
        stem = flag.name.lstrip("-") if flag.name != "-o" else "output"
        return replace(flag, values=tuple(stem + PurePath(value).suffix for value in flag.values))
    return replace(flag, values=tuple(map(_rooted, flag.values)))


def _script_and_function(word: str) -> tuple[str, str]:
    """`file.py:function` in two parts, the second with its colon. Any other word is all first part."""
    found = re.fullmatch(r"(.+\.py)(:\w*)", word)
    return (found[1], found[2]) if found else (word, "")


def _rooted(word: str) -> str:
    path, function = _script_and_function(word)
    return os.path.abspath(path) + function if os.path.isfile(path) else word


def _values(flag: Flag) -> list[str]:
    if is_calibration(flag):
        return [CALIBRATION_FILE]
    if not flag.binds:
        return list(flag.values)
    return [setting if name == "*" else f"{name}:{setting}" if setting else name for name, setting in flag.entries]
