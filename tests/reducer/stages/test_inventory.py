import pytest

import reducer
from tests.support import chain, operators, parse


def error(text):
    return f"[E] [a.cpp::f::{len(text)}] Error Code 2: Internal Error ({text})"


def listed(result):
    inventory = result.report["inventory"]
    return [(one["operators"], one["nodes"]) for one in inventory["failures"]], inventory["rest_builds"]


@pytest.mark.slow
def test_every_node_that_has_a_failure_is_named_and_no_other():
    model = parse(
        """g (float[2] x) => (float[2] y) {
            [a] p = Elu <alpha = 2.0> (x)  [b] q = Elu (p)  [c] r = Tanh (q)  [d] s = Elu <alpha = 2.0> (r)
            [e] t = Neg (s)  [f] u = Tanh (t)  [g] y = Abs (u) }"""
    )

    def oracle(model):
        if any(node.op_type == "Elu" and node.attribute for node in model.graph.node):
            return error("bad alpha")
        return "Tanh" in operators(model) and error("no kernel")

    result = reducer.reduce(model, oracle=oracle, all_failures=True)
    assert listed(result) == ([(["Elu"], ["a", "d"]), (["Tanh"], ["c", "f"])], True)
    assert [operators(other.model) for other in result.others] == [["Tanh"]]


def test_a_failure_that_our_cut_makes_is_not_listed():
    model = parse(
        "g (float[2] x) => (float[2] y) { [a] p = Cast <to = 2> (x)  [b] q = Abs (p)  [c] r = Cast <to = 1> (q)  [d] y = Neg (r) }"
    )

    def oracle(model):
        if "Abs" in operators(model):
            return error("bad abs")
        ports = (*model.graph.input, *model.graph.output)
        return any(value.type.tensor_type.elem_type == 2 for value in ports) and error("no such binding type")

    result = reducer.reduce(model, oracle=oracle, all_failures=True)
    assert listed(result)[0] == [(["Abs"], ["b"])] and not result.others
    assert "had to be cut out" in result.report["inventory"]["rest"]


@pytest.mark.slow
def test_a_failure_that_needs_much_of_the_rest_is_found():
    def oracle(model):
        return (
            error("bad tanh")
            if "Tanh" in operators(model)
            else operators(model).count("Relu") >= 10 and error("too deep")
        )

    result = reducer.reduce(chain(11, {4: "Tanh"}, (2,)), oracle=oracle, all_failures=True)
    assert [(kinds, len(nodes)) for kinds, nodes in listed(result)[0]] == [(["Tanh"], 1), (["Relu"], 10)]


@pytest.mark.slow
def test_a_failure_is_listed_though_its_repro_reads_a_size_as_an_input():
    """The reduction cuts the Shape off. The failure was there before that cut."""
    model = parse("g (float[2] x) => (float[2] y) { [a] p = Tanh (x)  s = Shape (p)  [b] y = Expand (p, s) }")

    def oracle(model):
        return (
            error("bad tanh") if "Tanh" in operators(model) else "Expand" in operators(model) and error("no such layer")
        )

    result = reducer.reduce(model, oracle=oracle, all_failures=True)
    assert [kinds for kinds, _ in listed(result)[0]] == [["Tanh"], ["Expand"]]
