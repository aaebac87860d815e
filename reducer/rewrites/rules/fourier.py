"""Fourier transforms, as products with a matrix."""

from collections.abc import Callable

import numpy as np
from onnx import TensorProto

from oracles.sample import Array
from reducer.rewrites import ROUNDING, Site, Value, Writer, require, rule
from reducer.rewrites.speculation import scalar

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


def _matrix_in_graph(op: Writer, length: Value, x: Value, inverse: bool, onesided: bool) -> Value:
    """The same for the samples of `x`, where their number or the length varies. The length is a scalar."""
    longest = max(op.most(length.number), op.most(x.extent(-2)))
    require(longest <= LONGEST, f"the transform may be longer than {LONGEST}")
    sample = op.positions(x, -2)
    turns = sample * op.Range(0, length / 2 + 1 if onesided and not inverse else length, 1)
    within_a_circle = turns - turns / length * length  # in integers, since a large angle would lose its last digits
    angles = op.cast(within_a_circle, x.type) / op.cast(length, x.type) * ((2 if inverse else -2) * np.pi)
    weights = op.cast(op.Less(sample, length), x.type)
    if inverse and onesided:  # a sample also stands for its mirror image, unless it is that
        has_image = op.And(op.Greater(sample, 0), op.Less(sample * 2, length))
        weights = op.cast(op.LessOrEqual(sample * 2, length), x.type) + op.cast(has_image, x.type)
    weights = weights / op.cast(length, x.type) if inverse else weights
    cosines, sines = (op.Unsqueeze(wave * weights, [1, 3]) for wave in (op.Cos(angles), op.Sin(angles)))
    responses = [(cosines, sines), (-sines, cosines)][: x.size(-1)]
    parts = 1 if inverse and onesided else 2
    return op.Concat(*(op.Concat(*response[:parts], axis=3) for response in responses), axis=1)


def _transform(op: Writer, x: Value, matrix: Array | Value) -> Value:
    """Over the last two axes."""
    if isinstance(matrix, Value):
        flat, results = op.Flatten(matrix, axis=2), [op.size(matrix, 2), op.size(matrix, 3)]
    else:
        flat = op.constant(matrix.reshape(matrix.shape[0] * matrix.shape[1], -1), x.type)
        results = [op.constant([size]) for size in matrix.shape[2:]]
    kept = [0] * (x.rank - 2)
    rows = op.Reshape(x, op.sizes(*(kept or [1]), op.size(flat, 0)))
    return op.Reshape(op.MatMul(rows, flat), op.sizes(*kept, *results))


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
    require(axis < x.rank - 1, "the axis is that of the real and imaginary parts")
    order = list(range(x.rank))
    order[axis], order[-2] = order[-2], order[axis]
    x = op.Transpose(x, perm=order)
    samples = op.Squeeze(op.size(x, -2), [0])
    natural = (samples - 1) * 2 if inverse and onesided else samples
    length = scalar(op, op.cast(site.optional(1) or natural, TensorProto.INT64))
    matrix: Array | Value
    if length.constant is None or samples.constant is None:
        matrix = _matrix_in_graph(op, length, x, inverse, onesided)
    else:
        matrix = _matrix(length.array.item(), x.size(-2), x.size(-1), inverse, onesided)
    return op.Transpose(_transform(op, x, matrix), perm=order)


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
