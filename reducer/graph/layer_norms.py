"""A LayerNorm as exporters spell it out before opset 17: (x - mean(x)) / sqrt(mean((x - mean(x))²) + epsilon)."""

from typing import NamedTuple

from onnx import NodeProto

from reducer.graph import walk
from reducer.graph.index import Index


class SpelledLayerNorm(NamedTuple):
    """Only its operators are known to be right, and not their constants and axes."""

    mean: NodeProto
    square: NodeProto  # a Pow, or a Mul of one tensor with itself
    variance: NodeProto
    epsilon: str


def spelled_layer_norm(last: NodeProto, index: Index) -> SpelledLayerNorm | None:
    """The one that ends with this node: a Div by the root, or a Mul by its Reciprocal."""

    def maker(name: str, *operators: str) -> NodeProto | None:
        node = index.maker.get(name)
        return node if node is not None and walk.operator_of(node) in operators else None

    def centred(name: str) -> NodeProto | None:
        """The mean that was taken away. Some exporters subtract it twice over, in two nodes."""
        sub = maker(name, "Sub")
        mean = sub and maker(sub.input[1], "ReduceMean")
        return mean if sub and mean and mean.input[0] == sub.input[0] else None

    if walk.operator_of(last) == "Div":
        root = maker(last.input[1], "Sqrt")
    elif walk.operator_of(last) == "Mul" and (inverse := maker(last.input[1], "Reciprocal")):
        root = maker(inverse.input[0], "Sqrt")
    else:
        return None
    mean, total = centred(last.input[0]), root and maker(root.input[0], "Add")
    if not mean or not total:
        return None
    for spread, epsilon in (total.input, total.input[::-1]):
        variance = maker(spread, "ReduceMean")
        square = variance and maker(variance.input[0], "Pow", "Mul")
        is_square = square and (square.op_type == "Pow" or square.input[0] == square.input[1])
        if variance and square and is_square and centred(square.input[0]) is mean:
            return SpelledLayerNorm(mean, square, variance, epsilon)
    return None


def spelled_layer_norms(index: Index) -> dict[str, SpelledLayerNorm]:
    """By the key of each one's last node."""
    return {key: norm for key, node in index.by_key.items() if (norm := spelled_layer_norm(node, index))}
