"""The values on which the user's model is run, and the tolerance by which it is judged."""

import tempfile
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from onnx import TensorProto

from oracles.backends.comparing.backend import Comparing
from oracles.backends.comparing.reference import NoReference
from oracles.comparison import Tolerance
from oracles.errors import UsageError
from oracles.measure import is_finite
from oracles.profile import Profile, Range
from oracles.sample import Sample
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.feeds import Feed, read_feeds
from reducer.graph.samples import Recording, holding
from reducer.stages.load import Loaded

# (flags, tensor types, rtol and atol). The first row with which a case has anything in common counts.
TOLERANCES = (
    (("--int8", "--fp8", "--int4", "--best"), (), 0.2),
    (("--bf16",), (TensorProto.BFLOAT16,), 0.1),
    (("--fp16",), (TensorProto.FLOAT16,), 0.05),
)
QUANTIZED, TF32, FP32 = 0.2, 0.01, 0.001
HALF_FLAGS = ("--fp16", "--best")
RANDOM = ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial")


def comparing_of(run: Loaded) -> Comparing:
    assert run.comparing
    return run.comparing


def recording_of(run: Loaded) -> Recording:
    return Recording(comparing_of(run).reference, run.runner.store)


def why_not_comparable(case: Case) -> str:
    """Empty if it can be."""
    if port := next((port for port in case.inputs if port.container), None):
        return f"the input {port.name} is no plain tensor ({port.container}), so it cannot be given values"
    if node := next((node for node in walk.all_nodes(case.model) if node.op_type in RANDOM), None):
        return f"its {node.op_type} node gives other numbers in each runtime; make that noise an input of the model"
    return ""


def tolerance_for(run: Loaded, case: Case) -> Tolerance:
    usual = comparing_of(run).subject.own_tolerance() or Tolerance(*[_by_precision(run, case)] * 2)
    rtol, atol = run.settings.rtol, run.settings.atol
    return Tolerance(usual.rtol if rtol is None else float(rtol), usual.atol if atol is None else float(atol))


def _by_precision(run: Loaded, case: Case) -> float:
    flags = {flag.name for flag in case.flags}
    types = {tensor.data_type for tensor in walk.all_tensors(case.model)}
    types |= {value.type.tensor_type.elem_type for value in (*case.model.graph.input, *case.model.graph.output)}
    if any(node.op_type == "QuantizeLinear" for node in walk.all_nodes(case.model)):
        return QUANTIZED
    for some_flags, some_types, tolerance in TOLERANCES:
        if not flags.isdisjoint(some_flags) or not types.isdisjoint(some_types):
            return tolerance
    return TF32 if comparing_of(run).subject.runs_engines and "--noTF32" not in flags else FP32


def with_inputs(run: Loaded, case: Case) -> Iterator[Case]:
    """The case with each set of values to try: the user's, their command's, or generated ones."""
    feeds = run.feeds or _of_the_command(run, case)
    half = any(flag.name in HALF_FLAGS for flag in case.flags)
    blank = Sample({}, tolerance_for(run, case), half=half)
    for feed in feeds:
        yield _fed(case, replace(blank, values=feed, private=frozenset(feed) - case.shape_inputs))
    if not feeds:
        yield _with_generated(run, case, blank)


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


def _of_the_command(run: Loaded, case: Case) -> tuple[Feed, ...]:
    request = replace(run.runner.request(case, None), original=True)
    if (saved := comparing_of(run).subject.own_inputs(request)) is None:
        return ()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "inputs.json").write_bytes(saved)
        return read_feeds(Path(folder, "inputs.json"), case.inputs)


def _with_generated(run: Loaded, case: Case, blank: Sample) -> Case:
    """At the profile's opt point, in the first style that the model takes."""
    from oracles.worker.equivalence import generated
    from reducer.stages.fix.equivalence import samples

    opt = samples.Point(
        "opt", *({name: span.opt for name, span in spans.items()} for spans in (case.shapes, case.values))
    )
    why = "its outputs are not finite"
    for style in (2, 0, *samples.TAME_STYLES):
        random = np.random.default_rng(style)
        feed = {name: generated(asdict(one), random) for name, one in samples.recipes(case, opt, style).items()}
        fed = replace(case, sample=replace(blank, values=feed))
        try:
            if all(map(is_finite, recording_of(run).outputs(fed).values())):
                return fed
        except NoReference as error:
            why = str(error)
            if "Load model from" in why:  # no values would help
                raise UsageError(f"onnxruntime is the reference, and cannot load the model: {why}") from None
    raise UsageError(
        f"onnxruntime is the reference, and does not run the model on generated inputs ({why}); "
        "give real ones with --inputs"
    )
