"""One record -> the failure that it states, judged without the lines around it."""

import re
from dataclasses import dataclass, replace
from enum import IntEnum

from oracles.logs import dialects
from oracles.logs.names import missing_plugin, nodes_in
from oracles.logs.records import Level, Record
from oracles.logs.signature import Signature, distinct
from oracles.logs.system import fatal_signal, machine_fault


class Rank(IntEnum):
    """How likely a failure is to be the root. Among equals, the first printed is."""

    CERTAIN = 0
    SURVIVED = 1  # an error after which the build went on
    FOREIGN = 2  # an error from a program around TensorRT
    WARNING = 3  # about memory or a library
    FOLLOW_ON = 4
    HARMLESS = 5


@dataclass(frozen=True)
class Origin:
    """Where in TensorRT a message was raised."""

    file: str = ""
    line: int = 0
    function: str = ""

    def updated(self, found: re.Match[str]) -> "Origin":
        groups = found.groupdict()
        line = groups.get("line") or groups.get("late_line")
        function = (groups.get("function") or self.function).rsplit("::", 1)[-1]
        return Origin(groups.get("file") or self.file, int(line[:9]) if line else self.line, function)


@dataclass(frozen=True)
class Message:
    text: str
    source: Origin
    cut: bool  # TensorRT cut it short


def _up_to_closing_bracket(text: str) -> str:
    depth = 1
    for at, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return text[: at + 1]
    return text


def unwrap(text: str) -> Message:
    """The message inside its wrappers, with its innermost source."""
    source, cut = Origin(), False
    if coded := dialects.CODED.search(text):
        source, text = Origin().updated(coded), text[coded.end() :]
        if len(text) < dialects.CUT_LENGTH:
            text = _up_to_closing_bracket(text)
        cut = coded["category"] == "Myelin" and len(text) >= dialects.CUT_LENGTH
        text = text.removesuffix(")") or coded[0]
    elif in_parser := dialects.PARSER_SOURCE.search(text):
        source, text = Origin().updated(in_parser), text[in_parser.end() :]
    if trailer := dialects.TRAILER.search(text):
        text, cut = text[: trailer.start()], False
        if source == Origin():
            source = source.updated(trailer)
    elif cut:
        text = dialects.CUT_TRAILER.sub("", text)
    if inner := dialects.MYELIN_SOURCE.match(text):
        source, text = Origin().updated(inner), text[inner.end() :]
    return Message(" ".join(text.split()), source, cut)


def _signature(kind: str, message: Message, expression: str = "", detail: str = "") -> Signature:
    source, nodes = message.source, distinct(nodes_in(message.text))
    return Signature(
        kind, message.text, nodes, source.file, source.line, source.function, expression, detail, cut=message.cut
    )


def _parser_parts(detail: str) -> tuple[str, str]:
    """The parser asserts `condition && "text"` or `condition: text`. Text outlives conditions."""
    if quoted := re.search(r'&& "(.*)"', detail):
        return "", quoted[1]
    if split := re.match(r"\S.*?[&=<>(!].*?[^:]: (.*)", detail):
        return "", split[1]
    is_sentence = re.search(r"(?<!\S)[A-Za-z]+ [a-z]+ [a-z]+", detail)
    return ("", detail) if is_sentence else (detail, "")


def _in_dialect(message: Message) -> Signature | None:
    """The failure, if the message has one of the wordings in the table."""
    for dialect in dialects.DIALECTS:
        if found := dialect.pattern.search(message.text):
            break
    else:
        return None
    text, source = message.text, message.source.updated(found)
    expression, detail = ((found.groupdict().get(key) or "").strip() for key in ("expression", "detail"))
    if dialect.kind == "parser-error":
        expression, detail = _parser_parts(detail)
    if echo := re.fullmatch(rf"(.*) \S*?{dialects.FILE}:(?P<line>\d+)", expression):
        expression, source = echo[1], Origin().updated(echo)
    if "CHECK" in text:
        text = text[found.start() :]
    if dialect.kind == "parser-error" and expression == "false" and source.function not in text:
        text = f"In function {source.function}: {text}"  # an operator that is refused outright, which only this names
    return _signature(dialect.kind, Message(text, source, message.cut), expression, detail)


