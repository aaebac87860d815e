"""Several passes' edits in one build. Most polishing is accepted, and need not be asked for piece by piece."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from reducer.graph.case import Case
from reducer.graph.draft import Unrepairable
from reducer.graph.interface import with_interface_of
from reducer.graph.measures import is_smaller
from reducer.graph.validate import Validator
from reducer.passes.context import Context, Pass
from reducer.search import orders
from reducer.search.edits import Edits


def together(*batches: Sequence[Pass]) -> Callable[[Case, Context], Edits[Any]]:
    """Tries each batch until one is accepted."""

    def edits(case: Case, context: Context) -> Edits[Sequence[Pass]]:
        def apply(chosen: list[Sequence[Pass]]) -> Case:
            edited = case
            for kind in chosen[0]:
                if not (context.keep_io and kind.changes_inputs):
                    edited = _all_that_is_sound(kind, edited, context)
            return edited

        return Edits(batches, apply, lambda: orders.first_of(len(batches)), odds=0.6)

    return edits


def _all_that_is_sound(kind: Pass, case: Case, context: Context) -> Case:
    """The pass's round, with soundness as the only judge."""
    validator, edits, best = Validator(context.reference, case), kind.edits(case, context), case
    order = edits.order()
    chosen = next(order, None) if edits.targets else None
    while chosen is not None:
        accepted = False
        with suppress(Unrepairable):
            edited = edits.apply([edits.targets[at] for at in chosen])
            edited = with_interface_of(case, edited) if context.keep_io else edited
            is_sound = validator.as_valid if kind.cosmetic or kind.hides == "remarks" else validator.worth_building
            accepted = edited.digest == best.digest or (is_smaller(edited, best) and is_sound(edited, best))
            best = edited if accepted else best
        chosen = orders.send(order, accepted)
    return best
