"""The search for one failure's smallest case."""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence

from oracles.errors import MachineError
from oracles.logs.signature import Signature
from oracles.observation import Observation
from oracles.target import Target, Verdict
from reducer.case import Case
from reducer.graph.validate import Validator
from reducer.passes import Entry
from reducer.passes.edits import Context
from reducer.session.findings import Findings
from reducer.session.limits import Limits
from reducer.session.schedule import Position, Schedule, Step, send
from reducer.session.trials import Trial, Trials, machine_fault

RATE_SAMPLES = 20
MISS_CHANCE = 0.001  # that repeating a build still misses an intermittent failure
MOST_REPEATS = 40
LOOK_AHEAD = 8  # steps examined for each builder, counting those whose verdict is known
RECENT = 6  # verdicts of a pass that predict its next one
GUESS_WEIGHT = 2  # verdicts that a pass's own odds are worth


class Session:
    """Accepts a candidate only if it is smaller, as sound as its parent, and fails in the same way."""

    def __init__(
        self,
        start: Case,
        target: Target,
        trials: Trials,
        validator: Validator,
        context: Context,
        limits: Limits,
        on_step: Callable[[str], None],
        on_best: Callable[[Case, Signature], None],
    ) -> None:
        self.target, self.trials, self.validator, self.context, self.limits = (
            target,
            trials,
            validator,
            context,
            limits,
        )
        self.on_step, self.on_best = on_step, on_best
        self.history = [start]
        self.findings = Findings()
        self.repeats = 1
        self.rate: tuple[int, int] | None = None  # (failures, builds), once the failure is seen to be intermittent
        self._seen: dict[tuple[str, int], tuple[float | None, Observation]] = {}
        self._answers: defaultdict[Entry, list[bool]] = defaultdict(list)
        self._samples = itertools.count(1000)  # attempts that no candidate's repeats reach

    @property
    def best(self) -> Case:
        return self.history[-1]

    def search(self, entries: Sequence[Entry], repeat: bool) -> None:
        """Run these passes once, or until none changes anything."""
        jobs = self.trials.oracle.jobs
        schedule = Schedule(entries, self.context, repeat, remember=2 if jobs == 1 else 64 * jobs)
        self.findings.forget_edits()
        steps = schedule.steps(Position(self.best))
        step = next(steps, None)
        try:
            while step is not None:
                self.on_step(step.entry.step)
                accepted = self._decide(step, schedule)
                self._answers[step.entry].append(accepted)
                step = send(steps, accepted)
        finally:
            self.trials.abandon()
            self.findings.mishaps = schedule.mishaps

    def fails_reliably(self, samples: int) -> bool:
        """Build the best case again. If the failure comes and goes, repeat every build from now on."""
        if self.rate or self.limits.hang or self._sample(samples) == samples:
            return True
        self.measure_rate()
        return False

    def fails_alike(self, case: Case) -> bool:
        """Whether a case from outside the search shows the failure."""
        seen = self._observe(Trial(case, 0, self.limits.usual(case.nodes)))
        return seen is not None and self._judge(seen, case)[0] is Verdict.SAME

    def measure_rate(self) -> None:
        self.on_step("measuring how often it fails")
        hits = self._sample(RATE_SAMPLES)
        self.rate = hits, RATE_SAMPLES
        cautious = max(hits - 2, 1) / RATE_SAMPLES
        self.repeats = max(self.repeats, min(MOST_REPEATS, math.ceil(math.log(MISS_CHANCE) / math.log(1 - cautious))))

    def still_hangs(self) -> bool:
        """Candidates are accepted as hangs after a short wait. If one was only slow, go back to before it."""
        if not self.limits.hang or len(self.history) == 1:
            return True
        self.on_step("confirming the hang")
        low, high, at = (
            0,
            len(self.history),
            len(self.history) - 1,
        )  # history[low] hangs, and history[high] does not
        while high - low > 1:
            seen = self._observe(Trial(self.history[at], 0, self.limits.strict))
            if seen and seen.timed_out:
                low = at
            else:
                high = at
                self.limits.floor = min(
                    self.limits.strict or 0, max(2 * self.limits.floor, 2 * (seen.seconds if seen else 0))
                )
            at = (low + high) // 2
        if high == len(self.history):
            return True
        del self.history[high:]
        self.on_best(self.best, self.target.signature)
        return False

    def _decide(self, step: Step, schedule: Schedule) -> bool:
        for attempt in range(self.repeats):
            trial = self._trial(step, attempt)
            seen = self._observe(trial, lambda trial=trial: self._build_ahead(step, trial, schedule))  # type: ignore[misc]
            if seen is None:
                return False
            verdict, failure = self._judge(seen, step.case)
            if verdict in (Verdict.SAME, Verdict.UNRESOLVED):
                break
        if verdict is Verdict.SAME and not step.entry.cosmetic and not self.validator.accepts(step.case, step.parent):
            return False
        self.findings.record(step, verdict, failure)
        if verdict is not Verdict.SAME or failure is None:
            return False
        self.target = self.target.pinned(failure, step.case.names)
        self.history.append(step.case)
        self.on_best(step.case, failure)
        for earlier in self.history[1:-2]:
            if earlier is not step.position.case:  # which the current pass still edits
                earlier.forget()
        return True

    def _judge(self, seen: Observation, case: Case) -> tuple[Verdict, Signature | None]:
        return self.target.judge(seen, case.names if seen.output else ())

    def _trial(self, step: Step, attempt: int) -> Trial:
        exact = self.limits.hang and step.entry.lessens_work
        limit = self.limits.strict if exact else self.limits.usual(step.case.nodes)
        test = self.validator.as_valid if step.entry.cosmetic else self.validator.worth_building
        return Trial(step.case, attempt, limit, lambda: test(step.case, step.parent))

    def _cached(self, trial: Trial) -> Observation | None:
        limit, seen = self._seen.get((trial.case.digest, trial.attempt), (None, None))
        return None if seen is None or (seen.timed_out and (limit or 0) < (trial.limit or math.inf)) else seen

    def _observe(self, trial: Trial, meanwhile: Callable[[], None] = lambda: None) -> Observation | None:
        if seen := self._cached(trial):
            return seen if trial.admitted() else None
        seen = self.trials.result(trial, meanwhile)
        if seen is None:
            return None
        if machine_fault(seen, self.trials.oracle):
            self._check_machine()
            return seen
        self._seen[trial.case.digest, trial.attempt] = trial.limit, seen
        if not seen.timed_out:
            self.limits.finished.append((trial.case.nodes, seen.seconds))
        return seen

    def _check_machine(self) -> None:
        """The best case is known not to trouble a working machine, so it tells whose fault this was."""
        self.trials.abandon()
        seen = self.trials.build(self.trials.request(self.best, self.limits.usual(self.best.nodes)))
        if fault := machine_fault(seen, self.trials.oracle):
            raise MachineError(f"the machine keeps failing: {fault}")

    def _sample(self, count: int) -> int:
        batch = [Trial(self.best, next(self._samples), self.limits.usual(self.best.nodes)) for _ in range(count)]
        hits = 0
        for at, trial in enumerate(batch):
            for later in batch[at : at + self.trials.oracle.jobs] if self.trials.oracle.jobs > 1 else ():
                self.trials.start(later)
            seen = self._observe(trial)
            hits += seen is not None and self._judge(seen, self.best)[0] in (Verdict.SAME, Verdict.UNRESOLVED)
        return hits

    def _odds(self, step: Step) -> float:
        """That it is accepted: the pass's own guess, corrected by how the pass has fared of late."""
        recent = self._answers[step.entry][-RECENT:]
        return (step.odds * GUESS_WEIGHT + sum(recent)) / (GUESS_WEIGHT + len(recent))

    def _build_ahead(self, step: Step, awaited: Trial, schedule: Schedule) -> None:
        """Keep idle builders busy with the candidates most likely to come next. Verdicts still count in order."""
        jobs, order = self.trials.oracle.jobs, itertools.count()
        wanted = {awaited.key: awaited}
        likeliest: list[tuple[float, int, Step, bool]] = []

        def branch(chance: float, at: Step, answer: bool | None) -> None:
            odds = self._odds(at)
            for accepted, share in ((True, odds), (False, 1 - odds)) if answer is None else ((answer, 1),):
                heapq.heappush(likeliest, (chance * share, next(order), at, accepted))

        branch(-1, step, None)
        for _ in range(LOOK_AHEAD * jobs):
            if len(wanted) == jobs or not likeliest:
                break
            if self.trials.finished(awaited):
                return
            chance, _, before, accepted = heapq.heappop(likeliest)
            if (ahead := schedule.after(before, accepted)) is None:
                continue
            trial = self._trial(ahead, 0)
            done, seen = self.trials.finished(trial), self._cached(trial)
            if done or seen:
                seen = done.result() if done else seen
                branch(chance, ahead, seen is not None and self._judge(seen, ahead.case)[0] is Verdict.SAME)
            else:
                wanted[trial.key] = trial
                branch(chance, ahead, None)
                if self.trials.under_way() < jobs:
                    self.trials.start(trial)
        self.trials.abandon(but=frozenset(wanted))
        for trial in wanted.values():
            self.trials.start(trial)
