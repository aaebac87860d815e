import onnx
import pytest

import reducer
from reducer.graph.case import Case
from reducer.graph.validate import Validator
from tests.support import holds, operators

NEWEST = onnx.defs.onnx_opset_version()


def reshaping(size, kind="float", opset=19, first="Tanh", ir=10):
    return onnx.parser.parse_model(
        f"""<ir_version: {ir}, opset_import: ["" : {opset}, "com.microsoft" : 1]>
        g ({kind}[{size}] x) => ({kind}[?,?] y) <int64[2] s = {{2, 3}}> {{ a = {first} (x) y = Reshape (a, s) }}"""
    )


@pytest.mark.parametrize(
    "lacking",
    [
        {"kind": "bfloat16"},
        {"kind": "int16", "first": "Relu"},
        {"opset": NEWEST},
        {"ir": onnx.IR_VERSION},
        {"first": "com.microsoft.NoSuchOperator"},
        {"first": "com.microsoft.FastGelu"},
    ],
    ids=str,
)
def test_an_error_is_not_made_deserved_behind_what_onnxruntime_lacks(reference, lacking):
    original = Case(reshaping(6, **lacking))
    validator = Validator(reference, original)
    assert validator.errors(original, ["min"]) == {} and validator.rejections(original) == {}
    assert not validator.accepts(Case(reshaping(5, **lacking)), original)


@pytest.mark.slow
def test_a_stored_weight_is_widened_too():
    model = reshaping(6, "bfloat16")
    weight = onnx.helper.make_tensor("w", onnx.TensorProto.BFLOAT16, [4096], [0.3] * 4096)
    model.graph.initializer.append(weight)
    model.graph.node.append(onnx.helper.make_node("Erf", ["w"], ["z"]))
    model.graph.output.append(onnx.helper.make_tensor_value_info("z", weight.data_type, [4096]))
    result = reducer.reduce(
        model, oracle=lambda one: any(t.dims == [4096] for t in one.graph.initializer), keep_weights=True
    )
    assert result.report["checks"]["onnxruntime"].startswith("runs it, with float32")


@pytest.mark.slow
def test_an_operator_that_onnxruntime_lacks_is_reduced_and_not_called_checked():
    result = reducer.reduce(reshaping(6, first="com.microsoft.NoSuchOperator"), oracle=holds("NoSuchOperator"))
    assert operators(result.model) == ["NoSuchOperator"]
    assert result.report["checks"]["onnxruntime"].startswith("could not check")


def test_an_output_that_numpy_cannot_hold_excuses_no_real_complaint(reference):
    def ending_in_int4(size):
        model = reshaping(size, opset=21)
        model.graph.node.append(onnx.helper.make_node("Cast", ["y"], ["z"], to=onnx.TensorProto.INT4))
        model.graph.output.append(onnx.helper.make_tensor_value_info("z", onnx.TensorProto.INT4, [None, None]))
        return Case(model)

    original = ending_in_int4(6)
    validator = Validator(reference, original)
    assert validator.errors(original, ["min"]) and not validator.rejections(original)
    assert validator.accepts(ending_in_int4(6), original) and not validator.accepts(ending_in_int4(5), original)
