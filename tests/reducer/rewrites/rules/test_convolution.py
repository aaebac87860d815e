import numpy as np
import onnx
import pytest

from reducer.graph.case import Case
from reducer.graph.quantized import quantized_operands
from reducer.rewrites.rules import convolution
from tests.reducer.rewrites.support import assert_same, declines, noise, parse, single


@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("stored", [True, False])
@pytest.mark.parametrize("settings", [{"strides": [2, 1]}, {"pads": [1, 0, 2, 1], "kernel_shape": [2, 3]}])
def test_dilation(rng, operator, stored, settings):
    feed, weights = {"x": noise(rng, 1, 4, 9, 8)}, {"w": noise(rng, 4, 2, 2, 3), "b": noise(rng, 4)}
    feed, weights = (feed, weights) if stored else (feed | weights, {})
    assert_same(convolution.undilate, single(operator, feed, weights, group=2, dilations=[3, 2], **settings), feed)
    assert declines(convolution.undilate, single(operator, feed, weights, group=2, **settings))


@pytest.mark.parametrize(("zero", "operands"), [(0, 1), (3, 0)])
def test_a_dilated_kernel_stays_quantized_unless_it_has_a_zero_point(rng, zero, operands):
    model = parse(f"""g (float[1, 1, 6, 6] x) => (y) <int8[1, 1, 2, 2] q = {{1, -7, 9, 4}}, float s = {{0.5}}, int8 z = {{{zero}}}> {{
        w = DequantizeLinear(q, s, z)  y = ConvTranspose<dilations = [2, 3], strides = [2, 2]>(x, w) }}""")
    result = assert_same(convolution.undilate, model, {"x": noise(rng, 1, 1, 6, 6)})
    assert len(quantized_operands(Case(result)).get("y", ())) == operands


@pytest.mark.parametrize(("settings", "columns"), [({}, 12), ({"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 2]}, 9)])  # fmt: skip
def test_col2im_adds_blocks_that_overlap(rng, settings, columns):
    feed = {"x": noise(rng, 2, 12, columns)}
    model = single("Col2Im", feed, {"image": [5, 5], "block": [2, 3]}, opset=18, dynamic=True, **settings)
    assert_same(convolution.col2im, model, feed)


def test_col2im_sums_float16_without_overflow():
    """Two blocks of each sign meet at the middle pixel."""
    feed = {"x": np.float16([[[0, 0, 0, 6e4], [0, 0, -6e4, 0], [0, 6e4, 0, 0], [-6e4, 0, 0, 0]]])}
    model = single("Col2Im", feed, {"image": [3, 3], "block": [2, 2]}, opset=18)
    result = assert_same(convolution.col2im, model, feed)
    sums = {node.output[0] for node in result.graph.node if node.op_type == "ReduceSum"}
    inferred = onnx.shape_inference.infer_shapes(result).graph.value_info
    assert {value.type.tensor_type.elem_type for value in inferred if value.name in sums} == {onnx.TensorProto.FLOAT}
