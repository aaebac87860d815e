"""What is known of every tensor of a model, and of those that a rule adds."""

import math
from collections import ChainMap
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, ValueInfoProto, helper

from oracles.profile import Range
from oracles.sample import Array
from reducer.graph import infer, values, walk
from reducer.graph.case import Case
from reducer.rewrites.sizes.algebra import ONE, ZERO
from reducer.rewrites.sizes.bodies import WITH_BODIES
from reducer.rewrites.sizes.bounds import bounds, is_never_negative
from reducer.rewrites.sizes.intervals import Interval
from reducer.rewrites.sizes.known import MOST_ITEMS, Known, Need, NotKnown, Operands, items_of, of_array, of_data
from reducer.rewrites.sizes.one_node import Derived, derive, of_type
from reducer.rewrites.sizes.terms import Term, named, term

DEFAULT_OPSET = 17  # for a model that has no standard operator yet
MOST_GIVEN = 32  # claims that one proof may use
NOTHING = Known()


class Sizes:
    """Each fact is true wherever the nodes that lead to its tensor have run.

    Two tensors share one `Known` object only if their values are the same.
    """

    def __init__(self, model: ModelProto, read: Callable[[TensorProto], Array | None]) -> None:
        """Of the model only the opsets count."""
        self.model, self.read = model, read
        self.known = ChainMap[str, Known]()
        self.given: dict[Term, None] = {}  # claims that hold, since the model would fail otherwise
        self._declared: Mapping[str, TypeProto] = {}
        self._computations = ChainMap[Hashable, Derived]()

    @classmethod
    def of_case(cls, case: Case, ranged: Collection[str], read: Callable[[TensorProto], Array | None]) -> "Sizes":
        """The profile is believed only for the inputs that are `ranged`."""
        imports = [*case.model.opset_import, helper.make_opsetid("", DEFAULT_OPSET)]
        first_of_each = {entry.domain.removesuffix("ai.onnx"): entry.version for entry in reversed(imports)}
        header = ModelProto(opset_import=[helper.make_opsetid(*entry) for entry in first_of_each.items()])
        sizes, graph = cls(header, read), case.model.graph
        sizes._declared = infer.types_of(case.model)
        sizes._store(graph)
        for value in (*walk.real_inputs(graph), *walk.inputs_with_defaults(case.model)):
            sizes.known[value.name] = _of_input(value, case, value.name in ranged)
        for node in graph.node:
            sizes.assume(sizes.add(node).needs)
        return sizes

    def child(self) -> "Sizes":
        """For further nodes, which leave this one as it is."""
        child = Sizes(self.model, self.read)
        child.known, child.given, child._declared = self.known.new_child(), dict(self.given), self._declared
        child._computations = self._computations.new_child()
        return child

    def of(self, name: str) -> Known:
        return self.known.get(name, NOTHING)

    def add(self, node: NodeProto) -> Derived:
        operator = walk.operator_of(node)
        inputs = [self.of(name) if name else None for name in node.input]
        operands = Operands(node, walk.schema(node, self.model), inputs)
        if operator == "Constant":
            derived = Derived([self._of_constant(node)], [])
        elif operator in WITH_BODIES:
            derived = Derived([], [Need(ZERO, "it is not known which operands it takes")])
            with suppress(NotKnown):
                derived = Derived(WITH_BODIES[operator](operands, self.run), operands.needs)
        elif walk.bodies(node):
            derived = Derived([], [Need(ZERO, "it is not known which operands it takes")])
        else:
            derived = self._derive_once(operands)
        for at, name in enumerate(node.output):
            known = derived.outputs[at] if at < len(derived.outputs) else NOTHING
            self.known[name] = known if known.kind else self._with_declared_type(name, known)
        return derived

    def run(self, graph: GraphProto, inputs: Sequence[Known]) -> tuple[list[Known], list[Need]]:
        """A body's outputs, and all that it needs."""
        self._store(graph)
        self.bind([value.name for value in graph.input], inputs)
        needs = [need for node in graph.node for need in self.add(node).needs]
        return [self.of(value.name) for value in graph.output], list(dict.fromkeys(needs))

    def bind(self, names: Iterable[str], inputs: Iterable[Known]) -> None:
        """A body's inputs. Each has values of its own, whatever it resembles."""
        self.known.update(zip(names, map(replace, inputs)))

    def assume(self, needs: Iterable[Need]) -> None:
        """Of nodes that surely run."""
        self.given.update((need.claim, None) for need in needs if need.is_certain and need.claim != ZERO)

    def holds(self, claim: Term) -> bool:
        """Whether it is proved for the whole profile."""
        return claim == ONE or claim in self.given or is_never_negative(claim - 1, self.given_about(claim))

    def bounds(self, value: Term) -> Interval:
        return bounds(value, self.given_about(value))

    def given_about(self, value: Term) -> frozenset[Term]:
        return frozenset([claim for claim in self.given if claim.symbols <= value.symbols][:MOST_GIVEN])

    def _derive_once(self, operands: Operands) -> Derived:
        """Exporters repeat work, as when one mask picks from several tensors. The results then have one size."""
        computation = _computation(operands)
        if computation is None:
            return derive(operands, self.model.opset_import)
        if computation not in self._computations:
            self._computations[computation] = derive(operands, self.model.opset_import)
        return self._computations[computation]

    def _store(self, graph: GraphProto) -> None:
        self.known.update((tensor.name, self._of_tensor(tensor)) for tensor in graph.initializer)
        for sparse in graph.sparse_initializer:
            self.known[sparse.values.name] = of_array(sparse.values.data_type, sparse.dims, None)

    def _of_tensor(self, tensor: TensorProto) -> Known:
        is_small = math.prod(tensor.dims) <= MOST_ITEMS
        return of_array(tensor.data_type, tensor.dims, self.read(tensor) if is_small else None)

    def _of_constant(self, node: NodeProto) -> Known:
        for attribute in node.attribute:
            if attribute.name == "value":
                return self._of_tensor(attribute.t)
            if attribute.name in values.LITERALS:
                array = np.array(helper.get_attribute_value(attribute), values.LITERALS[attribute.name])
                element = helper.np_dtype_to_tensor_dtype(array.dtype)
                return of_array(element, array.shape, array if array.size <= MOST_ITEMS else None)
        return NOTHING

    def _with_declared_type(self, name: str, known: Known) -> Known:
        """Unlike a declared size, a declared element type is checked by every runtime."""
        return Known(self._declared.get(name, TypeProto()).tensor_type.elem_type, known.shape)


