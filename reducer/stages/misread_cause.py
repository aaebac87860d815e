"""A node that the parser misreads makes a later one fail, and shrinking can cut it away and keep only the symptom.

So where the user's model fails only as long as such a node is spelled so, the same must hold for the result.
"""

from contextlib import suppress
from dataclasses import replace

from oracles.targets.verdict import PASSING, Verdict
from reducer.graph.case import Case
from reducer.graph.tidy import tidied
from reducer.passes import Passes
from reducer.report.data import Blame
from reducer.report.escape import some_of
from reducer.runner.runner import Runner
from reducer.runner.trial import OutOfTime
from reducer.stages.minimize import Minimized, minimize
from reducer.stages.misreadings import Misreadings
from reducer.stages.watcher import Watcher

MOST_NAMED = 3


def with_misread_cause(minimized: Minimized, passes: Passes, runner: Runner, watcher: Watcher) -> Minimized:
    """The same result or, if that has lost such a cause, the smallest that has it. Either way it is told."""
    history, respelling = minimized.history, _Respelling(minimized, runner, watcher)
    with suppress(OutOfTime):
        if respelling.verdict(minimized.case) in PASSING:
            return replace(minimized, misread=respelling.blame(minimized.case))
        if minimized.case.sample or not respelling.matters(history[0]):  # a wrong tensor is traced to its first node
            return minimized
        at = next(at for at in reversed(range(len(history))) if respelling.matters(history[at]))
        policy = replace(minimized.policy, requires=respelling.matters)
        again = minimize(history[at], minimized.target, passes, runner, policy, watcher)
        if again.anonymous and respelling.verdict(again.case) in PASSING:
            blame = respelling.blame(again.case)
            return replace(again, history=history[:at] + again.history, others=minimized.others, misread=blame)
        watcher.improved(minimized.case, minimized.failure)
    return minimized


class _Respelling:
    def __init__(self, minimized: Minimized, runner: Runner, watcher: Watcher) -> None:
        self.minimized, self.runner, self.watcher = minimized, runner, watcher
        self.misreadings = Misreadings(runner)

    def matters(self, case: Case) -> bool:
        return self.verdict(case) in (*PASSING, Verdict.OTHER)

    def verdict(self, case: Case) -> Verdict | None:
        """Of the case with what is misread written as before. None if there is no such model."""
        if not self.misreadings.causes_in(case):
            return None
        from reducer.stages.fix.respelling import respelled  # the rules are slow to import

        self.watcher.working("respelling what the parser misreads", case)
        edited = respelled(tidied(case), self.misreadings, self.runner, self.watcher)
        seen = edited and self.runner.observe(self.minimized.policy.trial(edited, self.runner))
        return self.minimized.target.judge(seen, edited.names).verdict if edited and seen else None

    def blame(self, case: Case) -> Blame:
        found = self.misreadings.causes_in(case)
        what = " and ".join(dict.fromkeys(spelling.words for spelling, _ in found))
        origins = [str(origin) for _, node in found if (origin := case.provenance.origin(node))]
        where = f", at {some_of(origins, MOST_NAMED)}" if origins else ""
        cure = "the failure goes once that is written as in older opsets"
        return Blame("unsupported", f"the parser ignores {what}{where}; {cure}", f"the parser ignores {what}; {cure}")
