"""The failure that is being reduced, and the verdict on each build."""

import re
import signal
from collections.abc import Collection
from dataclasses import dataclass, replace
from enum import Enum

from oracles.logs.dialects import FOLLOW_ON
from oracles.logs.failures import find_failures
from oracles.logs.signature import OVERFLOW, Signature, words
from oracles.logs.text import plain, squeezed
from oracles.observation import Observation

WINDOWS_CRASH = 0xC0000000  # exit statuses from here up are exception codes


class Verdict(Enum):
    SAME = "same failure"
    OTHER = "other failure"
    BUILDS = "builds"
    UNRESOLVED = "unresolved"


def _death(seen: Observation) -> Signature | None:
    """How the process ended, if not by its own choice."""
    if seen.fault:
        return Signature("environment", seen.fault, expression="fault")
    if seen.status is None:
        return Signature("hang", "the build does not finish", expression="TIMEOUT")
    if seen.status >= WINDOWS_CRASH:
        return Signature("crash", f"crash with code {seen.status:#x}", expression=f"SIG{seen.status:#x}")
    if seen.status >= 0:
        return None
    name = next((one.name for one in signal.Signals if one == -seen.status), f"SIG{-seen.status}")
    if name in ("SIGKILL", "SIGTERM", "SIGHUP", "SIGINT"):
        return Signature("environment", f"killed by {name}, perhaps for lack of memory", expression="memory")
    sites = tuple(seen.notes.get("sites", ()))
    how = OVERFLOW if seen.notes.get("overflow") else "fault" if sites else ""
    where = f": {how} at {sites[0]}" if sites else ""
    return Signature("crash", name + where, expression=name, detail=how, sites=sites)


def failures_of(seen: Observation, opaque: bool) -> list[Signature]:
    """The failures of one build, root first; empty when it built."""
    if seen.status == 0 and not opaque:  # builds that succeed can log errors
        return []
    found = find_failures(seen.output.splitlines())
    death = _death(seen)
    if death and death.kind == "crash":
        spoken = [replace(one, sites=death.sites) for one in found if one.kind == "crash"]
        others = [one for one in found if one.kind != "crash" and not FOLLOW_ON.search(one.message)]
        crashes = [one for one in spoken if not one.expression.startswith("SIG")] or [death]
        # A command may give up by crashing after an error. The Python API, which reports stages, returns.
        machine_first = any(one.kind == "environment" for one in others[:1])
        found = others + crashes if machine_first or not seen.stage else crashes + others
    elif death:
        found = [death]
    elif not found and seen.status:
        last = next((line for line in reversed(seen.output.splitlines()) if line.strip()), "no output")
        said = str(seen.notes.get("exception", ""))
        message = said or f"exit status {seen.status} ({plain(last).strip()[:200]})"
        found = [Signature("builder-error", message, expression=f"exit {seen.status}", detail=said)]
    return [replace(one, stage=seen.stage) for one in found]


@dataclass(frozen=True)
class Wanted:
    """What the user asked for. With nothing set, the root failure."""

    match: str = ""
    regex: str = ""
    status: int | None = None  # negative for a signal
    id: str = ""

    def in_text(self, text: str) -> bool:
        return squeezed(self.match) in squeezed(text) and bool(re.search(self.regex, plain(text), re.MULTILINE))

    def has_id(self, failure: Signature) -> bool:
        """A log shows a crash's signal, but never that the stack overflowed."""
        return self.id in ("", failure.id) or (failure.detail == OVERFLOW and self.id == replace(failure, detail="").id)

    def __str__(self) -> str:
        parts = [f'"{self.match}"' * bool(self.match), f"/{self.regex}/" * bool(self.regex)]
        parts += [f"the log's failure (id {self.id})" * bool(self.id)]
        if self.status is not None:
            parts.append(f"exit status {self.status}" if self.status >= 0 else signal.Signals(-self.status).name)
        return " and ".join(filter(None, parts))


