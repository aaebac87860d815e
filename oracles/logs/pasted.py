"""Find the trtexec command, and the release, in pasted text. Nothing in it is ever run."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from oracles.errors import UsageError
from oracles.flags import ROLES, Role, known_flags
from oracles.logs.dialects import RELEASE
from oracles.logs.text import plain
from oracles.profile import read_profile, without_brackets
from oracles.request import Flag

START = re.compile(r"(?<![\w.-])(?:trtexec|tensorrt_rtx)(?:\.exe)?[\"']?(?=\s+[\\^`]?\s*(?:--\w|$))")
CONTINUED = re.compile(r"\s[\\^`]\s*$|\\\s*$")
WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|<[\w .-]+>|[^\s<>|;&])+|\S""")
UNFILLED = re.compile(r"<[\w .-]+>|\{\w*\}|\$[\w{(]+|%\w+%")
LONGEST_COMMAND = 1 << 16


@dataclass(frozen=True)
class PastedCommand:
    model: str
    flags: tuple[Flag, ...]

    def __str__(self) -> str:
        return " ".join(["trtexec", *([f"--onnx={self.model}"] if self.model else []), *map(str, self.flags)])


def _commands(lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each command as (the text before it, its arguments), with continued lines joined."""
    before, text = "", None
    for line in chain(lines, ["."]):
        if text is None and "trtexec" not in line and "tensorrt_rtx" not in line:
            continue
        line = plain(line)
        if text is not None:
            open_quote = (text.count('"') % 2 and not text.rstrip().endswith('"')) or text.rstrip().endswith('="')
            goes_on = CONTINUED.search(text) or open_quote or re.match(r"\s*--\w", line)
            if goes_on and len(text) < LONGEST_COMMAND and line != ".":
                text = text if not line.strip() else f"{CONTINUED.sub('', text)} {line.removeprefix('> ')}"
                continue
            yield before, text
            text = None
        if found := START.search(line):
            before, text = line[: found.start()], line[found.end() :]


def _words(text: str) -> list[str]:
    """Split as a shell would, except that a backslash is part of a Windows path."""
    text = re.split(r"(?<=\S)`", text)[0]  # the end of a code span
    words = []
    for word in WORD.findall(without_brackets(re.sub(r"(?<=\s)\\(?=--|>|\s|$)", "", text))):
        if word[0] in "<>|;&#" or word in ("1", "2"):  # a redirection, a pipe or a comment
            break
        words.append(re.sub(r"""(?<=[,="])\s+""", "", word).replace('"', "").strip("`"))
    return [word if re.search(r"[=,]'[^']*':", word) else word.replace("'", "") for word in words if word]


def parse_command(text: str) -> PastedCommand:
    words = _words(text)
    for index in reversed(range(1, len(words))):  # a banner loses the quotes around a path with spaces
        if not words[index].startswith("-") and "=" in words[index - 1] and re.search(r"[/\\.:]", words[index]):
            words[index - 1 : index + 1] = [f"{words[index - 1]} {words[index]}"]
    if any(re.search(r"(?<![./\\])\.\.\.(?![/\\])", word) for word in words):
        raise UsageError("the pasted command is shortened with '...'; paste it whole")
    model, flags = "", []
    for flag in known_flags(words):
        role, value = ROLES[flag.name], "".join(flag.values)
        unfilled = UNFILLED.search(value)
        if role is Role.MODEL:
            model = "" if unfilled else value
        elif unfilled and role not in (Role.WRITES, Role.NEUTRAL):
            raise UsageError(f"{flag.name} holds the placeholder {unfilled[0]}; replace it with the real value")
        else:
            flags.append(flag)
    read_profile(flags)
    return PastedCommand(model, tuple(flags))


def find_command(lines: Iterable[str]) -> PastedCommand | None:
    """The run that failed, by trtexec's own banner if there is one; else the first command."""
    found: dict[str, str] = {}
    for before, text in _commands(lines):
        if not text.strip(" \\^`"):
            continue
        if "&&&& PASSED" in before:
            found.pop("RUNNING", None)
            found.pop("typed", None)
        else:
            found.setdefault(next((word for word in ("FAILED", "RUNNING") if f"&&&& {word}" in before), "typed"), text)
    best = next((found[kind] for kind in ("FAILED", "RUNNING", "typed") if kind in found), None)
    return None if best is None else parse_command(best)


def release_of(lines: Iterable[str]) -> str:
    """The TensorRT release that a log mentions first, such as "8.4.12"; empty if none."""
    for line in lines:
        if ("TensorRT" in line or "TRT" in line) and (found := RELEASE.search(line)):
            if code := found[1]:  # 8412 is 8.4.12, and 100300 is 10.3.0
                parts = (code[0], code[1], code[2:]) if len(code) == 4 else (code[:-4], code[-4:-2], code[-2:])
                return ".".join(str(int(part)) for part in parts)
            return (found[2] or found[3]).rstrip(".")
    return ""
