"""The check of a rule's rewrite. tests/reducer/stages/test_check.py has that of the user's own."""

from dataclasses import replace

import numpy as np
import pytest

from reducer.report import fix_words
from reducer.report.fix import Fix
from reducer.rewrites import EVERYTHING, EXACT, ROUNDING, Rule
from reducer.rewrites.rules import (
    definitions,
    integer_products,
    microsoft,
    quantization,
    quantized_operators,
    resizing,
    scatter,
)
from reducer.rewrites.speculation import Body
from reducer.stages.fix.equivalence import side
from reducer.stages.fix.equivalence.check import compare
from reducer.stages.fix.equivalence.question import question_for
from tests.reducer.stages.fix.support import fixed_by
from tests.support import parse

pytestmark = pytest.mark.slow
PROFILE = {"x": ((1, 4), (4, 4), (8, 4))}
NUMBERS = "float two = {2}, float huge = {1000}, int64 zero = {0}, int64[1] first = {0}"


def model(nodes, kind="float"):
    return parse(f"g ({kind}[n, 4] x) => (y) <{NUMBERS}> {{ {nodes} }}")


def checked(original, operator, write, guarantee=ROUNDING, profile=PROFILE, feeds=(), **details):
    """`write` makes what replaces the operator, from its first operand."""
    rewrite = lambda op, site: write(op, site.input(0))  # noqa: E731
    rule = Rule("test", "", guarantee, (operator,), rewrite, passes_on=EVERYTHING, **details)
    return compare(question_for(fixed_by(rule, original, profile), feeds))


def test_the_same_function_passes_at_every_point_and_at_random_ones():
    found = checked(model("y = Mul(x, two)"), "Mul", lambda op, x: x + x, EXACT)
    assert (found.verdict, found.largest_difference, found.tolerance, found.runtimes) == (
        "same",
        0,
        0,
        ("onnxruntime",),
    )
    assert found.points[:5] == ("min", "min+1", "opt", "opt+1", "max") and found.points[5].startswith("random (x:")
    assert (found.pieces, found.left_out) == (1, ())


@pytest.mark.parametrize(("guarantee", "factor", "verdict"), [(EXACT, 1 + 2e-7, "differs"), (ROUNDING, 1 + 2e-7, "same"), (ROUNDING, 1.0008, "differs")])  # fmt: skip
def test_only_rounding_has_a_tolerance(guarantee, factor, verdict):
    assert checked(model("y = Neg(x)"), "Neg", lambda op, x: x * -factor, guarantee).verdict == verdict


@pytest.mark.parametrize("operator", ["FastGelu", "Gelu", "QuickGelu"])
@pytest.mark.parametrize("name", "abcd")  # which seeds the draws
def test_a_result_that_is_all_tail_is_not_held_to_its_own_magnitude(operator, name):
    original = parse(f"g (float[4, 512] x) => ({name}) {{ {name} = com.microsoft.{operator}(x) }}")
    assert compare(question_for(fixed_by(microsoft.gelu, original), ())).verdict == "same"


def test_a_tail_excuses_no_more_than_the_last_place():
    assert checked(model("y = Relu(x)"), "Relu", lambda op, x: op.Max(x, x * 4e-6)).verdict == "differs"


def test_a_run_that_gives_nan_to_a_dynamic_quantizer_does_not_count():
    nodes = "r = Div(x, x)  h = Mul(r, x)  q, s, z = DynamicQuantizeLinear(h)  y = DequantizeLinear(q, s, z)"
    original, x = parse(f"g (float[4, 64] x) => (y) {{ {nodes} }}"), np.linspace(9, 1, 256, dtype=np.float32)
    x[32:200] = 0
    found = compare(question_for(fixed_by(integer_products.dynamic_quantization, original), ({"x": x.reshape(4, 64)},)))
    assert found.verdict == "same"
    assert [one.why for one in found.left_out] == ["your model gives a dynamic quantizer what is not finite"]


def test_an_argmax_does_not_hide_a_wrong_tensor():
    found = checked(model("[double] t = Mul(x, two)  y = ArgMax<axis=1>(t)"), "Mul", lambda op, x: x)
    assert found.why == "at `double`, on the values that reach it, t differs by 0.5 of its magnitude"


