"""The process that runs jobs.

A message is a line of JSON, followed by the bytes of the files that it lists. The host imports
the builder once, and never makes one: jobs run in its children. When its input closes, however the
reducer died, it kills them with all that they started, and removes its files.
"""

import importlib
import json
import os
import queue
import signal
import sys
import threading
import time
from typing import Any, Dict, List, Optional

from . import processes, trial
from .child import Child
from .residents import Resident, Residents
from .shelter import crash_in
from .task import read_notes
from .watched import Watched

Message = Dict[str, Any]
SEARCH_PATHS = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH")
LONGEST_START = 1200  # seconds


def _root_search_paths() -> None:
    """Jobs run in other folders, where a relative entry would find another builder or none."""
    for name in SEARCH_PATHS:
        if os.environ.get(name):
            os.environ[name] = os.pathsep.join(map(os.path.abspath, os.environ[name].split(os.pathsep)))


class Host:
    def __init__(self, root: str) -> None:
        self.root = root
        self.can_fork = sys.platform == "linux"
        self.input, self.output = os.dup(0), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)  # what an import prints must not enter the protocol
        self.inbox: "queue.Queue[Optional[Message]]" = queue.Queue()
        self.abandoned = -1  # the newest job that is no longer wanted
        self.closed = False
        self.residents = Residents(root, self.new_child)
        self.parser_crashes: List[Message] = []

    def serve(self) -> None:
        _root_search_paths()
        processes.adopt_orphans()
        if os.name == "posix":
            import resource

            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            for number in (signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, lambda *_: sys.exit(1))
        threading.Thread(target=self.listen, daemon=True).start()
        try:
            for message in iter(self.inbox.get, None):
                self.reply(self.import_builder(message) if "modules" in message else self.run(message))
        finally:
            self.residents.close()

    def listen(self) -> None:
        try:
            stream = os.fdopen(self.input, "rb", closefd=False)
            for line in stream:
                message = json.loads(line.decode())
                if "abandon" in message:
                    self.abandoned = message["abandon"]
                    continue
                for name, size in message.get("sent", ()):
                    self.receive(stream, os.path.join(self.root, name), size, message)
                self.inbox.put(message)
        finally:
            self.closed = True
            self.inbox.put(None)

    def receive(self, stream: Any, path: str, size: int, message: Message) -> None:
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as file:
                while size:
                    chunk = stream.read(min(size, 1 << 20))
                    size = size - len(chunk) if chunk else 0
                    file.write(chunk)
        except OSError as error:
            message["fault"] = str(error)
            while size and not self.closed:  # skip the rest, to stay in step with the sender
                size -= len(stream.read(min(size, 1 << 20))) or size

    def reply(self, message: Message) -> None:
        data = (json.dumps(message) + "\n").encode()
        while data:
            data = data[os.write(self.output, data) :]

    def import_builder(self, message: Message) -> Message:
        """The first of the modules that is installed, even if it is broken."""
        os.environ.update(message["env"])
        self.can_fork = self.can_fork and message["fork"]
        for name in message["modules"]:
            try:
                return {"module": name, "version": str(importlib.import_module(name).__version__)}
            except Exception as error:
                if not isinstance(error, ModuleNotFoundError) or error.name != name:
                    return {"module": name, "broken": "%s: %s" % (type(error).__name__, error)}
        return {}

    def run(self, job: Message) -> Message:
        try:
            with trial.set_out(job, self.root):
                return self.run_in_resident(job) if job["start"] else self.run_alone(job)
        except OSError as error:
            return {"status": None, "fault": str(error)}

    def new_child(self, job: Message) -> Child:
        return Child(job, self.can_fork, (self.input, self.output))

    def run_alone(self, job: Message) -> Message:
        child = self.new_child(job)
        try:
            watched = self.watch(child, dict(job, last=True), patience=0)
        finally:
            child.kill()
        return watched.result(child, job)

    def run_in_resident(self, job: Message) -> Message:
        residents, start = self.residents, job["start"]
        resident = residents.choose(job)
        reused = resident.residue is not None
        if not reused and not self.await_start(resident, job):
            return self.not_started(resident, job)
        start_seconds = residents.start_seconds if residents.is_worth_keeping(start) else 0
        lasts = bool(start_seconds) and not job["last"]
        restart_seconds, lives_on = start_seconds if lasts else 0, False
        try:
            given = dict(job, last=not lasts, tidy=start["tidy"], restart_seconds=restart_seconds)
            if lasts and self.can_fork and not job["fresh"] and not job["memory"]:  # a copy would count against a cap
                given["parser_crashes"] = self.parser_crashes
            watched = self.watch(resident.child, given, patience=restart_seconds)
            notes = read_notes(job["notes"])
            residents.note_gpu(notes)
            self.note_crash(notes)
            lives_on = watched.capture.job_ended and not notes.get("spoiled")
        finally:
            if lives_on:
                residents.keep(resident, job)
            else:
                residents.end(resident)
        result = watched.result(resident.child, job)
        if not reused:
            result["output"] = resident.capture.text() + result["output"]
        if start_seconds:
            result["notes"].update(start_seconds=start_seconds, reused=reused)
        return result

    def note_crash(self, notes: Message) -> None:
        crash = crash_in(notes)
        if crash and notes.get("stage") == "parse" and crash not in self.parser_crashes:
            self.parser_crashes.append(crash)

    def await_start(self, resident: Resident, job: Message) -> bool:
        """Whether it is ready. The wait counts against none of the job's limits."""
        while resident.is_starting():
            age = time.monotonic() - resident.child.born
            if self.is_abandoned(job) or age > LONGEST_START:
                return False
            if age > job["start"]["keep_from"]:
                self.residents.start_spare(job["start"])
            resident.capture.wait(0.02)
        if not resident.has_started():
            return False
        self.residents.measure(resident)
        return True

    def not_started(self, resident: Resident, job: Message) -> Message:
        """Its job would have ended in the same way."""
        if resident.is_starting() and self.is_abandoned(job):
            self.residents.put_back(resident)
            return {"status": None}
        fault = "the builder did not start within %d s" % LONGEST_START if resident.is_starting() else ""
        notes = read_notes(resident.notes)
        self.residents.end(resident)
        return Watched(resident.capture, 0, bool(fault), fault).outcome(resident.child, notes)

    def is_abandoned(self, job: Message) -> bool:
        return bool(self.closed or self.abandoned >= job["id"])

    def watch(self, child: Child, job: Message, patience: float) -> Watched:
        """Run a job until it ends or must be stopped. One that is no longer wanted may go on for `patience` seconds."""
        started = wanted_until = time.monotonic()
        capture = child.begin(job)
        if job["start"]:
            self.residents.start_spare(job["start"])
        while not capture.job_ended and not child.ended():
            now = time.monotonic()
            if job["memory"] and processes.resident_bytes(child.pid) > job["memory"]:
                fault = "out of memory: the build passed its cap of %d MiB" % (job["memory"] >> 20)
                return Watched(capture, now - started, True, fault)
            if not self.is_abandoned(job):
                wanted_until = now
            late = job["timeout"] is not None and now - started > job["timeout"]
            if late or capture.trail.is_far_enough() or self.closed or now - wanted_until > patience:
                return Watched(capture, now - started, True, "")
            if now - started > 1:
                self.residents.give_way()
            capture.wait(min(0.02, 0.004 + (now - started) / 20))
        return Watched(capture, time.monotonic() - started, False, "")
