"""Running builds: from the journal where it has them, with retries, and ahead of their turn."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import asdict, dataclass, replace

from oracles.errors import Cancelled
from oracles.observation import Observation
from oracles.oracle import Oracle
from oracles.request import Request
from oracles.target import failures_of
from reducer.case import EMBEDDED_BYTES, Case
from reducer.graph.weights import Store
from reducer.session.journal import Journal

RETRY_PAUSES = (0.2, 1.0, 3.0)  # seconds before each retry, when the machine is at fault
EMBEDDED_REMOTELY = 1 << 16  # bytes; more weights than this travel once, as a file
WHOLE_FILE = (1 << 31) - (1 << 26)


class OutOfTime(Exception):
    """The budget is spent."""


class Stop(threading.Event):
    """Set by hand, or by the passing of a deadline."""

    def __init__(self, deadline: float | None) -> None:
        super().__init__()
        self.deadline = deadline

    def is_set(self) -> bool:
        return super().is_set() or (self.deadline is not None and time.monotonic() > self.deadline)


@dataclass(frozen=True)
class Trial:
    case: Case
    attempt: int
    limit: float | None
    admitted: Callable[[], bool] = lambda: True  # asked first, since it costs less than a build

    @property
    def key(self) -> str:
        return f"build:{self.case.digest}:{self.attempt}:{self.limit}"


def machine_fault(seen: Observation, oracle: Oracle) -> str:
    found = failures_of(seen, oracle.opaque) if seen.status != 0 else []
    return found[0].message if found and found[0].kind == "environment" else ""


class Trials:
    def __init__(self, oracle: Oracle, store: Store, journal: Journal, had_external_data: bool) -> None:
        self.oracle, self.store, self.journal = oracle, store, journal
        usual = EMBEDDED_REMOTELY if oracle.remote else EMBEDDED_BYTES
        self.embed_up_to = WHOLE_FILE if oracle.needs_whole_file and not had_external_data else usual
        self.deadline: float | None = None
        self.builds = 0
        self._counting = threading.Lock()
        self._threads = ThreadPoolExecutor(2 * oracle.jobs)  # room for those that are being cancelled
        self._running: dict[str, tuple[Future[Observation | None], Stop]] = {}

    def request(self, case: Case, limit: float | None) -> Request:
        return replace(case.request(self.store, self.embed_up_to), timeout=limit)

    def build(self, request: Request, stop: Stop | None = None, fresh: bool = False) -> Observation:
        """One build, retried while the machine is at fault."""
        stop = stop or Stop(None)
        for pause in (*RETRY_PAUSES, None):
            self._count()
            seen = self.oracle.build(request, stop, fresh)
            if pause is None or not machine_fault(seen, self.oracle):
                break
            if stop.wait(pause):
                raise Cancelled
        return seen

    def recorded(self, key: str, request: Callable[[], Request], stop: Stop) -> Observation:
        if key in self.journal.records:
            self._count()
            return Observation(**self.journal.records[key])
        seen = self.build(request(), stop)
        if not machine_fault(seen, self.oracle):
            self.journal.add(key, asdict(seen))
        return seen

    def result(self, trial: Trial, meanwhile: Callable[[], None] = lambda: None) -> Observation | None:
        """None when the candidate is not admitted. `meanwhile` is called whenever a builder may be idle."""
        try:
            if Stop(self.deadline).is_set():
                raise Cancelled
            if self.oracle.jobs == 1:
                return self._run(trial, Stop(self.deadline))
            future = self.start(trial)
            while not future.done():
                meanwhile()
                busy = [other for other, _ in self._running.values() if not other.done()]
                if not future.done():
                    wait([future, *busy], timeout=1, return_when=FIRST_COMPLETED)
            del self._running[trial.key]
            return future.result()
        except Cancelled:
            raise OutOfTime from None

    def start(self, trial: Trial) -> "Future[Observation | None]":
        if trial.key not in self._running:
            stop = Stop(self.deadline)
            self._running[trial.key] = self._threads.submit(self._run, trial, stop), stop
        return self._running[trial.key][0]

    def finished(self, trial: Trial) -> "Future[Observation | None] | None":
        future = self._running[trial.key][0] if trial.key in self._running else None
        return future if future and future.done() and not future.exception() else None

    def under_way(self) -> int:
        return sum(not future.done() for future, _ in self._running.values())

    def abandon(self, but: frozenset[str] = frozenset()) -> None:
        """Kill the builds that are under way, except these."""
        for key, (future, stop) in list(self._running.items()):
            if key not in but and (not future.done() or future.exception()):
                stop.set()
                del self._running[key]

    def close(self) -> None:
        self.abandon()
        self._threads.shutdown(cancel_futures=True)

    def _run(self, trial: Trial, stop: Stop) -> Observation | None:
        if not trial.admitted():
            return None
        if stop.is_set():
            raise Cancelled
        return self.recorded(trial.key, lambda: self.request(trial.case, trial.limit), stop)

    def _count(self) -> None:
        with self._counting:
            self.builds += 1
