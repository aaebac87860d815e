"""One failure, and what it means for two failures to be the same."""

import hashlib
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from oracles.logs.dialects import SHAPE_INFERENCE
from oracles.logs.names import FUSED_NODES, UNNAMED_LAYER

WORD = re.compile(r"[A-Za-z][A-Za-z'-]*|(?i:u?int|float|fp|bf)\d{1,2}")
SEPARATORS = re.compile(r"[\s,;()=\"`{}]+")
OVERFLOW = "stack overflow"
PUNCTUATION = ".:'!?"
# Places where a plain word can only be a name.
NAME_SLOTS = re.compile(
    r"^(?:[^\s:]+: )+|\b(?:[Tt]ensor|[Nn]ode|\w*[Ll]ayer|[Ii]nput|[Oo]utput):? \S+(?=:| is | has | must )"
    r"|\b(?:for|of) (?:tensor|node|layer|input|output):? \S+|Name:'[^']*'|\(#.*?\)"
)


def words(text: str, names: Collection[str] = ()) -> list[str]:
    """A message less its names and sizes."""
    if found := SHAPE_INFERENCE.search(text):  # of the operation that Myelin prints, only its kind
        text = " ".join(filter(None, found.groups()))
    text = UNNAMED_LAYER.sub("_", FUSED_NODES.sub("implementation for node", text))
    text = re.sub(r"Name:'[^']*'", " ", text)  # onnxruntime's, which is empty for an unnamed node
    present = [name for name in names if name in text] if text else []
    for name in sorted(filter(SEPARATORS.search, present), key=len, reverse=True):
        text = text.replace(name, "_")
    for _ in range(3):
        text = re.sub(r"\[[^\[\]]*\]", " ", text)
    tokens = (token.strip(PUNCTUATION) for token in SEPARATORS.split(text))
    return [token.lower() for token in tokens if token not in names and WORD.fullmatch(token)]


@dataclass(frozen=True)
class Signature:
    """A failure. `id` compares it across releases and reports; `same_as` within one run."""

    kind: str  # assertion, builder-error, parser-error, crash, hang, mismatch, non-finite or environment
    message: str
    nodes: tuple[str, ...] = ()
    file: str = ""
    line: int = 0
    function: str = ""
    expression: str = ""  # the condition that was asserted, or the signal of a crash
    detail: str = ""  # the free text, which may hold names and sizes
    cause: str = ""  # an earlier, more specific line
    stage: str = ""
    cut: bool = False  # TensorRT cut the message short
    sites: tuple[str, ...] = ()  # library offsets of a crash
    plugin: str = ""  # the operator for which the parser found no plugin
    relayed: bool = False  # a parser error that the builder raised, as the parser added a layer
    survived: bool = False  # the build went on after it
    foreign: bool = False  # nothing shows that the words are TensorRT's, and not those of a program around it
    code: int = 0  # TensorRT's error code, where the message has one

    @property
    def _own_kind(self) -> str:
        """A paste may hold the builder's line without the parser's lines around it. It is the same failure."""
        return "builder-error" if self.relayed else self.kind

    @property
    def id(self) -> str:
        """Leaves out what changes between releases: line numbers, offsets, names and sizes."""
        terms = [term for term in re.findall(r"[A-Za-z_]\w*", self.expression) if term not in ("false", "nullptr")]
        parts = [re.sub(r"\s+", "", self.expression).rstrip(".")]
        if len(terms) < 2 and self.kind != "environment":  # the expression alone says too little
            parts += [self.file.split(".")[0] if self.expression else ""]
            parts += [] if terms and self.detail != OVERFLOW else words(NAME_SLOTS.sub(" ", self.detail.strip()))
        if self._own_kind == "parser-error" and self.expression:
            parts.append(self.function)
        if "plugin" not in self.cause:  # that line only names the plugin, and is not always printed
            parts += words(self.cause)
        return hashlib.sha256(" ".join([self._own_kind, *parts]).encode(errors="replace")).hexdigest()[:12]

    @property
    def location(self) -> str:
        return f"{self.file}:{self.line}" if self.file and self.line else self.file

    def same_as(self, other: "Signature", names: Collection[str] = ()) -> bool:
        """Whether one builder showed the same failure twice. `names` are those of both models."""
        if (self._own_kind, self.location, self.expression) != (other._own_kind, other.location, other.expression):
            return False
        if (self.stage and other.stage and self.stage != other.stage) or self.from_another_importer(other):
            return False
        if self.kind == "crash" and self.expression.startswith("SIG"):
            known = self.sites and other.sites
            return not known or (self.detail == other.detail and not set(self.sites).isdisjoint(other.sites))
        if self.sites and other.sites and set(self.sites).isdisjoint(other.sites):
            return False
        if words(self.cause, names) != words(other.cause, names):
            return False
        mine, theirs = self.shown(names), other.shown(names)
        both = min((len(shown) for failure, shown in ((self, mine), (other, theirs)) if failure.cut), default=None)
        return mine[:both] == theirs[:both]

    def from_another_importer(self, other: "Signature") -> bool:
        """The parser's error objects have no source line, and many operators share a condition."""
        pairs = (self.function, other.function), (self.plugin, other.plugin)
        differ = any(mine and theirs and mine != theirs for mine, theirs in pairs)
        return differ and self._own_kind == other._own_kind == "parser-error"

    def shown(self, names: Collection[str] = ()) -> list[str]:
        """The words that were printed whole."""
        return words(self.detail.rsplit(" ", 1)[0] if self.cut else self.detail, names)

    def to_json(self) -> dict[str, Any]:
        found = {"id": self.id, "kind": self.kind, "message": self.message, "nodes": list(self.nodes)}
        extras = {"location": self.location, "stage": self.stage, "cause": self.cause}
        return found | {key: value for key, value in extras.items() if value}

    def __str__(self) -> str:
        return self.message


def distinct(items: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, items)))
