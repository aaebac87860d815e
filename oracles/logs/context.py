"""What the lines before a failure say of it: the node, the plugin, the cause, and how far the run had got."""

from dataclasses import replace

from oracles.logs import dialects, names
from oracles.logs.messages import unwrap
from oracles.logs.records import Level, Record
from oracles.logs.signature import Signature, distinct

MOST_PLUGINS = 256
NESTING_OPERATORS = ("If", "Loop", "Scan")


class Preceding:
    def __init__(self) -> None:
        self.cause = ""  # why a tactic was skipped, or the plugin that the registry lacks
        self.nodes: list[str] = []  # of the node that the parser complains of
        self.operator = ""  # of that node, or of the If, Loop or function around it
        self.past_name = False  # in the dump of that node, where later names are those of its attributes
        self.sought: list[str] = []  # plugins that the parser looked for, and has not found
        self.blamed: set[str] = set()  # those of them that a failure already stands for
        self.phase = ""  # "calibration" or "inference", where the log says so
        self.line_before = ""  # of the current record, if it was worth reading
        self.current: Record | None = None

    def advance(self, record: Record) -> None:
        adjacent = self.current is not None and record.number <= self.current.number + 1
        self.line_before = self.current.text if self.current and adjacent else ""
        self.current, text = record, record.text
        if dialects.BUILD_STARTS.search(text):
            self.phase = ""
        elif dialects.CALIBRATION_STARTS.search(text):
            self.phase = "calibration"
        elif dialects.INFERENCE_STARTS.search(text):
            self.phase = "inference"
        elif sought := names.PLUGIN_SOUGHT.search(text):
            self.sought = list(distinct([*self.sought, sought[1]]))[:MOST_PLUGINS]
        elif created := names.PLUGIN_FOUND.search(text):
            self.sought = [name for name in self.sought if name != created[1]]

    def is_parsers_reason(self, record: Record) -> bool:
        """The parser passes on the builder's error in the line after `Invalid Node`, without a level."""
        if record.level is not Level.NONE or record.text.startswith(("Traceback", "During ")):
            return False
        return bool(dialects.INVALID_NODE.search(self.line_before))

    def note_node(self, record: Record) -> None:
        if "While parsing node" in record.text:
            parsed = dialects.PARSED_OPERATOR.search(record.text)
            self.nodes, self.operator, self.past_name = [], parsed[1] if parsed else "", False
        self.past_name |= record.text.startswith("op_type: ")
        if not (self.past_name and record.text.startswith("name: ")):
            self.nodes = self.nodes or names.nodes_in(record.text)

    def note_cause(self, record: Record) -> bool:
        """Whether the record is only a cause: a complaint that the failure itself will follow."""
        hint = dialects.CAUSE.search(record.text)
        if not hint:
            return False
        if hint["plugin"] or not self.cause:
            self.cause = unwrap(hint["tactic"] or hint["plugin"] or hint["check"] or "").text
        return hint["tactic"] is None

    def likely_plugin(self) -> str:
        """The plugin that is missing, for a log in which the failure itself does not name it."""
        if self.operator in self.sought:
            self.blamed.add(self.operator)
            return self.operator
        if self.sought:  # the parser names the If, Loop or function around the node
            name = next((name for name in self.sought if name not in self.blamed), self.sought[0])
            self.blamed.add(name)
            return name
        if self.operator and self.operator not in NESTING_OPERATORS:
            return self.operator
        return names.missing_plugin(self.cause)

    def completed(self, failure: Signature, record: Record, in_parser: bool) -> Signature:
        if dialects.SYMPTOM.search(failure.message):
            failure = replace(failure, cause=self.cause)
        unplaced_assertion = failure.message.startswith("Assertion failed:") and not failure.file
        if unplaced_assertion and "while parsing node" in self.line_before.lower():
            failure = replace(failure, kind="parser-error")
        if in_parser or failure.kind == "parser-error":
            invalid = names.nodes_in(self.line_before) if in_parser else []
            failure = replace(failure, nodes=distinct([*self.nodes, *invalid, *failure.nodes]))
            self.nodes = []
        # Calibration runs the network too, as a part of the build.
        running = self.phase == "inference" or (not self.phase and dialects.WHILE_RUNNING.search(record.text))
        return replace(failure, stage="run") if running else failure
