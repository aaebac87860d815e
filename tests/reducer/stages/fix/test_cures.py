"""`--fix` from end to end on the real builder, for every rule and for the chains that exported models need."""

import pytest

import reducer
from reducer.passes import LOCATING
from reducer.rewrites.rules import RULES
from reducer.stages.fix import stage
from tests.reducer.stages.fix.refused import (
    BY_A_CHAIN,
    BY_A_LATER_RULE,
    BY_ONE_RULE,
    NEED_A_GPU,
    ONLY_IN_A_CHAIN,
    TAKEN,
)


@pytest.fixture(autouse=True)
def unpolished(monkeypatch):
    """The search for a fix needs only the nodes at fault. A repro that is fit to post would double the time."""
    monkeypatch.setattr("reducer.pipeline.passes_for", lambda *_: LOCATING)


def cure_of(refused):
    """The rules of its fix, each with its number of sites."""
    fix = reducer.reduce(refused.model, flags=refused.flags, fix=True, **refused.options).report["fix"]
    assert fix["status"] == "fixed", fix["tried"]
    assert fix["check"]["verdict"] == "same"
    return [(change["rule"], len(change["nodes"])) for change in fix["changes"]]


def test_no_rule_is_left_out():
    listed = [*BY_ONE_RULE, *BY_A_LATER_RULE, *TAKEN, *NEED_A_GPU, *ONLY_IN_A_CHAIN]
    assert sorted(listed) == sorted(rule.name for rule in RULES)


@pytest.mark.slow
@pytest.mark.parametrize("name", BY_ONE_RULE)
def test_the_search_finds_the_rule(name):
    assert [rule for rule, _ in cure_of(BY_ONE_RULE[name])] == [name]


@pytest.mark.slow
@pytest.mark.parametrize("name", BY_A_LATER_RULE)
def test_a_later_rule_cures_alone(name, monkeypatch):
    monkeypatch.setattr(stage, "RULES", [rule for rule in RULES if rule.name == name])
    assert cure_of(BY_A_LATER_RULE[name]) == [(name, 1)]


@pytest.mark.slow
@pytest.mark.parametrize("name", BY_A_CHAIN)
def test_the_search_finds_the_chain(name):
    chain, refused = BY_A_CHAIN[name]
    assert cure_of(refused) == chain


@pytest.mark.slow
@pytest.mark.parametrize("name", TAKEN)
def test_the_builder_gives_no_reason_to_use(name):
    with pytest.raises(reducer.NotReproduced):
        reducer.reduce(TAKEN[name].model, flags=TAKEN[name].flags)
