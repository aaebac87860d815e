"""Find the trtexec or Polygraphy command, and the release, in pasted text. Nothing in it is ever run."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from oracles.errors import UsageError
from oracles.flags import ROLES, Flag, Role, known_flags
from oracles.logs import arguments, polygraphy
from oracles.logs.dialects import RELEASE
from oracles.logs.text import plain, without_markup
from oracles.shapes import read_profiles

PROGRAMS = ("trtexec", "tensorrt_rtx", "polygraphy")
START = re.compile(
    r"""(?<![A-Za-z0-9_.-])(?P<program>trtexec|tensorrt_rtx|polygraphy)(?:\.exe)?
    (?= ["']?\s+[\\^`]?\s*(?:--\w|$) | $ | ["']?\s+(?:run|convert)\s | ["']\)?,\s*["'] )""",
    re.VERBOSE,
)
BANNER = re.compile(r"&&&& (RUNNING|PASSED|FAILED)|(RUNNING|PASSED|FAILED) \| .*Command:")
CONTINUED = re.compile(r"\s[\\^`]\s*$|\\\s*$")
QUOTED = re.compile(r"^[> ]*(?=--)")  # by Markdown, or by the shell's second prompt
UNFILLED = re.compile(r"<[\w .-]+>|\{\w*\}|\$[\w{(]+|%\w+%")
SHORTENED = re.compile(r"(?<![./\\])\.\.\.(?![/\\])")
LONGEST_COMMAND = 1 << 16
# Which command of a post is the one that failed, likeliest first, as (tool, how it is shown).
PREFERENCE = (
    ("trtexec", "FAILED"),
    ("trtexec", "RUNNING"),
    ("polygraphy", "FAILED"),
    ("trtexec", "typed"),
    ("polygraphy", "RUNNING"),
    ("polygraphy", "typed"),
    ("trtexec", "mentioned"),  # without a model, as in "run trtexec --verbose"
)


@dataclass(frozen=True)
class PastedCommand:
    model: str
    flags: tuple[Flag, ...]
    left_out: tuple[str, ...] = ()  # Polygraphy's flags that change the build, and have no equivalent

    def __str__(self) -> str:
        command = " ".join(["trtexec", *([f"--onnx={self.model}"] if self.model else []), *map(str, self.flags)])
        return f"{command} (without Polygraphy's {', '.join(self.left_out)})" if self.left_out else command


@dataclass(frozen=True)
class _Mention:
    tool: str
    shown: str
    words: list[str]

    @property
    def file_name(self) -> str:
        """Of the model; empty where a variable or a placeholder hides it."""
        path = next((word for word in self.words if word.endswith(".onnx") and not UNFILLED.search(word)), "")
        return re.split(r"[/\\=]", path)[-1]


def _mention(start: re.Match[str], text: str) -> _Mention | None:
    before = start.string[: start.start()]
    if text.lstrip("'\")").startswith(",") and not arguments.PYTHON_LIST.match(text):
        return None  # source code that computes its arguments
    words = arguments.split(before, text)
    tool = "polygraphy" if start["program"] == "polygraphy" else "trtexec"
    if not words or (tool == "polygraphy" and not polygraphy.builds_an_engine(arguments.without_full_stop(words))):
        return None
    if tool == "trtexec" and not words[0].startswith("--"):
        return None
    if banner := BANNER.search(before):
        return _Mention(tool, banner[1] or banner[2], words)
    has_model = tool == "polygraphy" or any(word.startswith("--onnx") for word in words)
    return _Mention(tool, "typed" if has_model else "mentioned", words)


def _goes_on(text: str, line: str) -> bool:
    end = text.rstrip()
    open_quote = (text[1:].count('"') % 2 and not end.endswith('"')) or end.endswith('="')
    return bool(CONTINUED.search(text) or open_quote or re.match(r"(?:>|\s)*--\w", line))


def _mentions(lines: Iterable[str]) -> Iterator[_Mention]:
    """Each command, with continued lines joined."""
    start, text = None, ""
    for raw in chain(lines, [None]):
        if start is None and not (raw and any(program in raw for program in PROGRAMS)):
            continue
        line = without_markup(plain(raw or ""))
        if start is not None:
            if raw is not None and len(text) < LONGEST_COMMAND and _goes_on(text, line):
                if line.strip():
                    text = f"{CONTINUED.sub('', text)} {QUOTED.sub('', line)}"
                continue
            if mention := _mention(start, CONTINUED.sub("", text)):
                yield mention
        if start := START.search(line):
            text = line[start.end() :]


def _parsed(mention: _Mention) -> PastedCommand:
    left_out: tuple[str, ...] = ()
    if mention.tool == "polygraphy":
        translation = polygraphy.as_trtexec(arguments.without_full_stop(mention.words))
        words, left_out = list(translation.words), translation.left_out
    else:
        words = arguments.trtexec_flags(mention.words)
    if any(SHORTENED.search(word) for word in (mention.words if mention.tool == "polygraphy" else words)):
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
    read_profiles(flags)
    return PastedCommand(model, tuple(flags), left_out)


def find_command(lines: Iterable[str]) -> PastedCommand | None:
    """The run that failed, by the tool's own banner if there is one; else the first command. As trtexec's flags."""
    found: dict[tuple[str, str], _Mention] = {}
    for mention in _mentions(lines):
        if mention.shown == "PASSED":
            found.pop((mention.tool, "RUNNING"), None)
            typed = found.get((mention.tool, "typed"))
            if typed and typed.file_name in ("", mention.file_name):
                del found[mention.tool, "typed"]
        else:
            found.setdefault((mention.tool, mention.shown), mention)
    best = next((found[key] for key in PREFERENCE if key in found), None)
    return None if best is None else _parsed(best)


def release_of(lines: Iterable[str]) -> str:
    """The TensorRT release that a log mentions first, such as "8.4.12"; empty if none."""
    for line in lines:
        if ("TensorRT" in line or "TRT" in line) and (found := RELEASE.search(line)):
            if code := found[1]:  # 8412 is 8.4.12, and 100300 is 10.3.0
                parts = (code[0], code[1], code[2:]) if len(code) == 4 else (code[:-4], code[-4:-2], code[-2:])
                return ".".join(str(int(part)) for part in parts)
            return (found[2] or found[3]).rstrip(".")
    return ""
