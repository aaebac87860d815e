"""From a recipe to a case that onnxruntime can run. Needs the `zoo` extra."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import torch

from benchmarks.zoo.afterwards import STEPS
from benchmarks.zoo.case import POINTS, Case, Feed, Profile, Recipe
from benchmarks.zoo.graphs import fed_inputs
from benchmarks.zoo.runtime import session_of
from benchmarks.zoo.sources import SOURCES
from benchmarks.zoo.subject import BATCH, Draw, Size, Subject

DRAWS = {"min": 3, "opt": 3, "max": 1}
Axes = dict[str, dict[int, str]]  # the names of each input's dynamic axes


class Positional(torch.nn.Module):
    """Gives every model the same signature, which `dynamic_shapes` has to mirror."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *tensors: torch.Tensor) -> object:
        return self.model(*tensors)


def with_torchscript(subject: Subject, example: Feed, axes: Axes, opset: int, path: Path) -> None:
    model = torch.jit.script(subject.model) if subject.is_scripted else subject.model
    tensors = tuple(map(torch.from_numpy, example.values()))
    torch.onnx.export(
        model, tensors, path, dynamo=False, opset_version=opset, input_names=list(example), dynamic_axes=axes
    )


def with_dynamo(subject: Subject, example: Feed, axes: Axes, opset: int, path: Path) -> None:
    torch.onnx.export(
        Positional(subject.model).eval(),
        tuple(map(torch.from_numpy, example.values())),
        path,
        dynamo=True,
        opset_version=opset,
        input_names=list(example),
        dynamic_shapes=(tuple(axes.values()),) if any(axes.values()) else None,
        external_data=False,
    )


def with_skl2onnx(subject: Subject, example: Feed, axes: Axes, opset: int, path: Path) -> None:
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import FloatTensorType
    from sklearn.base import is_classifier

    ((name, rows),) = example.items()
    kind = FloatTensorType([None if axes[name] else len(rows), rows.shape[1]])
    options = {"zipmap": False} if is_classifier(subject.model) else None  # no engine can return a list of maps
    model = to_onnx(
        subject.model, initial_types=[(name, kind)], options=options, target_opset={"": opset, "ai.onnx.ml": 3}
    )
    onnx.save(model, path)


EXPORTERS = {"torchscript": with_torchscript, "dynamo": with_dynamo, "skl2onnx": with_skl2onnx}


def warm_up() -> None:
    """The first export spends seconds on imports and tables, which forked children then inherit."""
    torch.set_num_threads(1)
    torch.onnx.export(torch.nn.Linear(2, 2).eval(), (torch.ones(2, 2),), dynamo=True, verbose=False)


def export(recipe: Recipe, folder: Path) -> Case:
    torch.manual_seed(recipe.seed)
    random = np.random.default_rng(recipe.seed)
    subject = SOURCES[recipe.source].load().make(recipe.architecture, random)
    if isinstance(subject.model, torch.nn.Module):
        as_if_trained(subject.model.eval())
    dynamic = {"nothing": frozenset[Size](), "batch": frozenset({BATCH}), "all": subject.sizes()}[recipe.dynamic]
    feeds = {
        f"{point}-{turn}": subject.feed(Draw(random, point, dynamic))
        for point in POINTS
        for turn in range(DRAWS[point])
    }
    axes = {
        given.name: {place: axis.name for place, axis in enumerate(given.axes) if axis in dynamic}
        for given in subject.inputs
    }
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        exported = Path(scratch) / "exported.onnx"
        EXPORTERS[recipe.exporter](subject, feeds["opt-0"], axes, recipe.opset, exported)
        # An exporter drops the inputs that nothing reads.
        names = [value.name for value in fed_inputs(onnx.load(exported))]
        feeds = {label: {name: feed[name] for name in names} for label, feed in feeds.items()}
        case = Case(folder, recipe, profile_of(feeds))
        _, step = STEPS[recipe.afterwards]
        step(exported, case.model, [feeds[f"opt-{turn}"] for turn in range(DRAWS["opt"])])
    require_runs(onnx.load(case.model), feeds)
    case.save_feeds(feeds)
    return case


def as_if_trained(model: torch.nn.Module) -> None:
    """Initial zeros and ones would let an exporter drop nodes, and would hide a wrong rewrite behind a gate."""
    for weight in model.parameters():
        if weight.is_floating_point() and weight.numel() and weight.min() == weight.max():
            weight.data += 0.1 * torch.randn_like(weight)


def profile_of(feeds: dict[str, Feed]) -> Profile:
    spans = {name: {point: list(feeds[f"{point}-0"][name].shape) for point in POINTS} for name in feeds["opt-0"]}
    return {name: span for name, span in spans.items() if span["min"] != span["max"]}


def require_runs(model: onnx.ModelProto, feeds: dict[str, Feed]) -> None:
    """Tracing often freezes a size, and such a model fails within its own profile."""
    session = session_of(model)
    for label, feed in feeds.items():
        for output in session.run(None, feed):
            if not isinstance(output, np.ndarray):
                raise ValueError("an output is not a tensor")
            if output.dtype.kind == "f" and np.isnan(output).any():
                raise ValueError(f"an output holds NaN at {label}")
