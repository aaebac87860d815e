"""Build a healthy model, to learn whether the failure is the model's at all."""

import re
from contextlib import suppress
from dataclasses import replace

from oracles.control import control_model
from oracles.errors import MachineError, UsageError
from oracles.profile import Profile, Range
from oracles.targets.failures import failures_of
from oracles.targets.same_failure import SameFailure
from oracles.targets.verdict import PASSING, Judgement, Verdict
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.draft import Unrepairable
from reducer.graph.interface import with_interface_of
from reducer.runner.limits import UNSEEN
from reducer.runner.runner import Runner
from reducer.runner.trial import OutOfTime, Trial
from reducer.stages.policy import BuildPolicy

GRACE_SECONDS = 1
OF_THE_MACHINE = re.compile(r"\b(?:DLA|GPU|CUDA|device|driver)\b", re.IGNORECASE)


def _control(case: Case) -> Case:
    """With none of the case's operators, and those of its flags that name no part of it."""
    model = control_model({node.op_type for node in walk.all_nodes(case.model)}, dynamic=bool(case.shapes))
    profile = Profile({"x": Range((1, 4, 4, 4), (1, 4, 4, 4), (2, 4, 4, 4))} if case.shapes else {})
    return Case(model, (profile,), flags=tuple(flag for flag in case.flags if not flag.binds))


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
    request = runner.request(replace(_control(case), flags=()), runner.limits.usual(1))
    seen = runner.build(replace(request, build_only=True))
    if (failures := failures_of(seen, opaque=False)) and (seen.stage or failures[0].kind == "environment"):
        raise MachineError(f"{runner.traits.name} cannot build even a trivial model: {failures[0]}")


def check_command(case: Case, target: SameFailure, policy: BuildPolicy, runner: Runner) -> bool:
    """Raises if a healthy model fails in the same way. Returns whether only the case's own interface passes."""
    if runner.traits.in_process:
        return False

    def judged(control: Case) -> Judgement:
        seen = runner.observe(policy.trial(control, runner))
        assert seen is not None
        return target.judge(seen, control.names)

    with suppress(OutOfTime):
        runner.wait_for(_early_trial(case, runner), GRACE_SECONDS)  # if it ends, the cache answers the next line
        stranger = judged(_control(case))
        if stranger.verdict in PASSING:
            return False
        if runner.traits.opaque:
            with suppress(Unrepairable):
                lookalike = judged(with_interface_of(case, replace(_control(case), profiles=case.profiles)))
                if lookalike.verdict in PASSING:
                    return not policy.keep_io
        if stranger.verdict is Verdict.WANTED and stranger.failure:
            error = MachineError if OF_THE_MACHINE.search(stranger.failure.message) else UsageError
            raise error(
                f"the model is not the cause: {runner.traits.name} fails in the same way on a trivial, healthy model, "
                f"so look at the command, its flags and the installation. It says: {stranger.failure}"
            )
    return False