def _computation(operands: Operands) -> Hashable | None:
    """Equal for nodes that surely give the same values. None if this one may give others each time."""
    node = operands.node
    if operands.schema is None or walk.operator_of(node) in walk.DRAWING or NOTHING in operands.inputs:
        return None
    settings = tuple(attribute.SerializeToString() for attribute in node.attribute)
    return walk.operator_of(node), settings, tuple(map(_identity, operands.inputs)), tuple(map(bool, node.output))


def _identity(known: Known | None) -> Hashable:
    if known is None or known.constant is None:
        return known
    return known.element, known.constant.shape, known.constant.tobytes()


def _of_input(value: ValueInfoProto, case: Case, is_ranged: bool) -> Known:
    declared = of_type(value.type, {})
    if declared.dims is None:
        return declared
    shapes = [profile.shapes[value.name] for profile in case.profiles if is_ranged and value.name in profile.shapes]
    shape = tuple(
        _within(value.name, axis, shapes) if size is None else term(size) for axis, size in enumerate(declared.dims)
    )
    known = of_data(declared.element, shape)
    numbers = [profile.values[value.name] for profile in case.profiles if is_ranged and value.name in profile.values]
    if known.items is None or len(numbers) < len(case.profiles) or value.name not in case.shape_inputs:
        return known
    items = [_within(value.name, at, numbers) for at in range(known.items.size)]
    return Known(known.element, shape, items_of(items, known.items.shape))


def _within(name: str, at: int, spans: Sequence[Range]) -> Term:
    low, high = min((span.min[at] for span in spans), default=0), max((s.max[at] for s in spans), default=math.inf)
    return named(name, at, low, high)
