"""An engine from TensorRT's Python API as the subject."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import resources
from threading import Event

from oracles.backends.backend import Recipe
from oracles.backends.comparing.subject import Produced, Subject, Switch, run_task
from oracles.backends.scripts import render_script
from oracles.backends.tensorrt.backend import TensorRTBackend
from oracles.flags import Flag
from oracles.request import Request
from oracles.sample import Sample

LOWER_PRECISIONS = ("--fp16", "--bf16", "--int8", "--fp8", "--int4", "--best")
WITH_THEM = ("--calib", "--layerPrecisions", "--layerOutputTypes", "--precisionConstraints")
LEVEL = "--builderOptimizationLevel"


def builder_switches(flags: tuple[Flag, ...], has_levels: bool) -> list[Switch]:
    """For a builder that takes trtexec's flags."""
    names, switches = [flag.name for flag in flags], []
    if lower := [f"`{name}`" for name in names if name in LOWER_PRECISIONS]:
        others = tuple(flag for flag in flags if flag.name not in (*LOWER_PRECISIONS, *WITH_THEM))
        switches.append(Switch(f"in FP32, without {' and '.join(lower)}", others, is_precision=True))
    if "--noTF32" not in names:
        switches.append(Switch("with `--noTF32`", (*flags, Flag("--noTF32")), is_precision=True))
    if has_levels and (lowest := Flag(LEVEL, ("0",))) not in flags:
        switches.append(Switch(f"with `{lowest}`", (*(flag for flag in flags if flag.name != LEVEL), lowest)))
    return switches


def holding_profile(request: Request, sample: Sample) -> int:
    """The first of the profiles within which the values lie."""
    for number, profile in enumerate(request.profiles):
        sizes = (zip(span.min, sample.values[name].shape, span.max) for name, span in profile.shapes.items())
        if all(low <= size <= high for axes in sizes for low, size, high in axes):
            return number
    return 0


class EngineSubject(Subject[TensorRTBackend]):
    runs_engines = takes_trtexec_flags = True

    def run(self, request: Request, sample: Sample, cancel: Event, fresh: bool) -> Produced:
        build = self.backend.job(request)
        arguments = {**build.arguments, "profile": holding_profile(request, sample)}
        job = replace(build, task=".compare:engine", arguments=arguments)
        return run_task(self.backend.pool, job, request, sample, cancel, fresh)

    def recipe(self, request: Request, sample: Sample) -> Recipe:
        building = self.backend.recipe(request)
        source = resources.files("oracles.worker").joinpath("engines.py").read_text("utf-8")
        script = render_script(
            "compare_engine",
            building=building.script,
            running=source[source.index("def ") :].replace("  # type: ignore[no-untyped-def]", ""),
            profile=holding_profile(request, sample),
            tolerance=sample.tolerance,
        )
        return replace(building, script=script, command=())  # trtexec's would only build

    def switches(self, flags: tuple[Flag, ...]) -> Sequence[Switch]:
        return builder_switches(flags, self.backend.traits.has_levels)
