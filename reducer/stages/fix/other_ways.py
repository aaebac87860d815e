"""Ways out that leave the model as it is: a builder flag added or dropped, or another release."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from oracles.errors import ReduceError, UsageError
from oracles.flags import ROLES, Flag, Role
from oracles.targets.failures import failures_of
from reducer.report.fix import WayOut
from reducer.stages.fix.building import Building

# None of these bears on the parser.
ADDED = (
    Flag("--builderOptimizationLevel", ("0",)),
    Flag("--noTF32"),
    Flag("--stronglyTyped"),
    Flag("--fp16"),
)
MOST_DROPPED = 8


def with_other_flags(building: Building) -> Iterator[WayOut]:
    case, run = building.whole, building.run
    droppable = [flag for flag in case.flags if ROLES.get(flag.name) not in (Role.LOADS, Role.READS)]
    changes = {
        f"without `{flag.name}`": tuple(other for other in case.flags if other is not flag)
        for flag in droppable[:MOST_DROPPED]
    }
    if run.runner.traits.has_levels and building.failing.seen.stage != "parse":  # so it takes trtexec's flags
        given = {flag.name for flag in case.flags}
        changes |= {f"with `{flag}`": (*case.flags, flag) for flag in ADDED if flag.name not in given}
    for how, flags in changes.items():
        run.show(f"trying it {how}", case)
        with suppress(UsageError):  # this release has no such flag
            if building.outcome_of(replace(case, flags=flags)).cured:
                yield WayOut("flag", how)


def on_other_releases(building: Building) -> Iterator[WayOut]:
    case, run = building.whole, building.run
    for number, traits in enumerate(run.runner.releases):
        run.show(f"trying it on {traits.name}", case)
        with suppress(ReduceError):
            seen = run.runner.build_on(number, run.runner.request(case, building.limit(case)))
            if not failures_of(seen, opaque=False):
                yield WayOut("release", f"on {traits.name}")
