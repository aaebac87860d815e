"""An engine from TensorRT's Python API as the subject."""

import re
from collections.abc import Sequence
from dataclasses import replace
from threading import Event

from oracles.backends.backend import Recipe
from oracles.backends.comparing.subject import Produced, Subject, Switch, SwitchKind, comparing_script, run_task
from oracles.backends.tensorrt.backend import TensorRTBackend
from oracles.backends.trtexec import LEVEL
from oracles.flags import IO_FORMATS, LOWER_PRECISIONS, OF_LOWER_PRECISIONS, Flag
from oracles.request import Request
from oracles.sample import Sample, beyond_profile

TIMED_RUNS = 5
PLAIN_FORMAT = re.compile(r"(?:(?!int8:)\w+:)?chw", re.IGNORECASE)


def builder_switches(flags: tuple[Flag, ...], has_levels: bool) -> list[Switch]:
    """For a builder that takes trtexec's flags."""
    names, switches = [flag.name for flag in flags], []
    if lower := [f"`{name}`" for name in names if name in LOWER_PRECISIONS]:
        others = tuple(flag for flag in flags if flag.name not in (*LOWER_PRECISIONS, *OF_LOWER_PRECISIONS))
        switches.append(Switch(SwitchKind.FP32, f"in FP32, without {' and '.join(lower)}", others))
    if "--noTF32" not in names:
        switches.append(Switch(SwitchKind.NO_TF32, "with `--noTF32`", (*flags, Flag("--noTF32"))))
    if has_levels and (lowest := Flag(LEVEL, ("0",))) not in flags:
        others = tuple(flag for flag in flags if flag.name != LEVEL)
        switches.append(Switch(SwitchKind.LOWEST_LEVEL, f"with `{lowest}`", (*others, lowest)))
    return switches


def holding_profile(request: Request, sample: Sample) -> int:
    """The first of the profiles within which the values lie."""
    for number, profile in enumerate(request.builder_profiles):
        if not any(beyond_profile(profile, sample.values)):
            return number
    return 0


def in_plain_formats(request: Request) -> Request:
    """Less the I/O formats that values cannot be given in: the runner packs no vectors, and has no INT8 scales."""

    def is_plain(flag: Flag) -> bool:
        settings = [setting for _, setting in flag.entries] or ",".join(flag.values).split(",")
        return flag.name not in IO_FORMATS or all(map(PLAIN_FORMAT.fullmatch, settings))

    return replace(request, flags=tuple(filter(is_plain, request.flags)))


class EngineSubject(Subject[TensorRTBackend]):
    def run(self, request: Request, sample: Sample, cancel: Event, fresh: bool) -> Produced:
        build = self.backend.job(in_plain_formats(request))
        arguments = {
            **build.arguments,
            "profile": holding_profile(request, sample),
            "timed": TIMED_RUNS if request.measure else 0,
        }
        job = replace(build, task=".compare:engine", arguments=arguments)
        return run_task(self.backend.pool, job, request, sample, cancel, fresh)

    def recipe(self, request: Request, sample: Sample) -> Recipe:
        building = self.backend.recipe(in_plain_formats(request))
        profile = holding_profile(request, sample)
        script = comparing_script("compare_engine", sample, "run_engine", building=building.script, profile=profile)
        return replace(building, script=script, command=())  # trtexec's would only build

    def switches(self, flags: tuple[Flag, ...]) -> Sequence[Switch]:
        return builder_switches(flags, self.backend.traits.has_levels)
