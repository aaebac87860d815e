"""Where the cuts go, and what each part is given."""

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oracles.binding import bind, for_candidate
from oracles.flags import parse_flag
from oracles.profile import Range
from reducer.rewrites.analysis import Analysis
from reducer.stages.fix.split.layout import Layout
from tests.reducer.stages.fix.split.support import assert_parts_agree, cut, noise, outline, with_weights
from tests.support import case_of, parse, shared_reference, surroundings

ROWS = {"x": ((1, 8), (4, 8), (9, 8))}
SQUARES = {"v": (8, 8), "w": (8, 8)}


def test_what_comes_before_and_after_the_products_leaves_with_the_nodes_at_fault():
    model = with_weights(
        "g (float[n, 8] x) => (float[n, 8] y) { a = Neg(x)  b = Sin(a)  c = MatMul(b, w)  d = Relu(c)  e = Cos(d)  y = Abs(e) }",
        w=(8, 8),
    )
    parts = cut(model, "b e", ROWS)
    assert outline(parts) == ["[Neg Sin]", "MatMul Relu", "[Cos Abs]"]
    assert_parts_agree(model, parts, {"x": noise(3, 8)})


def test_the_cut_moves_to_where_fewer_bytes_cross():
    model = with_weights(
        """g (float[64, 8] x) => (float[64, 8] y) <int64[1] last = {1}> {
            a = MatMul(x, v)  b = Sin(a)  c = Cos(a)  d = Add(b, c)  y = MatMul(d, w) }""",
        **SQUARES,
    )
    assert outline(cut(model, "b")) == ["MatMul", "[Sin Cos Add]", "MatMul"]


def test_a_product_stays_in_tensorrt_even_for_more_parts():
    model = with_weights("g (float[n, 8] x) => (float[n, 8] y) { a = Sin(x)  b = MatMul(a, w)  y = Sin(b) }", w=(8, 8))
    assert outline(cut(model, "a y", ROWS)) == ["[Sin]", "MatMul", "[Sin]"]


def test_a_few_nodes_between_two_at_fault_get_no_engine():
    text = "g (float[n, 8] x) => (float[n, 8] y) { a = MatMul(x, w)  b = Sin(a)  c = Neg(b)  y = Sin(c) }"
    assert outline(cut(with_weights(text, w=(8, 8)), "b y", ROWS)) == ["MatMul", "[Sin Neg Sin]"]


def test_each_profile_follows_from_the_users():
    model = with_weights(
        """g (float[n, 1, h, 8] x) => (float[n, 1, ?, 4] y) {
            a = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, k)  b = Sin(a)  y = Conv<pads = [1, 1, 1, 1]>(b, k) }""",
        k=(1, 1, 3, 3),
    )
    small, large = ((1, 1, 5, 8), (2, 1, 16, 8), (3, 1, 33, 8)), ((4, 1, 40, 8), (4, 1, 50, 8), (4, 1, 60, 8))
    last = cut(model, "b", {"x": small}, {"x": large})[-1].case
    assert [profile.shapes["b"] for profile in last.profiles] == [
        Range((1, 1, 3, 4), (2, 1, 8, 4), (3, 1, 17, 4)),
        Range((4, 1, 20, 4), (4, 1, 25, 4), (4, 1, 30, 4)),
    ]
    assert [dim.dim_param or dim.dim_value for dim in last.model.graph.input[0].type.tensor_type.shape.dim] == [
        "n",
        1,
        "size0",
        4,
    ]


def test_a_range_holds_sizes_that_are_largest_between_its_points():
    model = with_weights(
        """g (float[n, 8] x) => (float[?, 8] y) <int64[1] zero = {0}, int64[1] four = {4}> {
            n = Shape<end = 1>(x)  rest = Mod(n, four)  a = Slice(x, zero, rest, zero)  b = Sin(a)  y = MatMul(b, w) }""",
        w=(8, 8),
    )
    span = cut(model, "b", {"x": ((4, 8), (8, 8), (12, 8))})[-1].case.shapes["b"]
    assert (span.min, span.max) == ((0, 8), (3, 8))


def test_a_part_finds_sizes_in_its_own_inputs():
    model = with_weights(
        """g (float[n, 8] x) => (float[n, 8] y) <int64[1] flat = {-1}> {
            a = MatMul(x, v)  s = Shape(a)  b = Sin(a)  c = MatMul(b, w)  d = Reshape(c, flat)  y = Reshape(d, s) }""",
        **SQUARES,
    )
    parts = cut(model, "b", ROWS)
    assert [port.name for port in parts[-1].case.inputs] == ["b"]
    assert_parts_agree(model, parts, {"x": noise(5, 8)})


def test_a_size_that_no_input_has_crosses_as_a_shape_tensor():
    model = with_weights(
        """g (float[n, 8] x) => (float[?, 8] y) <int64[1] first = {0}> {
            twice = Concat<axis = 0>(x, x)  a = MatMul(twice, v)  s = Shape(a)
            sum = ReduceSum(a, first)  b = Sin(sum)  c = MatMul(b, w)  y = Expand(c, s) }""",
        **SQUARES,
    )
    parts = cut(model, "b", ROWS)
    assert parts[-1].case.shape_inputs == {"a/shape"}
    assert parts[-1].case.values["a/shape"] == Range((2, 8), (8, 8), (18, 8))
    assert_parts_agree(model, parts, {"x": noise(9, 8)})


