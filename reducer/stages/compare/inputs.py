"""The values on which the user's model is run, and the tolerance by which it is judged."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from oracles.backends.backend import Traits
from oracles.comparison import Tolerance
from oracles.errors import UsageError
from oracles.inputs import Inputs, generated
from oracles.measure import is_finite
from oracles.precision import Precision, allowed_by, forbids_tf32
from oracles.profile import Profile
from oracles.sample import Arrays, Sample
from oracles.worker.measure import tensors_among
from reducer.graph.case import Case
from reducer.graph.chance import random_nodes
from reducer.graph.feeds import read_feeds, spanning
from reducer.graph.generating import Point, Style, candidates_at, inputs_at, point_of
from reducer.graph.precisions import precisions_in
from reducer.graph.reference import USUAL, Ending, How, NoReference, Reference
from reducer.graph.samples import holding, sample_of
from reducer.runner.runner import Runner

TOLERANCES = {  # rtol and atol
    Precision.QUANTIZED: 0.2,
    Precision.BF16: 0.1,
    Precision.FP16: 0.05,
    Precision.TF32: 0.01,
    Precision.FP32: 0.001,
}
BRIEFLY = How(seconds=30)  # for values that nobody asked for


def why_not_comparable(case: Case) -> str:
    """Empty if it can be."""
    if port := next((port for port in case.inputs if port.container), None):
        return f"the input {port.name} is no plain tensor ({port.container}), so it cannot be given values"
    for value in case.model.graph.output:
        if (kind := value.type.WhichOneof("value")) not in (None, "tensor_type"):
            return f"the output {value.name} is no plain tensor ({kind.removesuffix('_type')}); make tensors of it"
    if node := next(iter(random_nodes(case.model)), None):
        advice = "export it in eval mode" if "Dropout" in node.op_type else "make that noise an input of the model"
        return f"its {node.op_type} node gives other numbers in each runtime; {advice}"
    return ""


def lowest_precision(case: Case, builder: Traits) -> Precision:
    in_use = allowed_by(case.flags) | precisions_in(case)
    if (builder.runs_engines or builder.may_use_tf32) and not forbids_tf32(case.flags):
        in_use.add(Precision.TF32)
    return min(in_use, default=Precision.FP32)


def tolerance_for(
    case: Case,
    runner: Runner,
    rtol: float | None = None,
    atol: float | None = None,
    at_most: Precision = Precision.FP32,
) -> Tolerance:
    """The user's, else their command's, else that of the lowest precision in use."""
    default = TOLERANCES[min(lowest_precision(case, runner.traits), at_most)]
    usual = runner.own_tolerance() or Tolerance(default, default, scales=True)
    usual = usual if rtol is None else replace(usual, rtol=float(rtol))
    return usual if atol is None else Tolerance(usual.rtol, float(atol))


def of_the_command(case: Case, runner: Runner) -> tuple[Arrays, ...]:
    """The values that the user's command runs on, if it makes its own."""
    if (saved := runner.own_inputs(case)) is None:
        return ()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "inputs.json").write_bytes(saved)
        return read_feeds(Path(folder, "inputs.json"), case.inputs)


def with_each(case: Case, feeds: Sequence[Arrays], tolerance: Tolerance) -> Iterator[Case]:
    """Where the user gave no profile, the values' own shapes are one."""
    shapes, numbers = dict(case.shapes), dict(case.values)
    if feeds and not case.has_profile:
        shapes = spanning(feeds, case.inputs, ())
    for name in case.shape_inputs:
        if name in numbers and {item for point in numbers[name] for item in point} == {1}:  # the default
            del numbers[name]
    case = replace(case, profiles=(Profile(shapes, numbers), *case.profiles[1:]))
    for feed in feeds:
        yield holding(_with_values(case, feed, tolerance, private=frozenset(feed)), case.shape_inputs)


def with_generated(case: Case, tolerance: Tolerance, reference: Reference) -> Iterator[tuple[str, Case]]:
    """Each with the words for it: at opt, with padding if the model has masks, and at the profile's ends."""
    profile = case.profiles[0]
    opt = point_of(profile, "opt")
    yield "at opt" if case.shapes else "", (first := at_point(case, opt, (), tolerance, reference))
    has_masks = any(spec.kind == "padded" for spec in inputs_at(case, opt, Style.PADDED).values())
    further: list[tuple[str, Iterable[Inputs]]] = []
    if has_masks:
        further.append(
            ("with padded masks", [inputs_at(case, opt, x) for x in (Style.OFFSET_AND_PADDED, Style.PADDED)])
        )
    for point in (point_of(profile, name) for name in ("min", "max")):
        if (point.shapes, point.values) != (opt.shapes, opt.values):
            further.append((f"at {point.name}", candidates_at(case, point)))
    for words, candidates in further:
        with suppress(UsageError):  # the message lists only what was run
            values = _taken(case, candidates, reference, BRIEFLY)
            yield words, replace(case, sample=replace(sample_of(first), values=values))


def at_point(case: Case, point: Point, feeds: Sequence[Arrays], tolerance: Tolerance, reference: Reference) -> Case:
    """With the first values that the model takes at this point of the profile. Raises UsageError if there are none."""
    return _with_values(case, _taken(case, candidates_at(case, point, feeds), reference), tolerance)


def _with_values(case: Case, values: Arrays, tolerance: Tolerance, private: frozenset[str] = frozenset()) -> Case:
    return replace(case, sample=Sample(values, tolerance, private, half=Precision.FP16 in allowed_by(case.flags)))


def _taken(case: Case, candidates: Iterable[Inputs], reference: Reference, how: How = USUAL) -> Arrays:
    why = "its outputs are not finite"
    for feed in map(generated, candidates):
        try:
            if all(map(is_finite, tensors_among(reference.run(case, feed, how=how).tensors).values())):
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