@pytest.mark.parametrize("mask", [-1e4, -1e9, -3e38])
def test_a_mask_hides_no_error(mask):
    original = model(f"m = Constant<value = float[4] {{0, {mask}, {mask}, {mask}}}>()  y = Add(x, m)")
    assert checked(original, "Add", lambda op, x: x + [0.01, mask, mask, mask]).verdict == "differs"


@pytest.mark.parametrize(
    ("operator", "guarantee", "write", "where"),
    [
        ("Hardmax", EXACT, lambda op, x: op.cast(op.Equal(x, op.ReduceMax(x, [1])), x.type), "differs"),
        ("Softplus", ROUNDING, lambda op, x: op.Log(op.Exp(x) + 1), "on large values"),
        ("ThresholdedRelu<alpha=0.3>", EXACT, lambda op, x: op.Where(op.Less(x, 0.3), 0, x), "around its thresholds"),
        ("Neg", ROUNDING, lambda op, x: op.ReduceSum(x * 0, [0]) - x, "not finite"),
    ],
)
@pytest.mark.parametrize("feeds", [(), ({"x": np.float32([[1, 2, 3, 4]])},)])
def test_the_edges_are_tried_whatever_reaches_the_node(operator, guarantee, write, where, feeds):
    original = model(f"h = Sigmoid(x)  y = {operator}(h)")
    assert where in checked(original, operator.partition("<")[0], write, guarantee, feeds=feeds).why


@pytest.mark.parametrize(("axis", "verdict"), [(1, "same"), (0, "differs")])
def test_nan_may_spread_only_within_its_item(axis, verdict):
    found = checked(model("y = Neg(x)"), "Neg", lambda op, x: op.ReduceSum(x * 0, [axis]) - x, spreads_nan=True)
    assert found.verdict == verdict


def test_a_negative_index_is_tried():
    original = parse(
        "g (int64[n, 4] x) => (y) <float[40] w = {" + ", ".join(map(str, range(40))) + "}> { y = Gather(w, x) }"
    )
    assert "on negative indices" in checked(original, "Gather", lambda op, _: op.cast(op.value("x"), 1)).why


def test_an_inner_tensor_is_tried_empty():
    original = model("some = NonZero(x)  f = Cast<to=1>(some)  y = Neg(f)")
    found = checked(original, "Neg", lambda op, x: op.cast(op.ArgMax(x, axis=1), x.type) * 0 - x)
    assert "with an empty input, the original runs and it does not" in found.why


@pytest.mark.parametrize(("in_float32", "verdict"), [(False, "differs"), (True, "same")])
def test_float16_is_computed_as_float16(in_float32, verdict):
    found = checked(model("y = Abs(x)", "float16"), "Abs", lambda op, x: op.Sqrt(x * x), in_float32=in_float32)
    assert found.verdict == verdict


def test_a_rewrite_may_be_more_accurate_than_the_reference():
    """onnxruntime's kernel holds the scores in float16."""
    original = parse(
        "g (float16[2, 3, 4, 8] q, float16[2, 3, 6, 8] k, float16[2, 3, 6, 8] v) => (y) { y = Attention<is_causal=1>(q, k, v) }",
        23,
    )
    assert compare(question_for(fixed_by(definitions.definition, original), ())).verdict == "same"


def test_edges_are_tried_though_generated_indices_are_out_of_range():
    original = parse("g (float[2, 4] x, int64[9, 4] at) => (y) { i = Identity(at)  y = GatherElements(x, i) }")
    clipped = lambda op, x: op.GatherElements(op.Min(x, 1e6), op.value("i"))  # noqa: E731
    assert "on large values" in checked(original, "GatherElements", clipped, profile=None).why


RARELY = """m = ReduceMax<keepdims=0>(x)  c = Greater(m, huge)
    y = If(c) <then_branch = t () => (float[n, 4] a) { a = Mul(x, two) }, else_branch = e () => (float[n, 4] b) { b = Abs(x) }>"""


