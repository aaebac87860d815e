"""A set of hosts that jobs share."""

import queue
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, Protocol

from oracles.errors import Cancelled
from oracles.hosting.job import HostSetup, Job
from oracles.hosting.link import Link
from oracles.observation import Observation


class Slot(Protocol):
    def start(self) -> dict[str, Any]: ...
    def run(self, job: Job, cancel: threading.Event) -> Observation: ...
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

    def run(self, job: Job, cancel: threading.Event | None = None, fresh: bool = False) -> Observation:
        cancel = cancel or threading.Event()
        # A command with external data works in the weights' folder, where it must be alone.
        with self._weights_folder if job.argv and job.weights.files else nullcontext():
            slot = self._idle.get()
            try:
                if cancel.is_set():
                    raise Cancelled
                if fresh:
                    slot.close()
                return slot.run(job, cancel)
            finally:
                self.release(slot)

    def release(self, slot: Slot) -> None:
        self._idle.put(slot)

    def close(self) -> None:
        for slot in self.slots:
            slot.close()
        self._on_close()


@dataclass(frozen=True)
class Placement:
    """Where builds run, and how many at once."""

    setup: HostSetup
    jobs: int | None = None
    devices: tuple[str, ...] = ()
    scheduler: str = ""

    def open(self, *modules: str) -> Pool:
        setup = replace(self.setup, modules=modules)
        if self.scheduler:
            from oracles.hosting.cluster import cluster_pool

            return cluster_pool(self.scheduler, setup, self.jobs)
        setups = [replace(setup, env={**setup.env, "CUDA_VISIBLE_DEVICES": gpu}) for gpu in self.devices] or [setup]
        links = [Link(setups[index % len(setups)]) for index in range(self.jobs or len(setups))]
        return Pool(links, remote=bool(setup.python))
