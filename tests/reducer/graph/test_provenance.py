import pytest

import reducer
from reducer.graph import walk
from reducer.graph.draft import Draft
from reducer.graph.tidy import tidied
from tests.support import case_of, holds, operators, parse

SIBLINGS = """g (float[batch] pixels, bool c) => (float[batch] y) {
    y = If (c) <then_branch = t () => (float[batch] u) { [first] u = Tanh (pixels) },
                else_branch = e () => (float[batch] u) { [second] u = Tanh (pixels) }> }"""


def origins(case):
    return [str(case.provenance.origin(node)) for node in walk.all_nodes(case.model)][1:]


@pytest.mark.parametrize("tidy_first", [True, False])
def test_branches_that_reuse_a_name_stay_apart_through_any_renaming(tidy_first):
    case, numbers = case_of(SIBLINGS), iter(range(9))
    draft = Draft(tidied(case) if tidy_first else case)
    draft.rename({"u": "v0", "pixels": "v1"}, {"batch": "d0"}, lambda node: f"n{next(numbers)}")
    renamed = tidied(draft.finish())
    assert origins(renamed) == ["first", "second"] and renamed.tidy
    assert (renamed.provenance.tensors["v1"], renamed.provenance.dimensions["d0"]) == ("pixels", "batch")


def test_a_new_tensor_does_not_inherit_the_name_of_one_that_is_gone():
    draft = Draft(case_of("g (float x0, float a) => (float y) { y = Add (x0, a) }"))
    draft.redirect({"x0": "a"})
    draft = Draft(draft.finish())
    assert draft.fresh("x") == "x0" and "x0" not in draft.finish().provenance.tensors


def test_the_report_names_nodes_inputs_and_dimensions():
    def oracle(model):
        return holds("Tanh")(model) and any(-1 in walk.dimensions(value) for value in model.graph.input)

    model = parse("g (float[batch] pixels) => (float[batch] y) { [act] a = Tanh (pixels)  y = Neg (a) }")
    result = reducer.reduce(model, oracle=oracle, flags="--minShapes=pixels:1 --maxShapes=pixels:4")
    assert result.report["origins"] == {
        "nodes": {"Tanh_0": "act"},
        "inputs": {"x0": "pixels"},
        "dimensions": {"d0": "batch"},
    }


@pytest.mark.slow
def test_a_loop_input_that_shadows_an_outer_tensor():
    model = parse(
        """g (float[2] x) => (float[2] y) <int64 n = {3}> { y = Loop (n, "", x)
            <body = b (int64 i, bool go, float[2] x) => (bool on, float[2] r) { on = Identity (go)  p = Tanh (x)  r = Neg (p) }> }"""
    )

    def oracle(model):
        outer = {value.name for value in model.graph.input}
        inner = {value.name for body in walk.nested(model.graph) for value in body.input}
        return bool(outer & inner) and holds("Tanh")(model)

    result = reducer.reduce(model, oracle=oracle)
    assert oracle(result.model) and operators(result.model) == ["Loop", "Tanh"]