def test_a_node_in_a_branch_that_is_never_taken_is_checked():
    assert checked(model(RARELY), "Mul", lambda op, x: -x).verdict == "differs"
    assert checked(model(RARELY), "Mul", lambda op, x: x + x).verdict == "same"


def test_both_branches_of_a_rewritten_if_are_driven():
    assert checked(model(RARELY), "If", lambda op, _: op.Abs(op.value("x"))).verdict == "differs"
    assert (
        checked(model(RARELY), "If", lambda op, c: op.Where(c, op.value("x") * 2, op.Abs(op.value("x")))).forced_ifs
        == 1
    )


def test_a_branch_that_one_size_takes_is_found():
    original = parse("""g (float[n] x) => (y) <int64 rare = {77}> { n = Size(x)  c = Equal(n, rare)
        y = If(c) <then_branch = t () => (float[n] a) { a = Neg(x) }, else_branch = e () => (float[n] b) { b = Abs(x) }> }""")
    found = checked(original, "If", lambda op, _: op.Abs(op.value("x")), profile={"x": ((16,), (64,), (256,))})
    assert found.verdict == "differs"


def test_a_tensor_that_is_always_empty_has_not_been_checked():
    original = model(
        "never = Less(x, x)  flat = Flatten<axis=0>(never)  row = Squeeze(flat, first)  y = Compress(x, row)"
    )
    rule = Rule("test", "", EXACT, ("Compress",), lambda op, site: op.Compress(op.value("x"), op.Reshape(op.Less(op.value("x"), op.value("x")), [-1])), passes_on=EVERYTHING)  # fmt: skip
    found = compare(question_for(fixed_by(rule, original, PROFILE), ()))
    assert found.verdict == "unchecked" and "no run gave y any elements" in found.why


def test_random_operators_keep_their_distribution():
    original = model("y = RandomNormalLike<scale=2.0>(x)")
    assert checked(original, "RandomNormalLike", lambda op, x: op.RandomNormalLike(x) * 2).verdict == "same"
    assert checked(original, "RandomNormalLike", lambda op, x: op.RandomNormalLike(x)).verdict == "differs"


def test_copies_of_a_seeded_operator_must_not_share_its_seed():
    original = model("""turns = Constant<value = int64 {2}>()  y = Loop(turns, "") <body = b (int64 i, bool c) => (bool d, float[n, 4] r) {
        d = Identity(c)  r = RandomNormalLike<seed=7.0>(x) }>""")

    def twice(op, _):
        graph = op.value("y").maker.attribute("body")
        return op.Concat(
            *(op.Unsqueeze(Body(op, graph).run([op.constant(0), op.constant(True)])[1], [0]) for _ in "ab"), axis=0
        )

    assert "have the seed 7" in checked(original, "Loop", twice, EXACT).why


def test_a_rounding_that_a_quantizer_magnifies_is_right():
    original = parse("""g (float[1, 3, 448, 448] x) => (y) <int64[4] sizes = {1, 3, 224, 224}, float s = {0.01}, int8 z = {0}> {
        small = Resize<mode="cubic", antialias=1>(x, "", "", sizes)  q = QuantizeLinear(small, s, z)  y = DequantizeLinear(q, s, z) }""")
    found = compare(question_for(fixed_by(resizing.resize, original), ()))
    assert found.verdict == "same" and found.drifted_runs > 0


def test_a_model_that_magnifies_every_rounding_is_no_fix():
    original = model("t = Tanh(x)  a = Mul(t, huge)  b = Mul(a, huge)  y = Sin(b)")
    found = checked(original, "Tanh", lambda op, x: op.Tanh(x) * (1 + 1e-6))
    assert "magnifies the rounding" in found.why and not found.only_inside


def test_a_rounding_that_grows_and_reaches_no_output_is_told_apart():
    original = model("t = Tanh(x)  a = Mul(t, huge)  b = Mul(a, huge)  s = Sin(b)  u = Tanh(s)  y = Add(u, b)")
    found = checked(original, "Tanh", lambda op, x: op.Tanh(x) * (1 + 1e-6))
    assert (found.verdict, found.only_inside) == ("differs", True)


