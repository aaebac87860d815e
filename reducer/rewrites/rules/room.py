"""Limits on the tensors that a replacement makes, at the profile's max."""

import math
from collections.abc import Sequence

from reducer.rewrites import Writer, require
from reducer.rewrites.sizes.algebra import product
from reducer.rewrites.sizes.terms import Term

MOST_ELEMENTS = 2**31 - 1  # in one of TensorRT's tensors
FEW_PAIRS = 2**24  # up to so many, comparing every pair takes less than sorting


def require_room(op: Writer, sizes: Sequence[Term], limit: int = MOST_ELEMENTS) -> None:
    """For a tensor of these sizes. Where they have no bound, only the builder can tell."""
    most = op.most(product(sizes))
    require(most <= limit or most == math.inf, f"it would need a tensor of {most:,.0f} elements at max")
