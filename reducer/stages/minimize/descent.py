"""The best case so far, and the one test by which a candidate replaces it."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from oracles.errors import MachineError
from oracles.observation import Observation
from oracles.targets.failures import machine_fault
from oracles.targets.verdict import Judgement, Target, Verdict
from reducer.graph import names
from reducer.graph.case import Case
from reducer.graph.reference import SMALL_GRAPH
from reducer.graph.validate import Validator
from reducer.passes.context import Context, Pass
from reducer.report.display import Judged
from reducer.runner.runner import Runner
from reducer.runner.trial import Trial
from reducer.search.orders import send
from reducer.search.schedule import Round
from reducer.stages.minimize.ahead import Forecast, WorkAhead
from reducer.stages.minimize.findings import Findings
from reducer.stages.minimize.skip_cache import SkipCache
from reducer.stages.minimize.space import CaseProposal, CaseSchedule, CaseSpace
from reducer.stages.policy import BuildPolicy, shows_in_script
from reducer.stages.watcher import Watcher

WORTH_HOLDING = 2000  # nodes of a case whose candidates are prepared ahead for a lone builder


class Descent:
    """Accepts a candidate only if it is smaller, as sound as its parent, and wanted by the target."""

    def __init__(self, start: Case, target: Target, runner: Runner, policy: BuildPolicy, watcher: Watcher) -> None:
        self.target, self.runner, self.policy, self.watcher = target, runner, policy, watcher
        self.history = [start]
        self.failure = target.signature  # as the best case showed it
        self.findings = Findings()
        self.validator = Validator(runner.reference, start)
        self.hang = target.signature.kind == "hang"
        self.shortest_hang = 1.0  # seconds that a candidate must last to be taken for a hang
        self.trusts_renaming = True  # to leave a refusal as it was
        self._skips = SkipCache()
        self._skip_unlikely = False
        self._forecast = Forecast(runner, self._trial, self._is_wanted, self._foregone)

    @property
    def best(self) -> Case:
        return self.history[-1]

    def search(self, passes: Sequence[Pass], repeat: bool, skip_unlikely: bool = False) -> None:
        """Run these passes once, or until none changes anything. `skip_unlikely` skips what is likely to pass."""
        self._skip_unlikely = skip_unlikely
        runner = self.runner
        context = Context(runner.reference, runner.store, self.failure, self.policy.keep_io, self.policy.hints)
        space = CaseSpace(context, self.watcher)
        meanwhile = self._work_ahead()
        schedule = CaseSchedule(space, passes, repeat, remember=64 * runner.traits.jobs if meanwhile else 2)
        self.findings.forget_edits()
        proposals = schedule.proposals(Round(self.best))
        try:
            started, proposal = time.monotonic(), next(proposals, None)
            while proposal is not None:
                self.watcher.working(proposal.kind.title, self.best)
                accepted, verdict = self._decide(proposal, schedule, meanwhile)
                edit = proposal.single.label if proposal.single else f"{proposal.edits} at once"
                seconds = time.monotonic() - started
                judged = Judged(proposal.kind.name, edit, proposal.case.nodes, verdict, accepted, seconds)
                self.watcher.display.tried(judged)
                self._forecast.answers[proposal.kind].append(accepted)
                started, proposal = time.monotonic(), send(proposals, accepted)
        finally:
            runner.abandon()
            self.findings.pass_errors = space.errors

    def observe(self, trial: Trial) -> Observation:
        """For a case from outside the search."""
        seen = self.runner.observe(trial)
        self._check_machine(seen)
        assert seen is not None
        return seen

    def judge(self, seen: Observation, case: Case) -> Judgement:
        return self.target.judge(seen, case.names if seen.output else ())

    def go_back(self, steps_kept: int) -> None:
        """Give up all but the first cases of the history."""
        del self.history[steps_kept:]
        self.watcher.improved(self.best, self.failure)

    def _work_ahead(self) -> WorkAhead | None:
        """What to do during each build. It needs the candidates of a whole round in memory."""
        traits = self.runner.traits
        if traits.jobs > 1:
            return self._forecast.build_ahead
        return None if traits.in_process or self.best.nodes > WORTH_HOLDING else self._forecast.prepare_next

    def _decide(self, proposal: CaseProposal, schedule: CaseSchedule, meanwhile: WorkAhead | None) -> tuple[bool, str]:
        """Whether the proposal is accepted, and the verdict in words."""
        if foregone := self._foregone(proposal):
            if not self._skip_unlikely:
                self.findings.record(proposal, foregone, whole=False)
            return False, "foregone, not built"
        for attempt in range(self.policy.repeats):
            trial = self._trial(proposal, attempt)
            seen = self.runner.observe(trial, meanwhile and partial(meanwhile, proposal, trial, schedule))
            self._check_machine(seen)
            if seen is None:
                return False, "unsound, not built"
            verdict, failure = judgement = self.judge(seen, proposal.case)
            if verdict in (Verdict.WANTED, Verdict.UNRESOLVED):
                break
        if verdict is Verdict.WANTED and (objection := self._objection(proposal)):
            return False, f"same failure, but {objection}"
        self._skips.learn(proposal.case, proposal.parent, judgement)
        self.findings.record(proposal, judgement, whole=not trial.shortcuts.alter_the_build)
        if verdict is not Verdict.WANTED or failure is None:
            return False, verdict.value
        self.target, self.failure = self.target.pinned(failure, proposal.case.names), failure
        self.history.append(proposal.case)
        self.watcher.improved(proposal.case, failure)
        for earlier in self.history[1:-2]:
            if earlier is not proposal.round.base:  # which the current pass still edits
                earlier.forget()
        return True, verdict.value

    def _foregone(self, proposal: CaseProposal) -> Judgement | None:
        """The refusal that a build would bring, if earlier builds tell."""
        case, skips = proposal.case, self._skips
        may_guess = self._skip_unlikely and case.nodes < proposal.parent.nodes
        if may_guess and (skips.is_part_of_a_passing_case(case) or skips.was_refused_before(case, proposal.parent)):
            return Judgement(Verdict.PAST)
        if not self.trusts_renaming or proposal.parent.nodes > SMALL_GRAPH:
            return None
        names_may_matter = self.runner.traits.opaque and proposal.parent.remember(_has_names)
        return None if names_may_matter else skips.refusal_under_other_names(case)

    def forget_skips(self) -> None:
        """For when earlier verdicts can no longer be trusted."""
        self._skips = SkipCache()

    def _objection(self, proposal: CaseProposal) -> str:
        """Why a candidate with the failure is refused all the same; empty if it is not."""
        case, policy = proposal.case, self.policy
        if not proposal.kind.cosmetic and not self.validator.accepts(case, proposal.parent):
            return "unsound"
        if not proposal.kind.cosmetic and policy.requires and not policy.requires(case):
            self._skips.learn(case, proposal.parent, Judgement(Verdict.OTHER))
            return "with a second cause"
        if policy.rehearsing and not shows_in_script(case, self.target, policy, self.runner):
            return "not in repro.py"
        return ""

    def _is_wanted(self, proposal: CaseProposal, seen: Observation) -> bool:
        return self.judge(seen, proposal.case).verdict is Verdict.WANTED

    def _trial(self, proposal: CaseProposal, attempt: int = 0) -> Trial:
        test = self.validator.as_valid if proposal.kind.cosmetic else self.validator.worth_building
        if proposal.kind.changes_inputs:  # which often unsettles only the larger points
            test = self.validator.accepts if proposal.case.nodes <= SMALL_GRAPH else test
        trial = self.policy.trial(proposal.case, self.runner, attempt)
        trial = replace(trial, admitted=lambda: test(proposal.case, proposal.parent))
        if not self.hang:
            return trial
        if proposal.kind.lessens_work:
            return replace(trial, limit=self.runner.limits.strict(proposal.case.nodes, hang=True))
        return replace(trial, limit=max(self.shortest_hang, self.runner.limits.taken_for_a_hang(proposal.case.nodes)))

    def _check_machine(self, seen: Observation | None) -> None:
        """The best case is known not to trouble a working machine, so it tells whose fault a fault was."""
        runner, opaque = self.runner, self.runner.traits.opaque
        if seen and machine_fault(seen, opaque):
            runner.abandon()
            again = runner.build(runner.request(self.best, runner.limits.usual(self.best.nodes)))
            if fault := machine_fault(again, opaque):
                raise MachineError(f"the machine keeps failing: {fault}")


def _has_names(case: Case) -> bool:
    return bool(names.private_names(case.model))
