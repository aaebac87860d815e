"""Drop the optimization profiles that the failure does not need."""

from dataclasses import replace

from reducer.graph.case import Case
from reducer.graph.draft import Unrepairable
from reducer.passes.context import Context
from reducer.search.edits import Edits, in_halves


def drop_profiles(case: Case, context: Context) -> Edits[int]:
    count = len(case.profiles)

    def apply(chosen: list[int]) -> Case:
        if len(chosen) == count:
            raise Unrepairable("a build needs a profile")
        return replace(case, profiles=tuple(profile for at, profile in enumerate(case.profiles) if at not in chosen))

    return in_halves(range(count if count > 1 else 0), apply, lambda at: f"without profile {at}")
