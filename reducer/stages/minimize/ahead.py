"""Use the time of a build for the candidates most likely to come next. Verdicts still count in order."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Callable

from oracles.observation import Observation
from reducer.passes.context import Pass
from reducer.runner.runner import Runner
from reducer.runner.trial import Trial
from reducer.stages.minimize.space import CaseProposal, CaseSchedule

LOOK_AHEAD = 8  # proposals examined for each builder, counting those whose verdict is known
QUICK = 0.15  # seconds of a build, within which it may well fail, and what was prepared would be wasted
RECENT = 6  # verdicts of a pass that predict its next one
GUESS_WEIGHT = 2  # verdicts that a pass's own odds are worth

WorkAhead = Callable[[CaseProposal, Trial, CaseSchedule], None]  # given a proposal whose trial is under way


class Forecast:
    def __init__(
        self,
        runner: Runner,
        trial_of: Callable[[CaseProposal], Trial],
        is_wanted: Callable[[CaseProposal, Observation], bool],
        foregone: Callable[[CaseProposal], object],
    ) -> None:
        self.runner, self.trial_of, self.is_wanted = runner, trial_of, is_wanted
        self.foregone = foregone
        self.answers: defaultdict[Pass, list[bool]] = defaultdict(list)

    def odds(self, proposal: CaseProposal) -> float:
        """That it is accepted: the pass's own guess, corrected by how the pass has fared of late."""
        recent = self.answers[proposal.kind][-RECENT:]
        return (proposal.odds * GUESS_WEIGHT + sum(recent)) / (GUESS_WEIGHT + len(recent))

    def prepare_next(self, proposal: CaseProposal, awaited: Trial, schedule: CaseSchedule) -> None:
        """For a lone builder: make and check what follows a refusal, since the builds that pass are the slow ones."""
        ahead: CaseProposal | None = proposal
        self.runner.wait_for(awaited, QUICK)
        for _ in range(LOOK_AHEAD):
            if ahead is None or self.runner.is_settled(awaited):
                return
            ahead = schedule.after(ahead, False)
            if ahead and not self.foregone(ahead):
                self.trial_of(ahead).admitted()

    def build_ahead(self, proposal: CaseProposal, awaited: Trial, schedule: CaseSchedule) -> None:
        runner, jobs, order = self.runner, self.runner.traits.jobs, itertools.count()
        wanted = {awaited.key: awaited}
        futures: list[tuple[float, int, CaseProposal, bool]] = []  # a heap, by the chance that an answer comes to pass

        def foresee(chance: float, at: CaseProposal, accepted: bool) -> None:
            heapq.heappush(futures, (-chance, next(order), at, accepted))

        def foresee_both(chance: float, at: CaseProposal) -> None:
            foresee(chance * self.odds(at), at, True)
            foresee(chance * (1 - self.odds(at)), at, False)

        foresee_both(1, proposal)
        for _ in range(LOOK_AHEAD * jobs):
            if len(wanted) == jobs or not futures:
                break
            if runner.is_settled(awaited):
                return
            negated_chance, _, before, accepted = heapq.heappop(futures)
            if (ahead := schedule.after(before, accepted)) is None:
                continue
            trial = self.trial_of(ahead)
            if self.foregone(ahead):
                foresee(-negated_chance, ahead, False)
            elif runner.is_settled(trial):
                seen = runner.peek(trial)
                foresee(-negated_chance, ahead, seen is not None and self.is_wanted(ahead, seen))
            else:
                wanted[trial.key] = trial
                foresee_both(-negated_chance, ahead)
                if runner.under_way() < jobs:
                    runner.start(trial)
        runner.abandon(but=wanted)
        for trial in wanted.values():
            runner.start(trial)
