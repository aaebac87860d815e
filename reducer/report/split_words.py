"""What is said of a split. Backticks mark names."""

import shlex
from dataclasses import replace
from pathlib import Path

from reducer.report.cost import in_bytes
from reducer.report.escape import some_of
from reducer.report.fix import Equivalence, Fix, PartSummary, Reason, Split
from reducer.report.fix_words import (
    MOST_NAMED,
    by_reason,
    change_lines,
    check_lines,
    count,
    first_of,
    points_in_words,
    retried_section,
    why_no_engine,
)

MOST_OPERATORS = 6
MOST_PARTS = 12
MOST_OF_THE_WORK = 0.5
PLACES = {"tensorrt": "TensorRT", "onnxruntime": "onnxruntime"}
WITH_NO_FAILURE = {
    "tied": "a tensor that no engine takes, or whose size has no bound, ties them to those",
    "cheaper": "that makes fewer parts, or fewer bytes that cross",
}


def headline(fix: Fix, folder: Path) -> tuple[str, str] | None:
    """A label, and the rest of its line. None if no split was looked for."""
    split = fix.split
    if split is None:
        return ("No split", fix.no_split) if fix.no_split else None
    share = f"{'roughly ' if split.guessed else ''}{_percent(split.share)}"
    parts = f"{count(len(split.parts), 'part')}, with {share} of the arithmetic in TensorRT"
    if split.is_checked:
        return "Split", f"{folder / split.folder / 'run.py'} runs your model in {parts}"
    doubt = "they run wrongly" if split.check.verdict == "same" else "they could not be compared with your model"
    return "Not called a split", f"{folder / split.folder} has {parts}; they build, but {doubt}"


def sections(fix: Fix, folder: Path) -> dict[str, list[str]]:
    """Lines under their headings. None is empty."""
    split = fix.split
    if split is None:
        return {}
    commands = [shlex.join(part.command) for part in split.parts if part.command]
    if commands and not split.has_settings:
        commands.append("your own code's settings are not known here: add them to these, and to run.py")
    not_run = [replace(one, why=f"as engines, since {one.why}") for one in split.engine_left_out]
    found = {
        "Parts": [*first_of(list(map(_part, split.parts)), MOST_PARTS), *_crossing(split)],
        "Outside TensorRT": [_outside(reason) for reason in split.reasons if reason.kind != "apart"],
        "Kept apart": [
            f"{_nodes(one)}, which fail together: {one.failure}" for one in split.reasons if one.kind == "apart"
        ],
        "Rewritten first": change_lines(split.changes),
        f"To build the engines yourself, in {folder / split.folder}": first_of(commands, MOST_PARTS),
        "Or give your whole model to onnxruntime's TensorRT provider, with": [split.provider_option],
        "Checked": [
            *_rewrites_check(split.changes_check),
            *check_lines(split.check),
            _engines(split),
        ],
        "Left out": by_reason([*split.check.left_out, *not_run]),
        **retried_section(split.retried),
        "Mind": _warnings(split),
        "For exit status 0": ["add `--allow split`"] if split.is_checked and not fix.is_way_out else [],
    }
    return {heading: lines for heading, lines in found.items() if any(lines)}


def _percent(share: float) -> str:
    """Only all and nothing are called so."""
    if 0 < share < 0.001 or 0.999 < share < 1 - 1e-12:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.0%}" if 0.01 <= share <= 0.99 or share in (0, 1) else f"{share:.1%}"


def _part(part: PartSummary) -> str:
    memory = f", {in_bytes(part.bytes)} at max" if part.bytes is not None else ""
    return f"{part.model} in {PLACES[part.runs_in]}: {count(part.nodes, 'node')}, {_percent(part.share)}{memory}"


def _crossing(split: Split) -> list[str]:
    size = in_bytes(split.crossing_bytes) if split.crossing_bytes >= 1e5 else count(split.crossing_bytes, "byte")
    return [f"between them: {count(split.crossing_tensors, 'tensor')}, {size} at opt"] if split.crossing_tensors else []


def _nodes(reason: Reason) -> str:
    return f"{some_of(reason.operators, MOST_OPERATORS, quote='')}, at {some_of(reason.nodes, MOST_NAMED)}"


def _outside(reason: Reason) -> str:
    inner = f", for {some_of(reason.inner, MOST_NAMED)} inside" if reason.inner else ""
    return f"{_nodes(reason)}{inner}: {reason.failure or WITH_NO_FAILURE[reason.kind]}"


def _rewrites_check(check: Equivalence | None) -> list[str]:
    if check and check.only_inside:
        return [
            f"the rewrites: every output agrees in {count(check.runs, 'run')}, but they are no fix, since {check.why}"
        ]
    return [f"the rewrites, {line}" for line in check_lines(check)[:1]]


def _engines(split: Split) -> str:
    if not split.comparison:
        return f"the saved parts were built; no engine was run{why_no_engine(split.no_engine)}"
    points = points_in_words(split.engine_points)
    return f"as engines, in a row{f' ({points})' if split.is_checked else ''}: {split.comparison}"


def _warnings(split: Split) -> list[str]:
    lines = []
    for reason in split.reasons:
        if reason.inner and reason.share > MOST_OF_THE_WORK:
            holder = (
                f"its {' or '.join(reason.operators)} along, and that holds {_percent(reason.share)} of the arithmetic"
            )
            lines.append(
                f"a node in a body takes {holder}; to gain more, export the body alone and call it from your code"
            )
    if split.unquantized:
        lines.append(
            f"a cut takes a quantized operand from {some_of(split.unquantized, MOST_NAMED)}, so they run in floats"
        )
    if split.guessed:
        names = some_of(split.guessed, MOST_NAMED)
        lines.append(f"the shares are rough: in {names}, sizes or turns that have no bound are counted as 1")
    if split.share_if_capped:
        lines.append(f"with `--allow bounded-size`, up to {_percent(split.share_if_capped)} could run in TensorRT")
    if split.measured:
        names = some_of(split.measured, MOST_NAMED)
        lines.append(f"the ranges of {names} are those seen at min, opt and max, and are not proved for sizes between")
    return lines
