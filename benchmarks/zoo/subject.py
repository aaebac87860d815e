"""A model before its export, with the shapes and values of its inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Size:
    """An axis that may be exported as dynamic. Exporters take a size of 1 for a constant, so `opt` is more."""

    name: str
    min: int
    opt: int
    max: int


@dataclass(frozen=True)
class Draw:
    """One set of inputs in the making, at one point of the profile. An axis that is not dynamic stays at opt."""

    random: np.random.Generator
    point: str
    dynamic: frozenset[Size]

    def size(self, axis: int | Size) -> int:
        if isinstance(axis, int):
            return axis
        return getattr(axis, self.point) if axis in self.dynamic else axis.opt


Values = Callable[[Draw, tuple[int, ...]], np.ndarray]
BATCH = Size("batch", 1, 2, 4)
TOKENS = Size("tokens", 4, 16, 48)


def noise(draw: Draw, shape: tuple[int, ...]) -> np.ndarray:
    return draw.random.standard_normal(shape, np.float32)


def between(low: float, high: float) -> Values:
    return lambda draw, shape: draw.random.uniform(low, high, shape).astype(np.float32)


def indices(limit: int | Size, low: int = 0) -> Values:
    return lambda draw, shape: draw.random.integers(low, draw.size(limit), shape)


def sorted_indices(limit: int | Size) -> Values:
    """From 0 upwards, like the offsets of bags or the graph of each node."""

    def values(draw: Draw, shape: tuple[int, ...]) -> np.ndarray:
        drawn = np.sort(indices(limit)(draw, shape))
        drawn[..., 0] = 0
        return drawn

    return values


def lengths(limit: Size) -> Values:
    """Of sequences that were padded to the first and longest."""

    def values(draw: Draw, shape: tuple[int, ...]) -> np.ndarray:
        longest = draw.size(limit)
        drawn = draw.random.integers(longest // 2 + 1, longest + 1, shape)
        drawn[0] = longest
        return drawn

    return values


def padding_mask(draw: Draw, shape: tuple[int, ...]) -> np.ndarray:
    rows, width = shape
    kept = lengths(Size("width", width, width, width))(draw, (rows,))
    return (np.arange(width) < kept[:, None]).astype(np.int64)


def pixels(draw: Draw, shape: tuple[int, ...]) -> np.ndarray:
    return draw.random.integers(0, 256, shape, np.uint8)


@dataclass(frozen=True)
class Input:
    name: str
    axes: tuple[int | Size, ...]
    values: Values = noise

    def shape(self, draw: Draw) -> tuple[int, ...]:
        return tuple(map(draw.size, self.axes))


@dataclass(frozen=True)
class Subject:
    model: Any  # a torch.nn.Module that takes the inputs in order, or a fitted estimator of scikit-learn
    inputs: tuple[Input, ...]
    is_scripted: bool = False  # it has control flow that tracing would lose

    def sizes(self) -> frozenset[Size]:
        return frozenset(axis for given in self.inputs for axis in given.axes if isinstance(axis, Size))

    def feed(self, draw: Draw) -> dict[str, np.ndarray]:
        return {given.name: given.values(draw, given.shape(draw)) for given in self.inputs}
