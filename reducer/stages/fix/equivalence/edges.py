"""Values on which rewrites go wrong, for the inputs of a piece."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from onnx import AttributeProto, NodeProto, TensorProto

from oracles.inputs import Inputs, InputSpec
from oracles.sample import Array
from reducer.graph import walk
from reducer.graph.reference import SMALL_GRAPH
from reducer.rewrites.node_attributes import attribute_of
from reducer.stages.fix.equivalence.layouts import ELEMENTS, REACH, Layout
from reducer.stages.fix.equivalence.pieces import DYNAMIC_QUANTIZERS, Piece

# ONNX leaves open where NaN comes in an order.
ORDERING = frozenset({
    "ArgMax", "ArgMin", "Hardmax", "Max", "MaxPool", "MaxRoiPool", "Min", "Multinomial", "NonMaxSuppression",
    "QuantizeLinear", "ReduceMax", "ReduceMin", "TopK", "Unique", "ai.onnx.ml.Normalizer",
})  # fmt: skip
# ... and what these make of anything that is not finite.
OF_FINITE = frozenset({"OneHot", "RoiAlign", *DYNAMIC_QUANTIZERS})
# Their integers are lengths, masks or places, which must agree with each other.
STRUCTURED = frozenset({
    "MaxUnpool", "TensorScatter", "com.microsoft.Attention", "com.microsoft.EmbedLayerNormalization",
    "com.microsoft.GroupQueryAttention", "com.microsoft.MultiHeadAttention",
})  # fmt: skip
# Their integers may be of any size. Those of other operators may be counts, for which there would be no memory.
OF_ANY_INTEGERS = frozenset({
    "ArgMax", "ArgMin", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor", "BitShift", "Cast", "Compress",
    "Constant", "NonZero", "Transpose", "Unique",
})  # fmt: skip
WITH_BOXES = ("MaxRoiPool", "Resize", "RoiAlign")  # as their second input
MOST_POISONED = 3  # inputs, each in runs of its own
MOST_THRESHOLDS = 16

Fill = Callable[[str, tuple[int, ...]], Any]  # given an input's name and shape


class Draw(NamedTuple):
    where: str  # completes "It differs ..."
    inputs: Inputs
    is_extreme: bool = False  # it may make the original overflow, or holds what is not finite
    poisoned: str = ""  # the input whose first item is not finite


class Edges:
    def __init__(
        self, piece: Piece, reached: Sequence[Inputs], accepted: Sequence[Inputs], random: np.random.Generator
    ) -> None:
        """Of the inputs that have `reached` the piece, the original runs on the `accepted`."""
        self.piece, self.reached, self.accepted, self.random = piece, reached, accepted, random
        self.dtypes = {port.name: np.dtype(port.dtype) for port in piece.old.inputs}
        self.operators = set(map(walk.operator_of, piece.old.index.nodes))
        self.floats = [name for name, dtype in self.dtypes.items() if "float" in dtype.name]
        self.floats = [name for name in self.floats if name not in piece.only_measured]

    def at_shapes(self, layouts: Sequence[Layout]) -> Iterator[Draw]:
        for at, layout in enumerate(layouts):
            is_empty = any(0 in shape for shape in layout.shapes.values())
            where = "with an empty input" if is_empty else "at other shapes of the profile"
            yield Draw(where, self._inputs(layout, self._noise, self._indices))
            yield Draw(where, self._inputs(layout, self._ties if at % 2 else self._positive, self._zeros))

    def at_values(self, layouts: Sequence[Layout]) -> Iterator[Draw]:
        """Each kind of values at two of the layouts, of which one is that of the values that reach the piece."""
        full = [layout for layout in layouts if all(0 not in shape for shape in layout.shapes.values())]
        usual = [self._layout_of(inputs) for inputs in self.reached]
        usual = [layout for layout in usual if _elements(layout) <= ELEMENTS][-1:] or usual[: 0 if full else 1]
        for layout in (*usual, *sorted(full, key=_elements)[-1:]):
            yield from self._edges_at(self._free(layout))

    def _edges_at(self, layout: Layout) -> Iterator[Draw]:
        if self.floats:
            yield Draw("on ties", self._inputs(layout, self._ties, self._usual))
            yield Draw("on zeros", self._inputs(layout, self._zeros, self._usual))
            yield Draw("around its thresholds", self._inputs(layout, self._near_thresholds, self._usual))
            yield Draw("on values far from zero", self._inputs(layout, self._offset, self._usual))
            for large in (self._large, self._very_large):
                yield Draw("on large values", self._inputs(layout, large, self._usual), is_extreme=True)
        if any(dtype.kind in "biu" for dtype in self.dtypes.values()):
            yield Draw("on duplicate indices", self._inputs(layout, self._noise, self._few))
            yield Draw("on negative indices", self._inputs(layout, self._noise, self._negative))
            yield Draw("on negative indices", self._inputs(layout, self._noise, lambda *port: -self._few(*port)))
            yield Draw("on ones", self._inputs(layout, self._noise, lambda _, shape: np.ones(shape)))
            if self.operators <= OF_ANY_INTEGERS:
                yield Draw("on large integers", self._inputs(layout, self._noise, self._any_integers))
                yield Draw("on large integers", self._inputs(layout, self._noise, self._large_and_small))
        for name in [name for name in self.floats if self._may_be_anything(name)][:MOST_POISONED]:
            for special in self._specials:
                inputs = dict(self._inputs(layout, self._noise, self._usual))
                first = np.atleast_1d(inputs[name])[:1]  # type: ignore[arg-type]
                first.flat[self.random.integers(0, first.size, 2) if first.size else []] = special
                yield Draw("on values that are not finite", inputs, is_extreme=True, poisoned=name)

    def _inputs(self, layout: Layout, floats: Fill, integers: Fill) -> Inputs:
        found: dict[str, Array | InputSpec] = {}
        for name, shape in layout.shapes.items():
            dtype = self.dtypes[name]
            if name in self.piece.only_measured:
                found[name] = InputSpec(dtype.name, shape)
                continue
            if name not in self.floats and not self.operators.isdisjoint(STRUCTURED):
                values = self._reached_at(name, shape, otherwise=np.ones(shape))
            elif self.piece.promise.by_hand and not self._is_of_the_model(name) and len(pool := self._pool(name)):
                values = self.random.choice(pool[: 3 if floats == self._ties else None], shape)
            elif name in layout.settings:
                values = layout.settings[name]
            elif name in self.floats:
                is_held_back = floats in (self._large, self._very_large) and not self._may_be_anything(name)
                values = 3 * self._positive(name, shape) if is_held_back else floats(name, shape)
                values = np.sort(values) if is_held_back and name in self._boxes else values  # starts before ends
            else:
                values = integers(name, shape)
            with np.errstate(all="ignore"):
                found[name] = np.array(values).astype(dtype)
        return found

    def _layout_of(self, inputs: Inputs) -> Layout:
        settings = {name: value for name, value in inputs.items() if self.piece.before.sizes.of(name).items is not None}
        arrays = {name: value for name, value in settings.items() if isinstance(value, np.ndarray)}
        return Layout({name: tuple(value.shape) for name, value in inputs.items()}, arrays)

    def _free(self, layout: Layout) -> Layout:
        """Without the integers that may be indices: one that is out of range would waste every run."""
        return Layout(layout.shapes, {name: x for name, x in layout.settings.items() if not self._is_raw(name)})

    def _is_raw(self, name: str) -> bool:
        """Whether nothing ties its integers to the shapes."""
        items = self.piece.before.sizes.of(name).items
        return items is None or all(len(item.atoms) == 1 and item.atoms[0].is_data for item in items.flat)

    def _is_of_the_model(self, name: str) -> bool:
        return any(value.name == name for value in self.piece.before.model.graph.input)

    def _may_be_anything(self, name: str) -> bool:
        """A box or a float that decides a size must stay small, and a deep model makes chaos of extreme values."""
        if self.piece.promise.by_hand and (not self._is_of_the_model(name) or self.piece.old.nodes > SMALL_GRAPH):
            return False
        return name not in self._boxes and name not in self.piece.old.index.sizing

    @cached_property
    def _boxes(self) -> set[str]:
        return {node.input[1] for node in self.piece.old.index.nodes if node.op_type in WITH_BOXES and node.input[1:]}

    @cached_property
    def _specials(self) -> list[float]:
        if not self.operators.isdisjoint(OF_FINITE) or any(map(_casts_to_integer, self.piece.old.index.nodes)):
            return []
        is_ordered = not self.operators.isdisjoint(ORDERING) or any(map(_scatters_extremes, self.piece.old.index.nodes))
        lowest = [] if "MaxPool" in self.operators else [-math.inf]  # for which onnxruntime gives a finite number
        return [math.inf, *lowest, *([] if is_ordered else [math.nan])]

    @cached_property
    def _thresholds(self) -> list[float]:
        """The piece's own small constants."""
        case = self.piece.old
        stored = (self.piece.before.array(one) for one in walk.all_tensors(case.model) if math.prod(one.dims) == 1)
        numbers = [float(array.item()) for array in stored if array is not None and "float" in array.dtype.name]
        numbers += [one.f for one in walk.all_attributes(case.model) if one.type == AttributeProto.FLOAT]
        return [number for number in dict.fromkeys(numbers) if 0 < abs(number) < 1e4][:MOST_THRESHOLDS]

    def _pool(self, name: str) -> Array:
        """Some of the values that reach this input, in no order."""
        sources = self.reached if self.piece.promise.by_hand and not self.accepted else self.accepted
        arrays = [np.ravel(inputs[name]) for inputs in sources if np.size(inputs[name])]  # type: ignore[arg-type]
        return np.concatenate([self.random.choice(array, 256) for array in arrays]) if arrays else np.zeros(0)

    def _reached_at(self, name: str, shape: tuple[int, ...], otherwise: Array) -> Any:
        return next((inputs[name] for inputs in self.accepted[::-1] if inputs[name].shape == shape), otherwise)

    def _noise(self, name: str, shape: tuple[int, ...]) -> Array:
        return self.random.standard_normal(shape)

    def _positive(self, name: str, shape: tuple[int, ...]) -> Array:
        return self.random.uniform(0, REACH, shape)

    def _offset(self, name: str, shape: tuple[int, ...]) -> Array:
        return self._noise(name, shape) + self.random.choice([-8, 8])

    def _ties(self, name: str, shape: tuple[int, ...]) -> Array:
        return self.random.integers(-2, 3, shape)

    def _zeros(self, name: str, shape: tuple[int, ...]) -> Array:
        return np.zeros(shape)

    def _large(self, name: str, shape: tuple[int, ...]) -> Array:
        """Their squares are beyond float16, and their exponentials beyond float32."""
        return self._noise(name, shape) * 200

    def _very_large(self, name: str, shape: tuple[int, ...]) -> Array:
        largest = float(ml_dtypes.finfo(self.dtypes[name]).max)
        return self.random.uniform(-1, 1, shape) * min(largest / 2, 1e9)

    def _near_thresholds(self, name: str, shape: tuple[int, ...]) -> Array:
        """On each, a step to either side, and at the halves at which a quantizer with that scale rounds."""
        step = float(ml_dtypes.finfo(self.dtypes[name]).eps)
        factors = [1, 1 - step, 1 + step, 0.5, 1.5, 2.5, -0.5, -1]
        values = [0, *(threshold * factor for factor in factors for threshold in self._thresholds)]
        return self.random.permutation(np.resize(values, math.prod(shape))).reshape(shape)

    def _usual(self, name: str, shape: tuple[int, ...]) -> Array:
        return self._reached_at(name, shape, otherwise=self._few(name, shape))

    def _few(self, name: str, shape: tuple[int, ...]) -> Array:
        return self.random.integers(0, 2, shape)

    def _indices(self, name: str, shape: tuple[int, ...]) -> Array:
        pool = self._pool(name)
        return self.random.choice(pool, shape) if len(pool) and pool.dtype != bool else self._few(name, shape)

    def _negative(self, name: str, shape: tuple[int, ...]) -> Array:
        usual = self._usual(name, shape).astype(np.int64)
        return np.where(self._few(name, shape), usual, -1 - usual)

    def _any_integers(self, name: str, shape: tuple[int, ...]) -> Array:
        if self.dtypes[name].kind == "b":
            return self._few(name, shape)
        limits = np.iinfo(self.dtypes[name])
        anywhere = self.random.integers(limits.min, limits.max, shape, self.dtypes[name], endpoint=True)
        ends = self.random.choice(np.array([limits.min, limits.max], self.dtypes[name]), shape)
        return np.where(self.random.random(shape) < 0.2, ends, anywhere)

    def _large_and_small(self, name: str, shape: tuple[int, ...]) -> Array:
        small = self.random.integers(0, REACH, shape).astype(self.dtypes[name])
        return np.where(self._few(name, shape), self._any_integers(name, shape), small)


def _elements(layout: Layout) -> int:
    return sum(map(math.prod, layout.shapes.values()))


def _casts_to_integer(node: NodeProto) -> bool:
    target = attribute_of(node, None, "to") if node.op_type == "Cast" else None
    return target is not None and "INT" in TensorProto.DataType.Name(target)


def _scatters_extremes(node: NodeProto) -> bool:
    return attribute_of(node, None, "reduction") in ("max", "min")
