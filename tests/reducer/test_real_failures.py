"""Small graphs that really fail in TensorRT-RTX 1.7. Each file's comments say how."""

import onnx
import pytest

import reducer
from tests.support import ROOT, chain, operators, real_failure

pytestmark = pytest.mark.slow

MODELS = [path for path in sorted((ROOT / "tests" / "models").glob("*.onnxtxt")) if "hang" not in path.stem]
LEFT = {
    "attention-in-if": "Attention If",
    "attention-q-is-k-segv": "Attention",
    "deconv-strided-dilated": "ConvTranspose",
    "hardmax-dynamic-axis": "Hardmax",
    "if-feeds-if": "Identity If If",
    "if-loop-single-block": "Identity If Loop",
    "if-resize-cubic": "If Resize",
    "if-resize-negative": "Identity If Resize",
    "if-shape-tensor": "Identity If Reshape",
    "loop-if-shapes": "Greater If Loop ReduceSum",
    "loop-max-trip-count": "Less Loop",
    "loop-random-segv": "Loop RandomNormalLike",
    "loop-random-topsort": "Loop RandomNormalLike",
    "loop-range-iter": "Loop Range ReduceSum",
    "nms-no-runner": "NonMaxSuppression",
    "range-float-limit": "Range",
    "shape-float-equal": "Cast Cast ConstantOfShape Equal",
}


def with_noise(model):
    """One more node, so that there is something to remove even where the model is minimal."""
    kind = onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [2])
    model.graph.input.add(name="noise", type=kind)
    model.graph.output.add(name="noisy", type=kind)
    model.graph.node.add(op_type="Cos", input=["noise"], output=["noisy"])
    return model


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_the_failure_survives_in_exactly_these_operators(path):
    model, flags, text = real_failure(path.stem)
    result = reducer.reduce(with_noise(model), None if text == "SIGSEGV" else text, flags=flags)
    assert text in result.signature.message
    assert result.status == "minimal" and result.report["repro"] == "it showed this failure"
    assert operators(result.model) == LEFT[path.stem].split()
    onnx.checker.check_model(result.model, full_check=True)


def test_a_hang_is_confirmed_at_three_times_the_limit():
    gru, _, _ = real_failure("gru-hang")
    front = chain(6, dims=(8, 1, 2))
    model = onnx.compose.merge_models(front, onnx.compose.add_prefix(gru, "gru_"), [("link5", "gru_x")])
    result = reducer.reduce(model, timeout=1)
    assert (result.signature.kind, operators(result.model), result.report["confirmed"]) == ("hang", ["GRU"], True)
