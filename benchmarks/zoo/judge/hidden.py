"""A quantized tensor that the result no longer has cannot be pinned. One level of it may be several of a later one."""

from collections.abc import Collection

import numpy as np
import onnx

from benchmarks.zoo.case import Feed
from benchmarks.zoo.judge.closeness import difference, tolerance_for
from benchmarks.zoo.judge.row import Row

MOST_MAGNIFIED = 0.01  # of a tensor's values; a near tie is rare, and a wrong formula is not


def hidden_before(original: onnx.ModelProto, name: str, pinned: Collection[str], want: Feed) -> list[str]:
    """The tensors of 8 bits between this one and the pinned ones that lead to it."""
    needed, found = {name}, []
    for node in reversed(original.graph.node):
        if made := needed.intersection(node.output):
            needed.update(source for source in node.input if source not in pinned)
            found += [x for x in made - {name} if x in want and want[x].dtype in (np.int8, np.uint8)]
    return found


def is_magnified_level(
    original: onnx.ModelProto, name: str, got: np.ndarray, want: Feed, pins: Feed, step: float
) -> bool:
    """Whether few values are over a `step` off, and by no more than one level of a hidden tensor explains.

    The others must agree as in any quantized tensor.
    """
    expected = want[name].astype(float)
    if got.shape != expected.shape:
        return False
    gap = np.abs(got - expected)
    is_far = gap > step
    others = np.where(is_far, want[name], got)
    if is_far.mean() > MOST_MAGNIFIED or difference(others, want[name], tolerance_for(want), step):
        return False
    reach = 0.0
    for hidden in hidden_before(original, name, pins, want):
        levels, limits = want[hidden], np.iinfo(want[hidden].dtype)
        row = Row([original], {name}, {x: value.dtype for x, value in (pins | {hidden: levels}).items()})
        for change in (-1, 1):
            moved = np.clip(levels.astype(int) + change, limits.min, limits.max).astype(levels.dtype)
            reach = max(reach, np.abs(row.run(want | pins | {hidden: moved})[name] - expected).max())
    return bool(step < gap.max() <= step + reach)
