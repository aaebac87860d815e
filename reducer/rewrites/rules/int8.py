"""Classic TensorRT builds QuantizeLinear and DequantizeLinear only with --int8, which changes no other node."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from oracles.flags import Flag
from reducer.graph.case import Case
from reducer.rewrites import EXACT, Rule, require
from reducer.rewrites.analysis import Analysis
from reducer.rewrites.contract import CaseRewrite

QUANTIZERS = ("QuantizeLinear", "DequantizeLinear")
ALLOWING = ("--int8", "--best", "--stronglyTyped")


def check(analysis: Analysis, key: str) -> None:
    builder = analysis.surroundings.builder
    require(builder.takes_trtexec_flags and builder.predates(11), "this builder has no such flag")
    require(not any(flag.name in ALLOWING for flag in analysis.case.flags), "the flags allow INT8 already")


def regions(analysis: Analysis, at_fault: Collection[str]) -> Iterator[Collection[str]]:
    yield analysis.index.by_key


def with_flag(analysis: Analysis, keys: Collection[str]) -> Case:
    """With no such node left, the flag would have the builder quantize the whole model by itself."""
    case = analysis.case
    is_needed = any(node.op_type in QUANTIZERS for node in analysis.index.nodes)
    return replace(case, flags=(*case.flags, Flag("--int8"))) if is_needed else case


ALLOW_INT8 = Rule(
    "allow-int8",
    "adds `--int8` to the flags, as the model is quantized",
    EXACT,
    QUANTIZERS,
    CaseRewrite(check, regions, with_flag),
    hints=("int8 is not configured",),
)
