"""Drop the optimization profiles, and the values in them, that the failure does not need."""

from dataclasses import replace

from oracles.profile import Profile
from reducer.graph.case import Case
from reducer.graph.draft import Unrepairable
from reducer.graph.values import telling_values
from reducer.passes.context import Context
from reducer.search.edits import Edits, all_at_once, in_halves


def drop_profiles(case: Case, context: Context) -> Edits[int]:
    count = len(case.profiles)

    def apply(chosen: list[int]) -> Case:
        if len(chosen) == count:
            raise Unrepairable("a build needs a profile")
        return replace(case, profiles=tuple(profile for at, profile in enumerate(case.profiles) if at not in chosen))

    return in_halves(range(count if count > 1 else 0), apply, lambda at: f"without profile {at}")


def drop_values(case: Case, context: Context) -> Edits[str]:
    """Those that were recorded at a cut. Without them an input gets plain ones."""

    def apply(chosen: list[str]) -> Case:
        kept = ({name: span for name, span in one.values.items() if name not in chosen} for one in case.profiles)
        return replace(case, profiles=tuple(map(Profile, (one.shapes for one in case.profiles), kept)))

    recorded = [name for name in telling_values(case.profiles) if name not in case.shape_inputs]
    return all_at_once([] if case.sample else recorded, apply, lambda name: f"with other values in `{name}`")
