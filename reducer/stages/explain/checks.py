"""What onnx.checker and onnxruntime say of a result."""

from oracles.profile import POINTS
from reducer.graph.case import Case
from reducer.graph.plugins import unrunnable_nodes
from reducer.graph.validate import Validator, check


def checks(case: Case, validator: Validator) -> dict[str, str]:
    complaint = case.remember(check)[1]
    valid = f"rejects it, as it does the original: `{complaint[:240]}`" if complaint else "valid (full check)"
    return {"onnx.checker": valid, "onnxruntime": _runs(case, validator)}


def _runs(case: Case, validator: Validator) -> str:
    if unrunnable_nodes(case.model):
        return "could not be checked, because the model has plugin nodes"
    errors = validator.errors(case, POINTS[:1]) | validator.errors(case, POINTS[1:], thorough=True)
    probe = validator.probes(case, POINTS[:1])[0]
    substitutes = " and ".join(substitute.words for substitute in probe.substitutes)
    if not errors and not probe.faithful:
        return f"could not check all of it: it runs only with {substitutes}"
    if not errors:
        runs = "runs it at the min, opt and max shapes" if case.shapes else "runs it"
        return f"{runs}, with {substitutes}" if substitutes else runs
    point, error = next(iter(errors.items()))
    why = error.words if error.is_costly else f"it does not run the original either, and says `{error.words[:240]}`"
    if passed := [other for other in POINTS if other not in errors]:
        return f"runs it at the {' and '.join(passed)} shapes, but could not check {point}: {why}"
    return f"could not check it: {why}"
