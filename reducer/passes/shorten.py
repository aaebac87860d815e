"""Shorten a shape computation to one Shape or Size, which keeps its result symbolic."""

import math
from dataclasses import replace
from functools import partial

from onnx import TensorProto, helper

from oracles.profile import Range
from reducer.graph.case import Case
from reducer.graph.draft import Draft, Unrepairable
from reducer.graph.facts import Fact, Facts
from reducer.graph.index import SHAPE_READERS
from reducer.passes.context import Context, operations, title_at
from reducer.search.edits import Edits, grouped, in_halves

LARGEST = 1 << 24  # elements of a new input
Shortcut = tuple[int, str]  # a node, and the tensor to measure in its place ("" for a new input)


def _computed_sizes(case: Case, facts: Facts) -> dict[int, Fact]:
    """The nodes that make a size, or a list of them, from other sizes."""
    found = {}
    for at in operations(case):
        node = case.index.nodes[at]
        if len(node.output) == 1 and node.output[0] in case.index.static and node.op_type not in SHAPE_READERS:
            fact = facts.get(node.output[0])
            if fact and fact.values and fact.data_type == TensorProto.INT64 and len(fact.dynamic) <= 1:
                found[at] = fact
    return found


def _of_that_shape(sizes: Fact) -> Fact:
    """A tensor whose shape is these values."""
    spans = [fact.values for fact in (sizes, *sizes.further) if fact.values]
    if len(spans) <= len(sizes.further):
        raise Unrepairable("its values are not known in every profile")
    dynamic = tuple(len(set(column)) > 1 for column in zip(*(point for span in spans for point in span)))
    first, *further = (Fact(helper.make_tensor_type_proto(TensorProto.FLOAT, None), span, dynamic) for span in spans)
    return replace(first, further=tuple(further))


def _apply(case: Case, facts: Facts, chosen: list[Shortcut]) -> Case:
    draft = Draft(case, facts)
    for (_, source), (_, node) in zip(chosen, draft.placed(at for at, _ in chosen)):
        fact = draft.fact(node.output[0])
        if not source and fact.values:
            source = draft.fresh("x")
            draft.add_input(source, _of_that_shape(fact))
        node.CopyFrom(draft.new_node("Shape" if fact.dynamic else "Size", [source], [node.output[0]]))
    return draft.finish()


def _describe(case: Case, shortcut: Shortcut) -> str:
    at, source = shortcut
    return f"when {title_at(case, at)} is simply the shape of " + (f"`{source}`" if source else "an input")


def measure_new_input(case: Case, context: Context) -> Edits[Shortcut]:
    def could_be_a_shape(span: Range | None) -> bool:
        if span is None or span.min == span.max or math.prod(span.max) > LARGEST:
            return False
        return all(0 <= low <= middle <= high for low, middle, high in zip(*span))

    facts = context.facts(case, deep=True)
    shortcuts = [(at, "") for at, fact in _computed_sizes(case, facts).items() if could_be_a_shape(fact.values)]
    return in_halves(shortcuts, partial(_apply, case, facts), partial(_describe, case))


def measure_ancestor(case: Case, context: Context) -> Edits[Shortcut]:
    """A size that depends on data stays so, when it is read from an earlier tensor that has it."""
    facts = context.facts(case, deep=True)

    def options(at: int, wanted: Fact) -> list[Shortcut]:
        fitting = []
        for source in case.index.earlier(case.index.nodes[at].output[0]):
            fact = facts.get(source)
            if fact and fact.shape and source not in case.index.static and any(fact.uncertain):
                measured = fact.shape if wanted.dynamic else Range(*((math.prod(shape),) for shape in fact.shape))
                fitting += [source] if measured == wanted.values else []
        return [(at, source) for source in fitting[::-1][:3]]

    groups = [options(at, fact) for at, fact in _computed_sizes(case, facts).items()]
    return grouped(groups, partial(_apply, case, facts), partial(_describe, case))
