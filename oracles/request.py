"""What an oracle is asked to build. Plain data, so that it can cross a pipe or a network."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

POINTS = ("min", "opt", "max")


class Range(NamedTuple):
    """The dimensions of an input, or its values, at each point of the profile."""

    min: tuple[Any, ...]
    opt: tuple[Any, ...]
    max: tuple[Any, ...]


def ranges_as_json(ranges: Mapping[str, Range]) -> dict[str, dict[str, list[Any]]]:
    return {name: dict(zip(POINTS, map(list, span))) for name, span in ranges.items()}


@dataclass(frozen=True)
class Flag:
    """One builder flag. One that names parts of the model holds them apart, so that edits can follow them."""

    name: str
    values: tuple[str, ...] = ()
    binds: Literal["tensor", "node", ""] = ""
    entries: tuple[tuple[str, str], ...] = ()  # (name in the model, its setting)

    def __str__(self) -> str:
        return f"{self.name}={','.join(self.values)}" if self.values and not self.binds else self.name


@dataclass(frozen=True)
class Port:
    """An input or output of the model."""

    name: str
    dtype: str  # as numpy spells it; empty when unknown
    dims: tuple[int, ...] = ()  # -1 where dynamic
    container: str = ""  # "sequence" or "optional"


@dataclass(frozen=True)
class Weights:
    """Files of external data, by their paths inside one local folder."""

    folder: str = ""
    files: tuple[str, ...] = ()


@dataclass(frozen=True)
class Request:
    model: bytes
    weights: Weights = Weights()
    inputs: tuple[Port, ...] = ()
    outputs: tuple[Port, ...] = ()
    shapes: Mapping[str, Range] = field(default_factory=dict)  # of each dynamic input
    values: Mapping[str, Range] = field(default_factory=dict)  # of small inputs, flattened
    shape_inputs: frozenset[str] = frozenset()  # inputs whose values decide a size
    flags: tuple[Flag, ...] = ()
    timeout: float | None = None
    original: bool = False  # the user's own model, to be built just as they asked
    describe: bool = False  # report the type of each tensor that the builder parsed
    verbose: bool = False

    @property
    def shape_values(self) -> dict[str, Range]:
        return {name: span for name, span in self.values.items() if name in self.shape_inputs}
