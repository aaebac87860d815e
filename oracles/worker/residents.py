"""Processes that are started before their job: a spare that has run none, and one that is kept from job to job."""

import itertools
import os
from typing import Any, Callable, Dict, Optional

from . import processes
from .child import Child
from .task import read_notes

Message = Dict[str, Any]
USUAL_SIZE = 2 << 30  # bytes of a process that has started, until one is measured
LEAST_ON_GPU = 2 << 30  # bytes that must be free there for a spare


class Resident:
    """A process whose first job is the task of a `Start`, of hosting/job.py."""

    def __init__(self, start: Message, folder: str, notes: str, make: Callable[[Message], Child]) -> None:
        self.start, self.notes = start, notes
        self.residue: Optional[str] = None  # of its jobs; None until it has had one
        self.size = 0  # in bytes, once it had started
        job = {"task": start["task"], "arguments": start["arguments"], "cwd": folder, "notes": notes}
        job.update(argv=[], env={}, model="", wanted="", landmarks={}, last=False, tidy=start["tidy"])
        self.child = make(job)
        self.capture = self.child.begin(job)

    def is_starting(self) -> bool:
        return not self.capture.job_ended and not self.child.ended()

    def has_started(self) -> bool:
        return self.capture.job_ended and read_notes(self.notes).get("status") == 0

    def end(self) -> None:
        self.child.kill()
        if os.path.exists(self.notes):
            os.remove(self.notes)


class Residents:
    def __init__(self, folder: str, make: Callable[[Message], Child]) -> None:
        self.folder, self.make = folder, make
        self.kept: Optional[Resident] = None
        self.spare: Optional[Resident] = None
        self.start_seconds = float("inf")  # the least so far, since the first start may have read a cold disk
        self.size = USUAL_SIZE
        self.free_on_gpu = float("inf")
        self._numbers = itertools.count()

    def choose(self, job: Message) -> Resident:
        """The process for a job, which may still be starting."""
        kept = self.kept
        fits = kept and (kept.start, kept.residue) == (job["start"], job["residue"]) and not kept.child.ended()
        if kept and fits and not job["fresh"]:
            return kept
        if not job["last"] or not (self.spare or self._has_room()):  # else the kept one has more to do
            self._end_kept()
        if self.spare and (self.spare.start != job["start"] or self.spare.child.ended()):
            self.end_spare()
        chosen = self.spare or self._new(job["start"])
        self.spare = None
        return chosen

    def put_back(self, resident: Resident) -> None:
        """One that is still starting, for a job that is no longer wanted. It is further on than the spare."""
        self.end_spare()
        self.spare = resident

    def start_spare(self, start: Message) -> None:
        if self.spare is None and self._has_room():
            self.spare = self._new(start)

    def measure(self, resident: Resident) -> None:
        """Once it has started."""
        self.start_seconds = min(self.start_seconds, resident.capture.ended_at - resident.child.born)
        self.size = resident.size = processes.resident_bytes(resident.child.pid)
        self.note_gpu(read_notes(resident.notes))

    def note_gpu(self, notes: Message) -> None:
        self.free_on_gpu = notes.get("free_on_gpu", self.free_on_gpu)

    def is_worth_keeping(self, start: Message) -> bool:
        return bool(self.start_seconds >= start["keep_from"])

    def keep(self, resident: Resident, job: Message) -> None:
        """Unless it has grown by half of the memory that it had left, which would be missed by its next job."""
        self.kept, resident.residue = resident, job["residue"]
        size, free = processes.resident_bytes(resident.child.pid), processes.available_bytes()
        room = min(job["memory"] - size if job["memory"] else float("inf"), float("inf") if free is None else free)
        if size - resident.size > room:
            self._end_kept()

    def give_way(self) -> None:
        """The spare ends when memory runs short."""
        if self.spare and (self.free_on_gpu < LEAST_ON_GPU or (processes.available_bytes() or 0) < self.size):
            self.end_spare()

    def end(self, resident: Resident) -> None:
        if resident is self.kept:
            self.kept = None
        resident.end()

    def end_spare(self) -> None:
        if self.spare:
            self.spare.end()
            self.spare = None

    def close(self) -> None:
        self._end_kept()
        self.end_spare()

    def _end_kept(self) -> None:
        if self.kept:
            self.end(self.kept)

    def _has_room(self) -> bool:
        """Where the free memory is not known, there is none."""
        return self.free_on_gpu >= LEAST_ON_GPU and (processes.available_bytes() or 0) >= 2 * self.size

    def _new(self, start: Message) -> Resident:
        notes = os.path.join(self.folder, "start-%d.notes" % next(self._numbers))
        return Resident(start, self.folder, notes, self.make)
