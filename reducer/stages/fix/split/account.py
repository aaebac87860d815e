"""Tell a split in the user's own names."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from oracles.backends.deployment import Deployment
from oracles.logs.usage import engine_bytes
from reducer.graph import walk
from reducer.graph.quantized import quantized_operands
from reducer.graph.walk import key_of, operator_of
from reducer.graph.weights import byte_size
from reducer.report.fix import Equivalence, PartSummary, Reason, Split
from reducer.rewrites.rules.barriers import CAPS
from reducer.stages.fix.account import changes
from reducer.stages.fix.engine_runs import EngineRuns
from reducer.stages.fix.split.arrangement import Arrangement
from reducer.stages.fix.split.files import CHECKED, UNCHECKED, Saved
from reducer.stages.fix.split.rewriting import caps
from reducer.stages.fix.split.work import is_guessed

LONGEST_FAILURE = 200
WORTH_A_CAP = 0.1  # of the arithmetic


def split_of(
    found: Arrangement,
    saved: Sequence[Saved],
    logs: Mapping[str, str],
    deployment: Deployment,
    checks: tuple[Equivalence, Equivalence | None],
    runs: EngineRuns,
) -> Split:
    """`logs` are those of the engines' builds, by their files. `checks` are of the parts, and of the rewrites."""
    layout, tensors = found.layout, found.layout.tensors
    is_checked = checks[0].verdict == "same" and not runs.wrong_on
    crossing = {name: source for part in found.parts for name, source in part.received.items()}
    in_engines = [source for part in found.parts if part.in_tensorrt for source in part.received.values()]
    parts = tuple(
        PartSummary(
            one.name,
            one.runs_in,
            one.part.case.nodes,
            layout.share([at for at in one.part.positions if at not in found.plan.floating]),
            deployment.commands.get(one.name, ()),
            engine_bytes(logs.get(one.name, "")),
        )
        for one in saved
    )
    live = [layout.index.top[at] for at in layout.live if at not in layout.index.computations]
    return Split(
        CHECKED if is_checked else UNCHECKED,
        is_checked,
        parts,
        share=sum(part.share for part in parts if part.runs_in == "tensorrt"),
        crossing_bytes=sum(_bytes(found, name, source) for name, source in crossing.items()),
        crossing_tensors=len(crossing),
        reasons=tuple(_reasons(found)),
        check=checks[0],
        changes=changes(found.variant),
        changes_check=checks[1],
        unquantized=tuple(_unquantized(found)),
        measured=tuple(x for x in dict.fromkeys(in_engines) if any(d.is_measured for d in tensors.dimensions(x) or ())),
        guessed=tuple(dict.fromkeys(found.variant.users_name(key_of(x)) for x in live if is_guessed(x, tensors))),
        share_if_capped=_share_if_capped(found),
        has_settings=deployment.has_settings,
        comparison=runs.in_words,
        engine_points=runs.points,
        engine_left_out=runs.left_out,
        no_engine=runs.why_none or runs.not_compared,
    )


def _bytes(found: Arrangement, name: str, source: str) -> int:
    tensors = found.layout.tensors
    if name == source:
        return tensors.usual_bytes(name)
    return byte_size(walk.TensorProto.INT64, [len(tensors.dimensions(source) or ())])


def _reason(
    found: Arrangement, kind: str, keys: Collection[str], failure: str = "", inner: Collection[str] = ()
) -> Reason:
    layout, variant = found.layout, found.variant
    keys = sorted(keys, key=layout.index.position.__getitem__)
    outside = set(found.plan.outside).intersection(layout.index.position[key] for key in keys)
    return Reason(
        kind,
        tuple(dict.fromkeys(map(variant.users_name, keys))),
        tuple(dict.fromkeys(operator_of(layout.index.by_key[key]) for key in keys)),
        failure[:LONGEST_FAILURE],
        layout.share(outside),
        tuple(dict.fromkeys(map(variant.users_name, inner))),
    )


def _reasons(found: Arrangement) -> Iterator[Reason]:
    """One for each failure and kind, and then those for the nodes that are outside with no failure of their own."""
    index, plan = found.layout.index, found.plan
    live = {key_of(index.top[at]) for at in found.layout.live}
    grouped: dict[tuple[str, str], tuple[str, set[str], set[str]]] = {}
    for remedy in found.remedies:
        kind, failure = "outside" if remedy.demands.outside else "apart", remedy.obstacle.failure
        _, keys, needed = grouped.setdefault((kind, failure.id), (failure.message, set(), set()))
        keys |= live.intersection(remedy.demands.outside.union(*remedy.demands.apart))
        needed |= remedy.obstacle.keys
    for (kind, _), (message, keys, needed) in grouped.items():
        bodies = (key_of(inner) for key in sorted(keys) for inner in walk.inner_nodes(index.by_key[key]))
        if keys:
            yield _reason(found, kind, keys, message, [key for key in bodies if key in needed and kind == "outside"])
    others = [at for at in plan.outside if key_of(index.top[at]) not in found.demands.outside]
    for kind, some in (("tied", plan.forced.intersection(others)), ("cheaper", set(others) - plan.forced)):
        if some:
            yield _reason(found, kind, [key_of(index.top[at]) for at in some])


def _unquantized(found: Arrangement) -> Iterator[str]:
    before = found.variant.case.remember(quantized_operands)
    for part in (part for part in found.parts if part.in_tensorrt):
        after = quantized_operands(part.case)
        lost = (key for key in before if key in part.case.index.by_key and len(after.get(key, ())) < len(before[key]))
        yield from map(found.variant.users_name, lost)


def _share_if_capped(found: Arrangement) -> float | None:
    """In TensorRT, by the plan alone. None unless a cap on the sizes that depend on data would gain much."""
    if found.lost_share < WORTH_A_CAP:
        return None
    lowest = caps(found.variant, CAPS)[-1:]
    capped = next(map(found.after, lowest), None)
    if capped is None or capped.lost_share > found.lost_share - WORTH_A_CAP:
        return None
    return 1 - capped.layout.share(capped.plan.outside)


def provider_option(found: Arrangement, at_fault: Collection[str], prefix: str) -> str:
    """The option that leaves these nodes' operators to another provider, if no node in an engine has one of them."""
    index = found.layout.index
    if not prefix or found.variant.steps or found.demands.apart or not at_fault:
        return ""
    operators = sorted({index.by_key[key].op_type for key in at_fault})
    in_engines = (node for part in found.parts if part.in_tensorrt for node in part.case.index.nodes)
    if any(node.op_type in operators for node in in_engines):
        return ""
    return f"{prefix}_op_types_to_exclude={','.join(operators)}"
