"""What the runs of a check have shown so far."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import TensorProto

from oracles.comparison import Tolerance
from oracles.measure import Gap
from reducer.report.fix import LeftOut

# What counts as the rounding of one operator, by the coarsest type in use. See `gap_between`.
ROUNDINGS = {
    TensorProto.BFLOAT16: Tolerance(3e-2, 1.5e-2),
    TensorProto.FLOAT16: Tolerance(4e-3, 2e-3),
    TensorProto.FLOAT: Tolerance(1e-4, 1e-5),
}


class Differs(Exception):
    """The rewritten model does not compute the same."""


def rounding_of(types: Collection[int], is_one_operator: bool) -> Tolerance:
    """Over many operators, the errors of large values reach the small ones."""
    found = next((tolerance for kind, tolerance in ROUNDINGS.items() if kind in types), ROUNDINGS[TensorProto.FLOAT])
    return found if is_one_operator else Tolerance(found.rtol, found.rtol)


def in_words(name: str, gap: Gap) -> str:
    return f"{name} differs by {gap.share:.2g} of its magnitude" if gap.share < math.inf else f"{name} differs"


@dataclass
class Findings:
    filled: set[str] = field(default_factory=set)  # tensors that agreed while they held something
    taken: set[tuple[str, bool]] = field(default_factory=set)  # conditions, with a value that they had in such a run
    left_out: list[LeftOut] = field(default_factory=list)
    runtimes: dict[str, None] = field(default_factory=dict)
    local_runs: int = 0

    def agreed(self, tensors: Mapping[str, Any], conditions: Collection[str] = ()) -> None:
        self.filled.update(name for name, value in tensors.items() if isinstance(value, list) or np.size(value))
        self.taken.update((name, bool(np.all(tensors[name]))) for name in conditions)
