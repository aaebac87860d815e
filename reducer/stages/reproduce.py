"""Build the user's own model, and select the failure to reduce."""

from dataclasses import dataclass, replace

from oracles.errors import MachineError, NotReproduced
from oracles.observation import Observation
from oracles.request import Request, Weights
from oracles.targets.failures import failures_of, machine_fault
from oracles.targets.same_failure import SameFailure
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.start import NO_VALUES, with_parsed_types
from reducer.runner.trial import OutOfTime
from reducer.stages.control import check_command, check_machine, start_control
from reducer.stages.hints import hints_from_log
from reducer.stages.load import Loaded
from reducer.stages.policy import BuildPolicy
from reducer.stages.shortcuts import with_shortcuts

TRIES = 8  # in case the failure is intermittent
TRY_SECONDS = 5  # ... for as long as that is cheap
# An error that the Python API returns seldom comes and goes, and the confirmation and the report build it thrice more.
SAMPLES = {"parse": 0, "build": 1}
RESERVED_BUILDS = 12  # of a budget, for replacing names and weights


@dataclass(frozen=True)
class Failing:
    """A case, and the failure that it is to be reduced for."""

    case: Case
    target: SameFailure
    seen: Observation
    policy: BuildPolicy


def reproduce(run: Loaded) -> Failing:
    runner, case, settings = run.runner, run.original, run.settings
    weights = Weights(str(runner.store.folder), run.source.files)
    request = replace(case.request(runner.store, 0), weights=weights, timeout=settings.timeout, original=True)
    request = replace(request, model=run.source.read())
    start_control(case, runner)
    seen, target, tries = _build_until_it_fails(run, request)
    runner.limits.learn(case.nodes, seen)
    for name in seen.shape_inputs or ():  # the builder knows of more than the graph shows
        if name not in case.values:
            run.display.warn(NO_VALUES.format(name))
    if target is None:
        if seen.status != 0:
            check_machine(case, runner)
        raise NotReproduced(_explanation(run, seen, tries))
    if seen.stage == "build" and walk.plugin_nodes(case.model):
        case = with_parsed_types(case, runner.recorded("describe", replace(request, describe=True)).tensors)
    policy = with_shortcuts(first_policy(run, seen, tries), case, target, seen, runner)
    if check_command(case, target, policy, runner):
        run.display.note("the program needs the model's own inputs and outputs, so they are kept")
        policy = replace(policy, keep_io=True)
    policy = replace(policy, hints=hints_from_log(request, case, target.signature, seen, policy, runner))
    return Failing(case, target, seen, policy)


def _build_until_it_fails(run: Loaded, request: Request) -> tuple[Observation, SameFailure | None, int]:
    runner, repeat = run.runner, run.settings.repeat
    spent, tries = 0.0, 0
    while True:
        run.show("building the original", run.original)
        try:
            seen = runner.recorded(f"original:{tries}:{request.timeout}", request, run.clock.deadline)
        except OutOfTime:
            raise NotReproduced(
                "the budget ran out before the original's build ended; raise it, or give --timeout to reduce a hang"
            ) from None
        if fault := machine_fault(seen, runner.traits.opaque):
            raise MachineError(f"{runner.traits.name} is stopped by the machine, not by the model: {fault}")
        target = SameFailure.select(run.wanted, seen, run.original.names, runner.traits.opaque)
        spent, tries = spent + seen.seconds, tries + 1
        enough = tries >= repeat if repeat else tries >= TRIES or spent > TRY_SECONDS
        if target or enough:
            return seen, target, tries


def first_policy(run: Loaded, seen: Observation, tries: int) -> BuildPolicy:
    budget = run.clock.budget or 0
    reserve = min(budget / 2, max(budget / 10, RESERVED_BUILDS * seen.seconds + 1))
    return BuildPolicy(
        keep_io=run.settings.keep_io,
        repeats=run.settings.repeat or 1,
        intermittent=tries > 1,
        samples=SAMPLES.get(seen.stage, BuildPolicy.samples) if (seen.status or 0) > 0 else BuildPolicy.samples,
        deadline=run.clock.deadline,
        reserve=budget / 2 if run.settings.fix else reserve,  # the search for a fix gets the other half
    )


def _explanation(run: Loaded, seen: Observation, tries: int) -> str:
    name, traits = run.source.name, run.runner.traits
    found = failures_of(seen, traits.opaque) if seen.status != 0 else []
    if not found:
        often = f", {tries} times in a row" if tries > 1 else ""
        return (
            f"{name} builds with {traits.name}{often}, so there is nothing to reduce.\n"
            "Try the flags and shapes of your failing command, or put `reduce --` before that command.\n"
            "Another release has other bugs: --builder and --python choose one.\n"
            "If it fails only at times, add --repeat 10."
        )
    listed = "".join(f"\n  {failure.kind}: {failure.message[:400]}" for failure in found[:5])
    return (
        f"{name} fails with {traits.name}, but not with {run.wanted}. What happened:{listed}\n"
        "To reduce that, leave out --match and --log. To get your failure, use your own flags, shapes and release."
    )
