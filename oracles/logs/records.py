"""Lines -> records: one message each, with its level, and without what loggers and forums put around it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

from oracles.logs import dialects
from oracles.logs.text import LONGEST_LINE, plain, without_markup
from oracles.logs.tracebacks import unquoted_lines

LONGEST_MESSAGE = 4096


class Level(Enum):
    NONE = auto()
    CHATTER = auto()
    WARNING = auto()
    ERROR = auto()


@dataclass(frozen=True)
class Record:
    number: int  # of its last line
    level: Level
    from_tensorrt: bool
    text: str
    prefix: str


# A line with none of this cannot start a failure, nor tell how far the run got. Most of a verbose log ends here.
# A new wording that can stand without a level needs one of its words in this list.
WORTH_READING = re.compile(
    r"rror|RROR|ail|AIL|ssert|xception|CHECK|bort|ault|dumped|terminate|Killed|memory|\[[EF!]\]|E:|E\]|E\\\]|E\d{4} "
    r"|FATAL|CRITICAL|BUG|parsing node|In [nN]ode|Invalid|name:|Skipping|not |nnot|[Uu]nable|upported|No space|No such"
    r"|op_type:|Unnamed Layer|Layer[ :]|must |only |exceeds"
    r"|what\(\)|Illegal|SIG|ignal|free|malloc\(|corrupt|exit|0x[cC]0|322122|-10737|Detected"
    r"|ismatch|tolerance|plugin|profile|Starting|Trying|In function|violation|err\]|install|detected|realloc"
)

# What loggers put before a message: times, tags, levels and error numbers, in any order.
PREFIX = re.compile(
    r"""(?:\s*(?:
        \[(?!LAYER_TYPE\]|\d{1,2}\]\s|ONNXRuntimeError|Error\ thrown
            |[\w.]{1,80}\.(?:cpp|cu|h|hpp):(?!\d+\]\ TRTNet))
            [^\[\]]{0,300}\]:?
      | [>|*]\s | ^[EWIV]\] | [EWIVF]:(?![\\/]) | [EWIF]\d{4}\s[\d:.]+\s+\d+\s[\w.]+:\d+\]
      | [EWIF]\ \S{0,80}tensorflow/compiler/tf2tensorrt/\S+:\d+\]
      | \d[\d:./,TZ+-]{4,32}(?=\s) | \d{1,2}: | -\s
      | ^(?!FAILED|PASSED)[\w.-]{1,80}\s+\|\s                                   # docker compose
      | Error\[\d+\]: | (?:TRT|TRTNet|TensorRT|root);?: | DefaultLogger\b | \S{1,120}\.cc\(\d+\)::\w+\t
      | (?-i:[A-Z]+_(?:ERROR|ARGUMENT|STATE|CONFIG|ALLOCATION|EXECUTION));?:
      | (?:(?:INTERNAL\ )?ERROR|WARNING|INFO|VERBOSE|DEBUG|FATAL|CRITICAL)(?::|(?=\t|\s-\s|\s\s))
      | [\w.]{1,80}(?=\s-\s(?:ERROR|WARNING|INFO|DEBUG)\s)                  # Python's logging
      | torch_tensorrt(?=\ \[) | logging\.py:\d+
    )){0,12}\s*""".replace("LAYER_TYPE", dialects.LAYER_TYPE),
    re.VERBOSE | re.IGNORECASE,
)
LEVEL_MARK = re.compile(  # a whole word, and not the Info of GetProviderInfo
    r"(?:(?<![A-Za-z])|(?<=\bk))(?i:error|err|fatal|critical|bug|warn(?:ing)?|info|verbose|debug)(?![A-Za-z_])"
    r"|(?<![\w-])[EFWIVX!](?=[\]:]|\d{4}\s| \S*tensorflow/)"
)
LEVELS = {**dict.fromkeys("efcb!", Level.ERROR), "w": Level.WARNING}  # by the mark's first letter
ERROR_NAME = re.compile(r"(?:INVALID|FAILED)_[A-Z]+;?:")
FROM_TENSORRT = re.compile(
    r"TRT|TensorRT|NVINFER|Error\[\d+\]|\[\d{4}-[\d: -]+(?:ERROR|BUG)\]|\b\d{1,2}: ?$", re.IGNORECASE
)
# Where a logger's own line starts, whatever a container, a job runner, a progress bar or a sentence put before it.
STAMP = r"\[\d\d/\d\d/\d{4}-\d\d:\d\d:\d\d\]"
LOGGER_START = re.compile(
    rf"{STAMP}|\[[EFWIV!]\] |\[(?:TRT|TensorRT|TensorRT-LLM|[EW]:onnxruntime)\b"
    r"|\b(?:ERROR|WARNING)(?::|  +)(?= ?\[|torch_)"
)
RUN_TOGETHER = re.compile(rf"(?<=[^\]\s:])\s*(?={STAMP})")
MESSAGE_START = re.compile(r"\[[EFWIV]\] |^\s*\[\d\] |Error Code|what\(\):")
SOURCE_COLUMN = re.compile(rf"\t{dialects.SOURCE}:\d+\s*$")


def _record(number: int, line: str) -> Record:
    prefix = PREFIX.match(line)
    assert prefix
    marks = LEVEL_MARK.findall(prefix[0])
    level = LEVELS.get(marks[-1][0].lower(), Level.CHATTER) if marks else Level.NONE
    if level is Level.NONE and ERROR_NAME.search(prefix[0]):
        level = Level.ERROR
    text = SOURCE_COLUMN.sub("", line[prefix.end() :]).strip()
    if text.count("`") % 2:  # the end of a code span
        text = text.removesuffix("`")
    return Record(number, level, bool(FROM_TENSORRT.search(prefix[0])), text, prefix[0])


class _Margin:
    """Text before a logger's line. The later lines of a message have it too, where nothing else marks its end."""

    def __init__(self) -> None:
        self.pattern = ""

    def read(self, number: int, line: str) -> Record:
        record = _record(number, line)
        if record.level is not Level.NONE:
            return record
        start = LOGGER_START.search(line, 0, 400)
        if start and start.start() and not MESSAGE_START.search(line, 0, start.start()):
            self.pattern = re.sub(r"\d+", r"\\d+", re.escape(line[: start.start()].rstrip()))
            return _record(number, line[start.start() :])
        if self.pattern and (margin := re.match(self.pattern, line)):
            return _record(number, line[margin.end() :])
        return record


