"""Find the failures in a log, root first, in one pass and bounded memory."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum

from oracles.logs import dialects as d
from oracles.logs.signature import Signature, distinct
from oracles.logs.text import plain

MOST_FAILURES = 64
LONGEST_MESSAGE = 4096


class Rank(IntEnum):
    """How likely a failure is to be the root. Among equals, the first printed is."""

    CERTAIN = 0
    SURVIVABLE = 1  # a tactic that was skipped, or a warning about memory
    FOREIGN = 2  # an error from a program around TensorRT
    FOLLOW_ON = 3


@dataclass
class Record:
    level: str  # "error", "warning", "chatter", or "" when the line has none
    from_tensorrt: bool
    text: str


def _record(line: str) -> Record:
    prefix = d.PREFIX.match(line)
    assert prefix
    marks = d.LEVEL.findall(prefix[0])
    level = d.LEVELS.get(marks[-1][0].lower(), "chatter") if marks else ""
    text = re.sub(rf"\t{d.SOURCE}:\d+\s*$", "", line[prefix.end() :]).strip()
    return Record(level, bool(d.FROM_TENSORRT.search(prefix[0])), text)


def _unfinished(text: str, following: str) -> bool:
    """Whether a message goes on in the following line."""
    if len(text) > LONGEST_MESSAGE or not following:
        return False
    if coded := d.CODED.search(text):
        body = text[coded.start() :]
        if "(" not in coded[0][-1:]:
            return following.startswith("(")
        ends_cut = body.endswith(")") and len(body) > d.CUT_LENGTH and not following.startswith("Error is:")
        return body.count("(") > body.count(")") and not ends_cut
    if text.startswith("terminate called"):
        return following.startswith("what()")
    if "Assertion failed" in text and re.fullmatch(rf"\S*{d.SOURCE}:\d+", following):
        return True
    return bool(re.search(r"In function \S+:$|implementation for node$", text))


def _records(lines: Iterable[str]) -> Iterator[Record]:
    pending: Record | None = None
    for line in lines:
        if pending is None and not d.WORTH_READING.search(line) and line.isascii():
            continue
        record = _record(plain(line[:LONGEST_MESSAGE]))
        if pending and not record.level and _unfinished(pending.text, record.text):
            pending.text += " " + record.text
            continue
        if pending and not record.text and not record.level:  # some pastes double every line end
            continue
        if pending:
            yield pending
        pending = record if record.level != "chatter" and record.text else None
    if pending:
        yield pending


def _nodes(text: str) -> list[str]:
    names = [name for pattern in d.NODE_NAMES for name in pattern.findall(text)]
    if fused := d.FUSED_NODES.search(text):
        bare = re.sub(
            r"\{ForeignNode\[|\]\}|\b[A-Z]+\(|\)", "", d.UNNAMED_LAYER.sub("", fused[1].replace("...", " + "))
        )
        names += [name.strip() for name in re.split(r" \+|, | \|\| ", bare)]
    return [name for name in names if not name.isdigit()]


def _place(found: re.Match[str]) -> dict[str, str]:
    groups = {key: value for key, value in found.groupdict().items() if value}
    if "late_line" in groups:
        groups["line"] = groups.pop("late_line")
    return {key: groups[key] for key in ("file", "line", "function") if key in groups}


def _unwrap(text: str) -> tuple[str, dict[str, str], bool]:
    """The message inside its wrappers, its innermost source, and whether it was cut short."""
    place: dict[str, str] = {}
    cut = False
    if coded := d.CODED.search(text):
        place, text = _place(coded), text[coded.end() :]
        depth = 1
        for at, character in enumerate(text):
            depth += (character == "(") - (character == ")")
            if depth == 0 and len(text) < d.CUT_LENGTH:
                text = text[: at + 1]
                break
        cut = coded["category"] == "Myelin" and len(text) >= d.CUT_LENGTH
        text = text.removesuffix(")") or coded[0]
    elif source := d.PARSER_SOURCE.search(text):
        place, text = _place(source), text[source.end() :]
    if trailer := d.TRAILER.search(text):
        place, text, cut = place or _place(trailer), text[: trailer.start()], False
    elif cut:
        text = d.CUT_TRAILER.sub("", text)
    if inner := d.MYELIN_SOURCE.match(text):
        place, text = _place(inner), text[inner.end() :]
    return " ".join(text.split()), place, cut


def _parser_parts(detail: str) -> tuple[str, str]:
    """The parser asserts `condition && "text"` or `condition: text`. Text outlives conditions."""
    if quoted := re.search(r'&& "(.*)"', detail):
        return "", quoted[1]
    if split := re.match(r"\S.*?[&=<>(!].*?[^:]: (.*)", detail):
        return "", split[1]
    return (detail, "") if len(re.findall(r"(?<!\S)[A-Za-z]+ [a-z]+ [a-z]+", detail)) == 0 else ("", detail)


def _failure(record: Record) -> tuple[Signature, Rank] | None:
    if d.FRAMING.search(record.text):
        return None
    text, place, cut = _unwrap(record.text)
    coded = d.CODED.search(record.text)
    kind, expression, detail, rank = "builder-error", "", text, Rank.CERTAIN
    machine = next((name for name, pattern in d.ENVIRONMENT if pattern.search(record.text)), "")
    signal = next((name for name, pattern in d.SHELL_SIGNALS if pattern.search(text)), "")
    dialect, found = next(((one, found) for one in d.DIALECTS if (found := one.pattern.search(text))), (None, None))
    if machine:
        kind, expression, detail = "environment", machine, ""
        stated = coded or found or record.level == "error" or re.match(r"Killed|Cuda failure|\w+Error", text)
        rank = Rank.CERTAIN if stated or (record.level and machine == "driver") else Rank.SURVIVABLE
        if record.level == "warning" and machine != "driver":
            rank = Rank.SURVIVABLE
    elif record.level == "warning" and not (found and "CHECK" in text):
        return None
    elif dialect and found and not signal:
        kind, place = dialect.kind, place | _place(found)
        expression, detail = ((found.groupdict().get(key) or "").strip() for key in ("expression", "detail"))
        if kind == "parser-error":
            expression, detail = _parser_parts(detail)
        if echo := re.fullmatch(rf"(.*) \S*?{d.FILE}:(?P<line>\d+)", expression):
            expression, place = echo[1], _place(echo)
        if "CHECK" in text:
            text = text[found.start() :]
        if "ONNXRuntimeError" in text:
            rank = Rank.FOREIGN
    elif signal:
        kind, expression, detail = "crash", signal, ""
    elif not coded:
        if record.level != "error":
            return None
        if source := d.LEADING_SOURCE.match(text):
            place, detail = _place(source), text[source.end() :]
        kind = "parser-error" if re.search(r"(?i)onnx|Importer", place.get("file", "")) else kind
        rank = Rank.CERTAIN if record.from_tensorrt or place else Rank.FOREIGN
    if "Skipping tactic" in record.text:
        rank = Rank.SURVIVABLE
    if d.FOLLOW_ON.search(record.text) and machine not in ("memory", "disk"):
        rank = Rank.FOLLOW_ON
    if coded and coded["category"] not in d.GENERAL_CATEGORIES and coded[0].endswith("("):
        text = f"{coded['category']} ({text})"  # such as Cudnn or OutOfMemory, which says more than the text
    line = int(place.get("line", "0")[:9])
    function = place.get("function", "").rsplit("::", 1)[-1]
    nodes = distinct(_nodes(text))
    if kind == "parser-error" and expression == "false" and function and function not in text:
        text = f"In function {function}: {text}"  # an operator that is refused outright, which only this names
    return Signature(kind, text, nodes, place.get("file", ""), line, function, expression, detail, cut=cut), rank


def _echoes(earlier: Signature, later: Signature) -> bool:
    """Whether both are printings of one failure: bare and then with its source, or whole and then cut."""
    if earlier.line and later.line and earlier.location != later.location:
        return False
    if earlier.kind == later.kind == "environment" or earlier.from_another_importer(later):
        return False
    shorter = min(len(earlier.detail), len(later.detail)) if earlier.cut or later.cut else None
    return (
        earlier.expression.rstrip(".") == later.expression.rstrip(".")
        and earlier.detail[:shorter] == later.detail[:shorter]
    )


def _merged(earlier: Signature, later: Signature) -> Signature:
    fuller = later if later.line and not earlier.line else earlier
    nodes = distinct(earlier.nodes + later.nodes)
    return replace(fuller, nodes=nodes, cause=earlier.cause, plugin=earlier.plugin or later.plugin)


def find_failures(lines: Iterable[str]) -> list[Signature]:
    """Every distinct failure, root first. Follow-on errors are listed only when there is nothing else."""
    found: dict[Rank, list[Signature]] = {rank: [] for rank in Rank}
    cause, around = "", list[str]()
    lone_cause: Signature | None = None
    for record in _records(lines):
        if "While parsing node" in record.text:
            around = []
        parsed = _failure(record)
        if hint := d.CAUSE.search(record.text):
            text = hint["tactic"] or hint["plugin"] or hint["check"] or ""
            if hint["plugin"] or not cause:
                cause = _unwrap(text)[0]
            if not hint["tactic"]:
                lone_cause, parsed = lone_cause or (parsed[0] if parsed else None), None
        if parsed is None:
            around = around or _nodes(record.text)  # later names are those of the node's attributes
            continue
        failure, rank = parsed
        if d.SYMPTOM.search(failure.message):
            specific = [one for one in found[Rank.SURVIVABLE] if one.kind in ("assertion", "environment")]
            if specific and failure.kind != "parser-error":
                found[Rank.SURVIVABLE].remove(specific[0])
                failure = replace(specific[0], nodes=specific[0].nodes or failure.nodes)
            else:
                failure = replace(failure, cause=cause)
        if failure.kind == "parser-error":
            missing = d.MISSING_PLUGIN.search(record.text)
            plugin = missing[1] if missing else ""
            failure, around = replace(failure, nodes=distinct([*around, *failure.nodes]), plugin=plugin), []
        if rank == Rank.FOLLOW_ON and "Invalid Node" in failure.message and found[Rank.CERTAIN]:
            root = found[Rank.CERTAIN][-1]  # raised by the builder while the parser was at this node
            found[Rank.CERTAIN][-1] = replace(root, nodes=distinct(root.nodes + failure.nodes))
        peers = found[rank]
        twin = next((index for index, peer in enumerate(peers) if _echoes(peer, failure)), None)
        if twin is not None:
            peers[twin] = _merged(peers[twin], failure)
        elif len(peers) < MOST_FAILURES:
            peers.append(failure)
    # A bare abort is how programs give up after an error, so any error explains more than it does.
    aborts = [one for one in found[Rank.CERTAIN] if one.expression == "SIGABRT"]
    ranked = [one for one in found[Rank.CERTAIN] if one not in aborts] + ([lone_cause] if lone_cause else [])
    return ranked + found[Rank.SURVIVABLE] + found[Rank.FOREIGN] + aborts or found[Rank.FOLLOW_ON]
