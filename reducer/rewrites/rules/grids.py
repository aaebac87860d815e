"""GridSample in any number of dimensions, as gathers of the pixels around each point."""

from onnx import TensorProto

from reducer.rewrites import ROUNDING, Site, Value, Writer, require, rule
from reducer.rewrites.rules.taps import Tap, far_cubic, near_cubic, weighted_pixels

INT64 = TensorProto.INT64
SPELLINGS = {"bilinear": "linear", "bicubic": "cubic"}  # before opset 20
SHARPNESS = -0.75  # of the cubic kernel


def _reflected(op: Writer, place: Value, low: Value, span: Value) -> Value:
    """Mirrored at both ends of a span, until it lies within."""
    period = op.Max(span, 1) * 2
    along = place - low
    along = along - op.Floor(along / period) * period
    return low + op.Min(op.Min(along, period - along), span)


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
            -1: far_cubic(part + 1, SHARPNESS),
            0: near_cubic(part, SHARPNESS),
            1: near_cubic(1 - part, SHARPNESS),
            2: far_cubic(2 - part, SHARPNESS),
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
    terms = weighted_pixels(op, images, op.positions(coordinates[0], 0), taps)
    return op.Transpose(op.Sum(*terms), perm=[0, images.rank - 1, *range(1, images.rank - 1)])
