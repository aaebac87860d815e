"""Tell how far outputs are from those that were expected."""

import math
from typing import Any, NamedTuple

import numpy as np

from oracles.comparison import Comparison, Difference, Tolerance
from oracles.sample import Array, Arrays
from oracles.worker.measure import LARGEST_HALF, MASKED, judge_tensor, typical_size

SHOWN = 6  # elements
LEAST_MASK, MASK_GAP = 9, 4  # in powers of two: how large a mask is, and how far above the other values


def is_finite(array: Array) -> bool:
    return array.dtype.kind != "f" or bool(np.isfinite(array).all())


def measure(expected: Arrays, found: Arrays, tolerance: Tolerance) -> Comparison:
    """For the outputs of an engine. One that is missing has the wrong shape."""
    nothing = np.zeros(0)
    differences = (_difference(name, array, found.get(name, nothing), tolerance) for name, array in expected.items())
    return Comparison(tuple(differences), reference_finite=all(map(is_finite, expected.values())))


def _difference(name: str, expected: Array, found: Array, tolerance: Tolerance) -> Difference:
    scale = max(1, typical_size(expected)) if tolerance.scales else 1
    kind, errors, times = judge_tensor(expected, found, tolerance.rtol, tolerance.atol, scale)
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


class Gap(NamedTuple):
    """Between a tensor and what a rewrite makes of it."""

    share: float = 0.0  # the largest error, over the magnitude; infinite for another shape, type or integer
    wrong: float = 0.0  # the share of the values that are further off than rounding explains

    @property
    def is_rounding(self) -> bool:
        return not self.wrong


def gap_between(expected: Any, found: Any, rounding: Tolerance | None, leeway: Any = 0) -> Gap:
    """Without `rounding`, every value must be the same.

    With it, a float may be off by `rtol` of itself, `atol` of the tensor's magnitude, and its own `leeway`.
    """
    if isinstance(expected, list):  # a sequence
        if not isinstance(found, list) or len(found) != len(expected):
            return Gap(math.inf, 1)
        gaps = (gap_between(a, b, rounding) for a, b in zip(expected, found))
        return max(gaps, key=lambda gap: (gap.wrong, gap.share), default=Gap())
    expected, found = np.asarray(expected), np.asarray(found)
    is_float = "float" in expected.dtype.name
    if expected.shape != found.shape or (is_float and found.dtype != expected.dtype):
        return Gap(math.inf, 1)
    unequal = np.flatnonzero(expected != found)  # after a quantizer these are few, and only they are judged
    want, got = expected.ravel()[unequal], found.ravel()[unequal]
    counts = (want == want) | (got == got)  # NaN is the same as NaN
    if not counts.any():
        return Gap()
    magnitude = _magnitude(expected) if is_float else 0
    rtol, atol = (rounding.rtol, rounding.atol) if rounding and is_float else (0, 0)
    leeway = np.ravel(leeway)[unequal] if np.ndim(leeway) else leeway
    _, errors, times = judge_tensor(want, got, rtol, 1, atol * magnitude + leeway, strict=True)
    wrong = float(((times > 1) | np.isnan(errors) if rounding else counts).sum() / expected.size)
    if not is_float or np.isnan(errors).any() or not errors.any():
        return Gap(math.inf if wrong else 0, wrong)
    with np.errstate(all="ignore"):
        shares = errors / np.maximum(magnitude, np.abs(want.astype(np.float64)))
    return Gap(float(shares[errors > 0].max()), wrong)


def _magnitude(array: Array) -> float:
    """The largest size among the values that are no mask's. Those are large, of one sign, and far above the others."""
    if (largest := max(float(array.max()), -float(array.min()))) < 2.0**LEAST_MASK:  # which NaN is not
        return largest
    values = array.astype(np.float64).ravel()
    values = values[np.isfinite(values)]
    sizes = np.abs(values)
    octaves = np.unique(np.frexp(sizes[sizes > 0])[1]).tolist()
    is_flat = len(octaves) <= 2 and not sizes.all() and len(np.unique(sizes)) <= 3  # it may be a mask on zeros
    for lower, octave in zip([-math.inf if is_flat else math.inf, *octaves], octaves):
        if octave > LEAST_MASK and octave - lower > MASK_GAP:
            is_above = sizes >= 2.0 ** (octave - 1)
            if np.ptp(np.sign(values[is_above])) == 0:
                return float(sizes[~is_above].max(initial=0))
    return float(sizes.max(initial=0))
