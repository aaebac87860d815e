"""Shorten a shape computation to one Shape or Size of a new input, which keeps its result symbolic."""

import math

from onnx import TensorProto, helper

from oracles.request import Range
from reducer.case import Case
from reducer.graph.draft import Draft
from reducer.graph.facts import Fact
from reducer.graph.index import SHAPE_READERS
from reducer.passes.edits import Context, Edits, doubtful, operations, title_at

LARGEST = 1 << 24  # elements of the new input


def shorten_shapes(case: Case, context: Context) -> Edits[int]:
    index = case.index

    def sizes(at: int) -> Range | None:
        node = index.sites[at][1]
        if len(node.output) != 1 or node.output[0] not in index.static or node.op_type in SHAPE_READERS:
            return None
        fact = context.facts(case, deep=True).get(node.output[0])
        if not fact or not fact.values or fact.data_type != TensorProto.INT64 or len(fact.dynamic) > 1:
            return None
        growing = all(0 <= low <= middle <= high for low, middle, high in zip(*fact.values))
        return (
            fact.values
            if growing and fact.values.min != fact.values.max and math.prod(fact.values.max) <= LARGEST
            else None
        )

    def apply(chosen: list[int]) -> Case:
        draft = Draft(case, context.facts(case, deep=True))
        for at, (_, node) in zip(chosen, draft.sites(chosen)):
            span, name = sizes(at), draft.fresh("x")
            assert span is not None
            dynamic = tuple(low != high for low, high in zip(span.min, span.max))
            draft.add_input(name, Fact(helper.make_tensor_type_proto(TensorProto.FLOAT, None), span, dynamic))
            node.CopyFrom(
                draft.new_node("Shape" if draft.fact(node.output[0]).dynamic else "Size", [name], [node.output[0]])
            )
        return draft.finish()

    targets = [at for at in operations(case) if sizes(at)]
    return doubtful(targets, apply, lambda at: f"when {title_at(case, at)} is simply the shape of an input")