def test_a_size_that_is_computed_outside_gets_its_values_proved():
    model = with_weights(
        """g (float[n, 8] x) => (float[?, 8] y) <float half = {0.5}, int64[1] zero = {0}> {
            n = Shape<end = 1>(x)  f = Cast<to = 1>(n)  root = Pow(f, half)  end = Cast<to = 7>(root)
            a = MatMul(x, w)  y = Slice(a, zero, end, zero) }""",
        w=(8, 8),
    )
    parts = cut(model, "root", ROWS)
    assert outline(parts) == ["[Shape Gather Concat Cast Pow Cast]", "MatMul Slice"]
    assert parts[-1].case.values["end"] == Range((1,), (2,), (3,))
    assert_parts_agree(model, parts, {"x": noise(9, 8)})


def test_a_size_that_depends_on_data_gets_its_proved_bound():
    model = with_weights(
        """g (float[n, 8] x, bool[n] keep) => (float[?, 8] y) <int64[1] first = {0}> {
            at = NonZero(keep)  flat = Squeeze(at, first)  rows = Gather(x, flat)  y = MatMul(rows, w) }""",
        w=(8, 8),
    )
    parts = cut(model, "at", ROWS | {"keep": ((1,), (4,), (9,))})
    (crossing,) = parts[-1].received
    assert (max(parts[-1].case.shapes[crossing].max), min(parts[-1].case.shapes[crossing].min)) == (9, 0)
    for keep in (np.ones(9, bool), np.zeros(9, bool)):
        assert_parts_agree(model, parts, {"x": noise(9, 8), "keep": keep})


def test_a_size_with_no_bound_moves_the_cut():
    model = with_weights(
        """g (float[1, 8] x) => (float[1, 8] y) <float zero = {0}, float one = {1}, int64[1] last = {1}, int64[1] first = {0}> {
            limit = ReduceSum<keepdims = 0>(x)  steps = Range(zero, limit, one)  column = Unsqueeze(steps, last)
            table = Mul(column, x)  a = MatMul(table, v)  b = ReduceSum(a, first)  y = MatMul(b, w) }""",
        **SQUARES,
    )
    assert outline(cut(model, "steps")) == ["[ReduceSum Range Unsqueeze Mul MatMul ReduceSum]", "MatMul"]


@pytest.mark.parametrize("kind", ["UINT8", "INT16", "DOUBLE"])
def test_a_type_that_no_engine_takes_moves_the_cut(kind):
    to = getattr(onnx.TensorProto, kind)
    text = f"g (float[n, 8] x) => (float[n, 8] y) {{ a = MatMul(x, v)  b = Cast<to = {to}>(a)  c = Abs(b)  d = Cast<to = 1>(c)  y = MatMul(d, w) }}"
    assert outline(cut(with_weights(text, **SQUARES), "c", ROWS)) == ["MatMul", "[Cast Abs Cast]", "MatMul"]


def test_such_a_type_may_pass_an_engine_by():
    model = with_weights(
        """g (float[n, 8] x) => (uint8[n, 8] y) {
            q = Cast<to = 2>(x)  f = Cast<to = 1>(q)  a = MatMul(f, w)  b = Cast<to = 2>(a)  y = Max(b, q) }""",
        w=(8, 8),
    )
    assert outline(cut(model, "q", ROWS)) == ["[Cast Cast]", "MatMul", "[Cast Max]"]


def test_a_product_keeps_its_quantized_operand():
    model = with_weights(
        """g (float[n, 8] x) => (float[n, 8] y) <float s = {0.1}, int8 z = {0}> {
            a = Sin(x)  q = QuantizeLinear(a, s, z)  d = DequantizeLinear(q, s, z)  y = MatMul(d, w) }""",
        w=(8, 8),
    )
    assert outline(cut(model, "a", ROWS)) == ["[Sin]", "QuantizeLinear DequantizeLinear MatMul"]


def test_each_part_has_only_its_own_weights_and_computes_constants_itself():
    model = with_weights(
        "g (float[n, 8] x) => (float[n, 8] y) { t = Transpose(v)  a = MatMul(x, t)  b = Sin(a)  c = MatMul(b, t)  y = MatMul(c, w) }",
        **SQUARES,
    )
    parts = cut(model, "b", ROWS)
    assert outline(parts) == ["Transpose MatMul", "[Sin]", "Transpose MatMul MatMul"]
    assert [[tensor.name for tensor in part.case.model.graph.initializer] for part in parts] == [["v"], [], ["v", "w"]]


def test_outputs_of_every_kind_are_made():
    model = with_weights(
        "g (float[n, 8] x) => (float[n, 8] a, int64[2] s, float[8, 8] w, float[n, 8] y) { a = MatMul(x, v)  s = Shape(a)  b = Sin(a)  y = MatMul(b, w)  unread = Cos(x) }",
        **SQUARES,
    )
    assert_parts_agree(model, cut(model, "b", ROWS), {"x": noise(2, 8)})


