"""What a cut needs to know of a tensor: its type, its ranges, and whether an engine takes it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from onnx import TensorProto

from oracles.backends.tensorrt.api import LARGEST_SHAPE_TENSOR
from oracles.profile import Profile, Range
from reducer.graph.asking import Ask, Part
from reducer.graph.facts import Fact, Size, facts_of
from reducer.graph.generating import candidates_at, point_of
from reducer.graph.plugins import without_plugins
from reducer.graph.reference import Ending, NoReference
from reducer.graph.weights import byte_size
from reducer.rewrites.analysis import Analysis
from reducer.rewrites.sizes.algebra import equal
from reducer.rewrites.sizes.known import Shape
from reducer.rewrites.sizes.scope import Sizes
from reducer.rewrites.sizes.terms import Term, term, unknown
from reducer.search.partition import Reach
from reducer.stages.fix.equivalence.side import Side

INTEGERS = (TensorProto.INT32, TensorProto.INT64)
# Every release takes these at an engine's border. 8 bits are taken only next to some nodes, and numpy lacks bfloat16.
ENGINE_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BOOL, *INTEGERS)
RUNTIME_TYPES = (  # onnxruntime takes and gives these too
    *(TensorProto.INT8, TensorProto.INT16, TensorProto.DOUBLE),
    *(TensorProto.UINT8, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64),
)
LARGEST = 2**31 - 1  # elements of an engine's tensor, and the value of a shape tensor
UNSPELLABLE = frozenset(",'*")  # in a name, for trtexec's shape flags


@dataclass(frozen=True)
class Dimension:
    size: Term
    spans: tuple[Size, ...] | None  # in each profile; None if it has no bound
    is_measured: bool = False  # it follows from the inputs' sizes, but its spans were seen and not proved

    @property
    def fixed(self) -> int | None:
        return None if self.size.constant is None else max(0, int(self.size.constant))


def ranges_of(spans: Sequence[Sequence[Size]]) -> list[Range]:
    """From the spans of each dimension or element, one range for each profile."""
    return [Range(*zip(*in_profile)) for in_profile in zip(*spans)]


class Tensors:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.case, self.sizes = analysis, analysis.case, analysis.sizes
        self.guessed: set[str] = set()  # the tensors for whose usual shapes nothing was known
        self._dimensions: dict[str, tuple[Dimension, ...] | None] = {}

    @cached_property
    def _within(self) -> list[tuple[Sizes, Sizes]]:
        """For each profile, what holds in all of it and at its opt. Made-up ranges count, as an engine has them too."""
        names = {port.name for port in self.case.inputs}
        is_same = len(self.case.profiles) == 1 and self.analysis.surroundings.ranged.issuperset(
            self.case.profiles[0].at("opt")
        )

        def sizes(profile: Profile) -> Sizes:
            return Sizes.of_case(replace(self.case, profiles=(profile,)), names, self.analysis.array)

        return [(self.sizes if is_same else sizes(profile), sizes(_at_opt(profile))) for profile in self.case.profiles]

    @property
    def at_opt(self) -> Sizes:
        return self._within[0][1]

    def element(self, name: str) -> int:
        """0 if it is not known, or no plain tensor."""
        known = self.sizes.of(name)
        if known.element or known.container:
            return known.element
        fact = self._fact(name)
        return fact.type.tensor_type.elem_type if fact else 0

    def dimensions(self, name: str) -> tuple[Dimension, ...] | None:
        """None if even the rank is unknown."""
        if name not in self._dimensions:
            self._dimensions[name] = self._derive(name)
        return self._dimensions[name]

    def values(self, name: str) -> list[Range] | None:
        """Of a few integers, as they are proved for each profile."""
        known = self.sizes.of(name)
        if known.element not in INTEGERS or known.items is None or known.items.ndim > 1 or not known.items.size:
            return None
        spans = []
        for at in range(known.items.size):
            found = self._spans([[_item(sizes, name, at) for sizes in pair] for pair in self._within])
            if found is None:
                return None
            spans.append(found)
        return ranges_of(spans)

    def usual_shape(self, name: str) -> tuple[int, ...]:
        """At opt. A size that depends on data counts as one run shows it, or else with its bound, or else as 1."""
        shape = self.at_opt.of(name).shape
        if not _is_settled(shape) and name in self.case.index.position and name in self._seen_at_opt:
            return self._seen_at_opt[name]
        most = [size.rough.high for size in shape or ()]
        if shape is None or math.prod(most) > LARGEST:
            self.guessed.add(name)
        return tuple(max(0, int(size)) if size <= LARGEST else 1 for size in most)

    @cached_property
    def _seen_at_opt(self) -> dict[str, tuple[int, ...]]:
        """The shapes that no proof settles. Empty if the model takes none of the generated inputs."""
        known = ((name, self.at_opt.of(name)) for name in self.case.index.position)
        asks = [Ask(name, Part.SHAPE) for name, one in known if not one.container and not _is_settled(one.shape)]
        side = Side(self.analysis.of(replace(self.case, model=without_plugins(self.case.model))))
        for inputs in candidates_at(self.case, point_of(self.case.profiles[0], "opt")):
            (ran,) = side.run_each([inputs], asks)
            if not isinstance(ran, NoReference):
                return {ask.tensor: tuple(ran.tensors[ask.output].tolist()) for ask in asks}
            if ran.is_costly or ran.ending is Ending.NOT_LOADED:
                break
        return {}

    def usual_bytes(self, name: str) -> int:
        return byte_size(self.element(name), self.usual_shape(name))

    def is_same(self, a: Dimension, b: Dimension) -> bool:
        return a.size == b.size or (a.spans == b.spans and self.sizes.holds(equal(a.size, b.size)))

    def reach(self, name: str) -> Reach:
        """TensorRT's parts are inside, and onnxruntime's outside."""
        element = self.element(name)
        if element not in (*ENGINE_TYPES, *RUNTIME_TYPES) or self.dimensions(name) is None:
            return Reach.NOWHERE
        if element not in ENGINE_TYPES:
            return Reach.AMONG_OUTSIDE
        return Reach.ANYWHERE if self._has_a_profile(name) else Reach.TO_OUTSIDE

    def is_of_other_type(self, name: str) -> bool:
        """Than an engine takes. An operand that is left out is not."""
        return bool(name) and self.element(name) not in ENGINE_TYPES

    def has_bounds(self, name: str) -> bool:
        dimensions = self.dimensions(name)
        return dimensions is not None and all(dimension.spans for dimension in dimensions)

    def _has_a_profile(self, name: str) -> bool:
        """Whether the ranges are known that an engine needs of its input."""
        if not self.has_bounds(name) or not UNSPELLABLE.isdisjoint(name):
            return False
        dimensions = self.dimensions(name) or ()
        most = math.prod(max(high for _, _, high in dimension.spans or ()) for dimension in dimensions)
        is_small = most <= LARGEST_SHAPE_TENSOR and all(dimension.fixed is not None for dimension in dimensions)
        index = self.case.index  # of floats from the data, only the builder can tell
        if is_small and name in index.sizing and (self.element(name) in INTEGERS or name in index.static):
            return self.values(name) is not None
        return most <= LARGEST

    def _derive(self, name: str) -> tuple[Dimension, ...] | None:
        shape = self.sizes.of(name).shape
        proved = [Dimension(size, self._spans_of(name, axis, size)) for axis, size in enumerate(shape or ())]
        if shape is not None and all(dimension.spans for dimension in proved):
            return tuple(proved)
        fact = self._fact(name)
        if fact is None or fact.shape is None or (shape is not None and len(shape) != len(fact.dynamic)):
            return None if shape is None else tuple(proved)
        if shape is None:
            proved = [Dimension(unknown(), None) for _ in fact.dynamic]
        if name in self.analysis.flow.sized_by_data:
            return tuple(proved)
        return tuple(known if known.spans else _measured(known, fact, axis) for axis, known in enumerate(proved))

    def _spans_of(self, name: str, axis: int, size: Term) -> tuple[Size, ...] | None:
        if size.constant is not None:
            return ((max(0, int(size.constant)),) * 3,) * len(self.case.profiles)
        spans = self._spans([[_size(sizes, name, axis) for sizes in pair] for pair in self._within])
        return spans and tuple((max(0, low), max(0, usual), max(0, high)) for low, usual, high in spans)

    def _spans(self, terms: Sequence[Sequence[Term]]) -> tuple[Size, ...] | None:
        """`terms` are one number, as each of `_within` has it. What depends on data is at its most at opt."""
        spans = []
        for (anywhere, at_opt), (value, usual) in zip(self._within, terms):
            low, high = anywhere.bounds(value)
            if max(-low, high) > LARGEST:
                return None
            spans.append((math.ceil(low), int(max(low, min(high, at_opt.bounds(usual).high))), math.floor(high)))
        return tuple(spans)

    def _fact(self, name: str) -> Fact | None:
        return facts_of(self.case, self.analysis.surroundings.reference).get(name)


def _at_opt(profile: Profile) -> Profile:
    shapes, values = (
        {name: Range(*[span.opt] * 3) for name, span in spans.items()} for spans in (profile.shapes, profile.values)
    )
    return Profile(shapes, values)


def _is_settled(shape: Shape | None) -> bool:
    return shape is not None and all(size.rough.low == size.rough.high for size in shape)


def _size(sizes: Sizes, name: str, axis: int) -> Term:
    shape = sizes.of(name).shape
    return shape[axis] if shape and axis < len(shape) else unknown()


def _item(sizes: Sizes, name: str, at: int) -> Term:
    items = sizes.of(name).items
    return items.flat[at] if items is not None and at < items.size else unknown(-math.inf)


def _measured(known: Dimension, fact: Fact, axis: int) -> Dimension:
    shapes = [each.shape for each in (fact, *fact.further) if each.shape]
    spans = tuple((shape.min[axis], shape.opt[axis], shape.max[axis]) for shape in shapes)
    return Dimension(known.size if fact.dynamic[axis] else term(spans[0][0]), spans, is_measured=True)
