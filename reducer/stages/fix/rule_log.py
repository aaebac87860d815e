"""Every call of a rule passes through here, so that no reason and no fault is lost."""

from collections.abc import Iterator
from contextlib import contextmanager

from reducer.faults import containing_faults, fault_in_words
from reducer.report.fix import Decline
from reducer.rewrites.contract import Rule
from reducer.rewrites.declining import Declined
from reducer.stages.watcher import Watcher


class RuleLog:
    def __init__(self, watcher: Watcher) -> None:
        self.watcher = watcher
        self.declines: dict[Decline, Rule] = {}
        self.of_new_nodes: set[Decline] = set()  # those that are of what a rule wrote, and not of the user's node
        self.faults: dict[Rule, str] = {}  # the first of each rule

    @contextmanager
    def calling(self, rule: Rule, node: str, is_rewritten: bool = False) -> Iterator[None]:
        """Ends the block if the rule declines or raises. `node` is the user's name for where it is called."""

        def tell(error: Exception) -> None:
            self.faults.setdefault(rule, fault_in_words(f"the rule {rule.name}, at `{node}`,", error))
            self.watcher.own_fault(f"the rule {rule.name}", error)

        with containing_faults(tell):
            try:
                yield
            except Declined as why:
                reason = " ".join(str(why).split())
                decline = Decline(rule.name, node, f"in what replaced it, {reason}" if is_rewritten else reason)
                if decline not in self.declines:
                    self.declines[decline] = rule
                    self.of_new_nodes.update([decline] if is_rewritten else [])
                    self.watcher.display.declined(decline)
