"""The values of Constant nodes and of cheap constant expressions."""

import math
from collections.abc import Callable

import numpy as np
from onnx import NodeProto, ValueInfoProto, helper

from oracles.sample import Array
from reducer.graph import infer

Dims = tuple[int | None, ...]

# An expression is cheap if it has only these operators, on small operands.
CHEAP = frozenset({
    "Abs", "Add", "And", "Cast", "Ceil", "Concat", "ConstantOfShape", "Div", "Equal", "Expand", "Floor", "Gather",
    "Greater", "Identity", "Less", "Max", "Min", "Mul", "Neg", "Not", "Or", "Range", "Reciprocal", "ReduceProd",
    "Reshape", "Slice", "Sqrt", "Squeeze", "Sub", "Transpose", "Unsqueeze", "Where",
})  # fmt: skip
GROWING = ("ConstantOfShape", "Expand", "Range")
CHEAP_ELEMENTS = 1 << 16


def compute(
    node: NodeProto, opset: int, value_of: Callable[[str], Array | None], dims_of: Callable[[str], Dims | None]
) -> Array | None:
    """The node's one output, if it follows cheaply from constants."""
    if node.domain not in ("", "ai.onnx") or node.op_type not in CHEAP:
        return None
    if node.op_type in GROWING and _elements(dims_of(node.output[0]), unknown=math.inf) > CHEAP_ELEMENTS:
        return None
    operands = {}
    for name in filter(None, node.input):
        value = value_of(name) if _elements(dims_of(name), unknown=0) <= CHEAP_ELEMENTS else None
        if value is None:
            return None
        operands[name] = value
    from onnx.reference import ReferenceEvaluator  # slow to import

    inputs, outputs = [[ValueInfoProto(name=name) for name in names] for names in (operands, node.output)]
    try:
        evaluator = ReferenceEvaluator(helper.make_graph([node], "constant", inputs, outputs), opsets={"": opset})
        with np.errstate(all="ignore"):
            return np.asarray(evaluator.run(None, operands)[0])  # type: ignore[index]
    except (*infer.REJECTIONS, TypeError, ArithmeticError):  # the operands are wrong, or the evaluator lacks their type
        return None


def is_fixed(dims: Dims | None) -> bool:
    return dims is not None and None not in dims


def _elements(dims: Dims | None, unknown: float) -> float:
    return unknown if dims is None or None in dims else math.prod(dim or 0 for dim in dims)
