"""Apply a rule as the search does."""

from reducer.stages.fix.rule_log import RuleLog
from reducer.stages.fix.variant import Step, Variant
from reducer.stages.watcher import Watcher
from tests.support import case_of, surroundings


def fixed_by(rule, model, profile=None):
    """The variant with the rule at all its sites. `profile` is {input: (min, opt, max)}."""
    start = Variant(case_of(model, profile or {}), surroundings(profile or ()), RuleLog(Watcher()))
    assert start.sites(rule), list(start.log.declines)
    return start.after(Step(rule, start.sites(rule)))
