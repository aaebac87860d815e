"""Find the failures in a log, root first, in one pass and bounded memory.

`records` joins lines into messages, `messages` reads each by itself, and `context` adds what earlier lines said.
Here later lines have their say: they show that the build survived an error, or gave up after it.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from oracles.logs import dialects
from oracles.logs.context import Preceding
from oracles.logs.messages import Rank, failure_in
from oracles.logs.records import Level, Record, records
from oracles.logs.signature import Signature, distinct
from oracles.logs.system import TACTIC_MEMORY

MOST_FAILURES = 64  # of each rank
NEARBY = 8  # lines between an error and the line that tells where it was raised
WRONG_RESULT = ("mismatch", "non-finite")


@dataclass
class Finding:
    failure: Signature
    record: Record  # its latest printing
    likely_plugin: str = ""
    in_parser: bool = False
    fatal: bool = False  # the program was seen to give up after it

    def result(self, rank: Rank) -> Signature:
        failure = replace(self.failure, plugin=self.failure.plugin or self.likely_plugin)
        if self.in_parser and failure.kind == "builder-error":
            failure = replace(failure, kind="parser-error", relayed=True)
        return replace(failure, survived=self._is_survived(rank))

    def _is_survived(self, rank: Rank) -> bool:
        if rank is Rank.WARNING:  # a line without a level may be a program's last words
            return self.record.level is Level.WARNING or bool(TACTIC_MEMORY.search(self.record.text))
        return rank in (Rank.SURVIVED, Rank.HARMLESS)


def _echoes(first: Finding, second: Finding) -> bool:
    """Whether both are printings of one failure: bare and then with its source, or whole and then cut."""
    earlier, later = first.failure, second.failure
    if earlier.line and later.line and earlier.location != later.location:
        return False
    if earlier.kind == later.kind == "environment":
        return earlier.message == later.message
    if earlier.kind == later.kind == "mismatch" and re.search(dialects.MISMATCH_SUMMARY, later.message):
        return True
    if earlier.from_another_importer(later):
        return False
    if first.likely_plugin and second.likely_plugin and first.likely_plugin != second.likely_plugin:
        return False
    shorter = min(len(earlier.detail), len(later.detail)) if earlier.cut or later.cut else None
    same_expression = earlier.expression.rstrip(".") == later.expression.rstrip(".")
    return same_expression and earlier.detail[:shorter] == later.detail[:shorter]


def _merged(earlier: Signature, later: Signature) -> Signature:
    fuller = later if later.line and not earlier.line else earlier
    nodes = distinct(earlier.nodes + later.nodes)
    return replace(fuller, nodes=nodes, cause=earlier.cause, plugin=earlier.plugin or later.plugin)


def _lacks_memory(finding: Finding) -> bool:
    return finding.failure.expression == "memory"


def _is_stale_engine(finding: Finding) -> bool:
    return finding.failure.kind == "environment" and finding.failure.expression == "engine"


def _cannot_precede_an_assertion(finding: Finding) -> bool:
    """Had this fault been fatal, the builder would not have got as far as to assert."""
    for_one_tactic = _lacks_memory(finding) and TACTIC_MEMORY.search(finding.record.text)
    return bool(for_one_tactic) or finding.failure.expression in ("file", "engine")


def _is_from_the_build(finding: Finding) -> bool:
    return finding.failure.stage != "run" and finding.failure.kind != "crash"


class _Findings:
    def __init__(self) -> None:
        self.ranked: dict[Rank, list[Finding]] = {rank: [] for rank in Rank}
        self.certain = self.ranked[Rank.CERTAIN]
        self.lone_cause: Finding | None = None  # the root, if the failure that it explains was not pasted

    def add(self, finding: Finding, rank: Rank) -> None:
        peers = self.ranked[rank]
        if twin := next((peer for peer in peers if _echoes(peer, finding)), None):
            twin.failure, twin.record = _merged(twin.failure, finding.failure), finding.record
            twin.in_parser |= finding.in_parser
        elif len(peers) < MOST_FAILURES:
            peers.append(finding)

    def near(self, record: Record) -> list[Finding]:
        """The errors just before a record, of a build that had not ended yet."""
        found = [*self.certain, *self.ranked[Rank.FOREIGN], *filter(None, [self.lone_cause])]
        return [finding for finding in found if record.number - finding.record.number <= NEARBY and not finding.fatal]

    def went_on(self, survived: Callable[[Finding], bool]) -> None:
        for finding in [finding for finding in self.certain if survived(finding)]:
            self.certain.remove(finding)
            self.add(finding, Rank.SURVIVED)

    def gave_up(self) -> None:
        """For want of another reason, an error that might have been survived was not."""
        doubtful = self.ranked[Rank.SURVIVED] or self.ranked[Rank.WARNING]
        if doubtful and not self.certain and not self.lone_cause:
            self.certain.append(doubtful.pop(0))
        for finding in self.certain:
            finding.fatal = True

    def take_specific_cause(self) -> Signature | None:
        """An assertion or a lack of memory that cost a tactic says more than that no tactic was left."""
        doubtful = [(finding, rank) for rank in (Rank.SURVIVED, Rank.WARNING) for finding in self.ranked[rank]]
        for finding, rank in sorted(doubtful, key=lambda pair: pair[0].record.number):
            ran_out = _lacks_memory(finding) and dialects.TACTIC_TOO_LARGE not in finding.failure.message
            if finding.failure.kind == "assertion" or ran_out:
                self.ranked[rank].remove(finding)
                return finding.failure
        return None

    def in_order(self) -> list[Signature]:
        found = {rank: [finding.result(rank) for finding in self.ranked[rank]] for rank in Rank}
        # A bare abort is how programs give up after an error, so any error explains more than it does.
        aborts = [failure for failure in found[Rank.CERTAIN] if failure.expression == "SIGABRT"]
        certain = [failure for failure in found[Rank.CERTAIN] if failure not in aborts]
        if certain and certain[0].kind == "mismatch":  # a NaN is why the values differ
            certain.sort(key=lambda failure: failure.kind != "non-finite")
        if self.lone_cause:
            signals = (at for at, failure in enumerate(certain) if failure.expression.startswith("SIG"))
            at = next(signals, len(certain))
            certain.insert(at, self.lone_cause.result(Rank.CERTAIN))
        if aborts:  # the program's own assert, which is why it aborted
            aborts[:0] = [failure for failure in found[Rank.FOLLOW_ON] if failure.kind == "crash"]
        telling = certain + found[Rank.SURVIVED] + found[Rank.FOREIGN] + aborts + found[Rank.WARNING]
        return telling or found[Rank.FOLLOW_ON] or found[Rank.HARMLESS]


def _reconsider(findings: _Findings, record: Record, context: Preceding) -> None:
    """Apply what a line tells of the errors before it, whether or not it is one itself."""
    text = record.text
    if dialects.IN_PARSER.search(text):
        for finding in findings.near(record):
            finding.in_parser = True
    if dialects.INFERENCE_ENDS.search(record.prefix + text) and context.phase != "calibration":
        for finding in findings.near(record):
            finding.failure = replace(finding.failure, stage="run")
    if dialects.SKIPPED_TACTIC.search(text):
        findings.went_on(lambda finding: _lacks_memory(finding) and not finding.fatal)
    if dialects.BUILD_STARTS.search(text):
        findings.went_on(_is_stale_engine)
    if dialects.INFERENCE_STARTS.search(text):
        findings.went_on(lambda finding: _is_from_the_build(finding) and not finding.fatal)


def _add(findings: _Findings, finding: Finding, rank: Rank) -> None:
    failure = finding.failure
    if rank is Rank.FOLLOW_ON:
        if "Invalid Node" in failure.message and findings.certain:  # the node at which the builder raised its error
            root = findings.certain[-1]
            root.failure = replace(root.failure, nodes=distinct(root.failure.nodes + failure.nodes))
        findings.gave_up()
    elif failure.kind in WRONG_RESULT:
        findings.went_on(lambda finding: _is_from_the_build(finding) and not finding.fatal)
    elif failure.kind == "parser-error":
        findings.went_on(_is_stale_engine)
    elif dialects.SYMPTOM.search(failure.message):
        if specific := findings.take_specific_cause():
            finding.failure = replace(specific, nodes=specific.nodes or failure.nodes)
            finding.fatal = True
    elif failure.kind == "assertion" and rank is Rank.CERTAIN:
        findings.went_on(lambda finding: _cannot_precede_an_assertion(finding) and not finding.fatal)
    if failure.kind == "builder-error" and rank is Rank.CERTAIN and finding.record.from_tensorrt:
        findings.went_on(lambda finding: finding.failure.expression == "file" and not finding.fatal)
    findings.add(finding, rank)


def find_failures(lines: Iterable[str]) -> list[Signature]:
    """Every distinct failure, root first. Follow-on errors are listed only when there is nothing else."""
    findings, context = _Findings(), Preceding()
    for record in records(lines):
        context.advance(record)
        _reconsider(findings, record, context)
        if record.level is Level.CHATTER:
            continue
        in_parser = context.is_parsers_reason(record)
        if in_parser and not findings.certain:
            record = replace(record, level=Level.ERROR, from_tensorrt=True)
        only_a_cause = context.note_cause(record)
        stated = failure_in(record)
        if stated is None:
            context.note_node(record)
            continue
        failure, rank = stated
        finding = Finding(context.completed(failure, record, in_parser), record)
        finding.in_parser = in_parser or bool(dialects.IN_PARSER.search(record.text))
        if "Plugin not found" in failure.message and not failure.plugin:
            finding.likely_plugin = context.likely_plugin()
        if only_a_cause:
            findings.lone_cause = findings.lone_cause or finding
        else:
            _add(findings, finding, rank)
    return findings.in_order()
