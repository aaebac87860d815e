import numpy as np
import pytest

from reducer.rewrites.rules import branches
from tests.reducer.rewrites.support import assert_same, declines, parse
from tests.support import operators

RNG = np.random.default_rng(0)


def branching(then, otherwise, result="float[?, ?]", after="y = Identity(v)", opset=17):
    return parse(
        f"""g (float[n, 3] x, bool[1] c, int64[2] k) => ({result} y) {{
            v = If(c) <then_branch = t () => ({result} a) {{ {then} }},
                       else_branch = e () => ({result} b) {{ {otherwise} }}>
            {after}
        }}""",
        opset,
    )


def feeds(conditions=(True, False), k=(1, -1), rows=(0, 1, 4)):
    values = np.array([np.inf, -np.inf, np.nan, 0, 1.5, -2], np.float32)
    return [{"x": RNG.choice(values, (n, 3)), "c": np.array([c]), "k": np.array(k)} for n in rows for c in conditions]


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize(
    ("then", "otherwise", "result", "joiner"),
    [
        ("a = Neg(x)", "b = Abs(x)", "float[?, ?]", "Where"),
        ("a = IsNaN(x)", "b = IsInf(x)", "bool[?, ?]", "Or"),
        ("a = Concat<axis=0>(x, x)", "b = Identity(x)", "float[?, ?]", "Slice"),
        ("a = Transpose(x)", "b = Identity(x)", "float[?, ?]", "Reshape"),
    ],
)
def test_both_branches_and_a_choice(then, otherwise, result, joiner, opset):
    left = operators(assert_same(branches.select, branching(then, otherwise, result, opset=opset), *feeds()))
    assert "If" not in left and joiner in left


@pytest.mark.parametrize("rule", [branches.select, branches.hoist])
def test_a_branch_that_is_invalid_when_not_taken_is_guarded(rule):
    indexing = branching("a = Gather<axis=1>(x, k)", "b = Identity(x)")
    assert_same(rule, indexing, *feeds([True]), *feeds([False], k=(7, -9)))
    dividing = branching("a = Div(k, k)", "b = Neg(k)", "int64[2]")
    assert_same(rule, dividing, *feeds([True]), *feeds([False], k=(0, 3)))
    assert declines(rule, branching("a = Reshape(x, k)", "b = Identity(x)"))


SQUEEZING = """g (float[n, 3] x) => (float[?, ?] y) <int64[1] zero = {0}, int64[1] one = {1}> {
    s = Shape<end=1>(x)
    c = Equal(s, one)
    y = If(c) <then_branch = t () => (float[?, ?] a) { q = Squeeze(x, zero)  a = Unsqueeze(q, zero) },
               else_branch = e () => (float[?, ?] b) { b = Neg(x) }>
}"""


def rows_between(low, high):
    return {"x": ((low, 3), (low, 3), (high, 3))}


def test_a_test_of_size_keeps_its_branch_from_other_sizes():
    assert declines(branches.select, parse(SQUEEZING), rows_between(1, 4))


@pytest.mark.parametrize(("low", "high", "kept"), [(1, 1, ["Squeeze", "Unsqueeze"]), (2, 5, ["Neg"])])
def test_the_profile_decides_a_branch(low, high, kept):
    samples = [{"x": np.ones((n, 3), np.float32)} for n in (low, high)]
    assert (
        operators(assert_same(branches.only_branch, parse(SQUEEZING), *samples, profile=rows_between(low, high)))
        == kept
    )


def test_an_open_condition_is_not_decided():
    assert declines(branches.only_branch, parse(SQUEEZING), rows_between(1, 2))
    assert declines(branches.only_branch, parse(SQUEEZING))
    assert declines(branches.only_branch, branching("a = Neg(x)", "b = Abs(x)"))


def inside(model):
    (node,) = (node for node in model.graph.node if node.op_type == "If")
    return sorted(
        inner.op_type for attribute in node.attribute for inner in attribute.g.node if inner.op_type != "Identity"
    )


def test_nodes_move_out_of_branches_and_into_them():
    model = branching("a = Concat<axis=0>(x, x)", "b = Abs(x)", after="y = Neg(v)")
    assert inside(assert_same(branches.hoist, model, *feeds())) == []
    assert inside(assert_same(branches.sink, model, *feeds())) == ["Abs", "Concat", "Neg", "Neg"]
    assert declines(branches.sink, branching("a = RandomNormalLike(x)", "b = Abs(x)"))
