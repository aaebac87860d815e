"""Make a model show its inner tensors, or just as much of each as is needed."""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum
from typing import NamedTuple

from onnx import TensorProto, helper

from reducer.graph import walk
from reducer.graph.case import Case

SMALL = 64  # a probe keeps the values of a tensor of up to this many elements


class Part(Enum):
    WHOLE = ""
    SHAPE = "@shape"
    START = "@start"  # enough of its first elements to tell whether it is small; needs opset 10
    PEAK = "@peak"  # its largest magnitude


class Ask(NamedTuple):
    """A tensor of the main graph."""

    tensor: str
    part: Part = Part.WHOLE

    @property
    def output(self) -> str:
        return self.tensor + self.part.value


def asking(case: Case, asks: Sequence[Ask]) -> Case:
    """The same case, with these as its only outputs."""
    model = walk.copied(case.model)
    graph = model.graph
    declared = {value.name: value for value in case.model.graph.output}
    del graph.output[:]
    if any(ask.part is Part.START for ask in asks):
        bounds = {"@flat": -1, "@from": 0, "@to": SMALL + 1}
        graph.initializer.extend(helper.make_tensor(name, TensorProto.INT64, [1], [n]) for name, n in bounds.items())
    for ask in dict.fromkeys(asks):
        between = f"{ask.output}@between"
        if ask.part is Part.SHAPE:
            graph.node.add(op_type="Shape", input=[ask.tensor], output=[ask.output])
        elif ask.part is Part.START:
            graph.node.add(op_type="Reshape", input=[ask.tensor, "@flat"], output=[between])
            graph.node.add(op_type="Slice", input=[between, "@from", "@to"], output=[ask.output])
        elif ask.part is Part.PEAK:
            graph.node.add(op_type="Abs", input=[ask.tensor], output=[between])
            graph.node.add(op_type="ReduceMax", input=[between], output=[ask.output])
        graph.output.append(declared.get(ask.output) or walk.ValueInfoProto(name=ask.output))
    return replace(case, model=model)
