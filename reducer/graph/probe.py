"""Run models in onnxruntime, in a limited subprocess, and remember what happened."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

from onnx import ModelProto, TensorProto, helper

from oracles.errors import MachineError
from oracles.hosting.pool import Pool
from oracles.runtime import COSTLY, feeds, probe_job
from reducer.case import Case
from reducer.graph import walk
from reducer.graph.weights import Store

MEMORY = 5 << 29
SMALL_GRAPH = 40
LOOP_SECONDS = 0.5
MOST_WORK = 2e8  # elements computed at one point of the profile
# For one point: each output's [shape, values or None], or why the model did not run.
Outcome = dict[str, list[Any]] | str


class Memory(Protocol):
    def recall(self, key: str, compute: Callable[[], Any]) -> Any: ...


class Prober:
    def __init__(self, pool: Pool, store: Store, memory: Memory) -> None:
        self.pool, self.store, self.memory = pool, store, memory

    def run(self, case: Case, points: Sequence[str], thorough: bool = False) -> dict[str, Outcome]:
        """Unless `thorough`, a max point that would take seconds is reported as COSTLY."""
        key = f"probe:{case.digest}:{','.join(points)}:{thorough}"
        return dict(self.memory.recall(key, lambda: self._run(case, points, thorough)))

    def _run(self, case: Case, points: Sequence[str], thorough: bool) -> dict[str, Outcome]:
        small = case.nodes <= SMALL_GRAPH and not thorough
        request = replace(case.request(self.store, 0), timeout=10 if small else 30)
        # An edit can make a loop endless. Processor time tells, however busy the machine is.
        looping = small and any(node.op_type == "Loop" for node in walk.all_nodes(case.model))
        inputs = {point: json.dumps(feeds(request, point)) for point in points}
        distinct = {fed: point for point, fed in reversed(inputs.items())}
        wanted = [point for point in points if point in distinct.values()]
        job = probe_job(request, wanted, math.inf if thorough else MOST_WORK, LOOP_SECONDS * looping)
        seen = self.pool.run(job)
        if seen.fault and "memory" not in seen.fault and (seen := self.pool.run(job)).fault:
            raise MachineError(f"onnxruntime cannot be run: {seen.fault}")
        why = seen.notes.get("exception") or (COSTLY if seen.status is None or looping else "it crashed")
        return {point: seen.notes.get(distinct[inputs[point]], str(why)[:400]) for point in points}


def without_plugins(model: ModelProto) -> ModelProto:
    """A model that onnxruntime can load: each plugin node gives way to ones of its declared or likeliest type."""
    if not walk.plugin_nodes(model):
        return model
    model = walk.copied(model)
    plugins = {id(node): node for node in walk.plugin_nodes(model)}
    for graph in reversed(walk.graphs(model)):
        declared = {value.name: value for value in (*graph.value_info, *graph.output)}
        for at in reversed([at for at, node in enumerate(graph.node) if id(node) in plugins]):
            node = graph.node[at]
            source = next(filter(None, node.input), "")
            del graph.node[at]
            for name in filter(None, node.output):
                kind = declared[name].type.tensor_type if name in declared else None
                dims = walk.dimensions(declared[name]) if kind and kind.HasField("shape") else None
                for step in reversed(_stand_in(name, source, kind.elem_type if kind else 0, dims, walk.opset(model))):
                    graph.node.insert(at, step)
    return model


def _stand_in(name: str, source: str, data_type: int, dims: tuple[int, ...] | None, opset: int) -> list[Any]:
    cast = helper.make_node("Cast", [f"{name}@made"], [name], to=data_type or TensorProto.FLOAT)
    if source and (dims is None or opset < 9):
        return [
            helper.make_node("Cast", [source], [name], to=data_type)
            if data_type
            else helper.make_node("Identity", [source], [name])
        ]

    def integers(label: str, items: Sequence[int]) -> Any:
        return helper.make_node(
            "Constant", [], [label], value=helper.make_tensor("", TensorProto.INT64, [len(items)], items)
        )

    # A dynamic dimension is taken to follow the same axis of the first input.
    steps, parts = [], [f"{name}@{axis}" for axis in range(len(dims or ()))]
    for axis, (part, dim) in enumerate(zip(parts, dims or ())):
        if dim >= 0 or not source:
            steps.append(integers(part, [abs(dim)]))
        else:
            steps += [integers(f"{part}at", [axis]), helper.make_node("Shape", [source], [f"{part}of"])]
            steps.append(helper.make_node("Gather", [f"{part}of", f"{part}at"], [part]))
    steps.append(
        helper.make_node("Concat", parts, [f"{name}@shape"], axis=0) if parts else integers(f"{name}@shape", [])
    )
    return [*steps, helper.make_node("ConstantOfShape", [f"{name}@shape"], [f"{name}@made"]), cast]
