"""Tell how far outputs are from those that were expected."""

import math
from typing import Any

import ml_dtypes
import numpy as np

from oracles.comparison import Comparison, Difference, Tolerance
from oracles.sample import Array, Arrays
from oracles.worker.measure import LARGEST_HALF, MASKED, judge_tensor

SHOWN = 6  # elements


def is_finite(array: Array) -> bool:
    return array.dtype.kind != "f" or bool(np.isfinite(array).all())


def measure(expected: Arrays, found: Arrays, tolerance: Tolerance) -> Comparison:
    """For the outputs of an engine. One that is missing has the wrong shape."""
    nothing = np.zeros(0)
    differences = (_difference(name, array, found.get(name, nothing), tolerance) for name, array in expected.items())
    return Comparison(tuple(differences), reference_finite=all(map(is_finite, expected.values())))


def _difference(name: str, expected: Array, found: Array, tolerance: Tolerance) -> Difference:
    kind, errors, times = judge_tensor(expected, found, tolerance.rtol, tolerance.atol)
    if kind == "shape":
        return Difference(name, kind, expected.shape, found.shape, wrong=expected.size)
    if not errors.any():
        return Difference(name, "", expected.shape, found.shape)
    is_text = expected.dtype.kind == "U"
    want = np.zeros(errors.size) if is_text else expected.astype(np.float64).ravel()
    got = errors if is_text else found.astype(np.float64).ravel()
    lost = np.isnan(errors)
    worst = int(lost.argmax() if lost.any() else times.argmax())
    largest = float(errors[~lost].max(initial=0))
    magnitude = np.abs(want[np.isfinite(want) & (want > MASKED)]).max(initial=0)
    return Difference(
        name,
        kind,
        expected.shape,
        found.shape,
        times=float(times.max()),
        largest=largest,
        share=float(largest / max(magnitude, largest, np.finfo(np.float64).tiny)),
        wrong=int(lost.sum() + (times > 1).sum()),
        index=tuple(map(int, np.unravel_index(worst, expected.shape))),
        expected=tuple(want[worst : worst + SHOWN].tolist()),
        found=tuple(got[worst : worst + SHOWN].tolist()),
        overflow=bool((lost & np.isinf(got) & (np.abs(want) > LARGEST_HALF)).any()),
    )


def share_of_magnitude(expected: Any, found: Any) -> float:
    """For a rewrite: the largest error, on the scale of the tensor's magnitude.

    It is infinite where the two differ in anything but finite floats: in an integer, a type, a shape or a length.
    """
    if isinstance(expected, list):  # a sequence
        is_as_long = isinstance(found, list) and len(found) == len(expected)
        return max(map(share_of_magnitude, expected, found), default=0.0) if is_as_long else math.inf
    expected, found = np.asarray(expected), np.asarray(found)
    is_float = "float" in expected.dtype.name
    if is_float and found.dtype != expected.dtype:
        return math.inf
    if np.array_equal(expected, found):
        return 0.0
    if not is_float:
        return math.inf
    sizes = np.abs(expected.astype(np.float64)).ravel()
    # A mask's huge values would hide every error beside them, so each is a scale for itself alone.
    magnitude = sizes[sizes < float(ml_dtypes.finfo(expected.dtype).max) / 4].max(initial=0)
    kind, _, shares = judge_tensor(expected, found, 0, 1, scale=np.maximum(magnitude, sizes), strict=True)
    return math.inf if kind in ("shape", "non-finite") else float(shares.max(initial=0))
