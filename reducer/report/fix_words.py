"""What is said of a fix. Backticks mark names."""

import shlex
from pathlib import Path

from oracles.profile import POINTS
from reducer.report.escape import some_of
from reducer.report.fix import GIVEN, ONLY, Blocker, Change, Equivalence, Fix

OFFER = "Add --fix to the same command to look for an equivalent model that builds. The builds so far are reused."
OFFER_TO_CURE = "Add --fix to the same command to look for a model that runs rightly. The runs so far are reused."
MOST_NAMED = 3
MOST_LINES = 6
MANY_NODES = 50


def headline(fix: Fix, folder: Path) -> tuple[str, str]:
    """A label, and the rest of its line."""
    if fix.found and fix.of_wrong_result:
        return "Fixed", f"{folder / fix.model} runs rightly with {'the flags below' if fix.flags else 'your flags'}"
    if fix.status == "unchecked" and fix.comparison:
        return "Not called a fix", f"{folder / fix.model} builds, but runs wrongly; --compare reduces that"
    if fix.found:
        settings = "the profile below" if fix.profile else "your profile and flags"
        return "Fixed", f"{folder / fix.model} builds with {settings}"
    if fix.status == "unchecked":
        return "Not called a fix", f"{folder / fix.model} builds, but could not be compared with your model"
    if not fix.stopped and any(attempt.differs for attempt in fix.tried):
        return "No fix found", "a rewritten model builds, but does not compute the same"
    return "No fix found", fix.stopped or f"{_count(len(fix.tried), 'rewrite')} tried"


def sections(fix: Fix) -> dict[str, list[str]]:
    """Lines under their headings. None is empty."""
    found = {
        "Changed": [*map(_change, fix.changes), *([f"raises the opset to {fix.opset}"] if fix.opset else [])],
        "Build it with": [" ".join(fix.profile)] if fix.profile else [],
        "Build it with these flags, in place of yours": [shlex.join(fix.flags)] if fix.flags else [],
        "Checked": [*(_check(fix.check, fix) if fix.check else []), *filter(None, [fix.comparison])],
        "It costs": [line for change in fix.changes for line in _costs(change)],
        "Gets past the first failure with": list(map(_change, fix.blocker.after)) if fix.blocker else [],
        "Still blocks": _blocker(fix.blocker) if fix.blocker else [],
        "Tried": _tried(fix) if fix.status == "none" else [],
        "Declined": _declined(fix, fix.blocker) if fix.blocker else [],
        "Faults of reduce itself, each of which cost a rewrite": list(fix.faults),
        "In the exporting code": list(dict.fromkeys(change.advice for change in fix.changes if change.advice)),
        _other_ways_heading(fix): [way.how for way in fix.other_ways],
        "Stopped early": [fix.stopped] if fix.stopped and fix.model else [],
    }
    return {heading: lines for heading, lines in found.items() if lines}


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
    flags = [way.how for way in fix.other_ways if way.kind == "flag"]
    if flags:
        parts.append(f"unchanged, the full model builds {', or '.join(flags)}")
    return f"Workaround: {'; '.join(parts)}." if parts else ""


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def _change(change: Change) -> str:
    where = f", at {some_of(change.nodes, MOST_NAMED)}" if change.nodes else ""
    return f"{change.does} ({change.guarantee}){where}"


def _costs(change: Change) -> list[str]:
    costs = [f"{change.added_nodes:,} more nodes"] if change.added_nodes >= MANY_NODES else []
    costs += [change.cost] if change.cost else []
    return [f"{'/'.join(change.operators[:MOST_NAMED])}: {'; '.join(costs)}"] if costs else []


def _check(check: Equivalence, fix: Fix) -> list[str]:
    if check.verdict != "same":
        return [
            check.why,
            "compare it with the model in your own framework, for example with "
            "`polygraphy run MODEL --trt --load-inputs inputs.json --load-outputs expected.json`",
        ]
    points = ", ".join(point for point in check.points if point in POINTS) or "points near min, opt or max"
    values = "your inputs" if GIVEN in check.points else f"generated inputs at the profile's {points}"
    if ONLY in check.points:
        values = "generated inputs"
    difference = "no difference at all"
    if check.largest_difference:
        difference = f"the largest difference is {check.largest_difference:.1e} of the tensor's magnitude"
    runs = f"{_count(check.runs, 'run')}, {_count(check.tensors, 'tensor')}"
    lines = [f"in {' and '.join(check.runtimes)}, on {values} ({runs}): {difference}"]
    if check.forced_ifs:
        lines.append(f"both branches of {_count(check.forced_ifs, 'If')} were driven")
    if fix.comparison:
        return lines
    if fix.engine_ran is None:
        return [*lines, "your own code passed on the saved file; no engine's results were compared"]
    engine = "its engine ran, but those results were not compared" if fix.engine_ran else "no engine was run"
    why = f", because {fix.not_compared}" if fix.not_compared else ""
    return [*lines, f"the saved file was built in a fresh process; {engine}{why}"]


def _blocker(blocker: Blocker) -> list[str]:
    where = [f"{', '.join(blocker.operators[:6])}, at {some_of(blocker.nodes, MOST_NAMED)}"] if blocker.nodes else []
    return [blocker.signature.message[:400], *where]


def _tried(fix: Fix) -> list[str]:
    outcomes: dict[str, list[str]] = {}
    for attempt in sorted(fix.tried, key=lambda attempt: not attempt.differs):
        outcomes.setdefault(attempt.outcome, []).append(attempt.rules[-1])
    return _first_of([f"{', '.join(dict.fromkeys(rules))}: {outcome}" for outcome, rules in outcomes.items()])


def _declined(fix: Fix, blocker: Blocker) -> list[str]:
    """At the nodes that still block, if those are known."""
    nodes: dict[tuple[str, str], list[str]] = {}
    for decline in fix.declined:
        if decline.node in blocker.nodes or not blocker.nodes:
            nodes.setdefault((decline.rule, decline.reason), []).append(decline.node)
    return _first_of([f"{rule}, at {some_of(names, MOST_NAMED)}: {reason}" for (rule, reason), names in nodes.items()])


def _first_of(lines: list[str]) -> list[str]:
    return lines if len(lines) <= MOST_LINES else [*lines[:MOST_LINES], "and more, which report.json lists"]
