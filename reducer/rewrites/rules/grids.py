"""GridSample in any number of dimensions, as gathers of the pixels around each point."""

import itertools
import math
from typing import NamedTuple

from onnx import TensorProto

from reducer.rewrites import ROUNDING, Site, Value, Writer, require, rule

INT64 = TensorProto.INT64
SPELLINGS = {"bilinear": "linear", "bicubic": "cubic"}  # before opset 20
SHARPNESS = -0.75  # of the cubic kernel


class Tap(NamedTuple):
    """One neighbour of each point, along one axis."""

    pixel: Value  # within the image
    weight: Value
    is_inside: Value


def _reflected(op: Writer, place: Value, low: Value, span: Value) -> Value:
    """Mirrored at both ends of a span, until it lies within."""
    period = op.Max(span, 1) * 2
    along = place - low
    along = along - op.Floor(along / period) * period
    return low + op.Min(op.Min(along, period - along), span)


def _cubic(distance: Value, is_near: bool) -> Value:
    if is_near:
        return (distance * (SHARPNESS + 2) - (SHARPNESS + 3)) * distance * distance + 1
    return ((distance * SHARPNESS - 5 * SHARPNESS) * distance + 8 * SHARPNESS) * distance - 4 * SHARPNESS


def _taps(op: Writer, site: Site, coordinate: Value, count: Value) -> list[Tap]:
    """`count` is the image's size along the axis."""
    mode = site.choice("mode", "linear", "nearest", "cubic", *SPELLINGS)
    mode, padding = SPELLINGS.get(mode, mode), site.choice("padding_mode", "zeros", "border", "reflection")
    size, is_aligned = op.cast(count, coordinate.type), site.attribute("align_corners")
    place = (coordinate + 1) / 2 * (size - 1) if is_aligned else ((coordinate + 1) * size - 1) / 2
    low = op.Round(place) if mode == "nearest" else op.Floor(place)
    part = place - low
    if mode == "nearest":
        weights = {0: op.constant(1, place.type)}
    elif mode == "linear":
        weights = {0: 1 - part, 1: part}
    else:
        weights = {
            -1: _cubic(part + 1, False),
            0: _cubic(part, True),
            1: _cubic(1 - part, True),
            2: _cubic(2 - part, False),
        }
    taps = []
    for step, weight in weights.items():
        wanted = low + step
        if padding == "reflection":
            edge, span = (0.0, size - 1) if is_aligned else (-0.5, size)
            wanted = _reflected(op, wanted, op.constant(edge, place.type), span)
        moved = op.Min(op.Max(wanted, 0), size - 1)
        index = op.Min(op.Max(op.cast(moved, INT64), 0), count - 1)  # which NaN may have passed
        taps.append(Tap(index, weight, op.Equal(moved, wanted) if padding == "zeros" else op.constant(True)))
    return taps


@rule(
    "grid-sample",
    "writes GridSample as gathers of the pixels around each point",
    ROUNDING,
    "GridSample",
    cost="the result is held in memory once for each neighbour of a point",
    hints=("gridsample", "grid_sample"),
    in_float32=True,
    spreads_nan=True,
)
def grid_sample(op: Writer, site: Site) -> Value:
    images, grid = site.input(0), site.input(1)
    require(images.is_float, "the image is not of floats")
    axes = range(2, images.rank)
    sizes = [op.size(images, axis) for axis in axes]
    coordinates = [op.cast(op.Gather(grid, images.rank - 1 - axis, axis=-1), images.type) for axis in axes]
    taps = [_taps(op, site, coordinate, size) for coordinate, size in zip(coordinates, sizes)]
    pixels = op.Flatten(op.Transpose(images, perm=[0, *axes, 1]), axis=images.rank - 1)
    item, terms = op.positions(coordinates[0], 0), []
    for corner in itertools.product(*taps):
        index, is_inside = item, op.constant(True)
        for tap, size in zip(corner, sizes):
            index, is_inside = index * size + tap.pixel, op.folded(op.And(is_inside, tap.is_inside))
        weight = math.prod((tap.weight for tap in corner[1:]), start=corner[0].weight)
        term = op.Gather(pixels, index) * op.Unsqueeze(weight, [-1])
        terms.append(term if is_inside.constant else op.Where(op.Unsqueeze(is_inside, [-1]), term, 0))
    return op.Transpose(op.Sum(*terms), perm=[0, images.rank - 1, *range(1, images.rank - 1)])
