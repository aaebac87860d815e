"""Tell what happened instead, when the user's model does not fail as asked."""

from collections.abc import Sequence

from oracles.backends.backend import Traits
from oracles.observation import Observation
from oracles.targets.failures import failures_of
from oracles.targets.wanted import Wanted
from oracles.targets.wrong_result import signature_of
from reducer.graph.start import UserModel


def why_not_reproduced(model: UserModel, seen: Sequence[Observation], wanted: Wanted, builder: Traits) -> str:
    name = model.source.name
    if failed := next((build for build in reversed(seen) if not build.is_right), None):
        worst = failed.comparison.worst if failed.comparison else None
        found = [signature_of(worst)] if worst else failures_of(failed, builder.opaque)
        listed = "".join(f"\n  {failure.kind}: {failure.message[:400]}" for failure in found[:5])
        return (
            f"{name} fails with {builder.name}, but not with {wanted}. What happened:{listed}\n"
            "To reduce that, leave out --match and --log. To get your failure, use your own flags, shapes and release."
        )
    often = f", {len(seen)} times in a row" if len(seen) > 1 else ""
    return (
        f"{name} builds with {builder.name}{often}, so there is nothing to reduce.\n"
        "Try the flags and shapes of your failing command, or put `reduce --` before that command.\n"
        "Another release has other bugs: --builder and --python choose one.\n"
        "If it fails only at times, add --repeat 10."
    )
