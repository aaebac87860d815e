"""The fewest nodes that must compute in FP32."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from onnx import TensorProto

from oracles.backends.comparing.engine import LOWER_PRECISIONS, WITH_THEM
from oracles.backends.comparing.reference import NoReference
from oracles.binding import for_candidate
from oracles.flags import Flag
from oracles.request import Request
from oracles.sample import LARGEST_HALF
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.report.fix import WayOut
from reducer.stages.compare.casts import element_types, with_casts
from reducer.stages.compare.cause import fewest
from reducer.stages.compare.inputs import comparing_of, recording_of
from reducer.stages.compare.whole import Remedy, Whole

RULE = "keep-fp32"
RADII = (1, 2, 4, 8, 16)  # steps around the suspects
PER_LAYER = ("--precisionConstraints", "--layerPrecisions", "--layerOutputTypes")
NOT_IN_A_FLAG = re.compile(r"^$|[,*']")


def fewest_in_fp32(whole: Whole) -> Remedy | None:
    """As a model with casts where the builder obeys those, and as trtexec's flags where it takes those."""
    casts, flags = _by_casts(whole), _by_flags(whole)
    make = casts or (flags if _can_be_named(whole.case, whole.case.index.operations) else None)
    if make is None:
        return None

    def suffices(positions: list[int]) -> bool:
        return whole.is_right(make(positions), RULE, len(positions))

    enough = next(filter(suffices, _ever_more(whole)), None)
    if enough is None:
        return None
    kept, also = fewest(enough, suffices), None
    if (
        casts
        and flags
        and _can_be_named(whole.case, kept)
        and whole.is_right(flags(kept), f"{RULE}-by-flags", len(kept))
    ):
        also = WayOut("layers", f"unchanged, with `{shlex.join(flag_words(flags(kept), PER_LAYER))}` added")
    does = f"keeps {len(kept):,} of {whole.case.nodes:,} nodes in FP32"
    cost = "other inputs may need more nodes in FP32"
    return Remedy(make(kept), whole.change(RULE, does, "rounding", kept, make(kept), cost), also)


def flag_words(case: Case, only: tuple[str, ...] = ()) -> list[str]:
    flags = for_candidate(
        Request(b"", inputs=case.inputs, outputs=case.outputs, profiles=case.profiles, flags=case.flags)
    )
    return [str(flag) for flag in flags if not only or flag.name in only]


def _by_casts(whole: Whole) -> Callable[[list[int]], Case] | None:
    case, subject = whole.case, comparing_of(whole.run).subject
    lower = [flag.name for flag in case.flags if flag.name in LOWER_PRECISIONS]
    has_halves = TensorProto.FLOAT16 in case.remember(element_types).values()
    if not lower:
        return (lambda kept: with_casts(case, kept, TensorProto.FLOAT16, TensorProto.FLOAT)) if has_halves else None
    is_too_old = subject.takes_trtexec_flags and whole.run.runner.traits.release.split(".")[0] in ("", "7", "8")
    if lower != ["--fp16"] or is_too_old:
        return None
    # Without strong typing, the builder is free to undo a cast.
    strong = Flag("--stronglyTyped" if subject.takes_trtexec_flags else "--strongly-typed")
    typed = replace(case, flags=(*(flag for flag in case.flags if flag.name not in ("--fp16", *WITH_THEM)), strong))
    if has_halves:
        return lambda kept: with_casts(typed, kept, TensorProto.FLOAT16, TensorProto.FLOAT)
    activations = set(case.index.operations) - case.index.computations
    return lambda kept: with_casts(typed, activations.difference(kept), TensorProto.FLOAT, TensorProto.FLOAT16)


def _can_be_named(case: Case, positions: list[int]) -> bool:
    counts = Counter(node.name for node in case.index.top)
    names = (case.index.top[at].name for at in positions)
    return all(counts[name] == 1 and not NOT_IN_A_FLAG.search(name) for name in names)


def _by_flags(whole: Whole) -> Callable[[list[int]], Case] | None:
    case = whole.case
    is_lower = any(flag.name in LOWER_PRECISIONS for flag in case.flags)
    if not (comparing_of(whole.run).subject.takes_trtexec_flags and is_lower):
        return None
    own = {flag.name: dict(flag.entries) for flag in case.flags}
    others = tuple(flag for flag in case.flags if flag.name not in PER_LAYER)

    def make(kept: list[int]) -> Case:
        held = {case.index.top[at].name: "fp32" for at in kept}
        lists = (Flag(name, (), "node", tuple((own.get(name, {}) | held).items())) for name in PER_LAYER[1:])
        return replace(case, flags=(*others, Flag(PER_LAYER[0], ("obey",)), *lists))

    return make


def _ever_more(whole: Whole) -> Iterator[list[int]]:
    """The repro's nodes with all that touch a value beyond float16, then what lies around them, and at last all."""
    index, types = whole.case.index, whole.case.remember(element_types)
    floats = {TensorProto.FLOAT, TensorProto.FLOAT16}
    computing = {at for at in index.operations if any(types.get(name) in floats for name in index.top[at].output)}
    large = _beyond_half(whole, [name for name, kind in types.items() if kind in floats])
    touching = (at for at in computing if not large.isdisjoint([*index.reads[at], *index.top[at].output]))
    chosen, offered = {*whole.suspects, *touching}, set[int]()
    for radius in range(RADII[-1] + 1):
        if radius in (0, *RADII) and chosen & computing != offered:
            offered = chosen & computing
            yield sorted(offered)
        chosen |= {other for at in chosen for other in (*index.parents[at], *index.children.get(at, ()))}
    if offered != computing:
        yield sorted(computing)


def _beyond_half(whole: Whole, names: list[str]) -> set[str]:
    """Only each tensor's largest magnitude leaves the reference, so this takes no more memory than a run."""
    model, index = walk.copied(whole.case.model), whole.case.index
    read = {name for reads in index.reads for name in reads}
    del model.graph.output[:]
    for name in (name for name in names if name in read or name in index.position):
        model.graph.node.add(op_type="Abs", input=[name], output=[f"{name}@abs"])
        model.graph.node.add(op_type="ReduceMax", input=[f"{name}@abs"], output=[f"{name}@peak"])
        model.graph.output.add(name=f"{name}@peak")
    with suppress(NoReference):
        peaks = recording_of(whole.run).outputs(replace(whole.case, model=model))
        return {name.removesuffix("@peak") for name, peak in peaks.items() if peak.max(initial=0) >= LARGEST_HALF}
    return set()
