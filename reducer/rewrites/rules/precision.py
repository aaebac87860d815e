"""Keep chosen nodes in FP32: by casts where the builder obeys those, and else by trtexec's flags."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

from onnx import TensorProto

from oracles.flags import LOWER_PRECISIONS, OF_LOWER_PRECISIONS, PER_LAYER, Flag
from oracles.worker.measure import LARGEST_HALF
from reducer.graph.asking import Ask, Part
from reducer.graph.case import Case
from reducer.graph.casts import with_casts
from reducer.graph.reference import NoReference
from reducer.graph.samples import sample_of
from reducer.graph.walk import key_of
from reducer.rewrites import ANY_OPERATOR, ROUNDING, Rule, require
from reducer.rewrites.analysis import Analysis
from reducer.rewrites.contract import CaseRewrite

FLOAT, FLOAT16 = TensorProto.FLOAT, TensorProto.FLOAT16
RADII = (0, 1, 2, 4, 8, 16)  # nodes around those at fault
NOT_IN_A_FLAG = re.compile(r"^$|[,*']")


def _lower_precisions(case: Case) -> list[str]:
    return [flag.name for flag in case.flags if flag.name in LOWER_PRECISIONS]


def _can_cast(analysis: Analysis) -> bool:
    """Under --fp16 that needs strong typing, or the builder is free to undo a cast."""
    builder, lower = analysis.surroundings.builder, _lower_precisions(analysis.case)
    if not lower:
        return analysis.has_halves
    return lower == ["--fp16"] and not builder.predates_9


def _node_names(case: Case) -> Counter[str]:
    return Counter(node.name for node in case.index.top)


def _check_for_flags(analysis: Analysis, key: str) -> None:
    require(_lower_precisions(analysis.case), "nothing is computed in a lower precision")
    require(analysis.surroundings.builder.takes_trtexec_flags, "this builder has no flag for one layer's precision")
    require(
        not analysis.surroundings.builder.predates(8, 4), "trtexec has no flag for one layer's precision before 8.4"
    )
    name = analysis.index.by_key[key].name
    is_unique = analysis.case.remember(_node_names)[name] == 1
    require(is_unique and not NOT_IN_A_FLAG.search(name), "the node has no name by which a flag can tell it")


def check(analysis: Analysis, key: str) -> None:
    node = analysis.index.by_key[key]
    require(key in analysis.index.position, "the node is inside a body")
    require(node.op_type != "Constant", "it is a weight")
    require(any(analysis.element_types.get(name) in (FLOAT, FLOAT16) for name in node.output), "it computes no floats")
    if not _can_cast(analysis):
        _check_for_flags(analysis, key)


def by_flags(analysis: Analysis, keys: Collection[str]) -> Case:
    case = analysis.case
    for key in keys:
        _check_for_flags(analysis, key)
    held = {analysis.index.by_key[key].name: "fp32" for key in keys}
    own = {flag.name: dict(flag.entries) for flag in case.flags}
    constraint, *lists = PER_LAYER
    added = [Flag(name, (), "node", tuple((own.get(name, {}) | held).items())) for name in lists]
    others = [flag for flag in case.flags if flag.name not in PER_LAYER]
    return replace(case, flags=(*others, Flag(constraint, ("obey",)), *added))


def keep_in_fp32(analysis: Analysis, keys: Collection[str]) -> Case:
    if not _can_cast(analysis):
        return by_flags(analysis, keys)
    case, index, types = analysis.case, analysis.index, analysis.element_types
    kept = {index.position[key] for key in keys}
    if _lower_precisions(case):
        strong = Flag("--stronglyTyped" if analysis.surroundings.builder.takes_trtexec_flags else "--strongly-typed")
        others = [flag for flag in case.flags if flag.name not in ("--fp16", *OF_LOWER_PRECISIONS)]
        case = replace(case, flags=(*others, strong))
    if analysis.has_halves:
        return with_casts(case, types, kept, FLOAT16, FLOAT)
    return with_casts(case, types, set(index.operations) - index.computations - kept, FLOAT, FLOAT16)


def regions(analysis: Analysis, at_fault: Collection[str]) -> Iterator[list[str]]:
    """The nodes at fault with all that touch a value beyond float16, then what lies around them, and at last all."""
    index, large = analysis.index, _beyond_half(analysis)
    chosen = {index.position[key] for key in at_fault if key in index.position}
    chosen |= {at for at in index.operations if not large.isdisjoint([*index.reads[at], *index.top[at].output])}
    for radius in range(RADII[-1] + 1):
        if radius in RADII:
            yield [key_of(index.top[at]) for at in sorted(chosen)]
        chosen |= {other for at in chosen for other in (*index.parents[at], *index.children.get(at, ()))}
    yield list(map(key_of, index.top))


def _beyond_half(analysis: Analysis) -> set[str]:
    """Only each tensor's largest magnitude leaves the reference, so this takes no more memory than a run."""
    case, index = analysis.case, analysis.index
    names = dict.fromkeys([*index.position, *(name for reads in index.reads for name in reads)])
    asks = [Ask(name, Part.PEAK) for name in names if analysis.element_types.get(name) in (FLOAT, FLOAT16)]
    try:
        peaks = analysis.surroundings.reference.run(case, sample_of(case).values, asks).tensors
    except NoReference as why:
        analysis.surroundings.note(f"onnxruntime does not show which values are beyond float16: {why}")
        return set()
    return {ask.tensor for ask in asks if peaks[ask.output].max(initial=0) >= LARGEST_HALF}


KEEP_FP32 = Rule(
    "keep-fp32",
    "keeps the nodes that need it in FP32",
    ROUNDING,
    (ANY_OPERATOR,),
    CaseRewrite(check, regions, keep_in_fp32),
    cost="other inputs may need more nodes in FP32",
)
