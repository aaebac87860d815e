"""Names and log text come from a model, so they must stay text wherever they are written."""

import html
import re
from collections.abc import Collection


def printable(text: str, keep: str = "") -> str:
    """Control characters spelled out, so that they cannot end a line or drive a terminal."""
    return "".join(c if c.isprintable() or c in keep else c.encode("unicode_escape").decode() for c in text)


def markup(text: str) -> str:
    """For HTML and SVG."""
    return html.escape(printable(text, keep="\n"))


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code_span(text: str) -> str:
    text = printable(text)
    pad = " " if text.startswith("`") or text.endswith("`") else ""
    return f"{_ticks(text, 1)}{pad}{text}{pad}{_ticks(text, 1)}"


def code_block(text: str, language: str = "") -> str:
    text = printable(text.rstrip("\n"), keep="\n")
    return f"{_ticks(text, 3)}{language}\n{text}\n{_ticks(text, 3)}"


def prose(text: str) -> str:
    """Markdown for a sentence in which backticks mark names."""
    parts = printable(text).split("`")
    plain = (re.sub(r"([\\*_\[\]#|~@$])", r"\\\1", html.escape(part, quote=False)) for part in parts)
    return "".join(code_span(part) if at % 2 and part else safe for at, (part, safe) in enumerate(zip(parts, plain)))


def some_of(names: Collection[str], most: int, quote: str = "`") -> str:
    shown = ", ".join(f"{quote}{name}{quote}" for name in list(names)[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
