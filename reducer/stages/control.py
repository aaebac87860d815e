"""Build a healthy model, to learn whether the failure is the model's at all."""

import re
from contextlib import suppress
from dataclasses import replace

from oracles.backends.trtexec import LEVEL
from oracles.comparison import Tolerance
from oracles.control import HARMLESS, ON_ANY_DEVICE, control_model
from oracles.errors import MachineError, UsageError
from oracles.inputs import InputSpec, generated
from oracles.logs import system
from oracles.profile import Profile, Range
from oracles.sample import Sample
from oracles.targets.failures import failures_of, machine_fault
from oracles.targets.verdict import PASSING, Judgement, Target, Verdict
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.draft import Unrepairable
from reducer.graph.interface import with_interface_of
from reducer.runner.limits import UNSEEN
from reducer.runner.runner import Runner
from reducer.runner.trial import OutOfTime, Trial
from reducer.stages.policy import BuildPolicy
from reducer.stages.reuse import check_healthy
from reducer.stages.watcher import Watcher

SHAPE = (1, 4, 4, 4)  # of the control model's input
GRACE_SECONDS = 1
OF_THE_MACHINE = re.compile(r"\b(?:DLA|GPU|CUDA|device|driver)\b", re.IGNORECASE)


def _control(case: Case, plainest: bool = False) -> Case:
    """With none of the case's operators, those of its flags that name no part of it, and values if it has some.

    The `plainest` one is what even a DLA runs.
    """
    dynamic = bool(case.shapes) and not case.sample and not plainest
    suspects = {node.op_type for node in walk.all_nodes(case.model)}
    model = control_model(suspects, dynamic, ON_ANY_DEVICE if plainest else HARMLESS)
    profile = Profile({"x": Range(SHAPE, SHAPE, (2, *SHAPE[1:]))} if dynamic else {})
    sample = _sample(case.sample.tolerance) if case.sample else None
    return Case(model, (profile,), flags=tuple(flag for flag in case.flags if not flag.binds), sample=sample)


def _sample(tolerance: Tolerance) -> Sample:
    """Values that every precision holds exactly."""
    return Sample(generated({"x": InputSpec("float32", SHAPE, values=(-1, -0.5, 0.5, 1, 0))}), tolerance)


def start_control(case: Case, runner: Runner) -> None:
    """With a builder to spare, the control is built beside the original."""
    if runner.traits.jobs > 1 and not runner.traits.in_process:
        runner.start(_early_trial(case, runner))


def _early_trial(case: Case, runner: Runner) -> Trial:
    return Trial(_control(case), runner.limits.timeout or UNSEEN)


def check_machine(case: Case, runner: Runner) -> None:
    """For an original that fails, but not as asked. The user's own code may refuse a strange model."""
    if runner.traits.opaque:
        return
    request = runner.request(replace(_control(case), flags=(), sample=None), runner.limits.usual(1))
    seen = runner.build(replace(request, build_only=True), fresh=True)
    if (failures := failures_of(seen, opaque=False)) and (seen.stage or failures[0].kind == "environment"):
        raise MachineError(f"{runner.traits.name} cannot build even a trivial model: {failures[0]}")


def check_still_working(case: Case, runner: Runner, fault: str) -> None:
    """For a build that this fault stopped. Raises MachineError unless only that case needs what the machine lacks."""
    if system.machine_fault(fault) != "disk":  # which a trivial model would not fill
        runner.abandon()
        request = runner.request(replace(_control(case, plainest=True), sample=None), runner.limits.usual(1))
        fault = machine_fault(runner.build(replace(request, build_only=True), fresh=True), runner.traits.opaque)
    if fault:
        raise MachineError(f"the machine keeps failing: {fault}")


def why_no_engine_runs(case: Case, runner: Runner, watcher: Watcher) -> str:
    """Empty if a trivial engine runs."""
    runner_flags = tuple(flag for flag in case.flags if flag.name in ("--trt", LEVEL))  # the first is Polygraphy's
    control = replace(_control(replace(case, sample=_sample(Tolerance(1, 1)))), flags=runner_flags)
    watcher.working("running a trivial engine", control)
    seen = runner.build_once(runner.request(control, runner.limits.usual(1)))
    if seen.status == 0:
        return ""
    if "No module named 'polygraphy'" in seen.exception:
        return "the interpreter that builds them lacks their runner; install polygraphy there"
    return (
        f"{runner.traits.name} cannot run even a trivial one here. That needs an NVIDIA GPU and its driver; "
        f"--python runs engines on another machine. It says: {failures_of(seen, opaque=False)[0].message[:300]}"
    )


def check_control(case: Case, target: Target, policy: BuildPolicy, runner: Runner) -> bool:
    """Raises if a healthy model fails in the same way. Returns whether only the case's own interface passes."""
    if runner.traits.in_process:
        return False

    def judged(control: Case) -> Judgement:
        seen = runner.observe(policy.trial(control, runner))
        assert seen is not None
        judgement = target.judge(seen, control.names)
        if judgement.verdict not in PASSING:
            check_healthy(control, seen, target, policy, runner)
        return judgement

    with suppress(OutOfTime):
        runner.wait_for(_early_trial(case, runner), GRACE_SECONDS)  # if it ends, the cache answers the next build
        runner.abandon()
        stranger = judged(_control(case))
        if stranger.verdict is Verdict.WANTED:  # the device may lack that operator, or dynamic sizes
            stranger = judged(_control(case, plainest=True))
        if stranger.verdict in PASSING:
            return False
        if runner.traits.opaque:
            with suppress(Unrepairable):
                lookalike = with_interface_of(case, replace(_control(case), profiles=case.profiles))
                if judged(replace(lookalike, sample=case.sample)).verdict in PASSING:
                    return not policy.keep_io
        if stranger.verdict is Verdict.WANTED and stranger.failure:
            error = MachineError if OF_THE_MACHINE.search(stranger.failure.message) else UsageError
            suspects = "the tolerance, the command" if case.sample else "the command, its flags"
            raise error(
                f"the model is not the cause: {runner.traits.name} fails in the same way on a trivial, healthy model, "
                f"so look at {suspects} and the installation. It says: {stranger.failure}"
            )
    return False
