"""Whether a model builds."""

import re
from dataclasses import dataclass

from oracles.logs.signature import Signature
from oracles.observation import Observation
from oracles.targets.failures import failures_of
from oracles.targets.verdict import Judgement, Verdict

COMPLAINT = re.compile(r"^.*\b(?:error|failed|failure|fatal|exception|traceback)\b.*$", re.IGNORECASE | re.MULTILINE)
COUNTED_NONE = re.compile(r"\b(?:0|no|without) (?:error|fail)|(?:error|failed|failure)s?\W{1,3}(?:0|none)\b", re.I)


@dataclass(frozen=True)
class Builds:
    opaque: bool
    status_tells: bool = True  # else the program exits with 0 even when it fails

    def judge(self, seen: Observation) -> Judgement:
        if seen.stopped_early:
            return Judgement(Verdict.PAST)
        if seen.status == 0 and self.status_tells:
            return Judgement(Verdict.BUILDS)
        root = next(iter(failures_of(seen, self.opaque)), None) or _complaint(seen.output)
        if root is None:
            return Judgement(Verdict.BUILDS)
        if seen.timed_out or (root.kind == "environment" and seen.status != 0):
            return Judgement(Verdict.UNRESOLVED, root)
        return Judgement(Verdict.OTHER, root)


def _complaint(output: str) -> Signature | None:
    """A line in the program's own words that says that something went wrong."""
    for found in COMPLAINT.finditer(output):
        line = found[0].strip()[:400]
        if not COUNTED_NONE.search(line) and not re.search(r"\[[WV]\]|WARNING", line):
            return Signature("builder-error", line, detail=line, foreign=True)
    return None
