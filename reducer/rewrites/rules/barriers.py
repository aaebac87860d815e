"""Barriers, which change no value but end the builder's analysis, and caps on sizes that depend on the data."""

import math
from functools import partial

import numpy as np
from onnx import TensorProto

from reducer.rewrites import ANY_OPERATOR, EVERYTHING, EXACT, Guarantee, Rule, Site, Value, Writer, require, rule
from reducer.rewrites.constants import is_fixed

SETTING_SIZE = 64  # the builder takes no larger tensor for a shape
LIMITS = (100_000, 20_000, 4_000, 1_000)
# For these, a smaller operand at this position only makes the result smaller.
CAPPED = {"Range": 1, "ConstantOfShape": 0, "Expand": 1, "Tile": 1, "TopK": 1, "OneHot": 1, "Loop": 0}
BARRIER_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.INT32, TensorProto.INT64)


def barrier(op: Writer, value: Value) -> Value:
    """The largest of each one element."""
    if value.type == TensorProto.BOOL:
        return op.Greater(barrier(op, op.cast(value, TensorProto.FLOAT)), 0.5)
    require(value.type in BARRIER_TYPES, "TopK does not take this type")
    largest, _ = op.TopK(op.Reshape(value, [-1, 1]), [1], axis=1, outputs=2)
    return op.reshape(largest, op.constant(list(value.shape)) if is_fixed(value.dims) else op.Shape(value))


def _behind_barriers(op: Writer, site: Site, positions: list[int]) -> list[Value]:
    require(positions, "no operand needs a barrier")
    inputs = site.inputs
    for at in positions:
        inputs[at] = barrier(op, site.input(at))
    return op.copy(site, inputs)


def _is_setting(value: Value) -> bool:
    """A small input that decides a size, such as a speed, a switch or a few tokens, and is not given as a shape."""
    analysis = value.op.analysis
    if value.maker or value.name in analysis.index.initializers or value.name not in analysis.index.sizing:
        return False
    return value.name not in analysis.case.values and math.prod(value.shape) <= SETTING_SIZE


@rule(
    "input-barrier",
    "passes an input that decides a size through a TopK of one element, so that it is not taken for a shape",
    EXACT,
    ANY_OPERATOR,
    hints=("shape tensor", "symbolic"),
    passes_on=EVERYTHING,
)
def after_inputs(op: Writer, site: Site) -> list[Value]:
    settings = [at for at, operand in enumerate(site.inputs) if operand and _is_setting(operand)]
    return _behind_barriers(op, site, settings)


def _activations(site: Site) -> list[int]:
    return [at for at, name in enumerate(site.node.input) if name in site.op.analysis.flow.data]


@rule(
    "barrier",
    "puts a TopK of one element, which changes no value, in front of a node, so that the two are not fused",
    EXACT,
    ANY_OPERATOR,
    cost="one more pass over that tensor",
    last_resort=True,
    passes_on=EVERYTHING,
)
def on_first_activation(op: Writer, site: Site) -> list[Value]:
    return _behind_barriers(op, site, _activations(site)[:1])


@rule(
    "barrier-on-others",
    "puts a TopK of one element, which changes no value, in front of a node's other operands",
    EXACT,
    ANY_OPERATOR,
    cost="one more pass over those tensors",
    last_resort=True,
    passes_on=EVERYTHING,
)
def on_other_activations(op: Writer, site: Site) -> list[Value]:
    return _behind_barriers(op, site, _activations(site)[1:])


def _has_cap(size: Value) -> bool:
    """That of a Range is counted from its start."""
    bound = size.maker.optional(1) if size.maker and size.maker.operator == "Min" else None
    if bound and bound.maker and bound.maker.operator == "Add":
        return bound.maker.input(1).constant is not None
    return bound is not None and bound.constant is not None and bound.array.tolist() in LIMITS


def cap(limit: int, op: Writer, site: Site) -> list[Value]:
    at, analysis = CAPPED[site.operator], op.analysis
    size, inputs = site.input(at), site.inputs
    follows_data = size.name in analysis.flow.data and size.name not in analysis.index.static
    require(follows_data, "the size does not depend on the data")
    require(not _has_cap(size), "it has a cap")
    if site.operator == "Range":
        start, step = site.input(0), site.input(2).array.item()
        require(step > 0, "the range counts down")
        largest = np.finfo(size.dtype).max if size.is_float else np.iinfo(size.dtype).max
        require(limit * step < largest, "the cap does not fit the type")
        inputs[at] = op.Min(size, limit if (start.constant, step) == (0, 1) else start + limit * step)
    else:
        for item in () if size.known.items is None else size.known.items.flat:
            is_data = any(symbol.is_data for symbol in item.symbols)
            require(is_data or op.most(item) <= limit, "a size that does not depend on the data would be cut too")
        inputs[at] = op.Min(size, limit)
    return op.copy(site, inputs)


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
        passes_on=EVERYTHING,
    ): limit
    for limit in LIMITS
}
