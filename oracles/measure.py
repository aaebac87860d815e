"""Measure how far outputs are from those that were expected."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oracles.comparison import Comparison, Difference, Tolerance
from oracles.sample import LARGEST_HALF, Arrays

SHOWN = 6  # elements
MASKED = -1e9  # from here down a value stands for minus infinity, as in an attention mask
MOST_TIMES = 1e30  # stands for an error where the tolerance is 0


def measure(expected: Arrays, found: Arrays, tolerance: Tolerance) -> Comparison:
    """An output that is missing has the wrong shape."""
    nothing = np.zeros(0)
    differences = (_difference(name, one, found.get(name, nothing), tolerance) for name, one in expected.items())
    return Comparison(tuple(differences), reference_finite=all(map(is_finite, expected.values())))


def is_finite(array: NDArray[Any]) -> bool:
    return array.dtype.kind != "f" or bool(np.isfinite(array).all())


def _difference(name: str, expected: NDArray[Any], found: NDArray[Any], tolerance: Tolerance) -> Difference:
    if expected.shape != found.shape and not (expected.ndim == 0 and found.shape == (1,)):  # as engines give scalars
        return Difference(name, "shape", expected.shape, found.shape, wrong=expected.size)
    if expected.dtype.kind == "U":
        expected, found = np.zeros(expected.shape), (expected != found)
    want, got = expected.astype(np.float64).ravel(), found.astype(np.float64).ravel()
    counts = np.isfinite(want) & ~((want <= MASKED) & (got <= -LARGEST_HALF / 2))
    lost = counts & ~np.isfinite(got)
    with np.errstate(all="ignore"):
        error = np.where(counts & ~lost, np.abs(got - want), 0)
        times = np.where(error > 0, error / (tolerance.atol + tolerance.rtol * np.abs(want)), 0).clip(max=MOST_TIMES)
    if not error.any() and not lost.any():
        return Difference(name, "", expected.shape, found.shape)
    wrong, worst = int(lost.sum() + (times > 1).sum()), int(lost.argmax() if lost.any() else times.argmax())
    magnitude = np.abs(want[counts]).max()
    return Difference(
        name,
        "non-finite" if lost.any() else "values" if wrong else "",
        expected.shape,
        found.shape,
        times=float(times.max()),
        largest=float(error.max()),
        share=float(error.max() / max(magnitude, error.max(), np.finfo(np.float64).tiny)),
        wrong=wrong,
        index=tuple(map(int, np.unravel_index(worst, expected.shape))),
        expected=tuple(want[worst : worst + SHOWN].tolist()),
        found=tuple(got[worst : worst + SHOWN].tolist()),
        overflow=bool((lost & np.isinf(got) & (np.abs(want) > LARGEST_HALF)).any()),
    )