def _in_free_words(record: Record, message: Message) -> tuple[Signature, Rank]:
    """An error in none of the known wordings."""
    if dialects.CODED.search(record.text):
        return _signature("builder-error", message, detail=message.text), Rank.CERTAIN
    detail = message.text
    if leading := dialects.LEADING_SOURCE.match(detail):
        message, detail = replace(message, source=Origin().updated(leading)), detail[leading.end() :]
    kind = "parser-error" if dialects.PARSER_FILE.search(message.source.file) else "builder-error"
    rank = Rank.CERTAIN if record.from_tensorrt or message.source != Origin() else Rank.FOREIGN
    is_foreign = not record.from_tensorrt and kind != "parser-error"
    return replace(_signature(kind, message, detail=detail), foreign=is_foreign), rank


def _rank_of_machine_fault(record: Record, message: Message, fault: str) -> Rank:
    if record.level is Level.WARNING:
        return Rank.CERTAIN if fault == "driver" else Rank.WARNING
    if fault == "file" and re.search(r"No such file|FileNotFoundError", message.text) and not record.from_tensorrt:
        return Rank.FOREIGN  # often the engine that an earlier failure left unwritten
    stated = re.match(r"Killed|Cuda failure|Could not|EP Error|[\w.]+Error|.*error while loading", message.text)
    if stated or record.level is Level.ERROR or dialects.CODED.search(record.text) or _in_dialect(message):
        return Rank.CERTAIN
    return Rank.WARNING  # perhaps a person's own words


def _is_an_error(record: Record) -> bool:
    """By its level or, since many loggers print none, by its words."""
    about_tensorrt = record.from_tensorrt or dialects.RAISED_FOR_TENSORRT.search(record.text)
    if record.level is Level.ERROR or (about_tensorrt and dialects.FOLLOW_ON.search(record.text)):
        return True
    return bool(dialects.CODED.search(record.text) or dialects.UNMARKED_ERROR.search(record.text))


def _stated(record: Record) -> tuple[Signature, Rank] | None:
    message = unwrap(record.text)
    for kind, what, pattern in dialects.WRONG_RESULTS:
        if pattern.search(message.text):
            return replace(_signature(kind, message, what), stage="run"), Rank.CERTAIN
    if record.level is Level.ERROR and dialects.TACTIC_TOO_LARGE in message.text:
        return _signature("environment", message, "memory"), Rank.SURVIVED
    if fault := machine_fault(record.text):
        return _signature("environment", message, fault), _rank_of_machine_fault(record, message, fault)
    if record.level is Level.WARNING and "CHECK" not in message.text:
        return None
    if signal := fatal_signal(message.text):
        return _signature("crash", message, signal), Rank.CERTAIN
    if failure := _in_dialect(message):
        return failure, Rank.FOREIGN if dialects.WRAPPER.search(message.text) else Rank.CERTAIN
    untagged = re.sub(r"\[[A-Z]{1,3}\]", "", message.text)  # two processes may write into one line
    if record.level is Level.WARNING or not any(map(str.isalpha, untagged)):
        return None
    return _in_free_words(record, message) if _is_an_error(record) else None


def _lowered(rank: Rank, failure: Signature, text: str) -> Rank:
    """The rank of a message whose words show that it does not end a build, or only follows what did."""
    if failure.expression not in ("memory", "disk"):
        if dialects.HARMLESS.search(text):
            return Rank.HARMLESS
        if dialects.FOLLOW_ON.search(text):
            return Rank.FOLLOW_ON
    if dialects.SKIPPED_TACTIC.search(text) or dialects.REFUSED_SETTING.search(text):
        return max(rank, Rank.SURVIVED)
    return rank


def failure_in(record: Record) -> tuple[Signature, Rank] | None:
    coded = dialects.CODED.search(record.text)
    if dialects.FRAMING.search(record.text) or (dialects.OTHER_LIBRARY.search(record.text) and not coded):
        return None
    stated = _stated(record)
    if stated is None:
        return None
    failure, rank = stated
    if coded and coded["category"] not in dialects.GENERAL_CATEGORIES and coded[0].endswith("("):
        # Such as Cudnn or OutOfMemory, which says more than the text.
        failure = replace(failure, message=f"{coded['category']} ({failure.message})")
    if coded and coded["code"]:
        failure = replace(failure, code=int(coded["code"][:9]))
    if failure.kind == "parser-error":
        failure = replace(failure, plugin=missing_plugin(record.text))
    return failure, _lowered(rank, failure, record.text)
