"""Modes of convolution that the builder lacks."""

import numpy as np

from reducer.rewrites.builder import Builder
from reducer.rewrites.rule import Guarantee, Rule
from reducer.rewrites.site import Site, Value


def undilate(op: Builder, site: Site) -> list[Value]:
    kernel, dilations = site.input(1), site.attribute("dilations")
    sizes = [kernel.size(2 + at) for at in range(len(dilations))]
    spans = [(size - 1) * step + 1 for size, step in zip(sizes, dilations)]
    if kernel.constant is not None:
        spread = np.zeros((*kernel.array.shape[:2], *spans), kernel.dtype)
        spread[tuple(slice(None, None, step) for step in (1, 1, *dilations))] = kernel.array
        kernel = op.constant(spread)
    else:
        kernel = op.Pad(kernel, [0] * (kernel.rank + 2) + [1] * len(sizes))
        for at, (size, step, span) in enumerate(zip(sizes, dilations, spans)):
            kernel = op.Gather(kernel, [size if tap % step else tap // step for tap in range(span)], axis=2 + at)
    return op.copy(site, [site.input(0), kernel, *site.inputs[2:]], dilations=None, kernel_shape=spans)


UNDILATE = Rule(
    "undilate",
    "replaces dilation with a larger kernel that has zeros between its taps",
    Guarantee.ROUNDING,
    ("Conv", "ConvTranspose"),
    undilate,
    lambda site: max(site.attribute("dilations", [1])) > 1,
    cost="The kernel is larger. An infinite input meets its zeros, and gives NaN.",
    hints=("dilat",),
)
