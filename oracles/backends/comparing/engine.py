"""An engine from TensorRT's Python API as the subject."""

import re
from collections.abc import Sequence
from dataclasses import replace
from threading import Event

from oracles.backends.backend import Recipe, Traits
from oracles.backends.comparing.subject import Produced, Subject, Switch, SwitchKind, comparing_recipe, run_task
from oracles.backends.tensorrt.backend import TensorRTBackend
from oracles.backends.trtexec import LEVEL
from oracles.engine_file import PLAN_FILE, EnginePort
from oracles.errors import UsageError
from oracles.flags import IO_FORMATS, LOWER_PRECISIONS, OF_LOWER_PRECISIONS, PER_LAYER, Flag
from oracles.observation import Observation
from oracles.precision import STRONGLY_TYPED
from oracles.request import TACTICS_FILE, Request
from oracles.sample import Sample, beyond_profile
from oracles.targets.failures import failures_of

TIMED_RUNS = 5
FORCED = {"--fp16": "fp16", "--best": "fp16", "--bf16": "bf16"}
PLAIN_FORMAT = re.compile(r"(?:(?!int8:)\w+:)?chw", re.IGNORECASE)


def builder_switches(flags: tuple[Flag, ...], has_levels: bool) -> list[Switch]:
    """For a builder that takes trtexec's flags."""
    names, switches = [flag.name for flag in flags], []
    if lower := [f"`{name}`" for name in names if name in LOWER_PRECISIONS]:
        others = tuple(flag for flag in flags if flag.name not in (*LOWER_PRECISIONS, *OF_LOWER_PRECISIONS))
        switches.append(Switch(SwitchKind.FP32, f"in FP32, without {' and '.join(lower)}", others))
    if "--noTF32" not in names:
        switches.append(Switch(SwitchKind.NO_TF32, "with `--noTF32`", (*flags, Flag("--noTF32"))))
    if len(switches) == 2:
        both = (*switches[0].flags, Flag("--noTF32"))
        switches.append(Switch(SwitchKind.FULL_FP32, f"{switches[0].words}, and {switches[1].words}", both))
    if has_levels and (lowest := Flag(LEVEL, ("0",))) not in flags:
        others = tuple(flag for flag in flags if flag.name != LEVEL)
        switches.append(Switch(SwitchKind.LOWEST_LEVEL, f"with `{lowest}`", (*others, lowest)))
    return switches


def forced_precision(flags: tuple[Flag, ...], builder: Traits) -> Switch | None:
    """For a builder that takes trtexec's flags. A layer that the user holds in another precision stays so."""
    given = {flag.name: flag for flag in flags}
    low = next((kind for name, kind in FORCED.items() if name in given), None)
    constraints, layers, _ = PER_LAYER
    own = given[layers].entries if layers in given else ()
    if not low or builder.predates(8, 4) or "*" in dict(own) or not given.keys().isdisjoint(STRONGLY_TYPED):
        return None
    others = (flag for flag in flags if flag.name not in (constraints, layers))
    forcing = Flag(constraints, ("prefer",)), Flag(layers, (), "node", (*own, ("*", low)))
    return Switch(SwitchKind.FORCED, f"with every layer forced to {low.upper()}", (*others, *forcing))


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
        if request.tactics is not None:
            arguments["timing_cache"] = TACTICS_FILE
        job = replace(build, task=".compare:engine", arguments=arguments)
        if request.engine:
            job = replace(job, arguments={**arguments, "kept": PLAN_FILE}, files={PLAN_FILE: request.engine})
        return run_task(self.backend.pool, job, request, sample, cancel, fresh)

    def recipe(self, request: Request, sample: Sample) -> Recipe:
        building = self.backend.recipe(in_plain_formats(request))
        profile = holding_profile(request, sample)
        run = "run_by_bindings" if self.backend.traits.predates(8, 5) else "run_by_names"
        values = {"building": building.script, "profile": profile, "run": run}
        bare = replace(building, command=())  # trtexec's would only build
        return comparing_recipe(bare, "compare_engine", request, "load_engine", run, **values)

    def forcing(self, flags: tuple[Flag, ...]) -> Switch | None:
        return forced_precision(flags, self.backend.traits)

    def engine_ports(self, request: Request) -> tuple[EnginePort, ...]:
        build = self.backend.job(request)
        arguments = {"setup": build.arguments["setup"], "path": PLAN_FILE}
        job = replace(build, task=".engine_ports:describe", arguments=arguments, files={PLAN_FILE: request.engine})
        outcome = self.backend.pool.run(job)
        if "ports" not in outcome.notes:
            said = failures_of(Observation.from_record(vars(outcome)), opaque=False)[0].message[:300]
            raise UsageError(
                f"--loadEngine: {self.backend.traits.name} cannot load it: {said}. "
                "An engine needs the release and the kind of GPU that built it, and its --plugins."
            )
        return tuple(map(EnginePort.from_note, outcome.notes["ports"]))

    def switches(self, flags: tuple[Flag, ...]) -> Sequence[Switch]:
        return builder_switches(flags, self.backend.traits.has_levels)
