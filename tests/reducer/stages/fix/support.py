"""Apply a rule as the search does."""

from reducer.graph.spellings import SPELLINGS
from reducer.rewrites.rules import RULES
from reducer.stages.fix.parser import Parser
from reducer.stages.fix.rule_log import RuleLog
from reducer.stages.fix.variant import Step, Variant
from reducer.stages.watcher import Watcher
from tests.support import case_of, surroundings


def fixed_by(rule, model, profile=None, release=""):
    """The variant with the rule at all its sites. `profile` is {input: (min, opt, max)}.

    With a `release` of classic TensorRT, what the rule writes is spelled for that.
    """
    around, parser = surroundings(profile or (), release=release), Parser()
    if release:
        misread = [one for one in SPELLINGS if not one.ignored_before or around.builder.predates(*one.ignored_before)]
        parser = Parser.of(around.builder, misread, RULES)
    start = Variant(case_of(model, profile or {}), around, RuleLog(Watcher()), parser=parser)
    assert start.sites(rule), list(start.log.declines)
    return start.after(Step(rule, start.sites(rule)))
