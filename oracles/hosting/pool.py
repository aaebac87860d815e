"""A set of hosts that jobs share."""

import queue
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Protocol

from oracles.errors import Cancelled
from oracles.hosting.job import Imported, Job, JobResult


class Slot(Protocol):
    def start(self) -> Imported: ...
    def run(self, job: Job, cancel: threading.Event) -> JobResult: ...
    def close(self) -> None: ...


class Pool:
    """Gives each job an idle slot. A slot starts when it is first needed."""

    def __init__(self, slots: Sequence[Slot], remote: bool, on_close: Callable[[], None] = lambda: None) -> None:
        self.slots, self.remote = slots, remote
        self._on_close = on_close
        self._idle: queue.LifoQueue[Slot] = queue.LifoQueue()
        self._weights_folder = threading.Lock()
        for slot in reversed(slots):
            self._idle.put(slot)

    def run(self, job: Job, cancel: threading.Event | None = None, fresh: bool = False) -> JobResult:
        cancel = cancel or threading.Event()
        # A command with external data works in the weights' folder, where it must be alone.
        shares_folder = job.argv and job.weights.files and not self.remote
        with self._weights_folder if shares_folder else nullcontext():
            slot = self._idle.get()
            try:
                if cancel.is_set():
                    raise Cancelled
                return slot.run(replace(job, fresh=True) if fresh else job, cancel)
            finally:
                self.release(slot)

    def release(self, slot: Slot) -> None:
        self._idle.put(slot)

    def close(self) -> None:
        for slot in self.slots:
            slot.close()
        self._on_close()
