import numpy as np
import pytest

from reducer.graph import walk, weights
from reducer.graph.inline import inlined
from reducer.rewrites.apply import apply
from reducer.rewrites.declining import Declined
from reducer.rewrites.rules import quantization, selection
from tests.reducer.rewrites.support import analysis_of, assert_same, parse, rewritten, run, single, sites
from tests.support import case_of, shared_reference

X = np.array([[1, 3, 3], [2, 0, -np.inf]], np.float32)
NESTED = """
g (float[n, 3] x, bool c, float[1] unread) => (float[n, 3] y) {
    a = Hardmax(x)
    y = If(c) <then_branch = t () => (float[n, 3] b) { b = Hardmax<axis=0>(a) },
               else_branch = e () => (float[n, 3] d) { d = local.pick(x) }>
}
<domain: "local", opset_import: ["": 17]>
pick (p) => (r) { q = Hardmax(p)  r = Neg(q) }
"""


def without_functions(text):
    return inlined(case_of(parse(text)), [("local", "pick")])


def test_sites_are_found_in_bodies_and_inlined_functions():
    case = without_functions(NESTED)
    keys = sites(selection.hardmax, analysis_of(case.model))
    assert [case.provenance.origin(case.index.by_key[key]).output for key in keys] == ["a", "b", "q"]
    feeds = [{"x": X, "c": np.array(c), "unread": X[0, :1]} for c in (True, False)]
    result = assert_same(selection.hardmax, case.model, *feeds)
    assert "Hardmax" not in {node.op_type for node in walk.all_nodes(result)}
    assert [entry.domain for entry in result.opset_import] == [""]


def test_a_subset_is_applied_and_its_nodes_are_told():
    result = apply(selection.hardmax, analysis_of(parse(NESTED)), ["b"])
    then_branch = result.case.model.graph.node[1].attribute[0].g
    assert result.case.model.graph.node[0].op_type == "Hardmax"
    assert result.made == {"b": tuple(node.output[0] for node in then_branch.node)}
    assert result.case.model == apply(selection.hardmax, analysis_of(parse(NESTED)), ["b"]).case.model
    with pytest.raises(Declined):
        apply(selection.hardmax, analysis_of(parse(NESTED)), ["y"])


@pytest.mark.parametrize(("opset", "after"), [(8, 11), (11, 11), (13, 13), (21, 21)])
def test_the_opset_is_raised_only_if_it_must_be(opset, after):
    model = single("Hardmax", {"x": X}, opset=opset, dynamic=True, axis=0)
    assert walk.opset(assert_same(selection.hardmax, model, {"x": X})) == after


def test_sizes_declared_before_the_inputs_became_dynamic_are_not_believed():
    model = parse("g (float[n, 3] x) => (float[n, 3] y) <float[2, 3] a> { a = Neg(x)  y = Hardmax<axis=0>(a) }")
    assert_same(selection.hardmax, model, {"x": X}, {"x": np.vstack([X, -X])})


def test_what_the_user_left_unread_stays():
    model = parse("g (float[2, 3] x) => (float[2, 3] y) { idle = Neg(x)  y = Hardmax(x) }")
    assert "idle" in walk.defined(assert_same(selection.hardmax, model, {"x": X}).graph)


def test_external_weights_are_read_from_the_store():
    model = single("DequantizeLinear", {}, {"q": np.arange(4, dtype=np.int8), "s": np.float32(2)})
    shared_reference().store.keep(model.graph.initializer[0])
    assert weights.is_external(model.graph.initializer[0])
    result = rewritten(quantization.fold_constant, model)
    assert run(result, {})[0].tolist() == [0, 2, 4, 6]


def test_the_rank_is_known_after_an_old_reshape():
    model = parse("g (float[n] x, int64[2] s) => (float[?, ?] y) { r = Reshape(x, s)  a = Neg(r)  y = Hardmax(a) }", 11)
    assert_same(selection.hardmax, model, {"x": X.ravel(), "s": np.array([3, 2])})
