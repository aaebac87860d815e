"""The same model, written so that onnxruntime computes what its operators say."""

from dataclasses import replace

from onnx import NodeProto, TensorProto, helper

from reducer.graph import walk
from reducer.graph.case import Case
from reducer.rewrites.analysis import Analysis
from reducer.rewrites.sizes.computing import lacks_batch_axis
from reducer.rewrites.sizes.scope import Sizes
from reducer.rewrites.writer import Writer

# The positions of an integer product's second operand and of its zero point.
SECOND_OPERANDS = {
    "MatMulInteger": (1, 3),
    "ConvInteger": (1, 3),
    "QLinearMatMul": (3, 5),
    "QLinearConv": (3, 5),
    "com.microsoft.QGemm": (3, 5),
    "com.microsoft.DynamicQuantizeMatMul": (1, 3),
    "com.microsoft.MatMulIntegerToFloat": (1, 5),
}


def faithful(analysis: Analysis) -> Case:
    sizes, model = analysis.sizes, walk.copied(analysis.model)
    for graph in reversed(walk.graphs(model)):  # bodies first, as replacing a list of nodes copies them
        del graph.value_info[:]  # sizes from before the inputs were made dynamic can stop a run
        nodes = []
        for node in graph.node:
            if node.op_type == "MatMulNBits":  # which would quantize the other operand
                walk.retain(node.attribute, [attribute.name != "accuracy_level" for attribute in node.attribute])
            nodes += _unsigned_operands(node, sizes)
            rounded = _rounded_results(node, sizes)
            nodes += [*(_in_double(node, sizes) or _batched(node, analysis) or [node]), *rounded]
        if len(nodes) > len(graph.node):
            del graph.node[:]
            graph.node.extend(nodes)
    return replace(analysis.case, model=model)


def _unsigned_operands(node: NodeProto, sizes: Sizes) -> list[NodeProto]:
    """A product of uint8 and int8 saturates on some processors. So the int8 and its zero point are moved up by 128."""
    positions = SECOND_OPERANDS.get(walk.operator_of(node))
    types = [sizes.of(name).element for name in node.input]
    if not positions or len(types) <= positions[0] or types[0] == TensorProto.INT8:
        return []
    if types[positions[0]] != TensorProto.INT8:
        return []
    node.input.extend([""] * (positions[1] + 1 - len(node.input)))
    shift = f"{walk.key_of(node)}@128"
    added = [helper.make_node("Constant", [], [shift], value=helper.make_tensor("", TensorProto.INT32, [], [128]))]
    for at in positions:
        moved = shift
        if node.input[at]:
            wide, moved = f"{shift}@{at}@wide", f"{shift}@{at}@moved"
            added.append(helper.make_node("Cast", [node.input[at]], [wide], to=TensorProto.INT32))
            added.append(helper.make_node("Add", [wide, shift], [moved]))
        node.input[at] = f"{shift}@{at}"
        added.append(helper.make_node("Cast", [moved], [node.input[at]], to=TensorProto.UINT8))
    return added


def _in_double(node: NodeProto, sizes: Sizes) -> list[NodeProto]:
    """Unless its length is a power of two, onnxruntime's Fourier transform loses three of float32's digits."""
    if walk.operator_of(node) not in ("DFT", "STFT") or sizes.of(node.input[0]).element != TensorProto.FLOAT:
        return []
    result, casts = node.output[0], []
    for at, name in enumerate(node.input):
        if name and sizes.of(name).element == TensorProto.FLOAT:
            node.input[at] = f"{result}@double{at}"
            casts.append(helper.make_node("Cast", [name], [node.input[at]], to=TensorProto.DOUBLE))
    node.output[0] = f"{result}@double"
    return [*casts, node, helper.make_node("Cast", node.output, [result], to=TensorProto.FLOAT)]


def _batched(node: NodeProto, analysis: Analysis) -> list[NodeProto]:
    """A pool without a batch axis runs nowhere. In the framework that it came from, it pools a batch of one."""
    dims = analysis.sizes.of(node.input[0]).dims if node.input else None
    if dims is None or not lacks_batch_axis(node, len(dims)):
        return []
    given, result = node.input[0], node.output[0]
    op = Writer(analysis, f"{result}@batch")
    node.input[0], node.output[0] = op.Unsqueeze(op.value(given), [0]).name, f"{result}@batched"
    op.add(node)
    op.Squeeze(op.value(node.output[0]), [0])
    op.nodes[-1].output[0] = result
    return op.nodes


def _rounded_results(node: NodeProto, sizes: Sizes) -> list[NodeProto]:
    """onnxruntime passes float32 between nodes of float16, but not through two of Identity in a row."""
    added = []
    for at, name in enumerate(node.output):
        if name and node.op_type != "Constant" and sizes.of(name).element == TensorProto.FLOAT16:
            node.output[at] = f"{name}@unrounded"
            added.append(helper.make_node("Identity", [node.output[at]], [f"{name}@rounded"]))
            added.append(helper.make_node("Identity", [f"{name}@rounded"], [name]))
    return added
