"""Sorting integers and reducing runs of rows, with work that grows little faster than their number.

TensorRT has no sort, and its TopK keeps no order among equals. Neither function needs a Loop.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from reducer.rewrites import Value, Writer
from reducer.rewrites.rules.room import MOST_ELEMENTS, require_room
from reducer.rewrites.sizes.terms import term

INT32, INT64 = TensorProto.INT32, TensorProto.INT64
RADIX = 16
BLOCK = 8  # rows that one level of the tree reduces to one


class Reduction(NamedTuple):
    pair: str  # the operator for two values
    along: str  # and the one for an axis

    def neutral(self, like: Value) -> float:
        low, high = (-np.inf, np.inf) if like.is_float else (np.iinfo(like.dtype).min, np.iinfo(like.dtype).max)
        return {"Add": 0, "Mul": 1, "Max": low, "Min": high}[self.pair]


SUM, PRODUCT = Reduction("Add", "ReduceSum"), Reduction("Mul", "ReduceProd")
LARGEST, LEAST = Reduction("Max", "ReduceMax"), Reduction("Min", "ReduceMin")


def _digits_of(most: float, base: int) -> int:
    count = 1
    while base**count <= most:
        count += 1
    return count


def _digits(op: Writer, keys: Value, most: float) -> Iterator[Value]:
    """The lowest first. Those of a negative key are negative, which keeps the order."""
    for _ in range(_digits_of(most, RADIX)):
        rest = keys / RADIX
        yield op.cast(keys - rest * RADIX, INT32)
        keys = rest


def sorted_order(op: Writer, columns: Sequence[Value], most: float, is_signed: bool) -> Value:
    """The positions of the items, by their first key, then by their second, and so on. Equals keep their order.

    Each column is a vector of keys, none of them further than `most` from zero. This is a radix sort.
    """
    lowest = 1 - RADIX if is_signed else 0
    buckets = np.arange(lowest, RADIX, dtype=np.int32)[:, None]
    require_room(op, [term(len(buckets)), columns[0].extent(0)])
    order = positions = op.positions(columns[0], 0)
    count = op.size(columns[0], 0)
    for column in reversed(columns):
        for digits in _digits(op, column, most):
            digits = op.Gather(digits, order)
            marks = op.Reshape(op.cast(op.Equal(digits, buckets), INT32), [-1])
            own_marks = op.cast(digits - lowest, INT64) * count + positions
            places = op.Gather(op.CumSum(marks, 0), own_marks) - 1
            order = op.ScatterElements(order, places, order)
    return order


def starts_run(op: Writer, rows: Value) -> Value:
    """For each row of a matrix, whether it is the first or differs from the one before."""
    positions = op.Reshape(op.positions(rows, 0), [-1])
    differences = op.cast(op.Not(op.Equal(rows, op.Gather(rows, positions - 1))), INT32)
    return op.Or(op.Equal(positions, 0), op.Greater(op.ReduceSum(differences, [1], keepdims=0), 0))


def reduce_runs(op: Writer, rows: Value, starts: Value, ends: Value, reduction: Reduction) -> Value:
    """For each start, the reduction of a matrix's rows from there to its end. Runs may overlap or be empty.

    A run is its loose rows at both ends, and the whole blocks between them. Those are a run in the matrix of the
    blocks' own reductions, and so on. No row outside a run reaches its result.
    """
    steps, neutral, width = np.arange(BLOCK - 1), reduction.neutral(rows), op.size(rows, 1)
    require_room(op, [starts.extent(0), term(2 * len(steps)), rows.extent(1)])
    starts, ends = op.Unsqueeze(starts, [1]), op.Unsqueeze(ends, [1])
    total = None
    for _ in range(_digits_of(min(op.most(rows.extent(0)), MOST_ELEMENTS), BLOCK)):
        count = op.size(rows, 0)
        blocks = op.folded(count / BLOCK + 1)
        rows = op.Pad(rows, op.sizes(0, 0, op.folded(blocks * BLOCK - count), 0), neutral)
        first_block = (starts + (BLOCK - 1)) / BLOCK
        end_block = op.Max(ends / BLOCK, first_block)
        front, back = starts + steps, end_block * BLOCK + steps
        front = op.Where(op.Less(front, op.Min(first_block * BLOCK, ends)), front, count)
        back = op.Where(op.Less(back, ends), back, count)
        loose = op.call(reduction.along, op.Gather(rows, op.Concat(front, back, axis=1)), [1], keepdims=0)
        total = loose if total is None else op.call(reduction.pair, total, loose)
        rows = op.call(reduction.along, op.reshape(rows, op.sizes(blocks, BLOCK, width)), [1], keepdims=0)
        starts, ends = first_block, end_block
    assert total is not None
    return total
