"""What the rejected candidates showed."""

from collections import Counter
from dataclasses import dataclass, field

from oracles.logs.signature import Signature, words
from oracles.targets.verdict import Judgement, Verdict
from reducer.graph.case import Case
from reducer.stages.minimize.space import CaseProposal

ENOUGH = 5
NEARLY_ALL = 0.9
MOST_OTHERS = 20


@dataclass
class Findings:
    cures: list[CaseProposal] = field(default_factory=list)  # single edits of the best case after which it built wholly
    likely_cures: list[CaseProposal] = field(default_factory=list)  # those that passed with a shortcut
    cut_short: list[CaseProposal] = field(default_factory=list)  # edits of it that were refused without a whole build
    unresolved: list[CaseProposal] = field(default_factory=list)  # edits of the best case with no verdict
    others: dict[str, tuple[Signature, Case]] = field(default_factory=dict)  # by id, each with its smallest example
    pass_errors: list[str] = field(default_factory=list)  # in the last search
    _after_new_interface: Counter[str] = field(default_factory=Counter)

    def record(self, proposal: CaseProposal, judgement: Judgement, whole: bool) -> None:
        verdict, failure = judgement
        if verdict is Verdict.WANTED:
            self.forget_edits()
        elif verdict is Verdict.UNRESOLVED:
            self.unresolved.append(proposal)
        elif verdict is not Verdict.OTHER and proposal.single and proposal.parent is proposal.round.base:
            (self.cures if whole and verdict is Verdict.BUILDS else self.likely_cures).append(proposal)
        if verdict is Verdict.PAST or (not whole and verdict in (Verdict.BUILDS, Verdict.OTHER)):
            self.cut_short.append(proposal)
        outcome = ""
        if verdict is Verdict.OTHER and failure:
            outcome = f"{failure.id} {words(failure.message)[:4]}"
            self._keep_example(failure, proposal.case)
        if _port_names(proposal.case) != _port_names(proposal.parent):
            self._after_new_interface[outcome] += 1

    def _keep_example(self, failure: Signature, case: Case) -> None:
        if failure.id in self.others:
            _, example = self.others[failure.id]
            if case.nodes > example.nodes:
                return
        elif len(self.others) >= MOST_OTHERS:
            return
        self.others[failure.id] = failure, case

    def forget_edits(self) -> None:
        self.cures, self.likely_cures, self.cut_short, self.unresolved = [], [], [], []

    def needs_its_interface(self) -> bool:
        """Whether nearly every candidate with other inputs or outputs met one and the same other error."""
        total = self._after_new_interface.total()
        commonest = self._after_new_interface.most_common(1)
        return total >= ENOUGH and bool(commonest[0][0]) and commonest[0][1] >= NEARLY_ALL * total


def _port_names(case: Case) -> list[str]:
    return [port.name for port in (*case.inputs, *case.outputs)]
