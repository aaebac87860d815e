"""What an oracle is asked to build. Plain data, so that it can cross a pipe or a network."""

import math
from collections.abc import Collection, Iterable, Mapping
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


def shape_values(inputs: Iterable[Port], values: Mapping[str, Range], names: Collection[str]) -> dict[str, Range]:
    """What a profile holds for these shape-tensor inputs: their values, or ones where no integers are known."""
    return {
        port.name: values[port.name]
        if port.name in values and port.dtype.startswith("int")
        else Range(*[(1,) * max(1, math.prod(port.dims))] * 3)
        for port in inputs
        if port.name in names
    }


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
        return shape_values(self.inputs, self.values, self.shape_inputs)
