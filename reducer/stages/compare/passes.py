"""The passes for a wrong result. Every candidate costs a whole build and a run, so they are fewer than usual."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from oracles.flags import PER_LAYER
from reducer.graph.case import Case
from reducer.graph.cut import extract, with_computations
from reducer.graph.draft import Unrepairable
from reducer.passes import Passes, named, values, without
from reducer.passes.context import Context, Pass
from reducer.passes.together import together
from reducer.search.edits import NO_EDITS, Edits, all_at_once

LARGE = 16  # nodes, above which bisection pays
TIGHT = 10  # nodes, up to which polishing comes before trying to remove each
# These change what is computed so much that they hardly ever keep a wrong result, or keep another.
LEFT_OUT = ("rewire-nodes", "freeze-nodes", "weight-inputs", "shrink-multiples")


@dataclass(frozen=True)
class Rounds:
    """The passes of each minimization. A fixed point of all of them would try every edit that fails several times."""

    locating: Passes
    cycle: Passes  # polish once, then fewer nodes; it is repeated while there are fewer
    hiding: Passes  # for when the time is up


def rounds_for(usual: Passes, region: frozenset[str], keeps_forcing: bool) -> Rounds:
    """With `keeps_forcing`, the flags that force a precision stay: one lucky build would not show that they can go."""

    def carrying(*passes: Pass) -> tuple[Pass, ...]:
        kept = (_forced_throughout(kind) if keeps_forcing else kind for kind in without(passes, *LEFT_OUT))
        return tuple(map(values.carrying_values, kept))

    first_wrong = Pass("first-wrong", "trying where it first goes wrong", partial(_keep_region, region))
    locate = carrying(
        *named(usual.locate, "sort"),
        first_wrong,
        Pass("pin-shapes", "fixing the shapes", values.pin_to_values, insight=5, changes_inputs=True),
        first_wrong,  # which may build only now
        *(_only(_is_large, kind) for kind in without(usual.locate, "narrow-early")),
    )
    # In a flat graph, removing nodes does all that cutting to inputs would.
    cutting = named(usual.structure, "cut-to-inputs")
    structure = carrying(*(_only(_has_bodies, kind) if kind in cutting else kind for kind in usual.structure))
    cosmetic = carrying(*(kind for kind in usual.polish if kind.hides in ("remarks", "names")))
    first = (
        Pass("anonymize", "replacing names and metadata", together(cosmetic), hides="remarks"),
        *carrying(Pass("all-values", "replacing input values", values.replace_all_values, hides="weights")),
        *carrying(Pass("each-value", "replacing input values", values.replace_values, insight=3, hides="weights")),
    )
    polish = (*first, *carrying(*usual.polish))
    loose = tuple(_only(_is_loose, kind) for kind in structure)
    return Rounds(
        Passes(locate, loose, polish=(), short_names=carrying(*usual.short_names)),
        Passes(polish, structure, polish=(*first, *cosmetic), short_names=()),
        Passes((), (), polish=polish, short_names=()),
    )


def _keep_region(region: frozenset[str], case: Case, context: Context) -> Edits[str]:
    def apply(_: list[str]) -> Case:
        positions = {case.index.position[name] for name in region}
        return extract(case, with_computations(case, positions), context.facts(case))

    present = bool(region) and region <= case.index.position.keys()
    return replace(all_at_once(["all"] if present else [], apply, str), describe=None)


def _forced_throughout(kind: Pass) -> Pass:
    def forcing(case: Case) -> list[object]:
        return [(flag.name, dict(flag.entries).get("*")) for flag in case.flags if flag.name in PER_LAYER[:2]]

    def edits(case: Case, context: Context) -> Edits[Any]:
        inner = kind.edits(case, context)

        def apply(chosen: list[Any]) -> Case:
            edited: Case = inner.apply(chosen)
            if forcing(edited) != forcing(case):
                raise Unrepairable("the precision would no longer be forced")
            return edited

        return replace(inner, apply=apply)

    return replace(kind, edits=edits)


def _is_large(case: Case) -> bool:
    return case.nodes > LARGE or bool(case.model.functions)


def _is_loose(case: Case) -> bool:
    return case.nodes > TIGHT


def _has_bodies(case: Case) -> bool:
    return case.index.has_bodies


def _only(applies: Callable[[Case], bool], kind: Pass) -> Pass:
    def edits(case: Case, context: Context) -> Edits[Any]:
        return kind.edits(case, context) if applies(case) else NO_EDITS

    return replace(kind, edits=edits)
