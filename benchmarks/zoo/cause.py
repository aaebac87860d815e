"""Why a build failed, in words that are the same for every model that fails so."""

import re
import signal

import onnx

from benchmarks.zoo.build_worker import REFUSAL
from benchmarks.zoo.builder import Build, Ending
from benchmarks.zoo.graphs import all_nodes

LOGGED_ERROR = re.compile(r"\[TRT\] \[[EF]\] (.*(?:\n(?!\[).*)*)")  # with the lines that continue it
PARSER_ERROR = re.compile(rf"{REFUSAL}(?P<node>-?\d+) in (?P<function>.*?): (?P<text>.*)")
PARSER_ECHO = re.compile(r"While parsing node|ModelImporter\.cpp|onnxOpImporters\.cpp|ERROR: ")
WORD = re.compile(r"[\w/]+(?:(?:\.|::?|-)[\w/]+)*")
# What differs from one model to the next, besides names.
PARTICULARS = (
    (r"\{?ForeignNode\[.*?\]\}?(?=[\s.:]|$)", "ForeignNode"),
    (r"\[shape\.cpp.*?Error is: ([^;]*).*", r"\1"),
    (r"\(Unnamed Layer\* \d+\)", ""),
    (r"\b0x[0-9a-f]+|(?<![A-Za-z\d])-?\d+(\.\d+)?", "#"),
    (r"[\[(][#,\s]+[\])]", "[#]"),
    (r"\s+", " "),
)


def first_error(build: Build) -> str:
    """What the network's own checks log comes before the parser's summary of it, and says more."""
    if build.ending is Ending.CRASHED and build.status:
        return signal.Signals(-build.status).name
    logged = [" ".join(error.split()) for error in LOGGED_ERROR.findall(build.log.partition(REFUSAL)[0])]
    refusal = PARSER_ERROR.search(build.log)
    if refusal and (not logged or PARSER_ECHO.search(logged[0]) or "Plugin not found" in refusal["text"]):
        return refusal["text"]
    return logged[0] if logged else f"it {build.ending.value}, with no error in the log"


def cause_of(build: Build, model: onnx.ModelProto) -> str:
    nodes = all_nodes(model)
    operators = {node.op_type for node in nodes}
    stand_ins = {name: "_" for node in nodes for name in (*node.input, *node.output)}
    stand_ins |= {node.name: node.op_type for node in nodes}

    def anonymous(found: re.Match[str]) -> str:
        word = found[0]
        if word.isalpha() or word in operators:  # a tensor may be called "input", but so are inputs
            return word
        return stand_ins.get(word, "_" if "/" in word else word)

    text = WORD.sub(anonymous, first_error(build))
    for pattern, replacement in PARTICULARS:
        text = re.sub(pattern, replacement, text)
    operator = refused_operator(build, model)
    return (f"{operator}: {text}" if operator else text).strip()[:200]


def refused_operator(build: Build, model: onnx.ModelProto) -> str | None:
    """The parser's node number is 0 for a bad input, -1 at times, and not the main graph's inside a body."""
    refusal = PARSER_ERROR.search(build.log)
    if not refusal or refusal["function"].startswith(("importInput", "importModel")):
        return None
    for node in all_nodes(model):
        if refusal["function"] in (f"import{node.op_type}", f"check{node.op_type}"):
            return node.op_type
    place = int(refusal["node"])
    return model.graph.node[place].op_type if 0 <= place < len(model.graph.node) else None
