"""TensorRT chooses tactics by timing them, so one command builds different engines. A timing cache holds the choice."""

import base64
from collections.abc import Iterable

from oracles.flags import Flag, build_flags
from reducer.runner.journal import Journal

PREFIX = "tactics:"  # of a journal's key


class HeldTactics:
    """From the first build that goes wrong, one cache for each set of flags, to which every build adds its layers."""

    def __init__(self, journal: Journal, users: bytes = b"") -> None:
        """`users` is the user's own cache, from which each starts."""
        self.journal, self.users = journal, users
        saved = {key: text for key, text in journal.records.items() if key.startswith(PREFIX)}
        self._held = {key: base64.b64decode(text) for key, text in saved.items()}

    def for_flags(self, flags: Iterable[Flag]) -> bytes:
        return self._held.get(_key(flags), self.users)

    def learn(self, flags: Iterable[Flag], cache: bytes, went_wrong: bool) -> None:
        """The journal gets only the first that went wrong, which is that of the user's model."""
        if not cache or not (went_wrong or self._held):
            return
        self._held[key := _key(flags)] = cache
        if went_wrong and key not in self.journal.records:
            self.journal.add(key, base64.b64encode(cache).decode())


def _key(flags: Iterable[Flag]) -> str:
    """A flag's settings for single layers change from one candidate to the next, and do not count."""
    return PREFIX + " ".join(sorted(map(str, build_flags(flags))))
