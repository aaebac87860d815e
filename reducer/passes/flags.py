"""Drop the builder flags that the failure does not need, and the settings inside those that it does."""

from dataclasses import replace

from oracles.binding import PLAIN_SCALE, is_calibration
from oracles.flags import CONVERTS_TO, Flag
from reducer.graph.case import Case
from reducer.passes.context import Context
from reducer.search.edits import Edits, all_at_once


def drop_flags(case: Case, context: Context) -> Edits[int]:
    def apply(chosen: list[int]) -> Case:
        return replace(case, flags=tuple(flag for at, flag in enumerate(case.flags) if at not in chosen))

    targets = [at for at, flag in enumerate(case.flags) if flag.name not in CONVERTS_TO]
    return all_at_once(targets, apply, lambda at: f"without `{case.flags[at].name}`")


def drop_settings(case: Case, context: Context) -> Edits[tuple[int, str]]:
    def apply(chosen: list[tuple[int, str]]) -> Case:
        flags = (
            replace(flag, entries=tuple(entry for entry in flag.entries if (at, entry[0]) not in chosen))
            for at, flag in enumerate(case.flags)
        )
        return replace(case, flags=tuple(flags))

    targets = [(at, name) for at, flag in enumerate(case.flags) if not is_calibration(flag) for name, _ in flag.entries]
    return all_at_once(targets, apply, lambda target: f"without `{target[1]}` in `{case.flags[target[0]].name}`")


def plain_scales(case: Case, context: Context) -> Edits[str]:
    """Calibration scales are measured on the user's data."""

    def plain(flag: Flag, chosen: list[str]) -> Flag:
        entries = tuple((name, PLAIN_SCALE if name in chosen else scale) for name, scale in flag.entries)
        return replace(flag, entries=entries) if is_calibration(flag) else flag

    def apply(chosen: list[str]) -> Case:
        return replace(case, flags=tuple(plain(flag, chosen) for flag in case.flags))

    targets = [
        name for flag in filter(is_calibration, case.flags) for name, scale in flag.entries if scale != PLAIN_SCALE
    ]
    return all_at_once(targets, apply, lambda name: f"with another calibration scale for `{name}`")
