"""Any case without what the parser misreads, to learn whether that is why it fails."""

from reducer.graph.case import Case
from reducer.graph.walk import key_of
from reducer.rewrites.analysis import Surroundings
from reducer.rewrites.contract import ANY_OPERATOR
from reducer.rewrites.rules import RULES
from reducer.runner.runner import Runner
from reducer.stages.fix.functions import without_functions
from reducer.stages.fix.parser import Parser
from reducer.stages.fix.rule_log import RuleLog
from reducer.stages.fix.variant import Step, Variant
from reducer.stages.misreadings import Misreadings
from reducer.stages.watcher import Watcher


def respelled(case: Case, misreadings: Misreadings, runner: Runner, watcher: Watcher) -> Case | None:
    """By the rules for its spellings, or else by the first that does without the operator. None if none fits."""
    surroundings = Surroundings(runner.store, runner.reference, runner.traits, frozenset(case.shapes), watcher.note)
    parser = Parser.of(runner.traits, misreadings, RULES)
    variant = Variant(without_functions(case, watcher), surroundings, RuleLog(watcher), parser=parser).respelled()
    for rule in RULES:
        if ANY_OPERATOR in rule.operators or rule.guarantee.is_concession:
            continue
        left = [key_of(node) for _, node in misreadings.causes_in(variant.case)]
        after = variant.after(Step(rule, keys)) if (keys := variant.sites(rule, left)) else None
        if after and len(misreadings.causes_in(after.case)) < len(left):
            variant = after
    return variant.case if variant.steps else None
