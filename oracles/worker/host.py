"""The process that runs jobs.

A message is a line of JSON, followed by the bytes of the files that it lists. The host imports
the builder once and forks for each job. When its input closes, however the reducer died, it kills
the job with all that it started, and removes its files.
"""

import importlib
import json
import os
import queue
import signal
import sys
import threading
import time
from typing import Any, Dict, Optional

from . import processes, trial
from .capture import Capture
from .child import Child
from .task import read_notes

Message = Dict[str, Any]
SEARCH_PATHS = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH")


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

    def serve(self) -> None:
        _root_search_paths()
        processes.adopt_orphans()
        if os.name == "posix":
            import resource

            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            for number in (signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, lambda *_: sys.exit(1))
        threading.Thread(target=self.listen, daemon=True).start()
        for message in iter(self.inbox.get, None):
            self.reply(self.import_builder(message) if "modules" in message else self.run(message))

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
                return self.supervise(job)
        except OSError as error:
            return {"status": None, "fault": str(error)}

    def supervise(self, job: Message) -> Message:
        read_end, write_end = os.pipe()
        started, fault, stopped = time.monotonic(), "", False
        try:
            child = Child(job, write_end, self.can_fork, (self.input, self.output))
        except OSError:
            os.close(read_end)
            raise
        finally:
            os.close(write_end)
        capture = Capture(read_end, job["wanted"], job["landmarks"])
        far_enough = False
        try:
            while not stopped and not child.ended():
                elapsed = time.monotonic() - started
                if job["memory"] and processes.resident_bytes(child.pid) > job["memory"]:
                    fault = "out of memory: the build passed its cap of %d MiB" % (job["memory"] >> 20)
                late = job["timeout"] is not None and elapsed > job["timeout"]
                far_enough = not capture.reached.isdisjoint(job["stop_at"])
                stopped = bool(fault) or late or far_enough or self.closed or self.abandoned >= job["id"]
                time.sleep(min(0.02, 0.001 + elapsed / 50))
        finally:
            child.kill()
        seconds, output, notes = time.monotonic() - started, capture.text(), read_notes(job["notes"])
        if job["landmarks"]:
            notes.update(reached=sorted(capture.reached), stopped_early=far_enough)
        if fault:
            notes["passed_its_cap"] = True
        if job["fetch"]:
            notes["fetched"] = trial.fetched(job)
        status = child.status
        if stopped or notes.get("stopped_early"):
            status = None
        elif "signal" in notes:
            status = -notes["signal"]
        return {"status": status, "output": output, "seconds": seconds, "fault": fault, "notes": notes}
