"""What is said of a fix. Backticks mark names."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from oracles.profile import POINTS
from reducer.report.escape import some_of
from reducer.report.fix import GIVEN, ONLY, Change, Equivalence, Fix, LeftOut

MOST_NAMED = 3
MOST_BLOCKING = 12  # nodes that are named for one failure
MOST_LINES = 6
MANY_NODES = 50


def headline(fix: Fix, folder: Path) -> tuple[str, str]:
    """A label, and the rest of its line."""
    if fix.found and fix.of_wrong_result:
        return "Fixed", f"{folder / fix.model} is right with {'the flags below' if fix.flags else 'your flags'}"
    if fix.model and not fix.found and fix.comparison and not (fix.check and fix.check.verdict == "unchecked"):
        return "Not called a fix", f"{folder / fix.model} builds, but runs wrongly; --compare reduces that"
    if fix.found:
        settings = "the profile below" if fix.profile else "the flags below" if fix.flags else "your profile and flags"
        return "Fixed", f"{folder / fix.model} builds with {settings}"
    if fix.model:
        return "Not called a fix", f"{folder / fix.model} builds, but could not be compared with your model"
    if not fix.stopped and any(way.allow for way in fix.other_ways):
        return "No fix found", "none that needs no concession; see below for one that does"
    if not fix.stopped and any(attempt.differs for attempt in fix.tried):
        return "No fix found", "a rewritten model builds, but does not compute the same"
    return "No fix found", fix.stopped or f"{count(len(fix.tried), 'rewrite')} tried"


def sections(fix: Fix, folder: Path = Path()) -> dict[str, list[str]]:
    """Lines under their headings. None is empty."""
    found = {
        "Changed": [*change_lines(fix.changes), *([f"raises the opset to {fix.opset}"] if fix.opset else [])],
        "Build it with": [" ".join(fix.profile)] if fix.profile else [],
        "Build it with these flags, in place of yours": [shlex.join(fix.flags)] if fix.flags else [],
        **check_sections(fix),
        f"{folder / fix.partial} gets past some failures": change_lines(fix.partial_changes),
        "Still blocks": _blockers(fix),
        "Tried": [] if fix.model else _tried(fix),
        "Declined": _declined(fix) if fix.blockers else [],
        "Faults of reduce itself, each of which cost a rewrite": list(fix.faults),
        "In the exporting code": list(dict.fromkeys(change.advice for change in fix.changes if change.advice)),
        _other_ways_heading(fix): [way.how for way in fix.other_ways],
        "Stopped early": [fix.stopped] if fix.stopped and fix.model else [],
    }
    return {heading: lines for heading, lines in found.items() if lines}


def check_sections(fix: Fix) -> dict[str, list[str]]:
    """What was compared, what was not, and the cost. Some may be empty."""
    left_out = fix.check.left_out if fix.check else ()
    not_run = [replace(one, why=f"as an engine, since {one.why}") for one in fix.engine_left_out]
    return {
        "Checked": [*check_lines(fix.check), *(_engine(fix) if fix.model else [])],
        "Your model itself fails within its profile": by_reason([one for one in left_out if one.original_fails]),
        "Left out": by_reason([*(one for one in left_out if not one.original_fails), *not_run]),
        **retried_section(fix.retried),
        "It costs": [*(fix.cost.lines() if fix.cost else []), *(x for change in fix.changes for x in _costs(change))],
    }


def retried_section(faults: Sequence[str]) -> dict[str, list[str]]:
    """The words are those of a machine's fault, but a builder's own bug can give them too."""
    lines = [
        f"{count(len(faults), 'build')} failed, and passed when tried again: {'; '.join(dict.fromkeys(faults))}",
        "the cause may be this machine, or the builder; if your build fails so, repeat it, and keep the engine",
    ]
    return {"It did not build every time": lines if faults else []}


def by_reason(left_out: Sequence[LeftOut]) -> list[str]:
    """Reasons that differ only in their numbers are told once."""
    alike: dict[str, list[LeftOut]] = {}
    for one in left_out:
        alike.setdefault(re.sub(r"\d+", "", one.why), []).append(one)
    return [f"at {', '.join(one.point for one in group)}: {group[0].why}" for group in alike.values()]


def _other_ways_heading(fix: Fix) -> str:
    if fix.of_wrong_result:
        return "Your model is also right" if fix.found else "It is right"
    return "Your model also builds" if fix.found else "It does build"


def public_line(fix: Fix) -> str:
    """For the post: rules and counts only, as a node's name may be private."""
    if fix.of_wrong_result:
        done = "; ".join(change.does for change in fix.changes)
        return f"Workaround: the full model is right after a change that {done}." if fix.found else ""
    parts = []
    if fix.found:
        done = "; ".join(dict.fromkeys(change.does for change in fix.changes))
        parts.append(f"the full model builds after a change that {done}")
    elif fix.split and fix.split.is_checked:
        parts.append(f"the full model runs when it is cut into {count(len(fix.split.parts), 'part')}")
    flags = [way.how for way in fix.other_ways if way.kind == "flag"]
    if flags:
        parts.append(f"unchanged, the full model builds {', or '.join(flags)}")
    return f"Workaround: {'; '.join(parts)}." if parts else ""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def change_lines(changes: Sequence[Change]) -> list[str]:
    places = (f", at {some_of(change.nodes, MOST_NAMED)}" if change.nodes else "" for change in changes)
    return [f"{change.does} ({change.guarantee}){where}" for change, where in zip(changes, places)]