def test_the_reference_does_not_saturate():
    original = parse("g (uint8[n, 4] x) => (y) <int8[4, 1] w = {127, 127, 127, 127}> { y = MatMulInteger(x, w) }")
    feeds = ({"x": np.full((1, 4), 255, np.uint8)},)
    assert (
        compare(question_for(fixed_by(integer_products.dynamic_quantization, original, PROFILE), feeds)).verdict
        == "same"
    )


def test_a_point_at_which_the_original_fails_is_told():
    found = checked(
        model("s = Constant<value = int64[2] {8, -1}>()  r = Reshape(x, s)  y = Neg(r)"), "Neg", lambda op, x: x * -1
    )
    assert found.verdict == "same" and {"min", "opt+1"} <= {one.point for one in found.left_out if one.original_fails}
    (told,) = fix_words.sections(Fix("fixed", "model.onnx", check=found))["Your model itself fails within its profile"]
    assert told.startswith("at min, opt+1") and "Reshape" in told and "onnxruntime_src" not in told


def test_running_out_of_memory_at_max_is_a_failure(monkeypatch):
    monkeypatch.setattr(side, "memory_for_a_run", lambda: 400 << 20)
    squaring = lambda op, x: op.ReduceMax(op.Unsqueeze(x * 0, [0]) + op.Unsqueeze(-x, [1]), [1], keepdims=0)  # noqa: E731
    found = checked(
        parse("g (float[n] x) => (y) { y = Neg(x) }"),
        "Neg",
        squaring,
        profile={"x": ((1,), (4,), (20_000,))},
        spreads_nan=True,
    )
    assert found.verdict == "differs" and "out of memory" in found.why


def test_the_reference_serves_where_onnxruntime_has_no_kernel():
    found = checked(model("y = Abs(x)", "bfloat16"), "Abs", lambda op, x: op.Max(x, -x))
    assert (found.verdict, found.runtimes) == ("same", ("onnx.reference",))


def test_what_nothing_can_run_is_unchecked():
    found = checked(model("t = Neg(x)  y = Secret(t)"), "Neg", lambda op, x: x * -1)
    assert found.verdict == "unchecked" and "Secret" in found.why


def test_a_tensor_that_the_rewrite_only_measures_is_not_varied_apart_from_its_source():
    """The rewrite reads the indices from before Expand, and the size of the updates from after it."""
    model = parse("""g (float[9] x, int64[n] i, float[n] u) => (y) <int64[1] first = {0}> {
        j = Abs(i)  s = Shape(j)  wide = Expand(j, s)  t = Shape(wide)  ones = ConstantOfShape<value = float[1] {1}>(t)
        y = ScatterElements<reduction="add">(x, wide, ones) }""")
    variant = fixed_by(scatter.scatter_sorted, model, dict.fromkeys("iu", ((1,), (4,), (7,))))
    assert compare(question_for(variant, ())).verdict == "same"


def test_a_level_that_went_the_other_way_is_followed_step_by_step():
    """Half of the sums lie between two levels, and the second step removes the tensor that holds them."""
    model = parse("""g (float[n, 4] x, float[n, 4] u) => (float[n, 4] y) <float s = {0.03}, float t = {0.06}, uint8 z = {127}> {
        a = QuantizeLinear(x, s, z)  b = QuantizeLinear(u, s, z)  c = com.microsoft.QLinearAdd(a, s, z, b, s, z, t, z)  y = DequantizeLinear(c, t, z) }""")
    model.opset_import.add(domain="com.microsoft", version=1)
    first = fixed_by(quantized_operators.on_reals, model, dict.fromkeys("xu", PROFILE["x"]))
    question = question_for(first.after_all([quantization.pair_as_arithmetic]), ())
    assert compare(replace(question, steps=())).verdict == "differs"
    assert compare(question).verdict == "same"

    shifted = Rule("shifted", "is off", EXACT, ("DequantizeLinear",), lambda op, site: op.copy(site)[0] + 0.06)
    wrong = question_for(first.after_all([replace(shifted, passes_on=EVERYTHING)]), ())
    assert compare(replace(wrong, pieces=())).verdict == "differs"