def _parts(line: str) -> list[str]:
    """The logger's lines in one line of a paste, which may have lost its line ends."""
    line = without_markup(plain(line[:LONGEST_LINE]))
    first, *others = RUN_TOGETHER.split(line)
    if others and not MESSAGE_START.search(first):  # a margin, then
        first, others = line[: line.index(others[0])] + others[0], others[1:]
    return [part[:LONGEST_MESSAGE] for part in (first, *others)]


def _goes_on(text: str, following: str) -> bool:
    """Whether a message goes on in the following line."""
    if len(text) > LONGEST_MESSAGE or not following:
        return False
    if coded := dialects.CODED.search(text):
        body = text[coded.start() :]
        if not coded[0].endswith("("):
            return following.startswith("(")
        ends_cut = body.endswith(")") and len(body) > dialects.CUT_LENGTH and not following.startswith("Error is:")
        return body.count("(") > body.count(")") and not ends_cut
    if text.startswith("terminate called"):
        return following.startswith("what()")
    if "Assertion failed" in text and re.fullmatch(rf"\S*{dialects.SOURCE}:\d+", following):
        return True
    if re.search(r'^\[\d+\] .* && "[^"]+$', text):  # the parser's reason, wrapped by a terminal
        return following.count('"') == 1
    if "Error during shape inference of" in text and "Error is:" not in text:
        return True
    return bool(dialects.OPEN_ENDING.search(text))


def records(lines: Iterable[str]) -> Iterator[Record]:
    """The messages that may bear on a failure, and the line after each."""
    margin = _Margin()
    pending: Record | None = None  # it may yet go on
    for number, line in enumerate(unquoted_lines(lines)):
        worth_reading = not line.isascii() or WORTH_READING.search(line)
        if pending is None and not worth_reading:
            continue
        for part in _parts(line):
            record = margin.read(number, part)
            if pending and record.level is Level.NONE:
                if _goes_on(pending.text, record.text):
                    pending = replace(pending, number=number, text=f"{pending.text} {record.text}")
                    continue
                if not record.text:  # some pastes double every line end
                    continue
            if pending:
                yield pending
            pending = None
            if record.level is Level.CHATTER or (record.level is Level.NONE and not worth_reading):
                yield record
            elif record.text:
                pending = record
    if pending:
        yield pending
