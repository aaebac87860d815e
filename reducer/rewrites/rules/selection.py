"""Operators that pick positions, as comparisons with a range."""

import numpy as np
from onnx import TensorProto

from reducer.rewrites import EXACT, Site, Value, Writer, require, rule
from reducer.rewrites.sizes.algebra import at_least

LARGEST_K = 3840  # of TensorRT's TopK
MOST_ROUNDS = 80


@rule("hardmax", "writes Hardmax as a comparison with ArgMax", EXACT, "Hardmax")
def hardmax(op: Writer, site: Site) -> Value:
    x = site.input(0)
    axis = site.attribute("axis") % x.rank
    flattens = op.opset < 13 and axis != x.rank - 1
    rows, axis = (op.Flatten(x, axis=axis), 1) if flattens else (x, axis)
    filled = rows
    if not op.holds(at_least(rows.extent(axis), 1)):  # ArgMax fails on no elements
        filled = op.Pad(rows, [int(at == rows.rank + axis) for at in range(2 * rows.rank)], -np.inf)
    marks = op.cast(op.Equal(op.ArgMax(filled, axis=axis), op.positions(rows, axis)), x.type)
    return op.reshape(marks, op.Shape(x)) if flattens else marks


@rule(
    "one-hot",
    "writes OneHot as a comparison with a range",
    EXACT,
    "OneHot",
    advice="Write `indices.unsqueeze(-1) == torch.arange(depth)` in place of `one_hot`.",
    hints=("onehot",),
)
def one_hot(op: Writer, site: Site) -> Value:
    indices, values = op.cast(site.input(0), TensorProto.INT64), site.input(2)
    depth = op.cast(site.input(1), TensorProto.INT64)
    depth = op.Squeeze(depth, [0]) if depth.rank else depth
    axis = site.attribute("axis")
    following = -1 - axis if axis < 0 else indices.rank - axis
    classes = op.Reshape(op.Range(0, depth, 1), [-1] + [1] * following)
    wanted = op.Unsqueeze(op.Where(op.Less(indices, 0), indices + depth, indices), [axis])
    return op.select(op.Equal(wanted, classes), op.Gather(values, 1), op.Gather(values, 0))


@rule(
    "top-k-in-rounds",
    f"takes TopK in rounds, each with a constant K of at most {LARGEST_K}",
    EXACT,
    "TopK",
    advice=f"`sort` exports as TopK of everything. If the best {LARGEST_K} are enough, use `topk` with a constant K.",
    cost=f"one pass over the input for every {LARGEST_K} results",
    hints=("topk", "k exceeds"),
)
def top_k_in_rounds(op: Writer, site: Site) -> list[Value | None]:
    """Each round takes the best that are left, and overwrites them with the worst value of the type."""
    x = site.input(0)
    axis, largest = site.attribute("axis") % x.rank, site.attribute("largest", 1)
    k = site.optional(1) or op.constant([site.attribute("k")])
    require(k.constant is None or k.array.item() > LARGEST_K, "K is small and constant")
    require(site.attribute("sorted", 1), "the order of its results is left open")
    total = int(min(op.most(k.number), op.most(x.extent(axis)), LARGEST_K * MOST_ROUNDS + 1))
    require(k.constant is not None or op.holds(at_least(x.extent(axis), total)), "there may be too few elements")
    require(0 < total <= LARGEST_K * MOST_ROUNDS, "too many rounds")
    low, high = (-np.inf, np.inf) if x.is_float else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    worst = op.constant(low if largest else high, x.type)
    left = x
    rounds: list[list[Value]] = []
    for start in range(0, total, LARGEST_K):
        if rounds:
            left = op.ScatterElements(left, rounds[-1][1], op.Expand(worst, op.Shape(rounds[-1][1])), axis=axis)
        count = min(LARGEST_K, total - start)
        rounds.append(op.TopK(left, [count], axis=axis, largest=None if largest else 0, outputs=2))
    values, indices = (op.Concat(*parts, axis=axis) for parts in zip(*rounds))
    if len(rounds) > 1:
        last = op.Slice(_worst_last(op, op.Equal(x, worst), axis), [0], [total], [axis])
        indices = op.Where(op.Equal(values, worst), last, indices)
    if k.constant is None:
        return [op.Slice(values, [0], k, [axis]), op.Slice(indices, [0], k, [axis])]
    return [values, indices]


def _worst_last(op: Writer, is_worst: Value, axis: int) -> Value:
    """Positions, with those of the worst value moved to the end. A round can't tell these from overwritten ones."""
    positions = op.Expand(op.positions(is_worst, axis), op.Shape(is_worst))
    flags = op.cast(is_worst, TensorProto.INT32)
    so_far = op.cast(op.CumSum(flags, axis), TensorProto.INT64)
    others = op.size(is_worst, axis) - op.cast(op.ReduceSum(flags, [axis]), TensorProto.INT64)
    places = op.Where(is_worst, others + so_far - 1, positions - so_far)
    return op.ScatterElements(positions, places, positions, axis=axis)
