"""The elements of the small tensors from which models compute sizes and conditions."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from onnx import numpy_helper

from oracles.sample import Array
from reducer.rewrites.sizes import algebra
from reducer.rewrites.sizes.algebra import all_of, any_of, at_least, equal, less, maximum, minimum, where
from reducer.rewrites.sizes.known import MOST_FLOATS, MOST_ITEMS, Known, NotKnown, Operands, from_front, items_of
from reducer.rewrites.sizes.moving import slices
from reducer.rewrites.sizes.terms import Term, applied, term

# On exact numbers. The result is then fitted to its type.
ELEMENTWISE: dict[str, Callable[..., Term]] = {
    "Abs": lambda a: maximum(a, -a),
    "Add": lambda a, b: a + b,
    "And": lambda a, b: all_of([a, b]),
    "Ceil": algebra.ceil,
    "Equal": equal,
    "Floor": algebra.floor,
    "Greater": lambda a, b: less(b, a),
    "GreaterOrEqual": at_least,
    "Less": less,
    "LessOrEqual": lambda a, b: at_least(b, a),
    "Max": lambda *operands: reduce(maximum, operands),
    "Min": lambda *operands: reduce(minimum, operands),
    "Mul": lambda a, b: a * b,
    "Neg": lambda a: -a,
    "Not": lambda a: 1 - a,
    "Or": lambda a, b: any_of([a, b]),
    "Reciprocal": lambda a: algebra.quotient(term(1), a),
    "Relu": lambda a: maximum(a, 0),
    "Round": lambda a: a if a.is_whole else applied("round", a),
    "Sqrt": lambda a: applied("root", a, is_whole=False),
    "Sub": lambda a, b: a - b,
    "Where": where,
    "Xor": lambda a, b: 1 - equal(a, b),
}
TOTALS = {"ReduceProd": "Mul", "ReduceSum": "Add", "ReduceMax": "Max", "ReduceMin": "Min"}
RESHAPING = ("Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten")
LARGEST = 1e30  # a float with no such bound may not be finite, and then compares otherwise


def elements(node: Operands, result: Known) -> Array:
    """Of the node's first output. Raises NotKnown."""
    if result.dims is None or None in result.dims or result.dtype.kind not in "biuf":
        raise NotKnown
    dims = [size or 0 for size in result.dims]
    if math.prod(dims) > MOST_ITEMS:
        raise NotKnown
    try:
        found = _moved(node, dims)
        if found is None:
            if math.prod(dims) > MOST_FLOATS and _reads_data(node):
                raise NotKnown
            found = [_fitted(item, result.dtype) for item in np.ravel(_computed(node, result))]
        return items_of(np.ravel(found), dims)
    except (ValueError, IndexError):  # numpy finds the operands wrong, as the runtime would
        raise NotKnown from None


def _reads_data(node: Operands) -> bool:
    items = (item for known in node.inputs if known and known.items is not None for item in known.items.flat)
    return any(symbol.is_data for item in items for symbol in item.symbols)


def _moved(node: Operands, dims: list[int]) -> Any:
    """None unless the operator only passes numbers on."""
    operator = node.node.op_type
    if operator in RESHAPING:
        return node.array()
    if operator == "Shape":
        return np.array(node.shape()[node.attribute("start") : node.attribute("end")], object)
    if operator == "Size":
        return algebra.product(node.shape())
    if operator == "Concat":
        return np.concatenate([node.array(at) for at in range(len(node.inputs))], node.axis())
    if operator == "Gather":
        return node.array().take(node.numbers(1), node.axis())
    if operator == "Transpose":
        return node.array().transpose(node.attribute("perm"))
    if operator == "Expand":
        return np.broadcast_to(node.array(), dims)
    if operator == "Slice":
        return _sliced(node, dims)
    return None


def _sliced(node: Operands, dims: list[int]) -> Array:
    array = node.array()
    for axis, (start, _, step) in slices(node).items():
        if start.constant is None:
            raise NotKnown
        size = array.shape[axis]
        first = int(min(max(start.constant + size * (start.constant < 0), 0), size - (step < 0)))
        array = array.take([first + step * at for at in range(dims[axis])], axis)
    return array


def _computed(node: Operands, result: Known) -> Any:
    operator, is_float = node.node.op_type, result.dtype.kind == "f"
    if operator == "ConstantOfShape":
        value = node.attribute("value")
        number = 0 if value is None else numpy_helper.to_array(value).item()
        if not math.isfinite(number):
            raise NotKnown
        return [term(number)] * math.prod(size or 0 for size in result.dims or ())
    if operator == "Range" and not is_float:
        return [node.item(0) + node.item(2) * at for at in range((result.dims or (0,))[0] or 0)]
    if operator in TOTALS and not is_float:
        return _totals(node)
    if operator == "Clip" and node.version >= 11:
        raised = [maximum(item, node.item(1)) if node.has(1) else item for item in node.items(0)]
        return [minimum(item, node.item(2)) if node.has(2) else item for item in raised]
    function = _of_each_element(node, result)
    operands = [node.array(at) for at in range(1 if operator == "CastLike" else len(node.inputs))]
    return [function(*items) for items in zip(*(array.flat for array in np.broadcast_arrays(*operands)))]


def _totals(node: Operands) -> Any:
    array = node.array()
    axes = from_front(node.numbers(1, "axes"), array.ndim)
    if not axes and node.attribute("noop_with_empty_axes"):
        return array
    combine = np.frompyfunc(ELEMENTWISE[TOTALS[node.node.op_type]], 2, 1)
    for axis in axes or range(array.ndim):
        array = combine.reduce(array, axis, keepdims=True)
    return array


def _of_each_element(node: Operands, result: Known) -> Callable[..., Term]:
    operator, kind = node.node.op_type, result.dtype.kind
    if operator in ("Cast", "CastLike"):
        return {"b": lambda a: 1 - equal(a, 0), "f": term}.get(kind, algebra.truncated)
    if operator == "Div":
        return algebra.quotient if kind == "f" else algebra.divided
    if operator == "Mod" and kind != "f":
        return (lambda a, b: a - algebra.divided(a, b) * b) if node.attribute("fmod") else algebra.remainder
    if operator == "Pow" and kind == "f" and node.item(1).constant in (0.5, 2):
        return lambda a, b: a * a if b.constant == 2 else ELEMENTWISE["Sqrt"](a)
    if operator not in ELEMENTWISE:
        raise NotKnown
    return ELEMENTWISE[operator]


def _fitted(item: Term, dtype: np.dtype) -> Term:
    """An integer that has no bound is taken not to overflow an int64."""
    if dtype.kind == "b":
        return item
    if dtype.kind == "f":
        item = algebra.rounded_to(dtype, item)
        if max(map(abs, item.rough)) > LARGEST:
            raise NotKnown
        return item
    limits = np.iinfo(dtype)
    ends = [end for end in item.rough if dtype != np.int64 or math.isfinite(end)]
    if not all(limits.min <= end <= limits.max for end in ends):
        raise NotKnown
    return item
