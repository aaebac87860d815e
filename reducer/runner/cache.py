"""Which earlier build answers a trial, in this run or in the one that it resumes."""

import math
from collections import defaultdict
from typing import NamedTuple

from oracles.observation import Observation
from reducer.runner.journal import Journal
from reducer.runner.trial import Trial


class Earlier(NamedTuple):
    key: str
    limit: float
    manner: str


class Cache:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._by_subject: defaultdict[str, list[Earlier]] = defaultdict(list)
        self._index_all()

    def add(self, trial: Trial, seen: Observation) -> None:
        self.journal.add(trial.key, seen.to_record())
        self._index(trial.key)

    def forget_reused(self) -> None:
        """Forget the builds that did not have a process to themselves."""
        records = self.journal.records
        for key, record in list(records.items()):
            if isinstance(record, dict) and record.get("notes", {}).get("reused"):
                del records[key]
        self._index_all()

    def find(self, trial: Trial) -> tuple[str, Observation] | None:
        """A whole build answers any trial, unless it ran out of less time than this one has."""
        for key, limit, manner in self._by_subject.get(trial.subject, ()):
            seen = Observation.from_record(self.journal.records[key])
            whole = not seen.stopped_early and "lowest_level" not in manner and "timing_cache" not in manner
            too_short = seen.timed_out and limit < (trial.limit or math.inf)
            too_slow = trial.limit is not None and seen.seconds > trial.limit and limit > trial.limit
            is_stale = trial.fresh and seen.reused
            if (whole or manner == trial.manner) and not (too_short or too_slow or is_stale):
                return key, seen
        return None

    def _index_all(self) -> None:
        self._by_subject.clear()
        for key in self.journal.records:
            if key.startswith("build:"):
                self._index(key)

    def _index(self, key: str) -> None:
        _, digest, attempt, limit, *manner = key.split(":")
        seconds = math.inf if limit == "None" else float(limit)
        self._by_subject[f"build:{digest}:{attempt}"].append(Earlier(key, seconds, "".join(manner)))
