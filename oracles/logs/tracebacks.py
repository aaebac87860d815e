"""Python's tracebacks in a program's output: what was raised and where, apart from the source that they quote."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import NamedTuple

# What stands left of a traceback: a rank as torchrun prints it, or the bars of an exception group.
MARGIN = re.compile(r"(?:\[\w+\]: ?)?(?: *\| )?")
HEADER = re.compile(r"Traceback \(most recent call last\):")
FRAME = re.compile(r' *File "(?P<file>[^"]+)", line (?P<line>\d{1,9})(?:, in (?P<function>.+?))?\s*$')
WARNING = re.compile(r"\S.{0,400}?:\d+: \w*Warning: ")  # the warnings module quotes one line of source
EXCEPTION = re.compile(r"(?P<type>[A-Za-z_][\w.<>]*)(?::\s?(?P<message>.*))?$")
COLOUR = re.compile(r"\x1b\[[0-9;]*m")  # Python 3.13 colours its tracebacks


class Frame(NamedTuple):
    file: str  # without its folder
    line: int
    function: str


@dataclass(frozen=True)
class Raised:
    type: str  # as Python prints it: KeyError, subprocess.CalledProcessError
    message: str  # its first line
    frames: tuple[Frame, ...]  # outermost first


def _bare(line: str) -> str:
    return MARGIN.sub("", COLOUR.sub("", line), count=1).rstrip()


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def unquoted_lines(lines: Iterable[str]) -> Iterator[str]:
    """The lines that are not source code quoted under a traceback's frame or under a warning."""
    quoting_at: int | None = None  # the indent of the line that quotes
    one_line = False
    for line in lines:
        if quoting_at is None and "File " not in line and "Warning: " not in line:
            yield line
            continue
        bare = _bare(line)
        if FRAME.match(bare) or WARNING.match(bare):
            quoting_at, one_line = _indent(bare), not FRAME.match(bare)
        elif quoting_at is not None and _indent(bare) > quoting_at:
            if one_line:
                quoting_at = None
            continue
        elif bare:  # a quoted statement may hold empty lines
            quoting_at = None
        yield line


def without_quoted_source(text: str) -> str:
    """The output less the source code that Python quotes, whose words the program never printed."""
    return "".join(unquoted_lines(text.splitlines(keepends=True)))


def last_exception(text: str) -> Raised | None:
    """The exception of the last complete traceback; None if there is none."""
    raised = None
    frames: list[Frame] = []
    for line in map(_bare, unquoted_lines(text.splitlines())):
        if HEADER.search(line):
            frames = []
        elif frame := FRAME.match(line):
            frames.append(Frame(PureWindowsPath(frame["file"]).name, int(frame["line"]), frame["function"] or ""))
        elif frames and (found := EXCEPTION.match(line)):
            raised = Raised(found["type"], found["message"] or "", tuple(frames))
            frames = []
    return raised
