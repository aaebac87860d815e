"""The check passes every rule, and refuses each small break of one that changes a result."""

import zlib
from dataclasses import replace
from itertools import islice

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from reducer.graph import walk
from reducer.graph.reference import Ending, How, NoReference
from reducer.stages.fix.equivalence.check import compare
from reducer.stages.fix.equivalence.question import question_for
from tests.reducer.rewrites.differential import NODE_RULES, difference, instances
from tests.reducer.stages.fix.support import fixed_by

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::RuntimeWarning")]
OPPOSITES = {
    "Add": "Sub",
    "Less": "Greater",
    "Min": "Max",
    "And": "Or",
    "ReduceMin": "ReduceMax",
    "Mul": "Div",
    "Identity": "Neg",
}
OPPOSITES |= {b: a for a, b in OPPOSITES.items()}
TRIES = 6  # breaks of one kind, until one changes a result
CLEARLY = 20  # times the rounding


def stored_in(node):
    tensor = node.attribute[0].t if node.op_type == "Constant" else None
    return None if tensor is None or tensor.external_data else tensor


def another_axis(node):
    for attribute in node.attribute:
        if attribute.name == "axis":
            attribute.i = 0 if attribute.i else 1
            return True
        if attribute.name == "perm" and len(attribute.ints) > 1:
            attribute.ints[-2:] = attribute.ints[-1], attribute.ints[-2]
            return True
    return False


def another_sign(node):
    if tensor := stored_in(node):
        return changed(tensor, lambda array: -array)
    node.op_type, was = OPPOSITES.get(node.op_type, node.op_type), node.op_type
    return node.op_type != was


def off_by_one(node):
    return bool(tensor := stored_in(node)) and changed(tensor, lambda array: array + 1)


def a_dropped_attribute(node):
    plain = [at for at, attribute in enumerate(node.attribute) if not attribute.HasField("g")]
    if node.op_type == "Constant" or not plain:
        return False
    del node.attribute[plain[-1]]
    return True


def changed(tensor, change):
    array = numpy_helper.to_array(tensor)
    if array.dtype == bool:
        return False
    tensor.CopyFrom(numpy_helper.from_array(np.asarray(change(array)).astype(array.dtype)))
    return True


def broken(variant, breaking, rng):
    """The same variant with one of its new nodes broken, for each that can be broken so."""
    keys = [key for made in variant.made.values() for key in made]
    for key in rng.permutation(keys):
        model = walk.copied(variant.case.model)
        if breaking(next(node for node in walk.nodes_in(model.graph) if walk.key_of(node) == key)):
            yield replace(variant, case=replace(variant.case, model=model))


def changes_a_result(rule, variant, instance, expected):
    """In another process, as a broken model may crash."""
    how = How(seconds=5, memory=1 << 30, in_python=walk.opset(variant.case.model) > 24)
    for feed, outputs in zip(instance.feeds, expected):
        try:
            found = variant.surroundings.reference.run(variant.case, feed, how=how).tensors
        except NoReference as why:
            is_for_python = instance.reference and why.ending is Ending.NOT_LOADED  # where the original runs too
            return not why.is_lack and not why.is_costly and not is_for_python
        if difference(rule, [found[port.name] for port in variant.case.outputs], outputs, CLEARLY):
            return True
    return False


def change_in(right, wrong):
    pairs = zip(right.case.index.nodes, wrong.case.index.nodes)
    return [onnx.printer.to_text(node) for pair in pairs if pair[0] != pair[1] for node in pair]


def verdict_on(variant, instance):
    return compare(question_for(variant, tuple(instance.feeds) if instance.needs_inputs else ()))


@pytest.mark.parametrize("name", NODE_RULES)
def test_the_rule_passes_and_its_breaks_do_not(name, pytestconfig):
    rule, rng = NODE_RULES[name], np.random.default_rng(zlib.crc32(name.encode()))
    for instance, expected in instances(rule, pytestconfig.getoption("checked")):
        variant = fixed_by(rule, instance.model, instance.profile)
        found = verdict_on(variant, instance)
        assert found.verdict == "same", f"{found.why}\n{onnx.printer.to_text(instance.model.graph)[:1200]}"
        for breaking in (another_axis, another_sign, off_by_one, a_dropped_attribute):
            tried = islice(broken(variant, breaking, rng), TRIES)
            if wrong := next((one for one in tried if changes_a_result(rule, one, instance, expected)), None):
                assert verdict_on(wrong, instance).verdict == "differs", change_in(variant, wrong)
