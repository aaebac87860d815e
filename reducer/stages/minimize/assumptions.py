"""The search takes three things on trust: that a failure always shows, that a slow build hangs, and its shortcuts.

Each check here returns whether that trust was deserved. If not, it has made the descent more careful.
"""

import itertools
from dataclasses import replace

from oracles.request import Shortcuts
from oracles.targets.verdict import Verdict
from reducer.graph.case import Case
from reducer.passes.context import OBVIOUS
from reducer.stages.minimize.descent import Descent
from reducer.stages.minimize.space import CaseProposal
from reducer.stages.reuse import Disagreement

RATE_SAMPLES = 20
MOST_WHOLE_BUILDS = 3
WHOLE_BUILD_SECONDS = 6  # once these are spent on whole builds, no further one is begun


class AssumptionChecks:
    def __init__(self, descent: Descent) -> None:
        self.descent = descent
        self.rate: tuple[int, int] | None = None  # (failures, builds), once the failure is seen to be intermittent
        self._attempts = itertools.count(max(1000, descent.policy.repeats))  # which no candidate's repeats reach

    def fails_reliably(self) -> bool:
        rechecks = self.descent.policy.rechecks
        if self.rate or self.descent.hang or self._failures_in(rechecks) == rechecks:
            return True
        self.measure_rate()
        return False

    def measure_rate(self) -> None:
        """From now on, repeat every build until a miss is unlikely."""
        descent = self.descent
        descent.watcher.working("measuring how often it fails", descent.best)
        hits = self._failures_in(RATE_SAMPLES)
        if not hits and descent.runner.has_reused:
            raise Disagreement("the failure")
        self.rate = hits, RATE_SAMPLES
        descent.policy = descent.policy.for_rate(hits, RATE_SAMPLES)
        descent.forget_skips()

    def still_hangs(self) -> bool:
        """If an accepted case was only slow, go back to before it."""
        descent, history = self.descent, self.descent.history
        if not descent.hang or len(history) == 1:
            return True
        descent.watcher.working("confirming the hang", descent.best)
        hangs, finishes = 0, len(history)  # positions in the history
        at = len(history) - 1
        while finishes - hangs > 1:
            strict = descent.runner.limits.strict(history[at].nodes, hang=True)
            seen = descent.observe(replace(descent.policy.trial(history[at], descent.runner), limit=strict))
            if seen.timed_out:
                hangs = at
            else:
                finishes = at
                descent.shortest_hang = min(strict, 2 * max(descent.shortest_hang, seen.seconds))
            at = (hangs + finishes) // 2
        if finishes == len(history):
            return True
        descent.go_back(finishes)
        return False

    def shortcuts_hold(self) -> bool:
        """Build wholly the best case, and its edits that a shortcut may have kept from failing."""
        descent, shortcuts = self.descent, self.descent.policy.shortcuts
        descent.watcher.working("building the nearest models wholly", descent.best)
        misled = False
        if shortcuts.alter_the_build:
            while len(descent.history) > 1 and not self._fails_wholly(descent.best):
                descent.go_back(len(descent.history) // 2)
                misled = True
        if not misled and self._refusals_hold():
            return True
        descent.policy = replace(descent.policy, shortcuts=Shortcuts())
        descent.forget_skips()
        descent.trusts_renaming = False
        return False

    def _fails_wholly(self, case: Case) -> bool:
        descent = self.descent
        trials = (descent.policy.whole_trial(case, descent.runner, at) for at in range(descent.policy.repeats))
        return any(descent.judge(descent.observe(trial), case).verdict is Verdict.WANTED for trial in trials)

    def _refusals_hold(self) -> bool:
        """A failure of the parser cannot come later, so then only a few are built, to learn what it needs."""
        descent, findings, spent = self.descent, self.descent.findings, 0.0
        failure = descent.failure
        is_settled = failure.stage == "parse" or (failure.kind == "parser-error" and not failure.relayed)
        distinct = {proposal.case.digest: proposal for proposal in self._most_telling()}
        for proposal in () if is_settled else findings.cut_short:
            distinct.setdefault(proposal.case.digest, proposal)
        chosen = list(distinct.values())
        trials = [descent.policy.whole_trial(proposal.case, descent.runner) for proposal in chosen]
        for at, (proposal, trial) in enumerate(zip(chosen, trials)):
            if is_settled and spent > WHOLE_BUILD_SECONDS:
                break
            descent.runner.start_some(trials[at:])
            seen = descent.observe(trial)
            spent += seen.cost
            verdict = descent.judge(seen, proposal.case).verdict
            if verdict is Verdict.WANTED:
                return False
            if verdict is Verdict.UNRESOLVED and not is_settled and not descent.hang:
                findings.unresolved.append(proposal)
            if verdict is Verdict.BUILDS and any(proposal is likely for likely in findings.likely_cures):
                findings.cures.append(proposal)
        descent.runner.abandon()
        return True

    def _most_telling(self) -> list[CaseProposal]:
        """Of the edits that are likely to cure it."""
        findings = self.descent.findings
        telling = [proposal for proposal in findings.likely_cures if proposal.kind.insight]
        telling.sort(key=lambda proposal: -proposal.kind.insight)
        if any(proposal.kind.insight > OBVIOUS for proposal in (*telling, *findings.cures)):
            telling = [proposal for proposal in telling if proposal.kind.insight > OBVIOUS]
        one_of_each = {(proposal.kind, proposal.single and proposal.single.subject): proposal for proposal in telling}
        distinct = {proposal.case.digest: proposal for proposal in one_of_each.values()}
        return list(distinct.values())[:MOST_WHOLE_BUILDS]

    def _failures_in(self, count: int) -> int:
        descent = self.descent
        batch = [descent.policy.trial(descent.best, descent.runner, next(self._attempts)) for _ in range(count)]
        hits = 0
        for at, trial in enumerate(batch):
            descent.runner.start_some(batch[at:])
            hits += descent.judge(descent.observe(trial), descent.best).verdict in (Verdict.WANTED, Verdict.UNRESOLVED)
        return hits