def test_a_body_gets_what_it_reads_from_outside():
    model = with_weights(
        """g (float[n, 8] x, bool c) => (float[n, 8] y) { a = MatMul(x, v)  b = Sin(a)
            y = If(c) <then_branch = t () => (float[n, 8] p) { p = MatMul(b, w) }, else_branch = e () => (float[n, 8] q) { q = Neg(a) }> }""",
        **SQUARES,
    )
    parts = cut(model, "b", ROWS)
    assert [port.name for port in parts[-1].case.inputs] == ["c", "a", "b"]
    assert_parts_agree(model, parts, {"x": noise(2, 8), "c": np.array(False)})


def test_flags_name_only_what_the_part_has():
    model = with_weights(
        "g (float[n, 8] x) => (float[n, 8] y) { [one] a = MatMul(x, v)  b = Sin(a)  [two] y = MatMul(b, w) }", **SQUARES
    )
    words = ["--fp16", "--inputIOFormats=fp16:chw", "--outputIOFormats=fp16:chw", "--layerPrecisions=two:fp32"]
    first, _, last = cut(model, "b", ROWS, flags=bind(map(parse_flag, words), ["x"], ["y"]))
    spelled = [list(map(str, for_candidate(part.case.request(shared_reference().store)))) for part in (first, last)]
    assert spelled == [words[:2], [words[0], *words[2:]]]


@pytest.mark.parametrize(
    ("node", "shapes", "work"),
    [
        ("MatMul(x, w)", {"x": (5, 2, 3), "w": (3, 4)}, 5 * 2 * 3 * 4),
        ("Gemm<transA = 1>(x, w)", {"x": (3, 2), "w": (3, 4)}, 2 * 3 * 4),
        ("Conv<group = 2>(x, w)", {"x": (1, 4, 5, 5), "w": (6, 2, 3, 3)}, 6 * 3 * 3 * 2 * 3 * 3),
        ('Einsum<equation = "...ab,bc->...ac">(x, w)', {"x": (5, 2, 3), "w": (3, 4)}, 5 * 2 * 3 * 4),
        ("Gather(w, at)", {"x": (1,), "w": (50, 4)}, 2 * 4),
    ],
)
def test_arithmetic_is_counted(node, shapes, work):
    x = ", ".join(map(str, shapes["x"]))
    model = with_weights(f"g (float[{x}] x, int64[2] at) => (y) {{ y = {node} }}", w=shapes["w"])
    assert Layout(Analysis(case_of(model), surroundings())).work == {0: work}


def test_arithmetic_on_a_size_with_no_bound_is_counted_as_a_run_shows_it():
    model = with_weights(
        """g (float[1, 8] x) => (y) <float zero = {0}, float one = {1}, float many = {50}, int64[1] last = {1}> {
            sum = ReduceSum<keepdims = 0>(x)  nothing = Mul(sum, zero)  limit = Add(nothing, many)  steps = Range(zero, limit, one)
            column = Unsqueeze(steps, last)  table = Mul(column, x)  y = MatMul(table, w) }""",
        w=(8, 8),
    )
    assert Layout(Analysis(case_of(model), surroundings())).work[6] == 50 * 8 * 8


STEPS = ("Sin({a})", "Add({a}, {b})", "MatMul({a}, w)", "Reshape({a}, s{b})", "Expand({a}, s{b})")


@settings(max_examples=40)
@given(st.data())
def test_any_nodes_can_run_outside(data):
    lines, names = ["sx = Shape(x)"], ["x"]
    for at in range(data.draw(st.integers(2, 9))):
        a, b = (data.draw(st.sampled_from(names[-4:])) for _ in "ab")
        lines += [f"t{at} = {data.draw(st.sampled_from(STEPS)).format(a=a, b=b)}", f"st{at} = Shape(t{at})"]
        names.append(f"t{at}")
    model = with_weights(f"g (float[n, 8] x) => (float[n, 8] {names[-1]}) {{ {'  '.join(lines)} }}", w=(8, 8))
    outside = data.draw(st.sets(st.sampled_from(names[1:]), min_size=1))
    parts = cut(model, " ".join(outside), ROWS)
    in_engines = {
        name for part in parts if part.in_tensorrt for node in part.case.model.graph.node for name in node.output
    }
    assert outside.isdisjoint(in_engines)
    assert_parts_agree(model, parts, {"x": noise(data.draw(st.integers(1, 9)), 8)})


def test_a_model_from_before_weights_could_be_left_out_of_the_inputs():
    model = parse(
        """g (float[n, 2] x, float[2, 2] w) => (float[n, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {
            a = MatMul(x, w)  s = Shape(a)  b = Sin(a)  c = MatMul(b, w)  y = Reshape(c, s) }""",
        opset=8,
    )
    model.ir_version = 3
    assert_parts_agree(model, cut(model, "b", {"x": ((1, 2), (2, 2), (3, 2))}), {"x": noise(3, 2)})
