"""Fourier transforms of a fixed length, as products with a matrix."""

from collections.abc import Callable

import numpy as np

from oracles.sample import Array
from reducer.rewrites import ROUNDING, Site, Value, Writer, require, rule

LONGEST = 4096
SQUARE = "the matrix and the work grow with the square of the length"


def _matrix(length: int, samples: int, parts: int, inverse: bool, onesided: bool) -> Array:
    """[samples, parts, results, their parts]. Samples beyond the length are ignored."""
    require(0 < length <= LONGEST and samples <= LONGEST, f"the transform is longer than {LONGEST}")
    backward = np.fft.irfft if onesided else np.fft.ifft
    transform: Callable[[Array, int], Array] = backward if inverse else np.fft.fft
    responses = np.stack([transform(np.eye(samples) * unit, length) for unit in (1, 1j)[:parts]], axis=1)
    if inverse and onesided:
        return responses[..., None]
    responses = responses[..., : length // 2 + 1] if onesided else responses
    return np.stack([responses.real, responses.imag], axis=-1)


def _transform(op: Writer, x: Value, matrix: Array) -> Value:
    """Over the last two axes."""
    kept = [0] * (x.rank - 2)
    samples, parts, *results = matrix.shape
    flat = op.constant(matrix.reshape(samples * parts, -1), x.type)
    rows = op.Reshape(x, [*kept, samples * parts]) if kept else op.Reshape(x, [1, -1])
    return op.Reshape(op.MatMul(rows, flat), [*kept, *results])


@rule(
    "dft",
    "writes DFT as a product with a matrix",
    ROUNDING,
    "DFT",
    cost=SQUARE,
    in_float32=True,
    spreads_nan=True,
)
def dft(op: Writer, site: Site) -> Value:
    x, inverse, onesided = site.input(0), bool(site.attribute("inverse")), bool(site.attribute("onesided"))
    axis = (site.input(2).array.item() if site.optional(2) else site.attribute("axis", -2)) % x.rank
    samples = x.size(axis)
    natural = 2 * (samples - 1) if inverse and onesided else samples
    length = site.input(1).array.item() if site.optional(1) else natural
    require(axis < x.rank - 1, "the axis is that of the real and imaginary parts")
    order = list(range(x.rank))
    order[axis], order[-2] = order[-2], order[axis]
    matrix = _matrix(length, samples, x.size(-1), inverse, onesided)
    return op.Transpose(_transform(op, op.Transpose(x, perm=order), matrix), perm=order)


@rule(
    "stft",
    "writes STFT as a Gather of frames and a product with a matrix",
    ROUNDING,
    "STFT",
    advice="Compute the spectrogram outside the engine, or as a `conv1d` with fixed weights.",
    cost=SQUARE,
    in_float32=True,
    spreads_nan=True,
)
def stft(op: Writer, site: Site) -> Value:
    signal, step, window = site.input(0), site.input(1).array.item(), site.optional(2)
    signal = op.Unsqueeze(signal, [2]) if signal.rank == 2 else signal
    natural = window.size(0) if window else None
    length = site.input(3).array.item() if site.optional(3) else natural or signal.size(1)
    matrix = _matrix(length, length, signal.size(2), False, bool(site.attribute("onesided")))
    starts = op.Range(0, op.Squeeze(op.size(signal, 1), [0]) - (length - 1), step)
    frames = op.Gather(signal, op.Unsqueeze(starts, [1]) + np.arange(length), axis=1)
    return _transform(op, frames * op.Unsqueeze(window, [1]) if window else frames, matrix)
