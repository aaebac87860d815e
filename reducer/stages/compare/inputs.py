"""The values on which the user's model is run, and the tolerance by which it is judged."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from onnx import TensorProto

from oracles.backends.backend import Traits
from oracles.backends.provider_options import precision_of
from oracles.comparison import Tolerance
from oracles.errors import UsageError
from oracles.inputs import Inputs, generated
from oracles.measure import is_finite
from oracles.profile import Profile, Range
from oracles.sample import Arrays, Sample
from oracles.worker.measure import tensors_among
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.feeds import read_feeds
from reducer.graph.generating import Point, candidates_at, point_of
from reducer.graph.quantized import quantizes_activations
from reducer.graph.reference import Ending, NoReference, Reference
from reducer.graph.samples import holding
from reducer.runner.runner import Runner

# (flags, tensor types, rtol and atol). The first row with which a case has anything in common counts.
TOLERANCES = (
    (("--int8", "--fp8", "--int4", "--best"), (), 0.2),
    (("--bf16",), (TensorProto.BFLOAT16,), 0.1),
    (("--fp16",), (TensorProto.FLOAT16,), 0.05),
)
QUANTIZED, TF32, FP32 = 0.2, 0.01, 0.001
HALF_FLAGS = ("--fp16", "--best")


def why_not_comparable(case: Case) -> str:
    """Empty if it can be."""
    if port := next((port for port in case.inputs if port.container), None):
        return f"the input {port.name} is no plain tensor ({port.container}), so it cannot be given values"
    if node := next((node for node in walk.all_nodes(case.model) if node.op_type in walk.RANDOM), None):
        return f"its {node.op_type} node gives other numbers in each runtime; make that noise an input of the model"
    return ""


def _default_tolerance(case: Case, builder: Traits) -> float:
    flags = set(map(precision_of, case.flags))
    types = {tensor.data_type for tensor in walk.all_tensors(case.model)}
    types |= {value.type.tensor_type.elem_type for value in (*case.model.graph.input, *case.model.graph.output)}
    if quantizes_activations(case):
        return QUANTIZED
    for some_flags, some_types, tolerance in TOLERANCES:
        if not flags.isdisjoint(some_flags) or not types.isdisjoint(some_types):
            return tolerance
    return TF32 if (builder.runs_engines or builder.may_use_tf32) and "--noTF32" not in flags else FP32


def with_inputs(
    case: Case, feeds: Sequence[Arrays], runner: Runner, rtol: float | None = None, atol: float | None = None
) -> Iterator[Case]:
    """The case with each set of values to try: the user's, their command's, or generated ones."""
    feeds = feeds or _of_the_command(case, runner)
    blank = _blank_sample(case, runner, rtol, atol)
    for feed in feeds:
        yield _fed(case, replace(blank, values=feed, private=frozenset(feed) - case.shape_inputs))
    if not feeds:
        yield at_point(case, point_of(case.profiles[0], "opt"), (), runner, rtol, atol)


def at_point(
    case: Case, point: Point, feeds: Sequence[Arrays], runner: Runner, rtol: float | None, atol: float | None
) -> Case:
    """With the first values that the model takes at this point of the profile. Raises UsageError if there are none."""
    values = _taken(case, candidates_at(case, point, feeds), runner.reference)
    return replace(case, sample=replace(_blank_sample(case, runner, rtol, atol), values=values))


def _blank_sample(case: Case, runner: Runner, rtol: float | None, atol: float | None) -> Sample:
    default = _default_tolerance(case, runner.traits)
    usual = runner.own_tolerance() or Tolerance(default, default)
    tolerance = Tolerance(usual.rtol if rtol is None else float(rtol), usual.atol if atol is None else float(atol))
    return Sample({}, tolerance, half=any(precision_of(flag) in HALF_FLAGS for flag in case.flags))


def _fed(case: Case, sample: Sample) -> Case:
    """Where the user gave no profile, the values' own shapes are one."""
    shapes, numbers = dict(case.shapes), dict(case.values)
    if not case.has_profile:
        shapes = {name: Range(*[sample.values[name].shape] * 3) for name in shapes}
    for name in case.shape_inputs:
        if name in numbers and {item for point in numbers[name] for item in point} == {1}:  # the default
            del numbers[name]
    profiles = (Profile(shapes, numbers), *case.profiles[1:])
    return holding(replace(case, profiles=profiles, sample=sample), case.shape_inputs)


def _of_the_command(case: Case, runner: Runner) -> tuple[Arrays, ...]:
    if (saved := runner.own_inputs(case)) is None:
        return ()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "inputs.json").write_bytes(saved)
        return read_feeds(Path(folder, "inputs.json"), case.inputs)


def _taken(case: Case, candidates: Iterable[Inputs], reference: Reference) -> Arrays:
    why = "its outputs are not finite"
    for feed in map(generated, candidates):
        try:
            if all(map(is_finite, tensors_among(reference.run(case, feed).tensors).values())):
                return feed
        except NoReference as error:
            why = error.words
            if error.is_costly:
                break
            if error.ending is Ending.NOT_LOADED:  # no values would help
                raise UsageError(f"onnxruntime is the reference, and cannot load the model: {why}") from None
    raise UsageError(
        f"onnxruntime is the reference, and does not run the model on generated inputs ({why}); "
        "give real ones with --inputs"
    )
