"""For each kind of edit: a model, what the failure needs, and what must be left."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import reducer
from reducer.graph import walk
from reducer.passes import LOCATE, POLISH, SHORT_NAMES, STRUCTURE
from tests.support import assert_sound, holds, operators, parse


def reduced(model, oracle, **options):
    result = reducer.reduce(model, oracle=oracle, **options)
    assert result.status == "minimal"
    assert_sound(result.model, result.report)
    return result


def node(model, kind):
    return next((one for one in walk.all_nodes(model) if one.op_type == kind), None)


def weight(model, name):
    return next((numpy_helper.to_array(one) for one in model.graph.initializer if one.name == name), None)


def inside(outer, inner):
    def oracle(model):
        holders = (one for one in walk.all_nodes(model) if one.op_type == outer)
        return any(n.op_type == inner for one in holders for body in walk.bodies(one) for n in walk.nodes_in(body))

    return oracle


NESTED = parse(
    """g (float[2] x, bool c) => (float[2] y, float[?,2] all) <int64 n = {3}> {
        y, spare, all = Loop (n, "", x, x) <body = b (int64 i, bool go, float[2] u, float[2] v)
                => (bool on, float[2] u2, float[2] v2, float[2] s) {
            on = Identity (go)  p = Relu (u)  v2 = Neg (v)  s = Abs (v2)
            u2 = If (c) <then_branch = t () => (float[2] q) { r = Exp (p)  k = Tanh (r)  q = Sin (k) },
                         else_branch = e () => (float[2] w) { w = Cos (p) }>
        }>
    }"""
)


def test_a_body_is_lifted_out():
    assert operators(reduced(NESTED, holds("Tanh")).model) == ["Tanh"]


@pytest.mark.slow
def test_an_if_gives_way_to_a_branch_and_a_loop_keeps_one_result():
    model = reduced(NESTED, inside("Loop", "Tanh")).model
    assert operators(model) == ["Loop", "Tanh"]
    assert len(node(model, "Loop").output) == 1


@pytest.mark.slow
def test_nodes_go_at_depth_two():
    assert operators(reduced(NESTED, lambda m: inside("Loop", "If")(m) and inside("If", "Tanh")(m)).model) == [
        "If",
        "Loop",
        "Tanh",
    ]


def test_scan_drops_states_and_outputs():
    model = parse(
        """g (float[3,2] x, float[2] h) => (float[2] last, float[3,2] a, float[3,2] b) {
            last, a, b = Scan (h, x) <num_scan_inputs = 1, scan_output_axes = [0, 0], body = s (float[2] v, float[2] r)
                => (float[2] n, float[2] p, float[2] q) { n = Add (v, r)  p = Neg (n)  q = Tanh (r) }> }"""
    )
    scan = node(reduced(model, inside("Scan", "Tanh")).model, "Scan")
    assert (len(scan.input), len(scan.output), len(walk.bodies(scan)[0].node)) == (1, 1, 1)


WITH_FUNCTION = onnx.parser.parse_model(
    """<ir_version: 10, opset_import: ["" : 19, "acme" : 1]>
    g (float[2] x) => (float[2] y) { a = Relu (x)  y = acme.Secret <slope = 0.3> (a) }
    <domain: "acme", opset_import: ["" : 19]>
    Secret <slope> (p) => (q) { i = Cast <to = 6> (p)  f = Cast <to = 1> (i)  l = LeakyRelu <alpha: float = @slope> (f)
        t = Tanh (l)  q = Neg (t) }"""
)


def test_functions_are_inlined():
    model = reduced(WITH_FUNCTION, holds("Tanh")).model
    assert operators(model) == ["Tanh"]
    assert not model.functions and [entry.domain for entry in model.opset_import] == [""]


@pytest.mark.slow
def test_a_needed_function_is_reduced_inside_and_renamed():
    model = reduced(WITH_FUNCTION, lambda m: any(n.op_type == "Tanh" for f in m.functions for n in f.node)).model
    assert [one.op_type for one in model.functions[0].node] == ["Tanh"]
    assert not any(word in model.SerializeToString() for word in (b"acme", b"Secret", b"slope"))


def test_sizes_shrink_with_weights_and_shape_constants():
    model = parse(
        "g (float[8,48] x) => (float[8,4,24] y) <int64[3] s = {8,4,24}> { m = MatMul (x, w)  y = Reshape (m, s) }"
    )
    model.graph.initializer.append(numpy_helper.from_array(np.random.default_rng(0).random((48, 96), np.float32), "w"))

    def oracle(m):
        reshape, product = node(m, "Reshape"), node(m, "MatMul")
        return reshape and product and reshape.input[0] == product.output[0] and weight(m, product.input[1]) is not None

    result = reduced(model, oracle).model
    assert [numpy_helper.to_array(one).ravel().tolist() for one in result.graph.initializer] == [[1, 1, 1], [1]]


def test_only_the_needed_dimension_stays_dynamic_and_its_range_narrows():
    model = parse("g (float[B,T,8] x) => (float[B,T,8] y) { y = Tanh (x) }")
    flags = "--minShapes=x:1x10x8 --optShapes=x:4x100x8 --maxShapes=x:8x500x8"
    result = reduced(model, lambda m: walk.dimensions(m.graph.input[0])[1] < 0, flags=flags)
    assert result.report["shapes"] == {"x0": {"min": [1, 1, 1], "opt": [1, 1, 1], "max": [1, 2, 1]}}
    assert "builds once dimension 1 of `x` is static" in result.report["needs"]


@pytest.mark.slow
def test_a_shape_computation_is_shortened():
    model = parse(
        """g (float[N,4] x) => (float[?,4] y) <int64[2] k = {2,1}, int64[2] j = {1,0}> {
            s = Shape (x)  m = Mul (s, k)  a = Add (m, j)  y = ConstantOfShape (a) }"""
    )

    def oracle(m):
        return (
            holds("ConstantOfShape", "Shape")(m)
            and node(m, "ConstantOfShape").input[0] != node(m, "Shape").input[0]
            and (
                node(m, "ConstantOfShape").input[0] in {one.output[0] for one in m.graph.node}
                and all(walk.dimensions(m.graph.input[0])[at] != 4 for at in (0,))
            )
        )

    result = reduced(model, oracle, flags="--minShapes=x:1x4 --optShapes=x:2x4 --maxShapes=x:3x4")
    assert operators(result.model) == ["ConstantOfShape", "Shape"]


@pytest.mark.slow
def test_attributes_operands_and_unused_things_go():
    model = parse(
        """g (float[1,1,4,4] x, float unread) => (float[1,1,?,?] y) <float[1,1,1,1] w = {0.3}, float[1] b = {2}, float z = {5}> {
            dead = Neg (x)  y = Conv <strides = [2,2], dilations = [2,2], pads = [1,1,1,1]> (x, w, b) }"""
    )
    result = reduced(
        model, lambda m: holds("Conv")(m) and any(a.name == "dilations" for a in node(m, "Conv").attribute)
    )
    conv = node(result.model, "Conv")
    assert ([a.name for a in conv.attribute], len(conv.input), len(result.model.graph.input)) == (["dilations"], 2, 1)
    assert "builds with `dilations` 1 on the Conv that makes `y`" in result.report["needs"]


@pytest.mark.slow
@pytest.mark.parametrize("needed", ["dead", "unread"])
def test_what_nothing_reads_can_be_the_cause(needed):
    model = parse(
        "g (float[2] x, uint8 unread) => (float[2] y) { a = Relu (x)  dead = Tanh (a)  b = Neg (a)  y = Abs (b) }"
    )

    def oracle(m):
        if needed == "dead":
            return holds("Tanh")(m) and all(value.name != node(m, "Tanh").output[0] for value in m.graph.output)
        return any(value.type.tensor_type.elem_type == onnx.TensorProto.UINT8 for value in m.graph.input)

    assert len(operators(reduced(model, oracle).model)) == (2 if needed == "dead" else 1)


@pytest.mark.slow
def test_an_integer_falls_to_near_its_threshold():
    model = parse("g (float[5000] x) => (float[?] v, int64[?] i) <int64[1] k = {4096}> { v, i = TopK (x, k) }")

    def oracle(m):
        k = weight(m, node(m, "TopK").input[1]) if node(m, "TopK") else None
        return k is not None and k[0] > 100

    assert numpy_helper.to_array(reduced(model, oracle).model.graph.initializer[0]).tolist() == [128]


@pytest.mark.slow
def test_an_edit_may_not_make_an_error_deserved():
    """Without the Slice the checker is content, but the sizes no longer agree at run time."""
    model = parse(
        """g (float[N] x) => (float[?] y) <int64[1] zero = {0}> {
            twice = Concat <axis = 0> (x, x)  n = Shape (x)  half = Slice (twice, zero, n)  y = Add (half, x) }"""
    )

    def oracle(m):
        return (
            holds("Concat", "Add")(m)
            and node(m, "Concat").input[0] in node(m, "Add").input
            and (
                len(m.graph.input) == 1
                and walk.dimensions(m.graph.input[0]) == (-1,)
                and len(node(m, "Concat").input) == 2
            )
        )

    reduced(model, oracle, flags="--minShapes=x:2 --optShapes=x:3 --maxShapes=x:4")


@pytest.mark.slow
@pytest.mark.parametrize("declared", [True, False])
def test_a_trigger_after_a_plugin_that_changes_the_rank(declared):
    model = parse(
        """g (float[2,8] x) => (float[2,3,4,4] y) <float[3,1,1,1] w = {1,2,3}> {
            a = Relu (x)  b = acme.Unfold (a)  c = Conv (b, w)  d = Neg (c)  e = Tanh (d)  f = Abs (e)  y = Exp (f) }"""
    )
    model.opset_import.add(domain="acme", version=1)
    if declared:
        model.graph.value_info.append(onnx.helper.make_tensor_value_info("b", onnx.TensorProto.FLOAT, [2, 1, 4, 4]))
    assert operators(reduced(model, holds("Tanh")).model) == ["Tanh"]
    kept = reducer.reduce(model, oracle=holds("Unfold")).report
    assert kept["nodes"] == 1 and "plugin nodes" in kept["checks"]["onnxruntime"] and "acme.Unfold" in kept["kept"][0]


def test_a_pass_that_raises_costs_only_its_edits(monkeypatch):
    monkeypatch.setattr("reducer.passes.attributes.Draft", lambda case: [][0])
    model = parse("g (float[2] x) => (float[2] y) { a = Neg (x)  y = Elu <alpha = 2.0> (a) }")
    with pytest.raises(IndexError):
        reducer.reduce(model, oracle=holds("Elu"))
    monkeypatch.delenv("REDUCE_STRICT")
    with pytest.warns(UserWarning, match="raised IndexError.*a fault of reduce itself"):
        result = reducer.reduce(model, oracle=holds("Elu"))
    assert operators(result.model) == ["Elu"] and result.report["zip"]
    assert result.status == "stopped" and "IndexError" in result.report["reason"]


def test_a_name_stands_for_one_edit():
    edits = {}
    for kind in (SHORT_NAMES, *LOCATE, *STRUCTURE, *POLISH):
        assert edits.setdefault(kind.name, kind.edits) is kind.edits, kind.name
