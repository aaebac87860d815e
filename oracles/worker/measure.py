"""The one measure of whether two tensors agree. repro.py holds a copy of it."""

from typing import Any, Dict, Tuple

import numpy

LARGEST_HALF = 65504.0
MASKED = -1e9  # from here down a value stands for minus infinity, as in an attention mask
PERHAPS_MASKED = -5e3  # many a mask is -1e4
MOST_TIMES = 1e30  # stands for an error where the tolerance is 0


def tensors_among(outputs: Any) -> Dict[str, Any]:
    """Sequences and maps are left out, and strings get a type that numpy can save."""
    arrays = {name: array for name, array in outputs.items() if isinstance(array, numpy.ndarray)}
    return {name: array.astype(str) if array.dtype == object else array for name, array in arrays.items()}


def typical_size(array: Any) -> float:
    """The median magnitude of floats, less zeros and masks. 0 if there is none."""
    if array.dtype.kind != "f":
        return 0
    sizes = numpy.abs(array[numpy.isfinite(array) & (array != 0) & (array > PERHAPS_MASKED)])
    middle = (sizes.size - 1) // 2
    return float(numpy.partition(sizes, middle)[middle]) if sizes.size else 0


def judge_tensor(
    expected: Any, found: Any, rtol: float, atol: float, scale: Any = 1, strict: bool = False
) -> Tuple[str, Any, Any]:
    """A value is right while |found - expected| <= atol * scale + rtol * |expected|.

    Returns what is wrong ("shape", "non-finite", "values" or ""), each value's error, and that error in times what is
    allowed. A value that should be finite and is not has an error of NaN. Where NaN is expected, anything is right.
    Unless `strict`, what engines do is right too: a scalar as a vector, a mask clamped, anything for an infinity.
    And an integer must then be equal, unless `atol` is 1 or more.
    """
    if expected.shape != found.shape and (strict or expected.ndim or found.shape != (1,)):
        return "shape", None, None
    expected, found = expected.ravel(), found.ravel()
    unequal = expected != found
    if expected.dtype.kind in "OSU":
        expected, found = numpy.zeros(expected.shape), unequal
    want, got = expected.astype(numpy.float64), found.astype(numpy.float64)
    counts = unequal & ~numpy.isnan(want)
    if not strict:
        counts &= numpy.isfinite(want) & ~((want <= MASKED) & (got <= -LARGEST_HALF / 2))
    with numpy.errstate(all="ignore"):
        errors = numpy.where(counts, numpy.abs(got - want), 0)
        errors[~numpy.isfinite(errors)] = numpy.nan
        errors[counts & (errors == 0)] = 1  # integers too large for a float to tell apart
        allowed = atol * scale + rtol * numpy.abs(want)
        if not strict and expected.dtype.kind in "iub":
            allowed = allowed.clip(max=max(atol, 0.5))
        times = numpy.where(errors > 0, errors / allowed, 0).clip(max=MOST_TIMES)
    problem = "non-finite" if numpy.isnan(errors).any() else "values" if (times > 1).any() else ""
    return problem, errors, times
