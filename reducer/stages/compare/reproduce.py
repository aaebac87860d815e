"""Run the user's own model, and select the error to reduce."""

from dataclasses import dataclass, replace

import numpy as np

from oracles.comparison import Tolerance
from oracles.control import control_model
from oracles.errors import MachineError, NotReproduced, UsageError
from oracles.observation import Observation
from oracles.sample import Sample
from oracles.targets.failures import failures_of, machine_fault
from oracles.targets.same_failure import SameFailure
from oracles.targets.verdict import Verdict
from oracles.targets.wrong_result import FailsOnValues, WrongResult, describe, signature_of
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.draft import Unrepairable
from reducer.graph.interface import with_interface_of
from reducer.graph.samples import sample_of
from reducer.runner.trial import OutOfTime, Trial
from reducer.stages.compare.inputs import comparing_of, why_not_comparable, with_inputs
from reducer.stages.load import Loaded
from reducer.stages.policy import BuildPolicy
from reducer.stages.reproduce import Failing, first_policy, reproduce

BEFORE_RUNNING = ("setup", "parse", "build")


@dataclass(frozen=True)
class Wrong:
    """A case with input values, and the error that it is to be reduced for."""

    case: Case
    target: WrongResult | FailsOnValues
    seen: Observation
    policy: BuildPolicy


def reproduce_wrong_result(run: Loaded) -> Wrong | Failing:
    """A model that does not even build is reduced for that."""
    subject = comparing_of(run).subject
    subject.check_usable()
    if why := why_not_comparable(run.original):
        raise UsageError(f"{run.source.name} cannot be compared: {why}")
    if subject.runs_engines and (why := why_no_engine_runs(run)):
        raise MachineError(f"--compare runs engines, and {why}")
    try:
        return _first_wrong(run)
    except OutOfTime:
        raise NotReproduced("the budget ran out before the original had run; raise it") from None


def why_no_engine_runs(run: Loaded) -> str:
    """Empty if a trivial engine runs."""
    runner_flags = tuple(flag for flag in run.original.flags if flag.name == "--trt")  # of Polygraphy's
    control = replace(_control(run.original), flags=runner_flags)
    run.show("running a trivial engine", control)
    seen = run.runner.build_once(run.runner.request(control, run.runner.limits.usual(1)))
    if seen.status == 0:
        return ""
    if "No module named 'polygraphy'" in seen.exception:
        return "the interpreter that builds them lacks their runner; install polygraphy there"
    said = failures_of(seen, opaque=False)[0].message[:300]
    return (
        f"{run.runner.traits.name} cannot run even a trivial one here. That needs an NVIDIA GPU and its driver; "
        f"--python runs engines on another machine. It says: {said}"
    )


def _first_wrong(run: Loaded) -> Wrong | Failing:
    runner, right = run.runner, []
    for case in with_inputs(run, run.original):
        for attempt in range(run.settings.repeat or 1):
            run.show("running the original", case)
            seen = runner.observe(Trial(case, run.settings.timeout, attempt, deadline=run.clock.deadline))
            assert seen is not None
            if fault := machine_fault(seen, runner.traits.opaque):
                raise MachineError(f"{runner.traits.name} is stopped by the machine, not by the model: {fault}")
            if seen.comparison and seen.comparison.no_reference:
                raise UsageError(
                    "onnxruntime is the reference, and does not run the model on these inputs: "
                    + seen.comparison.no_reference
                )
            if seen.status != 0 and seen.stage in BEFORE_RUNNING:
                run.display.note("the model does not build, so that failure is reduced, and nothing is compared")
                return reproduce(run)
            if target := _select(run, case, seen):
                policy = replace(first_policy(run, seen, attempt + 1), samples=1)
                return Wrong(case, target, seen, replace(policy, keep_io=_check_control(run, case, target, policy)))
            right.append((case, seen))
    raise NotReproduced(_explanation(run, right))


def _select(run: Loaded, case: Case, seen: Observation) -> WrongResult | FailsOnValues | None:
    opaque = run.runner.traits.opaque
    if seen.comparison is None:
        failure = SameFailure.select(run.wanted, seen, case.names, opaque)
        return FailsOnValues(failure) if failure else None
    worst = seen.comparison.worst
    if worst is None or not worst.kind or not run.wanted.in_text(f"{describe(worst)}\n{seen.output}"):
        return None
    return WrongResult.of(worst, sample_of(case).tolerance, opaque)


def _control(case: Case) -> Case:
    """With none of the case's operators, and values that every precision holds exactly."""
    control = Case(control_model({node.op_type for node in walk.all_nodes(case.model)}))
    given = {port.name: np.resize(np.array([-1, -0.5, 0.5, 1, 0], np.float32), port.dims) for port in control.inputs}
    sample = Sample(given, case.sample.tolerance if case.sample else Tolerance(1, 1))
    return replace(control, flags=tuple(flag for flag in case.flags if not flag.binds), sample=sample)


def _check_control(run: Loaded, case: Case, target: WrongResult | FailsOnValues, policy: BuildPolicy) -> bool:
    """Raises if a healthy model goes wrong in the same way. Returns whether the inputs and outputs must be kept."""
    runner = run.runner
    if runner.traits.in_process:
        return policy.keep_io

    def verdict(control: Case) -> Verdict:
        seen = runner.observe(policy.trial(control, runner))
        assert seen is not None
        return target.judge(seen, control.names).verdict

    stranger = verdict(_control(case))
    if stranger is not Verdict.BUILDS and runner.traits.opaque:
        try:
            lookalike = with_interface_of(case, replace(_control(case), profiles=case.profiles))
        except Unrepairable:
            lookalike = None
        if lookalike and verdict(replace(lookalike, sample=case.sample)) is Verdict.BUILDS:
            run.display.note("the program needs the model's own inputs and outputs, so they are kept")
            return True
    if stranger is Verdict.WANTED:
        raise UsageError(
            f"the model is not the cause: {runner.traits.name} goes wrong in the same way on a trivial, healthy "
            f"model, so look at the tolerance, the command and the installation. With yours: {target.signature}"
        )
    return policy.keep_io


def _explanation(run: Loaded, right: list[tuple[Case, Observation]]) -> str:
    name, builder = run.source.name, run.runner.traits.name
    case, seen = right[0]
    if not seen.is_right:
        worst = seen.comparison and seen.comparison.worst
        failure = signature_of(worst) if worst else failures_of(seen, run.runner.traits.opaque)[0]
        return (
            f"{name} goes wrong with {builder}, but not with {run.wanted}. What happened:\n  {failure}\n"
            "To reduce that, leave out --match and --log."
        )
    source = "your inputs" if run.feeds else "its inputs" if sample_of(case).private else "generated inputs"
    comparisons = [seen.comparison for _, seen in right if seen.comparison]
    differences = [one for comparison in comparisons for one in comparison.differences]
    if not differences:
        return f"{name} passes {builder} on {source}, so there is nothing to reduce."
    worst, largest = max(differences, key=lambda one: one.times), max(one.largest for one in differences)
    lines = [
        f"{name} runs rightly with {builder} on {source}, within {sample_of(case).tolerance}, "
        "so there is nothing to reduce.",
        f"The largest difference is {largest:.3g}.",
    ]
    if largest:
        lines.append(f"Nearest to the tolerance: {describe(worst)}.")
    if not all(comparison.reference_finite for comparison in comparisons):
        lines.append("Unoptimized onnxruntime itself gives NaN or Inf, which comes from the model or its inputs.")
    lines.append("Try the flags of your failing command, a tighter --rtol and --atol, or other --inputs.")
    return "\n".join(lines)