def _costs(change: Change) -> list[str]:
    costs = [f"{change.added_nodes:,} more nodes"] if change.added_nodes >= MANY_NODES else []
    costs += [change.cost] if change.cost else []
    return [f"{'/'.join(change.operators[:MOST_NAMED])}: {'; '.join(costs)}"] if costs else []


def check_lines(check: Equivalence | None) -> list[str]:
    if check is None:
        return []
    if check.verdict == "differs":
        return [check.why]
    if check.verdict != "same":
        return [
            check.why,
            "compare it with the model in your own framework, for example with "
            "`polygraphy run MODEL --trt --load-inputs inputs.json --load-outputs expected.json`",
        ]
    named = [point for point in check.points if point in POINTS]
    between = len(set(check.points) - {*POINTS, GIVEN, ONLY})
    places = [*named, *([count(between, "other point")] if between else [])]
    values = ["your inputs"] if GIVEN in check.points else []
    if places or ONLY in check.points:
        values.append(f"generated inputs at the profile's {', '.join(places)}" if places else "generated inputs")
    difference = "no difference at all"
    if check.largest_difference or check.drifted_runs:
        difference = f"the largest difference is {check.largest_difference:.1e} of the tensor's magnitude"
    runs = f"{count(check.runs, 'run')}, {count(check.tensors, 'tensor')}"
    lines = [f"in {' and '.join(check.runtimes)}, on {' and '.join(values)} ({runs}): {difference}"]
    if check.drifted_runs:
        lines.append(
            f"in {count(check.drifted_runs, 'run')} the model magnified a rounding, as a quantizer does; "
            "what follows each rewrite was then compared from equal values"
        )
    if check.local_runs:
        alone = f"{count(check.pieces, 'rewrite')} alone"
        lines.append(
            f"{alone}, on the values that arrive, other shapes and edge cases ({count(check.local_runs, 'run')})"
        )
    if check.forced_ifs:
        lines.append(f"both branches of {count(check.forced_ifs, 'If')} were driven")
    return lines


def _engine(fix: Fix) -> list[str]:
    if fix.comparison:
        points = points_in_words(fix.engine_points)
        return [f"{fix.comparison} ({points})" if points and fix.found else fix.comparison]
    if fix.engine_ran is None:
        return ["your own code passed on the saved file; no engine's results were compared"]
    engine = "its engine ran, but those results were not compared" if fix.engine_ran else "no engine was run"
    return [f"the saved file was built in a fresh process; {engine}{why_no_engine(fix.not_compared or fix.no_engine)}"]


def points_in_words(points: Sequence[str]) -> str:
    return ", ".join("your inputs" if point == GIVEN else point for point in points)


def why_no_engine(reason: str) -> str:
    """As the end of a sentence, without the builder's own words."""
    return f", because {reason.partition(' It says:')[0].removesuffix('.')}" if reason else ""


def _blockers(fix: Fix) -> list[str]:
    lines = []
    for blocker in fix.blockers:
        lines.append(blocker.signature.message[:400])
        if blocker.nodes:
            lines.append(f"  {', '.join(blocker.operators[:6])}, at {some_of(blocker.nodes, MOST_BLOCKING)}")
    return [*lines, *([f"there may be more: {fix.more_blockers}"] if fix.more_blockers else [])]


def _tried(fix: Fix) -> list[str]:
    outcomes: dict[str, list[str]] = {}
    for attempt in sorted(fix.tried, key=lambda attempt: not attempt.differs):
        skipped = f" (which skipped {some_of(attempt.skipped, MOST_NAMED)})" if attempt.skipped else ""
        outcomes.setdefault(attempt.outcome, []).append(attempt.rules[-1] + skipped)
    return first_of([f"{', '.join(dict.fromkeys(rules))}: {outcome}" for outcome, rules in outcomes.items()])


def _declined(fix: Fix) -> list[str]:
    """At the nodes that still block, if those are known."""
    blocking = {node for blocker in fix.blockers for node in blocker.nodes}
    nodes: dict[tuple[str, str], list[str]] = {}
    for decline in fix.declined:
        if decline.node in blocking or not blocking:
            nodes.setdefault((decline.rule, decline.reason), []).append(decline.node)
    lines = [f"{rule}, at {some_of(names, MOST_NAMED)}: {reason}" for (rule, reason), names in nodes.items()]
    return first_of(lines, MOST_LINES + 2 * len(fix.blockers) - 2)


def first_of(lines: list[str], most: int = MOST_LINES) -> list[str]:
    return lines if len(lines) <= most else [*lines[:most], "and more, which report.json lists"]
