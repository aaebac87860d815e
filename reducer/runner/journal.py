"""The record of every build and probe, from which a killed run resumes."""

import json
import os
import threading
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from oracles.backends.command import stamp

FORMAT = 1
FILES = "files"  # the key of the record that stamps the files on which the verdicts depend


def _line(record: Any) -> bytes:
    text = json.dumps(record).encode()
    return b'{"crc": %d, "record": %s}\n' % (zlib.crc32(text), text)


def read_records(data: bytes, identity: str) -> dict[str, Any]:
    """The records of this run's journal. One that is torn or damaged is skipped, and its build repeated."""
    header, *lines = data.split(b"\n")
    try:
        if json.loads(header) != {"format": FORMAT, "run": identity}:
            return {}
    except (ValueError, RecursionError):
        return {}
    records = {}
    for line in lines:
        try:
            key, value = record = json.loads(line)["record"]
            if _line(record) == line + b"\n":
                records[key] = value
        except (ValueError, KeyError, TypeError, RecursionError):
            continue
    return records


class Journal:
    """Nothing is written until `begin`, so a run that reproduces nothing leaves an earlier journal alone."""

    def __init__(self, path: Path, identity: str, depended_on: Sequence[Path] = ()) -> None:
        """An earlier journal is used only while the files that it `depended_on` are unchanged."""
        self.path, self.identity = path, identity
        self.records = read_records(path.read_bytes(), identity) if path.is_file() else {}
        stamps = stamp(map(str, depended_on))
        if FILES in self.records:
            current = self.records[FILES] == stamps
        else:  # it does not say how they were, but they must then be older than it
            current = bool(self.records) and all(file.stat().st_mtime <= path.stat().st_mtime for file in depended_on)
        self.resumed = current
        self.records = (self.records if current else {}) | ({FILES: stamps} if depended_on else {})
        self._file: BinaryIO | None = None
        self._lock = threading.Lock()

    def begin(self, write: Callable[[str, bytes], None]) -> None:
        header = json.dumps({"format": FORMAT, "run": self.identity}).encode() + b"\n"
        write(self.path.name, header + b"".join(_line(record) for record in self.records.items()))
        self._file = self.path.open("ab", buffering=0)

    def recall(self, key: str, compute: Callable[[], Any]) -> Any:
        if key not in self.records:
            self.add(key, compute(), durable=False)
        return self.records[key]

    def add(self, key: str, value: Any, durable: bool = True) -> None:
        line = _line([key, value])
        with self._lock:
            self.records.setdefault(key, json.loads(line)["record"][1])  # just as a resumed run would read it
            if self._file:
                self._file.write(line)
                if durable:
                    os.fsync(self._file.fileno())

    def close(self) -> None:
        with self._lock:
            if self._file:
                self._file.close()
                self._file = None
