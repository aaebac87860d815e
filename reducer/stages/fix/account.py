"""Tell a search and its result in the user's own names."""

from collections.abc import Callable, Iterable

from reducer.graph import walk
from reducer.report.fix import Blocker, Change, Tried
from reducer.rewrites.analysis import operator_of
from reducer.rewrites.rule import Rule
from reducer.stages.fix.search import Attempt, State
from reducer.stages.fix.variant import Variant

Namer = Callable[[str], str]  # from a key in the first variant's model to the user's name for that node
LONGEST_OUTCOME = 160


def _names(variant: Variant, keys: Iterable[str], name: Namer) -> list[str]:
    return list(dict.fromkeys(name(variant.owner(key)) for key in keys))


def changes(variant: Variant, name: Namer) -> tuple[Change, ...]:
    """One for each rule, however many steps used it."""
    by_rule: dict[Rule, list[Variant]] = {}
    for one in variant.lineage:
        by_rule.setdefault(one.steps[-1].rule, []).append(one)
    return tuple(_change(rule, results, name) for rule, results in by_rule.items())


def _change(rule: Rule, results: list[Variant], name: Namer) -> Change:
    nodes, operators, added = [], [], 0
    for after in results:
        assert after.parent and after.step
        before = after.parent.analysis
        nodes += _names(after.parent, after.step.keys, name)
        operators += [operator_of(before.nodes[key]) for key in after.step.keys]
        added += walk.count_nodes(after.model) - walk.count_nodes(before.model)
    distinct = tuple(dict.fromkeys(nodes)), tuple(dict.fromkeys(operators))
    return Change(rule.name, rule.does, rule.guarantee.value, *distinct, added, rule.cost, rule.advice)


def blocker(state: State, name: Namer) -> Blocker:
    nodes = state.variant.analysis.nodes
    keys = [key for key, node in nodes.items() if key in state.suspects and node.op_type != "Constant"]
    operators = tuple(dict.fromkeys(operator_of(nodes[key]) for key in keys))
    return Blocker(state.failure, tuple(_names(state.variant, keys, name)), operators, changes(state.variant, name))


def tried(attempt: Attempt) -> Tried:
    steps, outcome = attempt.variant.steps, attempt.outcome
    if outcome.cured:
        words = "it builds"
    elif outcome.failure is None:
        words = outcome.why
    elif attempt.changed:
        words = f"another failure: {outcome.failure.message[:LONGEST_OUTCOME]}"
    else:
        words = "the same failure"
    return Tried(tuple(step.rule.name for step in steps), len(steps[-1].keys), words)