@dataclass(frozen=True)
class Target:
    wanted: Wanted
    signature: Signature
    names: frozenset[str]  # of the model in which the signature was seen
    opaque: bool
    is_root: bool = True
    recognised: bool = True  # else only the text and the exit status are known
    status: int | None = None
    match_names: frozenset[str] = frozenset()  # names of the original that the matched text holds

    @classmethod
    def select(cls, wanted: Wanted, seen: Observation, names: Collection[str], opaque: bool) -> "Target | None":
        """The failure of the original that the user means, if it has one."""
        found = failures_of(seen, opaque)
        by_text = bool(wanted.match or wanted.regex)
        if wanted.status not in (None, seen.status) or (seen.status == 0 and not (opaque and (by_text or wanted.id))):
            return None
        fitting = [one for one in found if wanted.in_text(f"{one.message} {one.cause}") and wanted.has_id(one)]
        named = frozenset(name for name in names if _holds_name(wanted.match, name))

        def target(signature: Signature, recognised: bool = True) -> "Target":
            is_root = not recognised or signature == found[0]
            return cls(wanted, signature, frozenset(names), opaque, is_root, recognised, seen.status, named)

        if fitting and not fitting[0].expression.startswith("exit "):
            return target(fitting[0])
        if wanted.id or not wanted.in_text(seen.output):
            return None
        # The text is in a follow-on line, or in a program's own words.
        lines = [plain(line).strip() for line in seen.output.splitlines() if by_text and wanted.in_text(line)]
        if found and not found[0].expression.startswith("exit ") and seen.status != 0:
            warning_only = lines and all(re.search(r"\[[WIV]\]|WARNING", line) for line in lines)
            return None if warning_only else target(found[0])
        if not by_text:
            return target(found[0])
        message = lines[0] if lines else wanted.match or wanted.regex
        return target(Signature("builder-error", message, detail=message), recognised=False)

    def judge(self, seen: Observation, names: Collection[str]) -> tuple[Verdict, Signature | None]:
        found = failures_of(seen, self.opaque)
        root = found[0] if found else None
        if root and root.kind == "environment" and seen.status != 0:
            return Verdict.UNRESOLVED, root
        if same := self._among(found, seen, self.names.union(names)):
            return Verdict.SAME, same
        if seen.timed_out:
            return Verdict.UNRESOLVED, root
        return (Verdict.OTHER, root) if root and seen.status != 0 else (Verdict.BUILDS, None)

    def pinned(self, signature: Signature, names: Collection[str]) -> "Target":
        """From here on, expect as much of a cut message as has now been seen."""
        both = self.names.union(names)
        if self.signature.cut and (not signature.cut or len(signature.shown(both)) > len(self.signature.shown(both))):
            return replace(self, signature=signature, names=both)
        return self

    def _among(self, found: list[Signature], seen: Observation, names: Collection[str]) -> Signature | None:
        if self.wanted.status not in (None, seen.status):
            return None
        if not self.recognised:
            if seen.status != self.status or not self._shows_text(seen.output, names):
                return None
            line = next((line for line in seen.output.splitlines() if self._shows_text(line, names)), "")
            return replace(self.signature, message=plain(line).strip() or self.wanted.match)
        if (seen.status == 0) != (self.status == 0):
            return None
        root_only = self.is_root and bool(seen.stage) == bool(self.signature.stage)  # repro.py reports no stage
        same = next((one for one in found[: 1 if root_only else None] if one.same_as(self.signature, names)), None)
        return same if same and self._shows_text(f"{same.message}\n{seen.output}", names) else None

    def _shows_text(self, output: str, names: Collection[str]) -> bool:
        if self.wanted.in_text(output):
            return True
        if not self.match_names or not replace(self.wanted, match="").in_text(output):
            return False
        asked = " ".join(words(plain(self.wanted.match), self.match_names))
        lines = (plain(line).replace("[", " ") for line in output.splitlines())
        # A match that is nothing but a name says which failure was meant, and no more.
        return any(asked in " ".join(words(line, self.match_names)) for line in lines) and bool(
            asked or self.recognised
        )


def _holds_name(text: str, name: str) -> bool:
    """Whether text holds a name that could not be one of its own words or numbers."""
    if name not in text or name.isdigit() or name.isalpha():
        return False
    return bool(re.search(rf"(?<![\w/.]){re.escape(name)}(?![A-Za-z/])", text))
