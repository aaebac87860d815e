import ml_dtypes
import numpy as np
import pytest

from reducer.graph import walk
from reducer.graph.weights import is_external
from reducer.rewrites.apply import apply
from reducer.rewrites.rules import quantization
from tests.reducer.rewrites.support import INFINITIES, analysis_of, assert_same, declines, draw, noise, parse, single

GRAINS = [((), {}), ((3,), {"axis": 0}), ((5,), {}), ((3, 3), {"axis": -1, "block_size": 2})]
PRODUCT = """
g (float[2, 2] x) => (float[2, 2] y) <{kind}[2, 2] w = {{1, 2, 3, 4}}, float s = {{0.5}}, {kind} z = {{{zero}}}> {{
    q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)
    d = DequantizeLinear(w, s, z)  b = Transpose(d)
    y = MatMul(a, b)
}}"""


@pytest.mark.parametrize(("grain", "settings"), GRAINS)
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, ml_dtypes.int4, np.int16])
def test_folding(rng, grain, settings, dtype):
    stored = {"q": draw(rng, 3, 5, dtype=int).astype(dtype), "s": noise(rng, *grain), "z": draw(rng, *grain, dtype=int).astype(dtype)}  # fmt: skip
    assert_same(quantization.fold_constant, single("DequantizeLinear", {}, stored, opset=21, **settings), {})


@pytest.mark.parametrize(("grain", "settings"), GRAINS)
@pytest.mark.parametrize("dtype", ["int8", "uint8", "uint16"])
def test_a_pair_rounds_halves_to_even_and_saturates(rng, grain, settings, dtype):
    feeds = [{"x": draw(rng, 3, 5, specials=(1e4, -1e4, 0.3, *INFINITIES))} for _ in range(3)]
    stored = {"s": np.asarray(rng.choice([2, 0.3], grain), np.float32), "z": rng.integers(0, 9, grain).astype(dtype)}
    model = single("QuantizeLinear", feeds[0], stored, opset=21, **settings)
    second = model.graph.node.add()
    second.CopyFrom(model.graph.node[0])
    second.op_type, second.input[0], model.graph.node[0].output[0] = "DequantizeLinear", "q", "q"
    assert_same(quantization.pair_as_arithmetic, model, *feeds)


@pytest.mark.parametrize(("kind", "zero"), [("int8", 0), ("int8", 3), ("uint8", 0)])
def test_taking_a_quantized_operand_from_a_product_is_a_concession(rng, kind, zero):
    model = parse(PRODUCT.format(kind=kind, zero=zero))
    for rule in (quantization.fold_weights, quantization.operand_as_arithmetic):
        assert_same(rule, model, {"x": noise(rng, 2, 2)})
    assert declines(quantization.fold_constant, model) and declines(quantization.pair_as_arithmetic, model)


def test_large_new_weights_are_handed_to_the_store(rng):
    model = single("DequantizeLinear", {}, {"q": draw(rng, 999, dtype="int8"), "s": np.float32(2)})
    assert_same(quantization.fold_constant, model, {})
    folded = apply(quantization.fold_constant, analysis_of(model), ["y0"]).case.model
    assert [(tensor.dims, is_external(tensor)) for tensor in walk.all_tensors(folded)] == [([999], True)]
