"""Which tensors follow from the data, and not from the shapes of the inputs alone."""

from collections.abc import Callable
from typing import NamedTuple

from reducer.graph import walk
from reducer.graph.index import SHAPE_READERS, Index, size_operands

SIZED_BY_DATA = ("NonZero", "Compress", "Unique", "NonMaxSuppression", "If", "Loop")


class Flow(NamedTuple):
    data: frozenset[str]  # their values may differ between two runs on inputs of the same shapes
    sized_by_data: frozenset[str]  # their shapes may


def trace(index: Index, has_fixed_shape: Callable[[str], bool]) -> Flow:
    data = {value.name for value in walk.real_inputs(index.model.graph)}
    sized: set[str] = set()
    for node in index.nodes:
        reads, bodies = walk.reads(node), walk.bodies(node)
        given = [value.name for body in bodies for value in body.input]
        data.update(given)
        if node.op_type in SHAPE_READERS:
            if node.input[0] in sized:
                data.update(node.output)
            continue
        if bodies or node.op_type in walk.RANDOM or not data.isdisjoint(reads):
            data.update(node.output)
        decided_by_data = any(node.input[at] in data for at in size_operands(node))
        if node.op_type in SIZED_BY_DATA or decided_by_data or not sized.isdisjoint(reads):
            sized.update(name for name in (*node.output, *given) if not has_fixed_shape(name))
    return Flow(frozenset(data), frozenset(sized))
