"""The best case so far, and the one test by which a candidate replaces it."""

import time
from collections.abc import Sequence
from dataclasses import replace

from oracles.errors import MachineError
from oracles.observation import Observation
from oracles.targets.failures import machine_fault
from oracles.targets.verdict import Judgement, Target, Verdict
from reducer.graph.case import Case
from reducer.graph.validate import Validator
from reducer.passes.context import Context, Pass
from reducer.report.display import Tried
from reducer.runner.runner import Runner
from reducer.runner.trial import Trial
from reducer.search.schedule import Round, send
from reducer.stages.minimize.ahead import Forecast
from reducer.stages.minimize.findings import Findings
from reducer.stages.minimize.space import CaseSpace, Schedule, Step
from reducer.stages.minimize.watcher import Watcher
from reducer.stages.terms import Terms


class Descent:
    """Accepts a candidate only if it is smaller, as sound as its parent, and wanted by the target."""

    def __init__(self, start: Case, target: Target, runner: Runner, terms: Terms, watcher: Watcher) -> None:
        self.target, self.runner, self.terms, self.watcher = target, runner, terms, watcher
        self.history = [start]
        self.failure = target.signature  # as the best case showed it
        self.findings = Findings()
        self.validator = Validator(runner.prober, start)
        self.hang = target.signature.kind == "hang"
        self.shortest_hang = 1.0  # seconds that a candidate must last to be taken for a hang
        self._forecast = Forecast(runner, self._trial, self._is_wanted)

    @property
    def best(self) -> Case:
        return self.history[-1]

    def search(self, passes: Sequence[Pass], repeat: bool) -> None:
        """Run these passes once, or until none changes anything."""
        runner, jobs = self.runner, self.runner.traits.jobs
        space = CaseSpace(Context(runner.prober, runner.store, self.failure, self.terms.keep_io), self.watcher)
        schedule = Schedule(space, passes, repeat, remember=2 if jobs == 1 else 64 * jobs)
        self.findings.forget_edits()
        steps = schedule.steps(Round(self.best))
        try:
            started, step = time.monotonic(), next(steps, None)
            while step is not None:
                self.watcher.working(step.kind.title, self.best)
                accepted, verdict = self._decide(step, schedule)
                edit = step.label or f"{step.edits} at once"
                seconds = time.monotonic() - started
                self.watcher.tried(Tried(step.kind.title, edit, step.case.nodes, verdict, accepted, seconds))
                self._forecast.answers[step.kind].append(accepted)
                started, step = time.monotonic(), send(steps, accepted)
        finally:
            runner.abandon()
            self.findings.pass_errors = space.errors

    def observe(self, trial: Trial) -> Observation:
        """For a case from outside the search."""
        seen = self._checked(self.runner.observe(trial))
        assert seen is not None
        return seen

    def judge(self, seen: Observation, case: Case) -> Judgement:
        return self.target.judge(seen, case.names if seen.output else ())

    def go_back(self, steps_kept: int) -> None:
        """Give up all but the first cases of the history."""
        del self.history[steps_kept:]
        self.watcher.improved(self.best, self.failure)

    def _decide(self, step: Step, schedule: Schedule) -> tuple[bool, str]:
        """Whether the step is accepted, and the verdict in words."""
        for attempt in range(self.terms.repeats):
            trial = self._trial(step, attempt)
            seen = self.runner.observe(trial, lambda trial=trial: self._forecast.build_ahead(step, trial, schedule))  # type: ignore[misc]
            if self._checked(seen) is None or seen is None:
                return False, "unsound, not built"
            verdict, failure = judgement = self.judge(seen, step.case)
            if verdict in (Verdict.WANTED, Verdict.UNRESOLVED):
                break
        if verdict is Verdict.WANTED and not step.kind.cosmetic and not self.validator.accepts(step.case, step.parent):
            return False, "same failure, but unsound"
        self.findings.record(step, judgement, whole=not (trial.shortcuts.lowest_level or trial.shortcuts.timing_cache))
        if verdict is not Verdict.WANTED or failure is None:
            return False, verdict.value
        self.target, self.failure = self.target.pinned(failure, step.case.names), failure
        self.history.append(step.case)
        self.watcher.improved(step.case, failure)
        for earlier in self.history[1:-2]:
            if earlier is not step.round.base:  # which the current pass still edits
                earlier.forget()
        return True, verdict.value

    def _is_wanted(self, step: Step, seen: Observation) -> bool:
        return self.judge(seen, step.case).verdict is Verdict.WANTED

    def _trial(self, step: Step, attempt: int = 0) -> Trial:
        test = self.validator.as_valid if step.kind.cosmetic else self.validator.worth_building
        trial = replace(
            self.terms.trial(step.case, self.runner, attempt), admitted=lambda: test(step.case, step.parent)
        )
        if not self.hang:
            return trial
        if step.kind.lessens_work:
            return replace(trial, limit=self.runner.limits.strict(step.case.nodes, hang=True))
        return replace(trial, limit=max(self.shortest_hang, self.runner.limits.taken_for_a_hang(step.case.nodes)))

    def _checked(self, seen: Observation | None) -> Observation | None:
        """The best case is known not to trouble a working machine, so it tells whose fault a fault was."""
        runner, opaque = self.runner, self.runner.traits.opaque
        if seen and machine_fault(seen, opaque):
            runner.abandon()
            again = runner.build(runner.request(self.best, runner.limits.usual(self.best.nodes)))
            if fault := machine_fault(again, opaque):
                raise MachineError(f"the machine keeps failing: {fault}")
        return seen
