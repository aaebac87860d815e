"""What rules may learn from outside the protobuf: the weights, and the shapes that the profile really gives."""

import hashlib
import os
from dataclasses import replace
from functools import cached_property, partial

from onnx import ModelProto, TensorProto

from oracles.profile import POINTS
from oracles.worker.trial import MADE_PREFIX
from reducer.graph import infer, walk
from reducer.graph.case import Case
from reducer.graph.flatten import COPY, with_bodies_exposed
from reducer.graph.probe import Prober
from reducer.graph.weights import Extent, Store, point_to
from reducer.rewrites.analysis import Analysis, Observed, Surroundings

Shapes = dict[str, list[list[int]]]  # for each tensor, its shape at each point


def analysis_of(original: Case, store: Store, prober: Prober, model: ModelProto) -> Analysis:
    observe = _Observer(replace(original, model=model), prober).observed if original.has_profile else None
    return Analysis(model, Surroundings(store.read, observe, partial(_keep, store)))


def _keep(store: Store, tensor: TensorProto) -> None:
    """The file is named for its content, so the same rewrite gives the same model in a resumed run."""
    data = tensor.raw_data
    path = store.folder / f"{MADE_PREFIX}{hashlib.sha256(data).hexdigest()[:24]}.bin"
    if not path.exists():
        path.with_suffix(".partial").write_bytes(data)
        os.replace(path.with_suffix(".partial"), path)
    point_to(tensor, Extent(path.name, 0, len(data)))


class _Observer:
    """A rule takes these for bounds, so nothing is guessed: a shape counts only if every point was run."""

    def __init__(self, case: Case, prober: Prober) -> None:
        self.case, self.prober = case, prober

    def observed(self, name: str) -> Observed | None:
        if name in self.case.shapes:
            shapes = [list(point) for profile in self.case.profiles for point in profile.shapes[name]]
        else:
            shapes = self._shapes.get(name, [])
        if len({len(shape) for shape in shapes}) != 1:
            return None
        return Observed(tuple(map(min, zip(*shapes))), tuple(map(max, zip(*shapes))))

    @cached_property
    def _shapes(self) -> Shapes:
        has_bodies = next(walk.nested(self.case.model.graph), None) is not None
        # A branch that is never taken need not be able to run.
        return (self._probe(deep=True) if has_bodies else {}) or self._probe(deep=False)

    def _probe(self, deep: bool) -> Shapes:
        model = walk.copied(self.case.model)
        if deep:
            with_bodies_exposed(model)
        graph, types = model.graph, infer.types_of(infer.inferred(model))
        names = [name for node in graph.node if node.op_type != "Constant" for name in node.output if name]
        del graph.output[:]
        for name in names:
            if name not in types or types[name].HasField("tensor_type"):
                graph.node.add(op_type="Shape", input=[name], output=[f"{name}@shape"])
                graph.output.add(name=f"{name}@shape")
        found: Shapes = {}
        for profile in self.case.profiles:
            probed = self.prober.run(Case(model, (profile,)), POINTS, thorough=True)
            for outputs in probed.values():
                if isinstance(outputs, str):
                    return {}
                for name, (_, shape, _) in outputs.items():
                    found.setdefault(name.removesuffix("@shape").lstrip(COPY), []).append(shape)
        return found
