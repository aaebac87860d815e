"""What the rejected candidates showed."""

from collections import Counter
from dataclasses import dataclass, field

from oracles.logs.signature import Signature, words
from oracles.target import Verdict
from reducer.case import Case
from reducer.session.schedule import Step

ENOUGH = 5
NEARLY_ALL = 0.9
MOST_OTHERS = 20


@dataclass
class Findings:
    cures: list[Step] = field(default_factory=list)  # single edits of the best case that made it build
    unresolved: list[Step] = field(default_factory=list)  # edits of the best case with no verdict
    others: dict[str, tuple[Signature, Case]] = field(default_factory=dict)  # by id, each with its smallest example
    mishaps: list[str] = field(default_factory=list)  # of the passes themselves, in the last search
    _after_new_interface: Counter[str] = field(default_factory=Counter)
    _messages: dict[str, str] = field(default_factory=dict)

    def record(self, step: Step, verdict: Verdict, failure: Signature | None) -> None:
        if verdict is Verdict.SAME:
            self.forget_edits()
        elif verdict is Verdict.UNRESOLVED:
            self.unresolved.append(step)
        elif verdict is Verdict.BUILDS and step.label and step.parent is step.position.case:
            self.cures.append(step)
        outcome = ""
        if verdict is Verdict.OTHER and failure:
            outcome = f"{failure.id} {words(failure.message)[:4]}"
            self._messages[outcome] = failure.message
            known = self.others.get(failure.id)
            if step.case.nodes <= known[1].nodes if known else len(self.others) < MOST_OTHERS:
                self.others[failure.id] = failure, step.case
        ports = [[port.name for port in (*case.inputs, *case.outputs)] for case in (step.case, step.parent)]
        if ports[0] != ports[1]:
            self._after_new_interface[outcome] += 1

    def forget_edits(self) -> None:
        self.cures, self.unresolved = [], []

    def obstacle(self) -> str:
        """The one other error that nearly every candidate with other inputs or outputs met, if there is one."""
        total = self._after_new_interface.total()
        for outcome, count in self._after_new_interface.most_common(1):
            if outcome and total >= ENOUGH and count >= NEARLY_ALL * total:
                return self._messages[outcome]
        return ""
