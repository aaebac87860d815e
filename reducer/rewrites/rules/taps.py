"""Reading an image between its pixels: the neighbours of each point, and their weights."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from reducer.rewrites import Value, Writer


class Tap(NamedTuple):
    """One neighbour of each point, along one axis."""

    pixel: Value  # within the image
    weight: Value
    is_inside: Value  # else the pixel counts as zero


def weighted_pixels(op: Writer, images: Value, item: Value, taps: Sequence[Sequence[Tap]]) -> list[Value]:
    """A term for each neighbour, channels last. `item` is each point's image, and `taps` has a list for each axis."""
    axes = range(2, 2 + len(taps))
    sizes = [op.size(images, axis) for axis in axes]
    pixels = op.Flatten(op.Transpose(images, perm=[0, *axes, 1]), axis=len(taps) + 1)
    terms = []
    for corner in itertools.product(*taps):
        index, is_inside = item, None
        for tap, size in zip(corner, sizes):
            index = index * size + tap.pixel
            is_inside = op.folded(op.And(is_inside, tap.is_inside)) if is_inside else tap.is_inside
        weight = math.prod((tap.weight for tap in corner[1:]), start=corner[0].weight)
        term = op.Gather(pixels, index) * op.Unsqueeze(weight, [-1])
        assert is_inside
        is_always = is_inside.constant is not None and is_inside.constant.all()
        terms.append(term if is_always else op.Where(op.Unsqueeze(is_inside, [-1]), term, 0))
    return terms


def near_cubic(distance: Value, sharpness: float) -> Value:
    """The weight of a pixel at a distance of up to 1."""
    return (distance * (sharpness + 2) - (sharpness + 3)) * distance * distance + 1


def far_cubic(distance: Value, sharpness: float) -> Value:
    """The weight of a pixel at a distance of 1 to 2."""
    return (((distance - 5) * distance + 8) * distance - 4) * sharpness
