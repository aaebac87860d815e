"""Ways out that leave the model as it is: a builder flag that is added or dropped."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from oracles.backends.backend import Traits
from oracles.errors import UsageError
from oracles.flags import CONVERTS_TO, PER_LAYER, ROLES, Flag, Role
from reducer.graph.case import Case
from reducer.report.display import Judged
from reducer.report.fix import WayOut
from reducer.rewrites.rules.precision import KEEP_FP32, by_flags
from reducer.stages.fix.building import Building
from reducer.stages.fix.delivery import spelled_flags
from reducer.stages.fix.variant import Variant

# None of these bears on the parser.
ADDED = (Flag("--builderOptimizationLevel", ("0",)), Flag("--noTF32"), Flag("--stronglyTyped"), Flag("--fp16"))
MOST_DROPPED = 8


def _worth_adding(case: Case, builder: Traits) -> Iterator[Flag]:
    if builder.has_levels:  # so it takes trtexec's flags
        yield from ADDED
    if not builder.takes_trtexec_flags:
        return
    if builder.predates(11) and any(node.op_type == "DequantizeLinear" for node in case.index.nodes):
        yield Flag("--int8")
    if builder.predates(8, 4):  # later ones may use all of the GPU's memory, unless a flag says less
        yield Flag("--workspace", ("2048",))
    if builder.predates(10):  # later ones leave these libraries out
        yield Flag("--tacticSources", ("-CUBLAS,-CUBLAS_LT,-CUDNN",))


def with_other_flags(building: Building) -> Iterator[WayOut]:
    case, runner = building.whole, building.runner
    optional = [flag for flag in case.flags if flag.name not in (*CONVERTS_TO, "--trt")]
    droppable = [flag for flag in optional if ROLES.get(flag.name) not in (Role.LOADS, Role.READS)]
    changes = {
        f"without `{flag.name}`": tuple(other for other in case.flags if other is not flag)
        for flag in droppable[:MOST_DROPPED]
    }
    if building.failing.seen.stage != "parse":
        given = {flag.name for flag in case.flags}
        added = (flag for flag in _worth_adding(case, runner.traits) if flag.name not in given)
        changes |= {f"with `{flag}`": (*case.flags, flag) for flag in added}
    for how, flags in changes.items():
        building.watcher.working(f"trying it {how}", case)
        try:
            if building.outcome_of(replace(case, flags=flags)).cured:
                yield WayOut("flag", how)
        except UsageError as refusal:  # as when this release has no such flag
            building.watcher.display.tried(Judged("other-flags", how, case.nodes, str(refusal), False, 0))


def with_layer_flags(building: Building, cure: Variant) -> Iterator[WayOut]:
    """Where casts alone cured it: the same nodes in FP32, but by flags."""
    whole, start = building.whole, cure.root
    if cure.case is not whole or cure.to_build.model is whole.model:
        return
    keys, flagged = [key for step in cure.steps for key in step.keys], None
    with start.calling(KEEP_FP32, keys[0]):
        flagged = by_flags(start.analysis, keys)
    if flagged and building.outcome_of(flagged).cured:
        added = (str(flag) for flag in spelled_flags(flagged) if flag.name in PER_LAYER)
        yield WayOut("layers", f"unchanged, with `{shlex.join(added)}` added")
