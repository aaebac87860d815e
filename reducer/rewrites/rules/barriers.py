"""Barriers, which change no value but end the builder's analysis, and caps on sizes that depend on the data."""

import math
from functools import partial

from onnx import NodeProto, TensorProto

from reducer.rewrites.analysis import Analysis
from reducer.rewrites.flow import flow_of, size_operands
from reducer.rewrites.rule import ANY_OPERATOR, Guarantee, Rule, require
from reducer.rewrites.site import Site, Value
from reducer.rewrites.writer import Writer

SETTING_SIZE = 64  # the builder takes no larger tensor for a shape
LIMITS = (100_000, 20_000, 4_000, 1_000)
# For these, a smaller operand only makes the result smaller.
CAPPED = {"Range": 1, "ConstantOfShape": 0, "Expand": 1, "Tile": 1, "TopK": 1, "OneHot": 1, "Loop": 0}
BARRIER_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.INT32, TensorProto.INT64)


def barrier(op: Writer, value: Value) -> Value:
    """The largest of each one element."""
    if value.type == TensorProto.BOOL:
        return op.Greater(barrier(op, op.cast(value, TensorProto.FLOAT)), 0.5)
    require(value.type in BARRIER_TYPES, "TopK does not take this type")
    largest, _ = op.TopK(op.Reshape(value, [-1, 1]), [1], axis=1, outputs=2)
    fixed = value.dims is not None and None not in value.dims
    return op.Reshape(largest, list(value.shape) if fixed else op.Shape(value), allowzero=1 if op.opset >= 14 else None)


def _behind_barriers(op: Writer, site: Site, positions: list[int]) -> list[Value]:
    require(positions, "no operand needs a barrier")
    return op.copy(site, [barrier(op, one) if one and at in positions else one for at, one in enumerate(site.inputs)])


def _is_setting(value: Value) -> bool:
    """A small input that decides a size, such as a speed or a switch. The builder wants integers for that."""
    analysis = value.op.analysis
    if value.maker or value.name in analysis.initializers or value.name not in flow_of(analysis).sizing:
        return False
    return (value.is_float or value.type == TensorProto.BOOL) and math.prod(value.shape) <= SETTING_SIZE


def after_inputs(op: Writer, site: Site) -> list[Value]:
    return _behind_barriers(op, site, [at for at, one in enumerate(site.inputs) if one and _is_setting(one)])


def before_node(op: Writer, site: Site) -> list[Value]:
    require(site.node.input and site.input(0).is_float, "the first operand is no float")
    require(site.node.input[0] in flow_of(op.analysis).data, "the first operand is no activation")
    return _behind_barriers(op, site, [0])


def _capped_operand(analysis: Analysis, node: NodeProto) -> str:
    """The operand that a cap would limit; empty unless it is computed from the data's values."""
    at = CAPPED.get(node.op_type)
    if at is None or (at not in size_operands(node) and node.op_type != "Loop"):
        return ""
    flow = flow_of(analysis)
    return node.input[at] if node.input[at] in flow.data and node.input[at] not in flow.sizes else ""


def cap(limit: int, op: Writer, site: Site) -> list[Value]:
    require(_capped_operand(op.analysis, site.node), "the size does not depend on the data")
    require(site.operator != "Range" or site.input(2).array > 0, "the range may count down")
    at = CAPPED[site.operator]
    capped = site.input(at).maker
    require(not (capped and capped.operator == "Min" and "/cap-" in capped.key), "it has a cap")
    inputs = site.inputs
    inputs[at] = op.Min(site.input(at), limit)
    return op.copy(site, inputs)


AFTER_INPUTS = Rule(
    "input-barrier",
    "passes an input that decides a size through a TopK of one element, so that it is not taken for a shape",
    Guarantee.EXACT,
    (ANY_OPERATOR,),
    after_inputs,
    hints=("shape tensor", "symbolic"),
)
BEFORE_NODE = Rule(
    "barrier",
    "puts a TopK of one element, which changes no value, in front of a node, so that the two are not fused",
    Guarantee.EXACT,
    (ANY_OPERATOR,),
    before_node,
    cost="one more pass over that tensor",
    last_resort=True,
)
CAPS = {
    Rule(
        f"cap-{limit}",
        f"caps at {limit:,} a size that depends on the data",
        Guarantee.BOUNDED_SIZE,
        tuple(CAPPED),
        partial(cap, limit),
        advice="Clamp the size to the most that you need, with `torch.clamp(size, max=...)`.",
        cost=f"where the size would pass {limit:,}, the result is cut short",
        hints=("bound", "volume"),
    ): limit
    for limit in LIMITS
}
