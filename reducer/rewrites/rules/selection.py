"""Operators that pick positions, as comparisons with a range."""

from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from reducer.rewrites import EXACT, Site, Value, Writer, require, rule
from reducer.rewrites.rules.barriers import barrier
from reducer.rewrites.rules.sorting import LARGEST, LEAST
from reducer.rewrites.sizes.algebra import at_least

LARGEST_K = 3840  # of TensorRT's TopK
MOST_ROUNDS = 80
FEW = 128


class Wanted(NamedTuple):
    """Of a TopK."""

    x: Value
    axis: int
    largest: bool
    k: Value
    total: int  # the most that K can be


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
    wanted = op.Unsqueeze(op.from_front(indices, depth), [axis])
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
def top_k_in_rounds(op: Writer, site: Site) -> list[Value]:
    wanted = _wanted(op, site)
    best = _in_rounds(op, wanted)
    return best if wanted.k.constant is not None else _first(op, best, wanted)


@rule(
    "top-k-if-few",
    f"takes TopK with a constant K of {FEW} where K is no larger, and else in rounds",
    EXACT,
    "TopK",
    advice="Take `topk` with a constant K, and slice its result.",
    cost=f"for a K above {FEW}, one pass over the input for every {LARGEST_K} results that K could ask for",
    hints=("topk", "k exceeds"),
)
def top_k_if_few(op: Writer, site: Site) -> list[Value]:
    """TensorRT wants both branches to give one shape, so the few are padded."""
    wanted = x, axis, largest, k, total = _wanted(op, site)
    require(op.least(k.number) <= FEW < total // 2, "K is always large, or never much larger than a few")
    margins = [total - FEW if at == x.rank + axis else 0 for at in range(2 * x.rank)]

    def few() -> list[Value]:
        return [op.Pad(part, margins) for part in _best(op, x, FEW, axis, largest)]

    is_few = op.Less(op.Reshape(k, []), FEW + 1)
    best = op.If(is_few, then_branch=op.body(few), else_branch=op.body(lambda: _in_rounds(op, wanted)), outputs=2)
    return _first(op, best, wanted)


def _wanted(op: Writer, site: Site) -> Wanted:
    x = site.input(0)
    axis = site.attribute("axis") % x.rank
    k = site.optional(1) or op.constant([site.attribute("k")])
    require(k.constant is None or k.array.item() > LARGEST_K, "K is small and constant")
    require(site.attribute("sorted", 1), "the order of its results is left open")
    total = int(min(op.most(k.number), op.most(x.extent(axis)), LARGEST_K * MOST_ROUNDS + 1))
    require(k.constant is not None or op.holds(at_least(x.extent(axis), total)), "there may be too few elements")
    require(0 < total <= LARGEST_K * MOST_ROUNDS, "too many rounds")
    return Wanted(x, axis, site.attribute("largest", 1), k, total)


def _first(op: Writer, results: list[Value], wanted: Wanted) -> list[Value]:
    """Without a barrier, the builder takes the data from which K is computed for shape arithmetic."""
    follows_data = wanted.k.maker and any(symbol.is_data for symbol in wanted.k.number.symbols)
    k = barrier(op, wanted.k) if follows_data else wanted.k
    return [op.Slice(result, [0], k, [wanted.axis]) for result in results]


def _best(op: Writer, x: Value, count: int, axis: int, largest: bool) -> list[Value]:
    return list(op.TopK(x, [count], axis=axis, largest=None if largest else 0, outputs=2))


def _in_rounds(op: Writer, wanted: Wanted) -> list[Value]:
    """Each round takes the best that are left, and overwrites them with the worst value of the type."""
    x, axis, largest, _, total = wanted
    worst = op.constant((LARGEST if largest else LEAST).neutral(x), x.type)
    left = x
    rounds: list[list[Value]] = []
    for start in range(0, total, LARGEST_K):
        if rounds:
            left = op.ScatterElements(left, rounds[-1][1], op.Expand(worst, op.Shape(rounds[-1][1])), axis=axis)
        rounds.append(_best(op, left, min(LARGEST_K, total - start), axis, largest))
    values, indices = (op.Concat(*parts, axis=axis) for parts in zip(*rounds))
    if len(rounds) > 1:
        last = op.Slice(_worst_last(op, op.Equal(x, worst), axis), [0], [total], [axis])
        indices = op.Where(op.Equal(values, worst), last, indices)
    return [values, indices]


def _worst_last(op: Writer, is_worst: Value, axis: int) -> Value:
    """Positions, with those of the worst value moved to the end. A round can't tell these from overwritten ones."""
    positions = op.Expand(op.positions(is_worst, axis), op.Shape(is_worst))
    flags = op.cast(is_worst, TensorProto.INT32)
    so_far = op.cast(op.CumSum(flags, axis), TensorProto.INT64)
    others = op.size(is_worst, axis) - op.cast(op.ReduceSum(flags, [axis]), TensorProto.INT64)
    places = op.Where(is_worst, others + so_far - 1, positions - so_far)
    return op.ScatterElements(positions, places, positions, axis=axis)
