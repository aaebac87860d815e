"""Give a part the shape of a tensor that it does not have, from the sizes that it does."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from onnx import ModelProto, NodeProto, TensorProto, helper

from reducer.graph.case import Case
from reducer.graph.draft import add_weight
from reducer.rewrites.node_attributes import attribute_of


class Source(NamedTuple):
    """Where a size is found."""

    tensor: str  # an input of the part
    axis: int
    is_shape: bool  # the size is one of the tensor's values, and not one of its dimensions


def _unused(case: Case, name: str) -> str:
    while name in case.names:
        name += "_"
    return name


def shape_name(case: Case, tensor: str) -> str:
    """Under which the tensor's shape passes from one part to another. trtexec's shape flags can spell it."""
    return _unused(case, re.sub(r"[,'*%]", lambda found: f"%{ord(found[0]):x}", tensor) + "/shape")


class ShapeWriter:
    def __init__(self, whole: Case) -> None:
        self.whole, self.constants = whole, list[TensorProto]()

    def instead_of(self, node: NodeProto, sources: Sequence[Source | int]) -> list[NodeProto]:
        """For a Shape or Size node. A size that is fixed stays a constant, as the builder may need it to be one."""
        (result,), nodes = node.output, list[NodeProto]()

        def fresh() -> str:
            return _unused(self.whole, f"{result}/{len(nodes)}.{len(self.constants)}")

        def step(op_type: str, *inputs: str, **attributes: int) -> str:
            name = fresh()
            nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))  # type: ignore[arg-type]
            return name

        def constant(*items: int) -> str:
            self.constants.append(helper.make_tensor(fresh(), TensorProto.INT64, [len(items)], items))
            return self.constants[-1].name

        def size(source: Source | int) -> str:
            if isinstance(source, int):
                return constant(source)
            return step(
                "Gather", source.tensor if source.is_shape else step("Shape", source.tensor), constant(source.axis)
            )

        chosen = sources[attribute_of(node, None, "start") : attribute_of(node, None, "end")]
        shape = step("Concat", *(list(map(size, chosen)) or [constant()]), axis=0)
        if node.op_type == "Size":
            step("ReduceProd", shape, keepdims=0)
        nodes[-1].output[0], nodes[-1].name = result, node.name
        return nodes

    def store_in(self, model: ModelProto) -> None:
        for tensor in self.constants:
            add_weight(model, tensor)
