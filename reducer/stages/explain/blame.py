"""Whose fault the failure is, from the builder's words and from what onnxruntime makes of the same model."""

import re

from onnx import TensorProto

from oracles.backends.backend import Traits
from oracles.backends.provider_options import precision_of
from oracles.flags import LOWER_PRECISIONS
from oracles.logs.signature import Signature
from oracles.profile import POINTS
from oracles.targets.failures import is_bare_exit
from reducer.graph.case import Case
from reducer.graph.plugins import unrunnable_nodes
from reducer.graph.retype import element_types
from reducer.graph.validate import Validator, Validity, check
from reducer.report.data import Blame
from reducer.stages.explain.typos import fault_of_profile

# The builder says that it lacks something.
STATED_LIMIT = re.compile(
    r"(?:not|n't) (?:\w+ ){0,2}(?:supports?\b|supported|implemented|allowed)|unsupported"
    r"|only (?:\w+ )?(?:support|allow)|supports? only"
    r"|plugin.{0,40}not found|(?:no|could not find) (?:importer|plugin)"
    r"|exceeds? the (?:max|limit)|(?:build.time|network) constant|(?:be|is) an initializer|is_weights\(\)",
    re.IGNORECASE,
)
# A limit too, unless an internal check says it: the builder then expected to find one.
FOUND_NONE = re.compile(r"no (?:runners|supported formats)", re.IGNORECASE)
# The builder states a rule. Of a model that is sound, that rule can only be the builder's own.
STATED_RULE = re.compile(r"\b(?:must|cannot|can not|requires?|required|only)\b|IRecurrenceLayer", re.IGNORECASE)
INTERNAL = re.compile(r"Internal Error|Myelin|Could not find any implementation|Error during shape inference", re.I)
OF_TENSORRT = re.compile(r"TensorRT|\bTRT\b|Myelin|ForeignNode|\bI[A-Z]\w+Layer\b|Could not find any implementation")
INTERNAL_CODES = (1, 2)  # an unspecified error, and an internal one
NO_TACTIC, TOO_LITTLE_WORKSPACE = "find any implementation", "insufficient workspace"
MEMORY_LIMITS = ("--workspace", "--memPoolSize", "--pool-limit", "trt_max_workspace_size")
BUGS = {
    "assertion": "an internal check of the builder fails",
    "crash": "the builder crashes",
    "hang": "the builder hangs",
    "mismatch": "the engine computes other values than the reference",
    "non-finite": "the engine computes values that are not finite",
}


def blame(case: Case, failure: Signature, validator: Validator, traits: Traits) -> Blame:
    """`case` is the reduced model. That onnxruntime rejects the original counts only where it rejects this too."""
    words = _without_names(f"{failure.cause} {failure.message}", case)
    is_programs_own = traits.opaque and (failure.foreign or is_bare_exit(failure)) and not OF_TENSORRT.search(words)
    if not is_programs_own and (limit := _stated_limit(case, failure, words)):
        return Blame("unsupported", limit)
    rejections = validator.rejections(case)
    if rejections and traits.is_onnxruntime:
        return Blame("unknown", "the model is rejected with optimizations off too, and no second runtime was asked")
    if rejections:
        return _rejected(case, failure, rejections, validator)
    validity, complaint = case.remember(check)
    if validity < Validity.TYPED and validator.errors(case, POINTS[:1]):
        return Blame("model", f"onnx.checker rejects it too: `{complaint[:240]}`")
    if unrunnable_nodes(case.model):
        return Blame("unknown", "the failure needs plugin nodes, which only the plugin can check")
    if traits.opaque and (is_programs_own or is_bare_exit(failure) or failure.kind in ("crash", "hang")):
        return Blame("unknown", "the program does not show whether its own code or the builder fails")
    return _of_a_sound_model(case, failure, words, validator)


def _stated_limit(case: Case, failure: Signature, words: str) -> str:
    """Empty if the builder states none."""
    if failure.plugin:
        return f"the builder says that it has no implementation of `{failure.plugin}`"
    if failure.kind in ("crash", "hang"):
        return ""
    needs_its_limit = NO_TACTIC in words and any(flag.name in MEMORY_LIMITS for flag in case.flags)
    if needs_its_limit or TOO_LITTLE_WORKSPACE in words:
        return "the builder has too little workspace; give it more"
    is_refused_outright = failure.kind == "parser-error" and failure.expression == "false"
    lacks_a_way = failure.kind != "assertion" and FOUND_NONE.search(words)
    if is_refused_outright or lacks_a_way or STATED_LIMIT.search(words):
        return "the builder says that it does not support this"
    return ""


def _without_names(text: str, case: Case) -> str:
    for name in sorted((name for name in case.names if not name.isalpha() and len(name) > 6), key=len, reverse=True):
        text = text.replace(name, "_")
    return text


def _rejected(case: Case, failure: Signature, rejections: dict[str, str], validator: Validator) -> Blame:
    original = validator.original
    in_original = validator.rejections(original)
    point = next((point for point in POINTS if point in rejections and point in in_original), None)
    if point is None:
        return Blame("unknown", "onnxruntime rejects the reduced model, but was not seen to reject the original")
    said = f"`{_gist(rejections[point])}`"
    if failure.stage != "parse" and (fault := fault_of_profile(case, point, validator)):
        public = f"onnxruntime too rejects the model at the {point} shapes of the profile: {said}"
        return Blame("profile", f"{fault}, and onnxruntime too rejects the model there", public)
    if len(in_original) < len(POINTS) and original.shapes:
        return Blame("unknown", f"onnxruntime too rejects the model, but only at the {point} shapes: {said}")
    where = " at every point of the profile" if original.shapes else ""
    return Blame("model", f"onnxruntime rejects it too{where}: {said}")


def _gist(error: str) -> str:
    """Less onnxruntime's status, and the place in its source."""
    error = re.sub(
        r"^.*Status Message: |^.*\[ONNXRuntimeError\] : \d+ : \w+ : (?:Load model from \S+ failed:)?",
        "",
        " ".join(error.split()),
    )
    return re.sub(r"^\S+\.(?:cc|h):\d+ .*\)(?: const)? (?=\w)", "", error)[:240].replace("`", "'")


def _of_a_sound_model(case: Case, failure: Signature, words: str, validator: Validator) -> Blame:
    runs = not validator.errors(case, POINTS[:1]) and validator.probes(case, POINTS[:1])[0].faithful
    valid = case.remember(check)[0] >= Validity.TYPED
    model = "a model that onnxruntime runs" if runs else "a model that passes onnx.checker"
    if not runs and not valid:
        return Blame("unknown", "neither onnx.checker nor onnxruntime could vouch for the model")
    if failure.kind in ("mismatch", "non-finite") and _has_low_precision(case):
        return Blame("unknown", "it needs reduced precision, which can explain it without a bug")
    if failure.kind in BUGS:
        return Blame("builder", f"{BUGS[failure.kind]} on {model}")
    if STATED_RULE.search(words) and runs:
        return Blame("unsupported", f"the builder states a rule of its own against {model}")
    if failure.code in INTERNAL_CODES or INTERNAL.search(words):
        return Blame("builder", f"the builder fails on {model}, and states no limit")
    return Blame("unknown", f"this is {model}, but the message does not tell a limit from a bug")


def _has_low_precision(case: Case) -> bool:
    by_flag = any(precision_of(flag) in LOWER_PRECISIONS for flag in case.flags)
    return by_flag or bool(element_types(case.model) & {TensorProto.FLOAT16, TensorProto.BFLOAT16})
