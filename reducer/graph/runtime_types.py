"""ONNX's inference stops at onnxruntime's own operators. One run tells the type and the rank of what they make."""

from dataclasses import replace

import numpy as np
from onnx import ModelProto, helper

from reducer.graph import walk
from reducer.graph.asking import Ask, asking
from reducer.graph.case import Case
from reducer.graph.nearest import probe_nearest
from reducer.graph.reference import NoReference, Reference


def declare_runtime_types(model: ModelProto, case: Case, reference: Reference) -> None:
    """Add what is missing to the main graph of `model`, which has the case's inputs and no true plugins."""
    graph = model.graph
    declared = {value.name for value in graph.value_info if value.type.tensor_type.HasField("shape")}
    foreign = {name for node in walk.plugin_nodes(model) for name in node.output} - declared - {""}
    unknown = [name for node in graph.node for name in node.output if name in foreign]
    if not unknown:
        return
    asked = asking(replace(case, model=model), list(map(Ask, unknown)))
    del asked.model.graph.value_info[:]
    probed = probe_nearest(reference, asked, ["min"]).points["min"]
    if isinstance(probed, NoReference):
        return
    walk.retain(graph.value_info, [value.name not in probed for value in graph.value_info])
    for name, glimpse in probed.items():
        data_type = helper.np_dtype_to_tensor_dtype(np.dtype(glimpse.dtype))
        graph.value_info.append(helper.make_tensor_value_info(name, data_type, [None] * len(glimpse.shape)))
