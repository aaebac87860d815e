"""A LayerNorm that is spelled out squares its input, which overflows in float16. The operator computes in FP32."""

import numpy as np

from reducer.graph.layer_norms import spelled_layer_norm
from reducer.rewrites import ROUNDING, Declined, Site, Value, Writer, require, rule


def _axes(mean: Site) -> list[int]:
    rank, given = mean.input(0).rank, mean.optional(1)
    axes = given.array.ravel().tolist() if given else mean.attribute("axes", [])
    require(axes and mean.attribute("keepdims"), "a mean does not keep the axes that it names")
    return sorted({axis % rank for axis in axes})


def _single(value: Value, rank: int) -> float:
    require(value.array.size == 1 and value.array.ndim <= rank, f"{value.name} is not one number")
    return float(value.array.item())


@rule(
    "layer-norm-operator",
    "writes a spelled-out LayerNorm as LayerNormalization",
    ROUNDING,
    ("Div", "Mul"),
    advice="Export with opset 17 or later, which keeps a LayerNorm one operator.",
)
def as_operator(op: Writer, site: Site) -> Value:
    if (norm := spelled_layer_norm(site.node, op.analysis.index)) is None:
        raise Declined("it does not end a LayerNorm")
    builder = op.analysis.surroundings.builder
    require(not (builder.release and builder.predates(8, 6)), "TensorRT has no LayerNormalization before 8.6")
    mean, square, variance = (Site(node, op) for node in (norm.mean, norm.square, norm.variance))
    x, axes = mean.input(0), _axes(mean)
    require(all(site.inputs), "an operand is missing")  # the operator computes both again
    require(axes == _axes(variance) == list(range(axes[0], x.rank)), "its means are not both over the last axes")
    require(square.operator == "Mul" or _single(square.input(1), x.rank) == 2, "its power is no square")
    require(x.dtype.name in ("float32", "float16", "bfloat16"), "the operator computes in float32")
    ones = np.ones([x.size(axis) for axis in axes], x.dtype)
    epsilon = _single(op.value(norm.epsilon), x.rank)
    return op.LayerNormalization(x, ones, np.zeros_like(ones), axis=axes[0] - x.rank, epsilon=epsilon)
