"""How a model's outputs differed from the reference's. Facts only; a target says whether that is the wanted error."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

KINDS = ("shape", "non-finite", "values")  # gravest first
NOISE = 0.1  # the share by which one error may change from run to run


@dataclass(frozen=True)
class Tolerance:
    """A value is right while |found - expected| <= atol + rtol * |expected|. An integer must be equal, below atol 1."""

    rtol: float
    atol: float
    # atol grows with a tensor's typical size, above 1: rounding hits the small values of a large tensor hard.
    scales: bool = field(default=False, repr=False)  # a journal's keys hold the repr

    def __str__(self) -> str:
        return f"rtol {self.rtol:g}, atol {self.atol:g}"


@dataclass(frozen=True)
class Difference:
    """Of one output. Its worst element is one that is not finite, or else the one furthest out of tolerance."""

    output: str
    kind: str  # one of KINDS, or empty when it is right
    shape: tuple[int, ...]  # as expected
    found_shape: tuple[int, ...]
    times: float = 0.0  # the largest finite error, as a multiple of the tolerance
    largest: float = 0.0  # the largest finite error itself
    share: float = 0.0  # that error over the largest magnitude that was expected
    wrong: int = 0  # elements
    index: tuple[int, ...] = ()  # of the worst element
    expected: tuple[float, ...] = ()  # the worst element, and those after it
    found: tuple[float, ...] = ()
    overflow: bool = False  # infinite where the reference is beyond float16

    @property
    def digits(self) -> int:
        """Enough of them to show how the worst element differs."""
        pairs = list(zip(self.expected[:1], self.found))
        return next((count for count in (6, 9) if all(f"{a:.{count}g}" != f"{b:.{count}g}" for a, b in pairs)), 17)

    @property
    def gravity(self) -> tuple[int, float]:
        return (len(KINDS) - KINDS.index(self.kind) if self.kind else 0), self.times


@dataclass(frozen=True)
class Comparison:
    differences: tuple[Difference, ...] = ()  # one for each output
    no_reference: str = ""  # why the reference could not run the model, which was then not built
    reference_finite: bool = True  # else only its finite elements were compared

    @property
    def worst(self) -> Difference | None:
        return max(self.differences, key=lambda difference: difference.gravity, default=None)

    @property
    def is_right(self) -> bool:
        return not self.no_reference and not any(difference.kind for difference in self.differences)

    def excused(self) -> "Comparison":
        """With the same errors, none of which counts."""
        return replace(self, differences=tuple(replace(one, kind="", wrong=0) for one in self.differences))

    def shows_same_error(self, other: "Comparison") -> bool:
        """Whether the same outputs are wrong in the same way, and by as much but for rounding."""
        return all(
            mine.kind == theirs.kind and (not mine.kind or math.isclose(mine.largest, theirs.largest, rel_tol=NOISE))
            for mine, theirs in zip(self.differences, other.differences)
        )

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Comparison":
        def frozen(fields: Mapping[str, Any]) -> dict[str, Any]:
            return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}

        differences = (Difference(**frozen(fields)) for fields in record["differences"])
        return cls(**{**record, "differences": tuple(differences)})
