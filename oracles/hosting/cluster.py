"""Hosts on the workers of a Dask cluster. Each worker needs this package, but no shared folder."""

import contextlib
import shutil
import tempfile
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from oracles.errors import Cancelled, MachineError, UsageError
from oracles.hosting.job import HostSetup, Imported, Job, JobResult
from oracles.hosting.link import Link, file_chunks
from oracles.hosting.pool import Pool

try:
    import distributed
except ImportError:
    raise UsageError("--scheduler needs Dask: install this package with its `dask` extra") from None


CONNECT_SECONDS = 15


class _Tenant:
    """What one slot keeps on its worker. It leaves when its lease, a task's result, is released."""

    def __init__(self, lease: str, setup: HostSetup) -> None:
        self.link, self.folder = Link(setup), tempfile.mkdtemp(prefix="reduce-")
        self.busy = threading.Lock()
        threading.Thread(target=self._expire, args=(distributed.get_worker(), lease), daemon=True).start()

    def _expire(self, worker: Any, lease: str) -> None:
        while _wanted(worker, lease):
            time.sleep(0.2)
        with self.busy:
            self.link.close()
        shutil.rmtree(self.folder, ignore_errors=True)
        del _tenants[lease]


_tenants: dict[str, _Tenant] = {}


def _wanted(worker: Any, key: object) -> bool:
    task = worker.state.tasks.get(key)
    return task is not None and task.state not in ("cancelled", "released", "forgotten")


class _Withdrawn(threading.Event):
    """Set once the client cancels this task or disappears. Dask itself would let the task run on."""

    def __init__(self) -> None:
        super().__init__()
        self.worker = distributed.get_worker()
        self.key = self.worker.get_current_task()

    def is_set(self) -> bool:
        return not _wanted(self.worker, self.key)


def _move_in(lease: str, setup: HostSetup) -> Imported:
    _tenants[lease] = _Tenant(lease, setup)
    return _tenants[lease].link.start()


def _store(lease: str, name: str, first: bool, chunk: bytes) -> None:
    path = Path(_tenants[lease].folder, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb" if first else "ab") as file:
        file.write(chunk)


def _run(lease: str, job: Job) -> JobResult | None:
    tenant = _tenants[lease]
    with tenant.busy, contextlib.suppress(Cancelled):
        return tenant.link.run(replace(job, weights=replace(job.weights, folder=tenant.folder)), _Withdrawn())
    return None


class Cluster:
    """The connection, and which workers are taken."""

    def __init__(self, address: str, setup: HostSetup) -> None:
        try:
            self.client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except Exception as error:  # Dask reports a dead or mistyped address in many ways
            raise MachineError(f"cannot reach the Dask scheduler at {address}: {error}") from None
        self.setup = setup
        self.taken: set[str] = set()
        self.builder: Imported | None = None
        self.choosing = threading.Lock()

    def workers(self) -> list[str]:
        return sorted(self.client.nthreads())

    def call(
        self, worker: str, cancel: threading.Event, function: Callable[..., Any], *args: Any, key: str = ""
    ) -> Any:
        """The finished future of a task on one worker. Raises ConnectionError if that worker dies."""
        future = self.client.submit(function, *args, key=key or f"reduce-{uuid.uuid4()}", workers=[worker])
        done, turns = threading.Event(), 0
        future.add_done_callback(lambda _: done.set())
        try:
            while not done.wait(0.05):
                turns += 1
                if cancel.is_set():
                    raise Cancelled
                if turns % 10 == 0 and worker not in self.workers():
                    raise ConnectionError(f"{worker} left the cluster")
        except BaseException:
            future.cancel()
            raise
        return future


class WorkerSlot:
    """Holds one worker, and takes the next free one when that one dies."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.worker = ""
        self.lease: Any = None
        self.sent: set[str] = set()

    def start(self) -> Imported:
        cluster = self.cluster
        if not self.worker:
            with cluster.choosing:
                free = [worker for worker in cluster.workers() if worker not in cluster.taken]
                if not free:
                    raise ConnectionError("no Dask worker is free")
                self.worker, self.sent = free[0], set()
                cluster.taken.add(self.worker)
            key = f"reduce-lease-{uuid.uuid4()}"
            self.lease = cluster.call(self.worker, threading.Event(), _move_in, key, cluster.setup, key=key)
            builder = self.lease.result(60)
            with cluster.choosing:
                cluster.builder = cluster.builder or builder
            if builder != cluster.builder:
                raise MachineError(f"the Dask workers have different builders: {builder} and {cluster.builder}")
        assert cluster.builder is not None
        return cluster.builder

    def run(self, job: Job, cancel: threading.Event) -> JobResult:
        try:
            self.start()
            for name in set(job.weights.files) - self.sent:
                for index, chunk in enumerate(file_chunks(Path(job.weights.folder, name), 1 << 23)):
                    self._call(cancel, _store, name, index == 0, chunk)
                self.sent.add(name)
            return self._call(cancel, _run, job) or JobResult(None, fault="Dask withdrew the build")
        except (Cancelled, MachineError):
            raise
        except Exception as error:  # Dask reports a lost worker in many ways
            with self.cluster.choosing:
                self.cluster.taken.discard(self.worker)
            self.worker, self.lease = "", None
            if self.cluster.client.status != "running":
                raise MachineError(f"the Dask scheduler was lost: {error}") from None
            return JobResult(None, fault=f"a Dask worker was lost: {error}")

    def _call(self, cancel: threading.Event, function: Callable[..., Any], *args: Any) -> Any:
        return self.cluster.call(self.worker, cancel, function, self.lease.key, *args).result(60)

    def close(self) -> None:
        """The lease ends with the client."""


class ClusterPool(Pool):
    """Retires the slot of a lost worker, so that a shrunken cluster still finishes."""

    def __init__(self, cluster: Cluster, size: int) -> None:
        super().__init__([WorkerSlot(cluster) for _ in range(size)], remote=True, on_close=cluster.client.close)
        self.live = size
        self.counting = threading.Lock()

    def release(self, slot: Any) -> None:
        with self.counting:
            if not slot.worker and self.live > max(1, len(slot.cluster.taken)):
                self.live -= 1
                return
        super().release(slot)


def cluster_pool(address: str, setup: HostSetup, jobs: int | None) -> Pool:
    cluster = Cluster(address, setup)
    workers = len(cluster.workers())
    pool = ClusterPool(cluster, min(jobs or workers, workers))
    try:
        if not workers:
            raise MachineError(f"the Dask cluster at {address} has no workers")
        with ThreadPoolExecutor(len(pool.slots)) as together:
            list(together.map(lambda slot: slot.start(), pool.slots))
    except Exception as error:
        pool.close()
        if isinstance(error, MachineError):
            raise
        raise MachineError(f"a Dask worker cannot build (is this package installed there?): {error}") from None
    return pool
