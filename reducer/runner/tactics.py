"""TensorRT chooses tactics by timing them, so one command builds different engines. A timing cache holds the choice."""

import base64
from collections.abc import Iterable

from oracles.flags import Flag, build_flags
from reducer.runner.journal import Journal


class HeldTactics:
    """The cache of the latest build that went wrong, for each set of flags. Each grows out of the one before it."""

    def __init__(self, journal: Journal, users: bytes = b"") -> None:
        """`users` is the user's own cache, from which each starts."""
        self.journal, self.users = journal, users
        self._latest: dict[str, bytes] = {}

    def for_flags(self, flags: Iterable[Flag]) -> bytes:
        key = _key(flags)
        return self._latest.get(key) or base64.b64decode(self.journal.records.get(key, "")) or self.users

    def hold(self, flags: Iterable[Flag], cache: bytes) -> None:
        """The journal gets only the first, which is that of the user's model."""
        if cache:
            self._latest[key := _key(flags)] = cache
            if key not in self.journal.records:
                self.journal.add(key, base64.b64encode(cache).decode())


def _key(flags: Iterable[Flag]) -> str:
    """A flag's settings for single layers change from one candidate to the next, and do not count."""
    return "tactics:" + " ".join(sorted(map(str, build_flags(flags))))
