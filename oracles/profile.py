"""An optimization profile: the sizes for which an engine is built."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

POINTS = ("min", "opt", "max")


class Range(NamedTuple):
    """The dimensions of an input, or its values, at each point of a profile."""

    min: tuple[Any, ...]
    opt: tuple[Any, ...]
    max: tuple[Any, ...]

    def holds(self, point: Sequence[Any]) -> bool:
        sizes = zip(self.min, point, self.max)
        return len(point) == len(self.min) and all(low <= size <= high for low, size, high in sizes)


@dataclass(frozen=True)
class Profile:
    shapes: Mapping[str, Range] = field(default_factory=dict)  # of each dynamic input
    values: Mapping[str, Range] = field(default_factory=dict)  # of small inputs, flattened, where known

    def at(self, point: str) -> dict[str, tuple[Any, ...]]:
        """What a shape flag lists for this point: shapes and values alike."""
        return {name: getattr(span, point) for name, span in {**self.shapes, **self.values}.items()}

    def to_json(self) -> dict[str, Any]:
        return {"shapes": _as_json(self.shapes), "shape_values": _as_json(self.values)}


def profiles_as_json(profiles: tuple[Profile, ...]) -> dict[str, Any]:
    """`shapes` and `shape_values` of the first profile and, when there are several, `profiles` with all of them."""
    if len(profiles) == 1:
        return profiles[0].to_json()
    return {**profiles[0].to_json(), "profiles": [profile.to_json() for profile in profiles]}


def _as_json(ranges: Mapping[str, Range]) -> dict[str, dict[str, list[Any]]]:
    return {name: dict(zip(POINTS, map(list, span))) for name, span in ranges.items()}
