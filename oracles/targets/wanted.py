"""Which failure the user asked for."""

import re
from dataclasses import dataclass, replace

from oracles.logs.signature import OVERFLOW, Signature
from oracles.logs.text import plain, squeezed
from oracles.targets.failures import signal_name

# On Windows a crash is an exit status.
WINDOWS_SIGNALS = {
    0xC0000005: "SIGSEGV",  # access violation
    0xC00000FD: "SIGSEGV",  # stack overflow
    0xC000001D: "SIGILL",
    0xC000008E: "SIGFPE",
    0xC0000094: "SIGFPE",
    0xC0000409: "SIGABRT",
}


@dataclass(frozen=True)
class Wanted:
    """With nothing set, the root failure."""

    match: str = ""
    regex: str = ""
    status: int | None = None  # negative for a signal
    id: str = ""

    @property
    def by_text(self) -> bool:
        return bool(self.match or self.regex)

    def in_text(self, text: str) -> bool:
        if self.match and squeezed(self.match) not in squeezed(text):
            return False
        return not self.regex or bool(re.search(self.regex, plain(text), re.MULTILINE))

    def has_status(self, status: int | None) -> bool:
        if self.status is None or self.status == status:
            return True
        return self.status < 0 and WINDOWS_SIGNALS.get(status or 0) == signal_name(-self.status)

    def has_id(self, failure: Signature) -> bool:
        """A log shows a crash's signal, but never that the stack overflowed."""
        return self.id in ("", failure.id) or (failure.detail == OVERFLOW and self.id == replace(failure, detail="").id)

    def __str__(self) -> str:
        parts = []
        if self.match:
            parts.append(f'"{self.match}"')
        if self.regex:
            parts.append(f"/{self.regex}/")
        if self.id:
            parts.append(f"the log's failure (id {self.id})")
        if self.status is not None:
            parts.append(f"exit status {self.status}" if self.status >= 0 else signal_name(-self.status))
        return " and ".join(parts)
