"""The index, the facts, and the edits that build on them."""

import onnx
import pytest

from oracles.flags import Flag
from oracles.profile import Range
from reducer.graph import order, prune, walk
from reducer.graph.cut import extract, with_computations
from reducer.graph.draft import Draft, Unrepairable
from reducer.graph.facts import facts_of
from reducer.graph.infer import retype
from reducer.graph.interface import with_interface_of
from reducer.graph.measures import is_smaller
from reducer.graph.weights import Store, is_external
from tests.support import case_of, chain, operators, parse

SHAPED = """g (float[N,2] x) => (float[?,2] y) <int64[2] k = {3,1}> {
    a = Concat <axis = 0> (x, x)  s = Shape (a)  t = Mul (s, k)  z = ConstantOfShape (t)  b = Relu (x)  y = Concat <axis = 0> (z, b) }"""
SMALL, LARGE = {"x": ((1, 2), (2, 2), (4, 2))}, {"x": ((10, 2), (10, 2), (20, 2))}
BRANCHES = """g (float[2] x, bool c) => (float[2] y) { a = Neg (x)
    y = If (c) <then_branch = t () => (float[2] u) { u = Abs (a) }, else_branch = e () => (float[2] v) { v = Exp (x) }> }"""


def test_walks_reach_into_bodies():
    model = parse(BRANCHES)
    assert walk.reads(model.graph.node[1]) == ["c", "a", "x"] and walk.count_nodes(model) == 4
    assert [node.op_type for node in walk.nodes_in(model.graph)] == ["Neg", "If", "Abs", "Exp"]


def test_the_index():
    index = case_of(SHAPED, SMALL).index
    assert (index.ancestors([3]), index.descendants([4])) == ({0, 1, 2, 3}, {4, 5})
    assert (index.constant, index.static) == ({"k"}, {"k", "s", "t", "z"}) and {"s", "t"} <= index.sizing
    assert list(index.earlier("y")) == ["z", "b", "t", "x", "s", "a"]


def test_facts_follow_each_profile(reference):
    facts = facts_of(case_of(SHAPED, SMALL, LARGE), reference)
    assert (facts.get("z").shape, facts.get("z").dynamic) == (Range((6, 2), (12, 2), (24, 2)), (True, False))
    assert facts.get("z").further[0].shape.max == (120, 2) and facts.get("t").values.opt == (12, 2)


def test_facts_see_inside_a_loop(reference):
    text = """g (float[N] x) => (float[?] y) <int64 n = {2}> { y = Loop (n, "", x)
        <body = b (int64 i, bool go, float[?] v) => (bool on, float[?] w) { on = Identity (go)  w = Concat <axis = 0> (v, v) }> }"""
    assert facts_of(case_of(text, {"x": ((1,), (2,), (3,))}), reference, deep=True).get("w").shape == ((2,), (4,), (6,))


def test_facts_go_on_after_an_operator_of_onnxruntime(reference):
    model = parse(
        """g (float[N,2] x) => (float[?,?] y) <float[2,3] w = {1,2,3,4,5,6}> {
            a = com.microsoft.FusedMatMul (x, w)  b = Cast <to = 7> (a)  y = Cast <to = 1> (b) }"""
    )
    model.opset_import.add(domain="com.microsoft", version=1)
    facts = facts_of(case_of(model, SMALL), reference)
    assert (facts.get("a").shape.max, facts.get("a").dynamic, facts.get("b").data_type) == ((4, 3), (True, False), 7)


def test_a_cut_keeps_shape_computations_and_gives_its_inputs_ranges(reference):
    case = case_of(SHAPED, SMALL, LARGE)
    kept = with_computations(case, [5])
    cut = extract(case, kept, facts_of(case, reference))
    assert kept == {1, 2, 3, 5} and [port.name for port in cut.inputs] == ["a", "b"]
    assert [profile.shapes["a"].max for profile in cut.profiles] == [(8, 2), (40, 2)]
    onnx.checker.check_model(cut.model, full_check=True)
    assert is_smaller(cut, case) and not is_smaller(case, cut) and not is_smaller(case, case)


def test_profiles_and_flags_follow_a_renaming():
    draft = Draft(case_of(SHAPED, SMALL, flags=(Flag("--markDebug", (), "tensor", (("b", ""),)),)))
    draft.rename({"x": "in", "b": "mid"})
    renamed = draft.finish()
    assert list(renamed.shapes) == ["in"] and renamed.flags[0].entries == (("mid", ""),)


def test_a_tensor_cannot_stand_in_for_itself():
    with pytest.raises(Unrepairable):
        Draft(case_of(BRANCHES)).redirect({"a": "x", "x": "a"})


def test_the_interface_comes_back(reference):
    case = case_of(chain(5, {2: "Tanh"}, (2,)))
    kept = with_interface_of(case, extract(case, [2], facts_of(case, reference)))
    assert (kept.inputs, kept.outputs, operators(kept.model)) == (case.inputs, case.outputs, ["Tanh"])


def test_a_sweep_spares_only_what_it_is_told_to():
    model = parse(
        "g (float x, float idle) => (float y) <float w = {1}> { a = Add (x, w)  b = Neg (a)  c = Exp (x)  y = Abs (x) }"
    )
    prune.sweep(model, spare={"c"})
    assert (operators(model), len(model.graph.input), len(model.graph.initializer)) == (["Abs", "Exp"], 1, 0)


def test_outputs_are_typed_anew():
    model = parse("g (float[3] x) => (float[9] y) { y = Concat <axis = 0> (x, x) }")
    retype(model, lambda name: None)
    assert walk.dimensions(model.graph.output[0]) == (6,)


def test_sorting_and_cycles():
    model = chain(4)
    model.graph.node.reverse()
    assert not order.is_tidy(model) and order.find_cycle(model.graph) == []
    order.sort_nodes(model.graph)
    assert model == chain(4)
    model.graph.node[0].input[0] = "link1"
    assert set(order.find_cycle(model.graph)) == {"step0", "step1"}


def test_large_weights_move_to_the_store_and_back(tmp_path):
    model = parse(
        f"g (float[300] x) => (float[300] y) <float[300] w = {{{','.join(map(str, range(300)))}}}> {{ y = Add (x, w) }}"
    )
    store = Store(tmp_path / "store")
    store.adopt(model, tmp_path)
    assert is_external(model.graph.initializer[0]) and store.serialize(model, 0)[1].files
    whole = onnx.load_from_string(store.serialize(model, 10**6)[0])
    assert onnx.numpy_helper.to_array(whole.graph.initializer[0]).tolist() == list(range(300))
