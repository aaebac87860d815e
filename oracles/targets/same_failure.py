"""The target of a reduction: the failure that the original showed."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from oracles.logs.signature import Signature, words
from oracles.logs.text import plain
from oracles.logs.tracebacks import without_quoted_source
from oracles.observation import Observation
from oracles.targets.builds import Builds
from oracles.targets.circumstances import Circumstances
from oracles.targets.failures import failures_of, is_bare_exit
from oracles.targets.verdict import Judgement, Verdict
from oracles.targets.wanted import Wanted

FALL_BACKS = ("EP Error", "No graph will run on TensorRT")


@dataclass(frozen=True)
class SameFailure:
    wanted: Wanted
    signature: Signature
    names: frozenset[str]  # of the model in which the signature was seen
    opaque: bool
    status: int | None
    is_root: bool
    recognised: bool  # else only the text and the exit status are known
    match_names: frozenset[str]  # names of the original that the matched text holds
    circumstances: Circumstances | None  # None when the worker's own code ran, which has no reasons of its own

    @classmethod
    def select(cls, wanted: Wanted, seen: Observation, names: Collection[str], opaque: bool) -> "SameFailure | None":
        """The failure of the original that the user means, if it has one."""
        if opaque and seen.status == 0 and wanted == Wanted():
            wanted = _fall_back_in(seen) or wanted
        may_exit_0 = opaque and (wanted.by_text or wanted.id)
        if not wanted.has_status(seen.status) or (seen.status == 0 and not may_exit_0) or seen.stopped_early:
            return None
        found = failures_of(seen, opaque)
        signature = _meant(wanted, seen, found)
        if signature is None:
            return None
        recognised = signature in found
        return cls(
            wanted,
            signature,
            frozenset(names),
            opaque,
            seen.status,
            is_root=not recognised or signature == found[0],
            recognised=recognised,
            match_names=frozenset(name for name in names if _holds_name(wanted.match, name)),
            circumstances=None if seen.stage else Circumstances.of(seen),
        )

    @property
    def builds(self) -> Builds:
        """The judge of whether the same builder builds another model."""
        return Builds(self.opaque, status_tells=self.status != 0)

    def remaining(self, seen: Observation, names: Collection[str]) -> Judgement:
        first = self.builds.judge(seen)
        return self.judge(seen, names) if first.verdict is Verdict.BUILDS else first

    def judge(self, seen: Observation, names: Collection[str]) -> Judgement:
        otherwise = self.builds.judge(seen)
        if otherwise.verdict is Verdict.PAST or (otherwise.verdict is Verdict.UNRESOLVED and not seen.timed_out):
            return otherwise
        if (seen.status == 0) != (self.status == 0) or not self.wanted.has_status(seen.status):
            return otherwise
        names = self.names.union(names)
        same = self._recognised_in(seen, names) if self.recognised else self._text_in(seen, names)
        if same and self._in_like_circumstances(seen, names):
            return Judgement(Verdict.WANTED, same)
        return otherwise

    def pinned(self, signature: Signature, names: Collection[str]) -> "SameFailure":
        """From here on, expect as much of a cut message as has now been seen."""
        if not self.signature.cut:
            return self
        both = self.names.union(names)
        if signature.cut and len(signature.shown(both)) <= len(self.signature.shown(both)):
            return self
        return replace(self, signature=signature, names=both)

    def _recognised_in(self, seen: Observation, names: Collection[str]) -> Signature | None:
        found = failures_of(seen, self.opaque)
        if self.is_root and (seen.stage or self.circumstances):  # repro.py reports no stage
            found = found[:1]
        same = next((failure for failure in found if failure.same_as(self.signature, names)), None)
        return same if same and self._shows_text(f"{same.message}\n{without_quoted_source(seen.output)}") else None

    def _text_in(self, seen: Observation, names: Collection[str]) -> Signature | None:
        output = without_quoted_source(seen.output)
        if seen.status != self.status or not self._shows_text(output):
            return None
        line = next(filter(self._shows_text, output.splitlines()), "")
        return replace(self.signature, message=plain(line).strip() or self.wanted.match)

    def _in_like_circumstances(self, seen: Observation, names: Collection[str]) -> bool:
        failure = self.signature
        unexplained = is_bare_exit(failure) or failure.expression.startswith("SIG") or failure.kind == "hang"
        if self.circumstances is None or (self.recognised and not unexplained):
            return True
        now = Circumstances.of(seen)
        if not self.circumstances.raised_alike(now):
            return False
        return not unexplained or self.circumstances.got_as_far(now, names)

    def _shows_text(self, output: str) -> bool:
        if self.wanted.in_text(output):
            return True
        if not self.match_names or not replace(self.wanted, match="").in_text(output):
            return False
        asked = " ".join(words(plain(self.wanted.match), self.match_names))
        if not asked:  # a match that is nothing but a name says which failure was meant, and no more
            return self.recognised
        lines = (plain(line).replace("[", " ") for line in output.splitlines())
        return any(asked in " ".join(words(line, self.match_names)) for line in lines)


def _fall_back_in(seen: Observation) -> Wanted | None:
    """onnxruntime's leaving TensorRT for another provider, after which a program goes on and exits with 0."""
    text = next((text for text in FALL_BACKS if text in seen.output), None)
    if text is None:
        return None
    causes = failures_of(seen, opaque=True)
    return Wanted(id=causes[0].id) if causes else Wanted(match=text)


def _meant(wanted: Wanted, seen: Observation, found: list[Signature]) -> Signature | None:
    with_id = filter(wanted.has_id, found)
    fitting = [failure for failure in with_id if wanted.in_text(f"{failure.message} {failure.cause}")]
    if fitting and not is_bare_exit(fitting[0]):
        return fitting[0]
    output = without_quoted_source(seen.output)
    if wanted.id or not wanted.in_text(output):
        return None
    if not wanted.by_text:
        return found[0]
    # The text is in a follow-on line, or in a program's own words.
    lines = [plain(line).strip() for line in output.splitlines() if wanted.in_text(line)]
    if found and not is_bare_exit(found[0]) and seen.status != 0:
        only_in_warnings = lines and all(re.search(r"\[[WIV]\]|WARNING", line) for line in lines)
        return None if only_in_warnings else found[0]
    message = lines[0] if lines else wanted.match or wanted.regex
    return Signature("builder-error", message, detail=message)


def _holds_name(text: str, name: str) -> bool:
    """Whether text holds a name that could not be one of its own words or numbers."""
    if name not in text or name.isdigit() or name.isalpha():
        return False
    return bool(re.search(rf"(?<![\w/.]){re.escape(name)}(?![A-Za-z/])", text))
