"""Undo what editors, terminals and forums do to text."""

import html
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

LONGEST_LINE = 16384
SAMPLE = 1 << 18  # the bytes by which a stream's encoding is told
# Those of Linux, PowerShell, and Western and Chinese Windows. Among few, even a short text is told right.
ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "gb18030"]
TYPOGRAPHY = str.maketrans(
    {
        **dict.fromkeys("“”„«»″", '"'),
        **dict.fromkeys("‘’‚′", "'"),
        **dict.fromkeys("\u00a0\u2007\u2009\u202f\u3000", " "),
        **dict.fromkeys("\ufeff\u200b\u200c\u200d\u200e\u200f\u00ad\u2060\0", ""),
        **dict.fromkeys("‐‑−", "-"),
        "→": "->",
        "×": "x",
    }
)
COLOUR = re.compile(
    r"(?:\x1b|\^\[|\\033|\\x1b|\ufffd|␛)\[[0-9;?]{0,24}[A-Za-z]|\[[0-9;]{1,12}m(?![\w\]])|\[[0-9;]{1,12}m(?=[A-Z\[])"
)
# Only with its semicolon: HTML would also read the `&not` of `a &&not_b`, and the `&para` of `&params`.
ENTITY = re.compile(r"&(?:#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|\w{2,8});")
OPENING_MARKUP = re.compile(r"^\s*(?:(?:\*\*+|`+|#{1,6} |<(?:pre|code|p|b|strong)>)\s*)+")
CLOSING_MARKUP = re.compile(r"(?:\*\*|```|</(?:pre|code|p|b|strong)>|<br ?/?>|\\n\",?)$")
MARKDOWN_ESCAPE = re.compile(r"\\([\[\]_*<>&])")


def _encoding(data: bytes) -> str:
    from charset_normalizer import from_bytes

    without_colours = data.replace(b"\x1b", b" ")  # it takes escape characters for a sign of a wrong encoding
    best = from_bytes(without_colours, cp_isolation=ENCODINGS, preemptive_behaviour=False).best()
    return best.encoding if best and best.encoding != "ascii" else "utf_8"  # more text may follow an ASCII start


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a small file in any usual encoding, with Unix line ends. Raises OSError."""
    data = Path(path).read_bytes()
    return io.TextIOWrapper(io.BytesIO(data), _encoding(data), errors="replace").read().removeprefix("\ufeff")


def read_lines(stream: IO[bytes]) -> Iterator[str]:
    """The lines of a file in any usual encoding. Of an overlong line only the start is kept."""
    buffered = io.BufferedReader(stream, SAMPLE)  # type: ignore[type-var]
    text = io.TextIOWrapper(buffered, _encoding(buffered.peek(SAMPLE)), errors="replace")
    starts_line = True
    while piece := text.readline(LONGEST_LINE):
        if starts_line:
            yield piece.rstrip("\n").removeprefix("\ufeff")
        starts_line = piece.endswith("\n")


def _character(entity: re.Match[str]) -> str:
    """What an entity stands for. Of `&params;` html.unescape would rewrite just the start."""
    meant = html.unescape(entity[0])
    return meant if len(meant) == 1 else entity[0]


def plain(text: str) -> str:
    """Text as the program printed it, without colours or typography."""
    text = COLOUR.sub("", text)
    if "&" in text:
        text = ENTITY.sub(_character, text)
    if text.isascii():
        return text.replace("\0", "")
    text = text.translate(TYPOGRAPHY)
    text = re.sub(r"(?<![\w/.])…(?=[/\\])", "..", text).replace("…", "...")
    return re.sub(r"[—–]", "-", re.sub(r"(?<![\w-])-?[—–]-?(?=[A-Za-z]|\s)", "--", text))


def without_markup(line: str) -> str:
    """A line less the Markdown or HTML around it, and less the end of a string in a saved notebook."""
    if "\\]" in line:
        line = MARKDOWN_ESCAPE.sub(r"\1", line)
    line = OPENING_MARKUP.sub("", line).rstrip()
    for _ in range(3):
        line = CLOSING_MARKUP.sub("", line)
    return line


def squeezed(text: str) -> str:
    """The form in which `--match` is compared: no spacing, and one spelling of dots, dashes and quotes."""
    text = re.sub(r"\s+", "", plain(text)).replace("`", "'")
    return re.sub(r"([.-])\1+", r"\1", text)
