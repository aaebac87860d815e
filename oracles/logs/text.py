"""Undo what editors, terminals and forums do to text."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import IO

LONGEST_LINE = 16384
BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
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
ENTITIES = {"&gt;": ">", "&lt;": "<", "&quot;": '"', "&amp;": "&", "&#39;": "'"}
ENTITY = re.compile("|".join(ENTITIES))


def _as_windows_text(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("reduce-windows", _as_windows_text)


def read_lines(stream: IO[bytes]) -> Iterator[str]:
    """The lines of a file in any usual encoding. Of an overlong line only the start is kept."""
    buffered = io.BufferedReader(stream)  # type: ignore[type-var]
    start = buffered.peek(512)[:512]
    encoding = next((name for bom, name in BOMS if start.startswith(bom)), "utf-8")
    if encoding == "utf-8" and start.count(0) > len(start) // 3:
        encoding = "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
    text = io.TextIOWrapper(buffered, encoding, errors="reduce-windows")
    starts_line = True
    while piece := text.readline(LONGEST_LINE):
        if starts_line:
            yield piece.rstrip("\n")
        starts_line = piece.endswith("\n")


def plain(text: str) -> str:
    """Text as the program printed it, without colours or typography."""
    text = COLOUR.sub("", text)
    if "&" in text:
        text = ENTITY.sub(lambda found: ENTITIES[found[0]], text)
    if text.isascii():
        return text.replace("\0", "")
    text = text.translate(TYPOGRAPHY)
    text = re.sub(r"(?<![\w/.])…(?=[/\\])", "..", text).replace("…", "...")
    return re.sub(r"[—–]", "-", re.sub(r"(?<![\w-])-?[—–]-?(?=[A-Za-z]|\s)", "--", text))


def squeezed(text: str) -> str:
    """The form in which `--match` is compared: no spacing, and one spelling of dots, dashes and quotes."""
    text = re.sub(r"\s+", "", plain(text)).replace("`", "'")
    return re.sub(r"([.-])\1+", r"\1", text)
