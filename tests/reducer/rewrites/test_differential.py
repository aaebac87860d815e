"""Every rule on random instances. `--instances N` sets their number."""

import onnx
import pytest

from tests.reducer.rewrites.differential import NODE_RULES, difference, instances
from tests.reducer.rewrites.instances import MAKERS
from tests.reducer.rewrites.support import declines, rewritten, run

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def test_every_rule_has_instances():
    assert set(MAKERS) == set(NODE_RULES)


@pytest.mark.parametrize("name", NODE_RULES)
def test_no_instance_differs(name, pytestconfig):
    rule = NODE_RULES[name]
    for instance, expected in instances(rule, pytestconfig.getoption("instances")):
        result = rewritten(rule, instance.model, instance.profile)
        for feed, outputs in zip(instance.feeds, expected):
            found = difference(rule, run(result, feed), outputs)
            assert not found, f"{onnx.printer.to_text(instance.model.graph)[:1500]}\n{feed}"


@pytest.mark.parametrize(
    "name", [name for name, rule in NODE_RULES.items() if "*" not in rule.passes_on or name == "definition"]
)
def test_an_attribute_that_the_rule_does_not_know_is_declined(name):
    rule = NODE_RULES[name]
    ((instance, _),) = instances(rule, 1)
    for node in instance.model.graph.node:
        node.attribute.append(onnx.helper.make_attribute("of_a_later_release", 0))
    assert declines(rule, instance.model, instance.profile)
