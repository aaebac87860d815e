"""Plan a split with no builder, and run one with none of the product's code."""

import json

import numpy as np
import onnx

from reducer.rewrites.analysis import Analysis
from reducer.stages.fix.split.layout import Demands, Layout
from reducer.stages.fix.split.parts import parts_of
from tests.reducer.rewrites.support import run
from tests.support import case_of, parse, surroundings

RNG = np.random.default_rng(0)


def with_weights(text, opset=19, **shapes):
    model = parse(text, opset)
    arrays = {name: RNG.standard_normal(shape).astype(np.float32) / 4 for name, shape in shapes.items()}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in arrays.items())
    return model


def cut(model, outside="", *profiles, apart=(), flags=()):
    """The parts, with the nodes that make these tensors outside. A profile is {input: (min, opt, max)}."""
    layout = Layout(Analysis(case_of(model, *profiles, flags=flags), surroundings(profiles[0] if profiles else ())))
    parts = parts_of(layout, layout.plan(Demands(frozenset(outside.split()), frozenset(apart))))
    for part in parts:
        onnx.checker.check_model(part.case.model, full_check=True)
    return parts


def outline(parts):
    """Each part's operators; those for onnxruntime are in brackets."""
    texts = (" ".join(node.op_type for node in part.case.model.graph.node) for part in parts)
    return [text if part.in_tensorrt else f"[{text}]" for part, text in zip(parts, texts)]


def assert_same_in_a_row(original, models, profiles, feed):
    """`profiles` are as in parts.json."""
    values = dict(feed)
    for model, profile in zip(models, profiles, strict=True):
        stored = {tensor.name for tensor in model.graph.initializer}
        given = {value.name: values[value.name] for value in model.graph.input if value.name not in stored}
        for key, measure in (("shapes", np.shape), ("shape_values", np.ravel)):
            for name, span in profile.get(key, {}).items():
                assert all(a <= b <= c for a, b, c in zip(span["min"], measure(given[name]), span["max"], strict=True))
        values |= zip((value.name for value in model.graph.output), run(model, given))
    for value, expected in zip(original.graph.output, run(original, feed)):
        np.testing.assert_array_equal(values[value.name], expected)


def assert_parts_agree(original, parts, feed):
    profiles = [part.case.profiles[0].to_json() for part in parts]
    assert_same_in_a_row(original, [part.case.model for part in parts], profiles, feed)


def entries(folder):
    return json.loads((folder / "parts.json").read_text())["parts"]


def assert_folder_agrees(original, folder, feed):
    assert_same_in_a_row(original, [onnx.load(folder / one["model"]) for one in entries(folder)], entries(folder), feed)


def noise(*shape):
    return RNG.standard_normal(shape).astype(np.float32)
