"""`--loadEngine`: compare the engine that the user has. If that is right, the fault is in the code that calls it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from oracles.engine_file import EnginePort, read_plan
from oracles.errors import MachineError, NotReproduced, UsageError
from oracles.precision import Precision, allowed_by, forbids_tf32
from oracles.profile import Profile, Range
from oracles.shapes import Typed
from oracles.targets.failures import failures_of, machine_fault
from oracles.targets.wrong_result import describe
from reducer.graph.case import Case
from reducer.graph.decisions import decisions_before
from reducer.graph.feeds import outside
from reducer.graph.samples import sample_of
from reducer.graph.start import UserModel, fit_profile, ranged_inputs
from reducer.report.calling_code import mistakes, port_table
from reducer.runner.runner import Runner
from reducer.settings import Settings
from reducer.stages.compare.all_right import closeness, values_in_words
from reducer.stages.compare.inputs import tolerance_for
from reducer.stages.compare.noise import without_noise
from reducer.stages.compare.provoking import Run, check_reference_ran, sets_of_values
from reducer.stages.watcher import Watcher

UNKNOWN_PRECISION = "An engine does not tell its precision, so the tolerance is FP16's; its build flags choose another."


def check_engine(
    model: UserModel, path: Path, settings: Settings, runner: Runner, watcher: Watcher
) -> tuple[UserModel, str]:
    """Raises NotReproduced if it is right. Else returns the model under the engine's profiles, and what is wrong."""
    plan = read_plan(path)
    watcher.working("loading your engine", model.case)
    ports = runner.engine_ports(replace(runner.request(model.case, settings.timeout), engine=plan))
    if why := _why_not_comparable(ports, model):
        raise UsageError(f"--loadEngine={path} cannot be compared with {model.source.name}: {why}")
    model = _under_its_profiles(model, ports, path)
    is_told = bool(allowed_by(model.case.flags)) or forbids_tf32(model.case.flags)
    at_most = Precision.FP32 if is_told else Precision.FP16
    tolerance = tolerance_for(model.case, runner, settings.rtol, settings.atol, at_most)
    runs = []
    for words, case in sets_of_values(model.case, model.feeds, tolerance, runner):
        watcher.working("running your engine", case)
        seen = runner.build(replace(runner.request(case, settings.timeout), engine=plan))
        if fault := machine_fault(seen, opaque=False):
            raise MachineError(f"{path} is stopped by the machine: {fault}")
        check_reference_ran(seen)
        runs.append(Run(case, without_noise(case, seen, runner), words))
        if not runs[-1].seen.is_right:
            return model, f"{path} is wrong on {values_in_words(model, runs)}: {_how(runs[-1])}"
    is_guessed = not is_told and settings.rtol is None
    lines = [
        f"{path} is right on {values_in_words(model, runs)}, within {tolerance}, so look at the code that calls it.",
        *port_table(ports),
        *mistakes(ports, model.case.inputs, model.case.outputs, model.feeds),
        *closeness(runs),
        *([UNKNOWN_PRECISION] if is_guessed else []),
    ]
    raise NotReproduced("\n".join(lines))


def only_the_engine_is_wrong(how: str, of_new_builds: NotReproduced) -> str:
    return "\n".join(
        [
            f"{how}.",
            "An engine that is built from the model now does not show that. Build yours again, and compare that one.",
            "It may be from an older model, or from other flags: give those that built it, and its --timingCacheFile.",
            str(of_new_builds),
        ]
    )


def _why_not_comparable(ports: Sequence[EnginePort], model: UserModel) -> str:
    """The engine drops inputs that nothing reads."""
    inputs, outputs = ({port.name: port for port in some} for some in (model.case.inputs, model.case.outputs))
    if lacking := [name for name in outputs if name not in {port.name for port in ports}]:
        return f"it lacks the output {lacking[0]}, and has {', '.join(x.name for x in ports if not x.is_input)}"
    for port in ports:
        own = (inputs if port.is_input else outputs).get(port.name)
        if own is None and port.is_input:
            return f"the model lacks its input {port.name}, and has {', '.join(inputs)}"
        if own and (port.layout != "LINEAR" or (port.dtype == "int8" and own.dtype != "int8")):
            return (
                f"it has {port.name} as {port.dtype} in the layout {port.layout}. The code that calls it must pack and "
                "scale that, which is a likely cause; build it without --inputIOFormats and --outputIOFormats"
            )
    return ""


def _under_its_profiles(model: UserModel, ports: Sequence[EnginePort], path: Path) -> UserModel:
    """What the engine does not tell stays as it was."""
    inputs = [port for port in ports if port.is_input and (port.spans or not port.is_shape_tensor)]
    typed: list[Typed] = [
        {port.name: port.spans[number] if port.spans else Range(*[port.dims] * 3) for port in inputs}
        for number in range(max([1, *(len(port.spans) for port in inputs)]))
    ]
    bare = Case(model.case.model)
    try:
        fitted = [fit_profile(bare.model, one, lambda _: None) for one in typed]
    except UsageError as error:
        raise UsageError(f"--loadEngine={path} is not of this model: {error}") from None
    shapes, values = ({x: span for x, span in spans.items() if x not in typed[0]} for spans in model.case.ranges[:2])
    profiles = tuple(Profile({**one.shapes, **shapes}, {**one.values, **values}) for one in fitted)
    for feed in model.feeds:
        if all(complaints := [outside(feed, profile.shapes) for profile in profiles]):
            raise UsageError(f"{path} does not take --inputs: {complaints[0]}; build it with shapes that hold them")
    return replace(model, case=replace(model.case, profiles=profiles), ranged=ranged_inputs(bare, typed))


def _how(run: Run) -> str:
    worst = run.seen.comparison and run.seen.comparison.worst
    if not worst:
        return f"it fails with {failures_of(run.seen, opaque=False)[0].message[:300]}"
    how = f"{describe(worst)} ({sample_of(run.case).tolerance})"
    if hidden := [one for one in decisions_before(run.case, [worst.output]) if not one.shown_by]:
        how += f". A near tie at its {hidden[0].node.op_type} could do that too, which only a new build can show"
    return how
