"""The nodes that draw random numbers."""

from onnx import ModelProto, NodeProto

from reducer.graph import values, walk

# onnxruntime's own. Each dropout has the place of its training_mode.
SAMPLERS = ("com.microsoft.Sampling",)
DROPOUTS = {
    "Dropout": 2,
    "com.microsoft.BitmaskDropout": 2,
    "com.microsoft.BiasDropout": 4,
    "com.microsoft.BitmaskBiasDropout": 4,
}


def random_nodes(model: ModelProto) -> list[NodeProto]:
    """A dropout is one unless it is known not to be in training mode, or to drop nothing."""
    nodes = list(walk.all_nodes(model))
    has_dropout = any(walk.operator_of(node) in DROPOUTS for node in nodes)
    off = _zeros(model) if has_dropout else set()

    def draws(node: NodeProto) -> bool:
        operator = walk.operator_of(node)
        if (at := DROPOUTS.get(operator)) is None:
            return operator in (*walk.RANDOM, *SAMPLERS)
        ratio, training = [*node.input[at - 1 : at + 1], "", ""][:2]
        return bool(training) and training not in off and ratio not in off

    return list(filter(draws, nodes))


def _zeros(model: ModelProto) -> set[str]:
    """The single constants that are 0 or false, and their copies."""
    single = ((name, values.array_of(x)) for name, x in values.named_tensors(model) if values.elements(x) == 1)
    found = {name for name, array in single if array is not None and not array.any()}
    for node in walk.all_nodes(model):
        if node.op_type in ("Identity", "Cast") and node.input[0] in found:
            found.add(node.output[0])
    return found
