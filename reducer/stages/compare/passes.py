"""The passes for a wrong result. Every candidate costs a whole build and a run, so they are fewer than usual."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from reducer.graph.case import Case
from reducer.graph.cut import extract, with_computations
from reducer.graph.samples import Recording
from reducer.passes import Passes, passes_for, values
from reducer.passes.context import Context, Pass
from reducer.search.edits import Edits, all_at_once
from reducer.settings import Settings

LARGE = 16  # nodes
# These change what is computed so much that they hardly ever keep a wrong result, or keep another.
LEFT_OUT = ("rewiring nodes", "replacing nodes by constants", "turning weights into inputs", "shrinking related sizes")


def passes_with_values(settings: Settings, recording: Recording, region: frozenset[str]) -> Passes:
    usual = passes_for(settings.keep_names, settings.keep_weights)

    def carrying(passes: Sequence[Pass]) -> tuple[Pass, ...]:
        return tuple(values.carrying_values(one, recording) for one in passes if one.title not in LEFT_OUT)

    hiding = carrying([one for one in usual.polish if one.hides in ("remarks", "names")])
    locate = (
        *carrying([one for one in usual.locate if one.title == "sorting the graph"]),
        *carrying([Pass("trying where it first goes wrong", partial(_keep_region, region))]),
        *carrying([Pass("fixing the shapes", values.pin_to_values, insight=5, changes_inputs=True)]),
        *carrying([_while_large(one) for one in usual.locate if one.title != "narrowing the profile"]),
    )
    polish = (
        Pass("replacing names and metadata", values.in_one_go(hiding), hides="remarks"),
        *carrying([Pass("replacing input values", values.replace_all_values, hides="weights")]),
        *carrying([Pass("replacing input values", values.replace_values, insight=3, hides="weights")]),
        *carrying(usual.polish),
    )
    return Passes(locate, carrying(usual.structure), polish, carrying(usual.short_names))


def _keep_region(region: frozenset[str], case: Case, context: Context) -> Edits[str]:
    def apply(_: list[str]) -> Case:
        positions = {case.index.position[name] for name in region}
        return extract(case, with_computations(case, positions), context.facts(case))

    present = bool(region) and region <= case.index.position.keys()
    return replace(all_at_once(["all"] if present else [], apply, str), describe=None)


def _while_large(one: Pass) -> Pass:
    def edits(case: Case, context: Context) -> Edits[Any]:
        large = case.nodes > LARGE or case.model.functions
        return one.edits(case, context) if large else all_at_once([], lambda _: case, str)

    return replace(one, edits=edits)
