"""Pieces of text that several forms of the report share."""

import onnx

from oracles.shapes import shape_text
from reducer.report.data import Inventory, Report
from reducer.report.escape import some_of

SHORT_TEXT = 6000  # characters
MOST_NAMES = 4


def model_text(data: bytes) -> str:
    """Empty when it would be long, or cannot be printed."""
    try:
        text = onnx.printer.to_text(onnx.load_from_string(data)) if 0 < len(data) < 4 * SHORT_TEXT else ""
    except (UnicodeError, RuntimeError):
        return ""
    return "\n".join(line.rstrip() for line in text.splitlines()) + "\n" if 0 < len(text) <= SHORT_TEXT else ""


def profile_rows(report: Report) -> list[tuple[str, str, str]]:
    """An input's name, a remark on it, and its min / opt / max. None where the builder may not have used them."""
    rows = []
    for number, profile in enumerate(report.profiles if report.reads_profile else ()):
        which = f" in profile {number}" if len(report.profiles) > 1 else ""
        for remark, spans in (("", profile.shapes), (" (values)", profile.values)):
            rows += [(name, remark + which, " / ".join(map(shape_text, span))) for name, span in spans.items()]
    return rows


def inventory_lines(inventory: Inventory) -> list[str]:
    lines = []
    for number, entry in enumerate(inventory.failures, 1):
        count = "1 node" if len(entry.nodes) == 1 else f"{len(entry.nodes)} nodes"
        lines.append(f"{number}. {', '.join(entry.operators)}: {entry.signature.message[:110]}")
        lines.append(f"   {count}: {some_of(entry.nodes, MOST_NAMES, quote='')}")
    return [*lines, inventory.rest]
