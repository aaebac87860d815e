"""Judge a fixed model, or a model in parts."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from benchmarks.zoo.build_worker import LEVEL
from benchmarks.zoo.builder import Builder, Ending
from benchmarks.zoo.case import Case, Feed, Profile
from benchmarks.zoo.cause import cause_of
from benchmarks.zoo.child import ChildFailed, in_child
from benchmarks.zoo.graphs import all_nodes, fed_inputs
from benchmarks.zoo.judge.compare import Comparison
from benchmarks.zoo.judge.quantized import FLOAT_PRODUCTS, INTEGER_PRODUCTS, quantized_products
from benchmarks.zoo.judge.row import Row
from benchmarks.zoo.judge.verdict import Judgement, Objection, Verdict

COMPARING_SECONDS, COMPARING_BYTES = 600, 16 << 30  # it holds every tensor of both models
# An engine is too large if its activations pass both: this much, and so many times all the original's tensors.
SMALL_BYTES, MOST_GROWTH = 512 << 20, 10
PRODUCTS = (*FLOAT_PRODUCTS, *INTEGER_PRODUCTS, "Attention", "Einsum", "FusedConv", "FusedGemm", "GRU", "LSTM")


@dataclass(frozen=True)
class Judge:
    """A peer promises neither that its model builds, nor that an inner tensor keeps its meaning with its name."""

    case: Case
    builder: Builder
    log: Path
    is_peer: bool = False

    def fix(self, path: Path, flags: tuple[str, ...] = ()) -> Judgement:
        """`flags` are those that the tool asks for, in place of the case's."""
        try:
            memory = self.engine_bytes(path, self.case.profile, flags or self.case.flags)
        except Objection as objection:
            return objection.judgement
        return self.apart(partial(self.check_fix, path, memory))

    def split(self, folder: Path) -> Judgement:
        parts = json.loads((folder / "parts.json").read_text())["parts"]
        memory, level = 0, [flag for flag in self.case.flags if flag.startswith(LEVEL)]
        try:
            for part in filter(is_engine, parts):
                path = folder / part["model"]
                flags = (*self.builder.flags_for(onnx.load(path)), *level)
                memory += self.engine_bytes(path, part["shapes"], flags, part["shape_values"])
        except Objection as objection:
            return objection.judgement
        return self.apart(partial(self.check_split, folder, parts, memory))

    def engine_bytes(self, path: Path, shapes: Profile, flags: tuple[str, ...], values: Profile | None = None) -> int:
        build = self.builder.build(path, shapes, flags, values)
        if build.ending is Ending.BUILT:
            return build.activation_bytes
        if build.ending is Ending.TOO_SLOW:
            raise Objection(Verdict.NOT_JUDGED, f"{path.name} {build.ending.value}")
        verdict = Verdict.NONE if self.is_peer else Verdict.WRONG
        raise Objection(verdict, f"{path.name} {build.ending.value}: {cause_of(build, onnx.load(path))}")

    def apart(self, check: Callable[[], Judgement]) -> Judgement:
        """In a process of its own, since a bad model can crash onnxruntime or take all the memory."""

        def judged() -> Judgement:
            try:
                return check()
            except Objection as objection:
                return objection.judgement

        try:
            return in_child(judged, COMPARING_SECONDS, self.log, COMPARING_BYTES)
        except ChildFailed as failure:
            return Judgement(Verdict.NOT_JUDGED, f"the comparison failed: {failure}")

    def check_fix(self, path: Path, memory: int) -> Judgement:
        original, fixed = onnx.load(self.case.model), onnx.load(path)
        if interface(fixed) != interface(original):
            raise Objection(Verdict.WRONG, "its inputs or outputs are not the original's")
        if (fault := invalidity(fixed)) and not invalidity(original):
            raise Objection(Verdict.WRONG, f"it is invalid: {fault}")
        own_bytes = Comparison(original, [fixed], looks_inside=not self.is_peer).require_same(self.case.feeds())
        require_small(memory, own_bytes)
        before, after = quantized_products(original), quantized_products(fixed)
        if after < before:
            raise Objection(Verdict.NONE, f"right, but only {after} of {before} products are still quantized")
        return Judgement(Verdict.CURED, f"{memory / 1e6:.1f} MB")

    def check_split(self, folder: Path, parts: list[dict[str, Any]], memory: int) -> Judgement:
        models, feeds = [onnx.load(folder / part["model"]) for part in parts], self.case.feeds()
        own_bytes = Comparison(onnx.load(self.case.model), models, looks_inside=True).require_same(feeds)
        row = Row(models, watched=())
        for label, feed in feeds.items():
            values = feed | row.run(feed)
            for part in filter(is_engine, parts):
                require_within_profile(part, values, label)
        require_small(memory, own_bytes)
        engines = [model for part, model in zip(parts, models) if is_engine(part)]
        inside, total = sum(map(products, engines)), sum(map(products, models))
        if not engines or (total and not inside):
            raise Objection(Verdict.NONE, "the split is right, but no product runs in TensorRT")
        return Judgement(Verdict.SPLIT, f"{len(parts)} parts, {inside} of {total} products in TensorRT")


def is_engine(part: dict[str, Any]) -> bool:
    return part["runs_in"] == "tensorrt"


def products(model: onnx.ModelProto) -> int:
    return sum(node.op_type in PRODUCTS for node in all_nodes(model))


def interface(model: onnx.ModelProto) -> list[list[tuple[str, int]]]:
    sides = (fed_inputs(model), model.graph.output)
    return [[(value.name, value.type.tensor_type.elem_type) for value in side] for side in sides]


def invalidity(model: onnx.ModelProto) -> str | None:
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return str(error)[:200]
    return None


def require_small(memory: int, own_bytes: int) -> None:
    if memory > max(SMALL_BYTES, MOST_GROWTH * own_bytes):
        sizes = f"{memory / 1e6:.0f} MB, and all the original's tensors {own_bytes / 1e6:.0f} MB"
        raise Objection(Verdict.NONE, f"right, but its activations take {sizes}")


def require_within_profile(part: dict[str, Any], values: Feed, label: str) -> None:
    for name, span in part["shapes"].items():
        if not is_within(np.array(values[name].shape), span):
            raise Objection(Verdict.WRONG, f"at {label}, the shape of {name} is outside {part['model']}'s profile")
    for name, span in part["shape_values"].items():
        if not is_within(values[name].ravel(), span):
            raise Objection(Verdict.WRONG, f"at {label}, the value of {name} is outside {part['model']}'s profile")


def is_within(sizes: np.ndarray, span: dict[str, list[int]]) -> bool:
    return bool((sizes >= span["min"]).all() and (sizes <= span["max"]).all())
