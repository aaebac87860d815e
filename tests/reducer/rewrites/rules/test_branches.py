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


ON_LENGTH = """g (float[n] x) => (float[?] y) <int64[1] chunk = {{16}}, int64[1] end = {{9999}}, int64 limit = {{{}}}> {{
    n = Shape(x)  chunks = Div(n, chunk)  cut = Mul(chunks, chunk)  tail = Slice(x, cut, end)  left = Size(tail)  c = Greater(left, limit)
    y = If(c) <then_branch = t () => (float[?] a) {{ a = Neg(x) }}, else_branch = e () => (float[?] b) {{ b = Abs(x) }}> }}"""


@pytest.mark.parametrize(("limit", "is_decided"), [(8, False), (14, False), (15, True)])
def test_a_remainder_is_bounded_between_the_points_too(limit, is_decided):
    assert declines(branches.only_branch, parse(ON_LENGTH.format(limit)), {"x": ((16,), (64,), (256,))}) != is_decided


@pytest.mark.parametrize("rule", [branches.select, branches.hoist])
@pytest.mark.parametrize(
    "then",
    [
        "a = ReduceMax<axes=[0]>(x)",
        "i = ArgMax(x)  a = Cast<to=1>(i)",
        "one = Constant<value = int64[1] {1}>()  a, i = TopK<axis=0>(x, one)",
        "s = Constant<value = int64[2] {2, -1}>()  a = Reshape(x, s)",
        "t = Transpose(x)  a = Add(x, t)",
        "a = MatMul(x, x)",
        "s = Shape(x)  one = Constant<value = int64[1] {1}>()  less = Sub(s, one)  a = ConstantOfShape(less)",
        "a = com.microsoft.Secret(x)",
    ],
)
def test_a_branch_that_fails_at_some_size_is_not_run_there(rule, then):
    assert declines(rule, branching(then, "b = Identity(x)"), rows_between(0, 5))


def test_an_index_into_what_may_be_empty_is_made_safe():
    model = branching("first = Constant<value = int64[1] {0}>()  a = Gather(x, first)", "b = Identity(x)")
    assert_same(branches.select, model, *feeds([False]), *feeds([True], rows=(1, 4)), profile=rows_between(0, 5))


def test_sizes_that_only_share_a_name_are_not_taken_to_be_equal():
    model = parse("""g (float[n] x, float[n] z, bool c) => (float[n] y) {
        y = If(c) <then_branch = t () => (float[n] a) { a = Neg(x) }, else_branch = e () => (float[n] b) { b = Abs(z) }> }""")
    values = {"x": np.ones(1, np.float32), "z": np.ones(3, np.float32)}
    assert_same(branches.select, model, *({**values, "c": np.array(c)} for c in (True, False)))


@pytest.mark.parametrize("keepdims", [0, 1])
@pytest.mark.parametrize("operator", ["ReduceMax", "ReduceMin"])
def test_the_extreme_of_what_may_be_empty_is_made_safe(operator, keepdims):
    """torchvision's `batched_nms` guards its largest coordinate so."""
    model = branching(f"top = {operator}<keepdims={keepdims}>(x)  a = Add(x, top)", "b = Neg(x)")
    finite = [{**feed, "x": RNG.standard_normal(feed["x"].shape, np.float32)} for feed in feeds()]
    assert "If" not in operators(assert_same(branches.select, model, *finite))
