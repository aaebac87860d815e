"""Tell a search and its result in the user's own names."""

from collections import Counter
from collections.abc import Callable, Collection

from oracles.logs.signature import Signature
from reducer.graph.walk import operator_of
from reducer.report.fix import Blocker, Change, Decline, Tried
from reducer.rewrites.contract import ANY_OPERATOR, CaseRewrite, Rule
from reducer.stages.fix.rule_log import RuleLog
from reducer.stages.fix.search import Attempt, State
from reducer.stages.fix.variant import Step, Variant

LONGEST_OUTCOME = 160
MOST_DECLINES = 20  # of one rule, away from the nodes at fault


def changes(variant: Variant) -> tuple[Change, ...]:
    """One for each rule, however many steps used it."""
    return tuple(_change(variant, rule) for rule in dict.fromkeys(step.rule for step in variant.steps))


def _change(variant: Variant, rule: Rule) -> Change:
    steps = [(before, step, after) for before, step, after in variant.history if step.rule is rule]
    sites = [(before, key) for before, step, _ in steps for key in step.keys]
    nodes = tuple(dict.fromkeys(before.users_name(key) for before, key in sites))
    operators = tuple(dict.fromkeys(operator_of(before.case.index.by_key[key]) for before, key in sites))
    added = sum(after.case.nodes - before.case.nodes for before, _, after in steps)
    if isinstance(rule.rewrite, CaseRewrite):
        added = variant.to_build.nodes - variant.case.nodes
    return Change(rule.name, rule.does, rule.guarantee.value, nodes, operators, added, rule.cost, rule.advice)


def blocker(state: State) -> Blocker:
    nodes = state.variant.case.index.by_key
    return blocker_at(state.variant, state.failure, state.suspects, lambda key: operator_of(nodes[key]))


def blocker_at(variant: Variant, failure: Signature, keys: Collection[str], operator: Callable[[str], str]) -> Blocker:
    """`operator` gives the one to name for a node's key."""
    at_fault = [key for key, node in variant.case.index.by_key.items() if key in keys and node.op_type != "Constant"]
    nodes = tuple(dict.fromkeys(map(variant.users_name, at_fault)))
    return Blocker(failure, nodes, tuple(dict.fromkeys(map(operator, at_fault))), changes(variant))


def declines(log: RuleLog, at_fault: Collection[str]) -> tuple[Decline, ...]:
    """Those at the nodes at fault first, and among them those of rules that were written for that operator."""
    counts: Counter[str] = Counter()
    listed = []
    for decline in log.declines:
        if decline.node not in at_fault:
            counts[decline.rule] += 1
        if decline.node in at_fault or counts[decline.rule] <= MOST_DECLINES:
            listed.append(decline)

    def rank(decline: Decline) -> tuple[bool, bool, bool]:
        return (
            decline.node not in at_fault,
            decline in log.of_new_nodes,
            ANY_OPERATOR in log.declines[decline].operators,
        )

    return tuple(sorted(listed, key=rank))


def tried(attempt: Attempt) -> Tried:
    steps, outcome = attempt.variant.steps, attempt.outcome
    success = "it is right" if attempt.variant.case.sample else "it builds"
    if outcome.cured:
        objection = attempt.differs or (attempt.drawback and f"it {attempt.drawback}")
        words = f"{success}, but {objection}" if objection else success
    elif outcome.failure is None:
        words = outcome.why
    elif attempt.changed:
        words = f"another failure: {outcome.failure.message[:LONGEST_OUTCOME]}"
    else:
        words = "it is still wrong" if outcome.comparison else "the same failure"
    rules = tuple(step.rule.name for step in steps)
    return Tried(rules, len(steps[-1].keys), words, bool(attempt.differs), _skipped(*attempt.variant.history[-1][:2]))


def _skipped(before: Variant, step: Step) -> tuple[str, ...]:
    if ANY_OPERATOR in step.rule.operators or step.rule.respells or isinstance(step.rule.rewrite, CaseRewrite):
        return ()
    nodes = before.case.index.by_key
    operators = {operator_of(nodes[key]) for key in step.keys}
    alike = [key for key, node in nodes.items() if operator_of(node) in operators]
    taken = set(before.sites(step.rule, alike))
    return tuple(dict.fromkeys(before.users_name(key) for key in alike if key not in taken))
