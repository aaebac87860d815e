"""Run models one after another in onnxruntime, and look inside them. A single model is a row of one."""

import zlib
from collections.abc import Collection, Mapping

import numpy as np
import onnx
from onnx import helper

from benchmarks.zoo.case import Feed
from benchmarks.zoo.graphs import all_nodes, fed_inputs, output_names
from benchmarks.zoo.judge.quantized import avoid_saturation
from benchmarks.zoo.judge.sampling import RANDOM_OPERATORS
from benchmarks.zoo.judge.verdict import Objection, Verdict
from benchmarks.zoo.runtime import session_of

OWN = "@own"


def computed(model: onnx.ModelProto) -> list[str]:
    return [name for node in model.graph.node if node.op_type != "Constant" for name in node.output if name]


class Row:
    """Readers of a `pinned` tensor get the value that is fed for it. What is returned is still the computed one."""

    def __init__(
        self, models: list[onnx.ModelProto], watched: Collection[str], pinned: Mapping[str, np.dtype] | None = None
    ) -> None:
        self.pinned = pinned or {}
        self.passed_on = [output_names(model) for model in models]
        opened = [opened_up(model, watched, self.pinned) for model in models]
        self.needs = [[value.name for value in fed_inputs(model)] for model in opened]
        self.gives = [output_names(model) for model in opened]
        self.sessions = [session_of(model) for model in opened]

    def run(self, feed: Feed) -> Feed:
        """Every watched tensor, and all that passes between the models. Sequences are left out."""
        available = dict(feed)
        seen: Feed = {}
        for session, needs, gives, passed_on in zip(self.sessions, self.needs, self.gives, self.passed_on):
            if missing := [name for name in needs if name not in available]:
                raise Objection(Verdict.WRONG, f"nothing supplies {missing[0]}")
            values = session.run(gives, {name: available[name] for name in needs})
            seen |= {name.removesuffix(OWN): value for name, value in zip(gives, values)}
            available |= {name: seen[name] for name in passed_on if name not in self.pinned}
        return {name: value for name, value in seen.items() if isinstance(value, np.ndarray)}


def opened_up(source: onnx.ModelProto, watched: Collection[str], pinned: Mapping[str, np.dtype]) -> onnx.ModelProto:
    model = onnx.ModelProto()
    model.CopyFrom(source)
    avoid_saturation(model)
    graph, outputs = model.graph, set(output_names(model))
    for node in all_nodes(model):
        if node.op_type in RANDOM_OPERATORS and all(attribute.name != "seed" for attribute in node.attribute):
            seed = zlib.crc32(node.output[0].encode()) % 2**24  # so that a verdict can be repeated
            node.attribute.append(helper.make_attribute("seed", float(seed)))
    graph.output.extend(
        onnx.ValueInfoProto(name=name) for name in computed(model) if name in watched and name not in outputs
    )
    cut = [name for name in computed(model) if name in pinned]
    renamed = {name: name + OWN for name in cut}
    for node in graph.node:
        node.output[:] = [renamed.get(name, name) for name in node.output]
    for value in (*graph.output, *graph.value_info):
        value.name = renamed.get(value.name, value.name)
    graph.input.extend(
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(pinned[name]), None) for name in cut
    )
    return model
