"""What the rules write for an older TensorRT, against what the source of its parser takes. tests/gpu runs it on 8.6."""

import pytest
from onnx import TensorProto, helper

from tests.reducer.rewrites.differential import NODE_RULES, difference, instances
from tests.reducer.rewrites.support import run, whole
from tests.reducer.stages.fix.support import fixed_by

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

IN_8_2 = """Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Cast Ceil Celu Clip
Concat Constant ConstantOfShape Conv ConvTranspose Cos Cosh CumSum DepthToSpace DequantizeLinear Div Dropout Einsum Elu Equal
Erf Exp Expand Flatten Floor GRU Gather GatherElements GatherND Gemm GlobalAveragePool GlobalLpPool GlobalMaxPool Greater
GreaterOrEqual HardSigmoid Identity If InstanceNormalization IsNaN LRN LSTM LeakyRelu Less LessOrEqual Log LogSoftmax Loop
LpNormalization LpPool MatMul Max MaxPool Mean Min Mul Neg NonMaxSuppression Not Or PRelu Pad Pow QuantizeLinear RNN
RandomUniform RandomUniformLike Range ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin
ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize Round Scan ScatterElements ScatterND Selu Shape Sigmoid Sign Sin
Sinh Size Slice Softmax Softplus Softsign SpaceToDepth Split Sqrt Squeeze Sub Sum Tan Tanh ThresholdedRelu Tile TopK
Transpose Unsqueeze Where"""
IN_8_6 = f"{IN_8_2} GridSample HardSwish IsInf LayerNormalization Mod NonZero OneHot Reciprocal RoiAlign Trilu Xor"
OPERATORS = {"8.2": IN_8_2.split(), "8.6": IN_8_6.split(), "10.3": f"{IN_8_6} CastLike Gelu".split()}
IGNORED_BEFORE_10 = {"Shape": ("start", "end"), "Split": ("num_outputs",), "ScatterND": ("reduction",)}
INTEGERS = (TensorProto.INT32, TensorProto.INT64)
EXEMPT = {
    "n-bits-as-dequantize": ("8.2", "8.6"),  # they have no int4, and `matmul-n-bits` remains
    "loop-list": tuple(OPERATORS),  # it leaves a sequence, for `sequence` to read
    "allow-zero": ("8.6", "10.3"),  # for which it declines
    "round-by-floor": ("10.3",),  # likewise
    "layer-norm-operator": ("8.2",),  # likewise
    "state-sampling-ratio": ("8.2",),  # it has no RoiAlign
    "floored-remainder": ("8.2",),  # it has no remainder of floats at all
}
# These keep or copy nodes of the user's, which may be refused.
COPYING = ("if-select", "if-hoist", "if-sink", "top-k-in-rounds", "top-k-if-few")


def objection(node, analysis, release):
    settings = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    types = [analysis.sizes.of(name).element for name in node.input]
    if node.op_type not in OPERATORS[release]:
        return "no such operator"
    if release == "10.3":
        return ""
    if any(settings.get(name) not in (None, 0, b"none") for name in IGNORED_BEFORE_10.get(node.op_type, ())):
        return "an attribute is ignored"
    if node.op_type.startswith("Reduce") and node.op_type != "ReduceSum" and len(node.input) > 1:
        return "the axes are ignored"
    dims = [analysis.sizes.of(name).dims for name in node.input]
    if node.op_type == "Slice" and len(dims) == 3 and dims[0] and dims[1] != (len(dims[0]),):
        return "it needs axes"
    if node.op_type in ("Slice", "Squeeze", "Unsqueeze", "ReduceSum", "CumSum"):
        axes = node.input[3:4] if node.op_type == "Slice" else node.input[1:2]
        if any(name in analysis.index.maker and analysis.index.maker[name].op_type != "Constant" for name in axes):
            return "its axes are computed"
    if node.op_type == "Pad" and (len(node.input) > 3 or settings.get("mode") == b"wrap"):
        return "no such padding"
    if node.op_type in ("ArgMax", "ArgMin") and len(dims[0] or ()) == 1:
        return "it is of a vector"
    if node.op_type == "Einsum" and b"." in settings["equation"]:
        return "it has an ellipsis"
    if release == "8.6":
        return ""
    if node.op_type == "Reshape" and analysis.opset >= 14 and "allowzero" not in settings:
        return "it needs allowzero"
    if node.op_type in ("TopK", "ArgMax", "ArgMin", "Pow") and types[0] in INTEGERS:
        return "it is of integers"
    if node.op_type == "TopK" and settings.get("largest") == 0:
        return "`largest` is ignored"
    if node.op_type in ("Where", "Equal") and types[1] == TensorProto.BOOL:
        return "it is of booleans"
    return "it is of booleans" if node.op_type.startswith("Gather") and types[0] == TensorProto.BOOL else ""


def objections(analysis, release):
    return {(node.op_type, why) for node in analysis.index.nodes if (why := objection(node, analysis, release))}


@pytest.mark.parametrize("name", NODE_RULES)
def test_a_replacement_is_spelled_for_each_release_and_computes_the_same(name, pytestconfig):
    rule = NODE_RULES[name]
    for instance, expected in instances(rule, pytestconfig.getoption("instances") // 4 or 1):
        for release in (release for release in OPERATORS if release not in EXEMPT.get(name, ())):
            variant = fixed_by(rule, instance.model, instance.profile, release)
            found = objections(variant.analysis, release)
            assert found <= (objections(variant.root.analysis, release) if name in COPYING else set()), release
            if release == "8.2":
                assert not difference(rule, run(whole(variant.case), instance.feeds[-1]), expected[-1])
