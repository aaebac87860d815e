"""Replace the weights, tables and text that attributes hold."""

from functools import partial

from reducer.graph import attributes
from reducer.graph.case import Case
from reducer.graph.draft import Draft, Unrepairable
from reducer.graph.exposure import DATA, exposures
from reducer.passes.context import Context
from reducer.search.edits import Edits, all_at_once, grouped

Replacement = tuple[int, int]  # which of the exposed attributes, and the plain pattern that it gets


def _exposed(case: Case) -> list[str]:
    return [exposed.label for exposed in exposures(case.model) if exposed.kind == DATA]


def _replaced(case: Case, chosen: list[Replacement]) -> Case:
    draft = Draft(case)
    holders = [exposed.holder for exposed in exposures(draft.model) if exposed.kind == DATA]
    for at, pattern in chosen:
        attribute = holders[at]
        field = attributes.VALUE_FIELDS.get(attribute.type)
        if field is None:
            raise Unrepairable(attribute.name)
        if field in ("f", "i", "s"):
            setattr(attribute, field, attributes.plain_items([getattr(attribute, field)], pattern)[0])
        else:
            getattr(attribute, field)[:] = attributes.plain_items(getattr(attribute, field), pattern)
    return draft.finish()


def attributes_to_ones(case: Case, context: Context) -> Edits[Replacement]:
    names = _exposed(case)
    targets = [(at, 0) for at in range(len(names))]
    return all_at_once(targets, partial(_replaced, case), lambda value: f"with 1 for `{names[value[0]]}`")


def attributes_to_patterns(case: Case, context: Context) -> Edits[Replacement]:
    names = _exposed(case)
    groups = [[(at, 2), (at, 1)] for at in range(len(names))]
    return grouped(groups, partial(_replaced, case), lambda value: f"with other values in `{names[value[0]]}`")
