"""Prepare two models for comparison: take chance out, let each If be steered, and let tensors be pinned."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper

from oracles.sample import Arrays
from reducer.graph import walk
from reducer.rewrites.sizes.scope import Sizes

MOST_STEERED = 8


class Forced(NamedTuple):
    condition: str
    branch: bool


def steerable_conditions(original: ModelProto, fixed: ModelProto) -> list[str]:
    """The conditions of the Ifs that a rewrite changed, where both models compute them."""
    same = {node.SerializeToString() for node in walk.nodes_in(fixed.graph) if node.op_type == "If"}
    changed = [
        node.input[0]
        for node in walk.nodes_in(original.graph)
        if node.op_type == "If" and node.SerializeToString() not in same
    ]
    made = [{name for node in walk.nodes_in(model.graph) for name in node.output} for model in (original, fixed)]
    return [name for name in dict.fromkeys(changed) if name in made[0] and name in made[1]][:MOST_STEERED]


def switches(conditions: Sequence[str], forced: Forced | None = None) -> Arrays:
    """The values of the added inputs that force one condition, and leave the others free."""
    values = {}
    for name in conditions:
        values[f"{name}@free"] = np.array(forced is None or forced.condition != name)
        values[f"{name}@forced"] = np.array(forced == Forced(name, True))
    return values


def instrumented(model: ModelProto, sizes: Sizes, conditions: Sequence[str]) -> ModelProto:
    model = walk.copied(model)
    for scope in reversed(walk.scopes(model)):  # bodies first, as replacing a list of nodes copies them
        nodes = [step for node in scope.node for step in _steered(_without_chance(node, sizes), conditions)]
        if isinstance(scope, GraphProto) and scope is not model.graph:
            nodes += _own_outputs(scope)
        del scope.node[:]
        scope.node.extend(nodes)
    model.graph.input.extend(helper.make_tensor_value_info(name, TensorProto.BOOL, []) for name in switches(conditions))
    return model


def pinned(model: ModelProto, values: Mapping[str, Any]) -> tuple[ModelProto, Arrays]:
    """With new inputs, which nodes read in place of these tensors; and the values of those inputs."""
    model = walk.copied(model)
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    for node in walk.nodes_in(model.graph):
        node.input[:] = [f"{name}@pinned" if name in arrays else name for name in node.input]
    inputs = {f"{name}@pinned": array for name, array in arrays.items()}
    for name, array in inputs.items():
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(helper.make_tensor_value_info(name, kind, array.shape))
    return model, inputs


def scaled(model: ModelProto, key: str, at: int, factor: float) -> ModelProto:
    """With one float32 input of a node of the main graph multiplied by a factor."""
    model = walk.copied(model)
    position, node = next((i, node) for i, node in enumerate(model.graph.node) if walk.key_of(node) == key)
    model.graph.initializer.append(helper.make_tensor(f"{key}@factor", TensorProto.FLOAT, [], [factor]))
    product = helper.make_node("Mul", [node.input[at], f"{key}@factor"], [f"{key}@scaled"])
    node.input[at] = product.output[0]
    model.graph.node.insert(position, product)
    return model


def _steered(nodes: list[NodeProto], conditions: Sequence[str]) -> list[NodeProto]:
    last = nodes[-1]
    for at, name in enumerate(last.output):
        if name in conditions:
            last.output[at] = f"{name}@computed"
            nodes.append(helper.make_node("And", [f"{name}@computed", f"{name}@free"], [f"{name}@left"]))
            nodes.append(helper.make_node("Or", [f"{name}@left", f"{name}@forced"], [name]))
    return nodes


def _own_outputs(body: GraphProto) -> list[NodeProto]:
    """onnxruntime gives garbage when the body of a Scan returns one of its inputs."""
    given = {value.name for value in body.input}
    copies = []
    for at, value in enumerate(body.output):
        if value.name in given:
            copies.append(helper.make_node("Identity", [value.name], [f"{value.name}@copy{at}"]))
            value.name = copies[-1].output[0]
    return copies


def _without_chance(node: NodeProto, sizes: Sizes) -> list[NodeProto]:
    """A random operator becomes a function of its input and its distribution, of the same shape and type."""
    if walk.operator_of(node) == "Dropout":  # which draws only in training mode
        del node.input[2:]
    if walk.operator_of(node) not in walk.RANDOM:
        return [node]
    settings = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    result, dtype = node.output[0], settings.get("dtype")
    steps: list[NodeProto] = []

    def step(op_type: str, *inputs: str, **attributes: object) -> str:
        steps.append(helper.make_node(op_type, inputs, [f"{result}@{len(steps)}"], **attributes))  # type: ignore[arg-type]
        return steps[-1].output[0]

    def integers(*items: int) -> str:
        return step("Constant", value=helper.make_tensor("", TensorProto.INT64, [len(items)], items))

    def number(value: float) -> str:
        return step("Constant", value=helper.make_tensor("", TensorProto.FLOAT, [], [value]))

    if node.op_type == "Multinomial":
        drawn = step("Tile", step("ArgMax", node.input[0], axis=1), integers(1, settings.get("sample_size", 1)))
        dtype = dtype or TensorProto.INT32
    else:
        start = step("Cast", node.input[0], to=TensorProto.FLOAT) if node.input else None
        start = start or step("Expand", number(0.5), integers(*settings["shape"]))
        middle, spread = settings.get("mean", 0), settings.get("scale", 1)
        if "Normal" not in node.op_type:
            low, high = settings.get("low", 0), settings.get("high", 1)
            middle, spread = (low + high) / 2, (high - low) / 2
        drawn = step("Add", step("Mul", step("Cos", start), number(spread)), number(middle))
        drawn = step("Less", drawn, start) if node.op_type == "Bernoulli" else drawn
    if dtype := dtype or (sizes.of(node.input[0]).element if node.input else 0):
        step("Cast", drawn, to=dtype)
    steps[-1].output[0] = result
    return steps
