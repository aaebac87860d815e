"""When two tensors count as the same."""

from dataclasses import dataclass

import numpy as np

from benchmarks.zoo.case import Feed


@dataclass(frozen=True)
class Tolerance:
    of_value: float
    of_magnitude: float


SINGLE, HALF = Tolerance(1e-3, 2e-4), Tolerance(1e-2, 1e-2)
LEAST_MAGNITUDE = 1e-3  # a tensor that should be zero holds only rounding errors
MASK_FROM, MASK_GAP = 1e3, 20
MOST_STEPPED = 1 / 3  # ties can move a quarter of the values, but rounding down moves half


def tolerance_for(tensors: Feed) -> Tolerance:
    return HALF if any(value.dtype == np.float16 for value in tensors.values()) else SINGLE


def magnitude(tensor: np.ndarray) -> float:
    """The largest value, apart from those of a mask: huge ones that stand far above all others."""
    sizes = np.abs(tensor[np.isfinite(tensor)].astype(float))
    ordinary = sizes[sizes < MASK_FROM].max(initial=LEAST_MAGNITUDE)
    has_gap = sizes[sizes >= MASK_FROM].min(initial=np.inf) > MASK_GAP * ordinary
    return ordinary if has_gap else sizes.max()


def difference(got: np.ndarray, want: np.ndarray, tolerance: Tolerance, step: float = 0) -> str | None:
    """In words, or None. A minority of the values may be off by one `step` of a quantizer."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    if np.array_equal(got, want):
        return None
    if want.dtype.kind == "f":
        slack = tolerance.of_magnitude * magnitude(want)
        got, want = got.astype(float), want.astype(float)
        off = ~np.isclose(got, want, tolerance.of_value, slack, equal_nan=True)
    else:
        slack, off = 0, got != want
    if not off.any():
        return None
    worst = np.abs(got[off].astype(float) - want[off].astype(float)).max()
    if step and worst <= step + slack and off.sum() <= max(1, MOST_STEPPED * off.size):
        return None
    return f"differs in {off.sum()} of {off.size} values, by up to {worst:.3g}"
