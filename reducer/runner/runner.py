"""Running builds: from the cache where it has them, with retries, and ahead of their turn."""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace

from oracles.backends.backend import Backend, Recipe
from oracles.backends.comparing.backend import Comparing
from oracles.backends.comparing.subject import Produced, Switch
from oracles.backends.deployment import Deployment, deployment_for
from oracles.backends.tensorrt.backend import TensorRTBackend
from oracles.comparison import Tolerance
from oracles.engine_file import EnginePort
from oracles.errors import Cancelled
from oracles.flags import Flag, build_flags
from oracles.observation import Observation
from oracles.request import Request
from oracles.sample import Sample
from oracles.targets.failures import machine_fault
from reducer.graph.case import EMBEDDED_BYTES, Case
from reducer.graph.weights import Store
from reducer.runner.cache import Cache
from reducer.runner.comparer import Comparer
from reducer.runner.journal import Journal
from reducer.runner.limits import Limits
from reducer.runner.reference import HostedReference
from reducer.runner.tactics import HeldTactics
from reducer.runner.trial import OutOfTime, Stop, Trial

RETRY_PAUSES = (0.2, 1.0, 3.0)  # seconds before each retry, when the machine is at fault
EMBEDDED_REMOTELY = 1 << 16  # bytes; more weights than this travel once, as a file
WHOLE_FILE = (1 << 31) - (1 << 26)
FRESH_ONLY = "fresh-only"  # the key of the record that says that a run gave up reusing its builder


class Runner:
    def __init__(
        self,
        backend: Backend,
        store: Store,
        journal: Journal,
        reference: HostedReference,
        timeout: float | None = None,
        had_external_data: bool = False,
        releases: Sequence[TensorRTBackend] = (),
        users_tactics: bytes = b"",
    ) -> None:
        comparing = backend if isinstance(backend, Comparing) else Comparing(backend)
        self.traits, self.store, self.journal, self.reference = backend.traits, store, journal, reference
        self.limits, self.had_external_data = Limits(timeout), had_external_data
        self.releases = [release.traits for release in releases]  # those of --also-on
        self.builds = 0  # each counts once, also if it was replayed or started ahead of its turn
        self.building_seconds = 0.0  # in builds that really ran
        self.faults_overcome: list[str] = []  # one for each build that passed when it was tried again
        self.embed_up_to = EMBEDDED_REMOTELY if self.traits.remote else EMBEDDED_BYTES
        if self.traits.needs_whole_file and not had_external_data:
            self.embed_up_to = WHOLE_FILE
        self._backend, self._releases, self._cache = comparing, releases, Cache(journal)
        self.users_tactics = users_tactics  # the user's timing cache, with which every comparison starts
        self._comparer = Comparer(comparing, reference, HeldTactics(journal, users_tactics))
        self._counted: set[str] = set()
        self._learnt: set[str] = set()
        self._counting = threading.Lock()
        self._threads = ThreadPoolExecutor(2 * self.traits.jobs)  # room for those that are being cancelled
        self._running: dict[str, tuple[Future[Observation | None], Stop]] = {}
        self.has_reused = False  # some verdict came from a builder that was kept alive, or from the API for a command
        self.fresh_only = False
        if FRESH_ONLY in journal.records:
            self.use_fresh_processes()

    def use_fresh_processes(self) -> None:
        """For every build from now on, also when the run is resumed. Earlier verdicts of other builds are void."""
        self.abandon()
        self.fresh_only = True
        self._running.clear()
        self.has_reused = False
        self._cache.forget_reused()
        self.journal.add(FRESH_ONLY, True)

    def request(self, case: Case, limit: float | None) -> Request:
        return replace(case.request(self.store, self.embed_up_to), timeout=limit)

    def observe(self, trial: Trial, meanwhile: Callable[[], None] | None = None) -> Observation | None:
        """None when the case is not admitted. `meanwhile` is called as it builds, and when a builder falls idle."""
        try:
            if Stop(trial.deadline).is_set():
                raise Cancelled
            if self.traits.jobs == 1 and meanwhile is None:
                seen = self._run(trial, Stop(trial.deadline))
            else:
                seen = self._await(trial, meanwhile or (lambda: None))
        except Cancelled:
            raise OutOfTime from None
        self.has_reused |= bool(seen and seen.reused)
        if seen and trial.key not in self._learnt:  # only in their turn, so that `-j` changes no limit
            self._learnt.add(trial.key)
            self.limits.learn(trial.case.nodes, seen)
        return seen

    def build(self, request: Request, fresh: bool = False, stop: Stop | None = None) -> Observation:
        """One build that no cache answers, retried while the machine is at fault."""
        return self.build_with_tactics(request, fresh, stop).seen

    def build_with_tactics(self, request: Request, fresh: bool = False, stop: Stop | None = None) -> Produced:
        """The same, with the timing cache that a comparison leaves."""
        stop = stop or Stop()
        return self._retried(lambda fresh: self._observe(request, stop, fresh), fresh, stop)

    def produce(self, request: Request, sample: Sample, fresh: bool = False) -> Produced:
        """Such a build that is run on the sample's values, and hands back its outputs."""
        stop = Stop()
        return self._retried(lambda x: self._backend.produce(request, sample, stop, x or self.fresh_only), fresh, stop)

    def deployment(self, parts: Mapping[str, Request]) -> Deployment:
        """How a program of the user's builds and runs these models, given by their files' names."""
        return deployment_for(self._backend, parts)

    def build_once(self, request: Request) -> Observation:
        """To learn what the machine can do. A fault is then the answer, and the build is not counted."""
        seen = self._observe(request, Stop()).seen
        return self._observe(request, Stop(), fresh=True).seen if seen.reused and seen.status != 0 else seen

    def recorded(self, key: str, request: Request, deadline: float | None = None, fresh: bool = False) -> Observation:
        """One build that is not of a case, kept in the journal under this key."""
        if key in self.journal.records:
            self._count()
            return Observation.from_record(self.journal.records[key])
        try:
            seen = self.build(request, fresh, Stop(deadline))
        except Cancelled:
            raise OutOfTime from None
        if not machine_fault(seen, self.traits.opaque):
            self.journal.add(key, seen.to_record())
        return seen

    def build_on(self, release: int, request: Request, deadline: float | None = None) -> Observation:
        """Under one of `releases`, with those flags that are trtexec's. Raises UsageError if it refuses one."""
        backend, flags = self._releases[release], build_flags(request.flags)
        backend.check(flags)
        return backend.observe(replace(request, flags=tuple(flags)), Stop(deadline))

    def recipe(self, request: Request) -> Recipe:
        return self._backend.recipe(self._comparer.completed(request) if request.sample else request)

    def rehearse(self, recipe: Recipe, request: Request) -> Observation:
        seen = self._backend.rehearse(recipe, request)
        self.building_seconds += seen.seconds
        return seen

    def environment(self) -> dict[str, str]:
        return self._backend.environment()

    def check_comparable(self) -> None:
        """Raises UsageError if the builder cannot be given input values."""
        self._backend.subject.check_usable()

    def why_not_fed(self, case: Case) -> str:
        """Why the builder cannot be given values for this case's inputs; empty if it can."""
        return self._backend.subject.why_not_fed(case.inputs, case.shape_inputs)

    def switches(self, flags: tuple[Flag, ...]) -> Sequence[Switch]:
        return self._backend.subject.switches(flags)

    def forcing(self, flags: tuple[Flag, ...]) -> Switch | None:
        return self._backend.subject.forcing(flags)

    def engine_ports(self, request: Request) -> tuple[EnginePort, ...]:
        return self._backend.engine_ports(request)

    def own_tolerance(self) -> Tolerance | None:
        return self._backend.subject.own_tolerance()

    def own_inputs(self, case: Case) -> bytes | None:
        return self._backend.subject.own_inputs(replace(self.request(case, None), original=True))

    def start(self, trial: Trial) -> "Future[Observation | None]":
        """Begin a build ahead of its turn."""
        if trial.key not in self._running:
            stop = Stop(trial.deadline)
            self._running[trial.key] = self._threads.submit(self._run, trial, stop), stop
        return self._running[trial.key][0]

    def start_some(self, trials: Sequence[Trial]) -> None:
        """Begin as many of the next trials as there are builders."""
        if self.traits.jobs > 1:
            for trial in trials[: self.traits.jobs]:
                self.start(trial)

    def wait_for(self, trial: Trial, seconds: float) -> None:
        """Give a build that was started ahead this long to end."""
        if trial.key in self._running:
            wait([self._running[trial.key][0]], timeout=seconds)

    def is_settled(self, trial: Trial) -> bool:
        """Whether `observe` would answer without waiting for a build."""
        future = self._running[trial.key][0] if trial.key in self._running else None
        return (future.done() and not future.exception()) if future else self._cache.find(trial) is not None

    def peek(self, trial: Trial) -> Observation | None:
        """What a settled trial showed, without giving it its turn."""
        if trial.key in self._running:
            return self._running[trial.key][0].result()
        found = self._cache.find(trial)
        return found[1] if found else None

    def under_way(self) -> int:
        return sum(not future.done() for future, _ in self._running.values())

    def abandon(self, but: Collection[str] = ()) -> None:
        """Kill the builds that are under way, except those with these keys."""
        for key, (future, stop) in list(self._running.items()):
            if key not in but and (not future.done() or future.exception()):
                stop.set()
                del self._running[key]

    def close(self) -> None:
        self.abandon()
        self._threads.shutdown(cancel_futures=True)

    def _retried(self, once: Callable[[bool], Produced], fresh: bool, stop: Stop) -> Produced:
        faults: list[str] = []
        for pause in (*RETRY_PAUSES, None):
            self._count()
            produced = once(fresh or bool(faults))
            self.building_seconds += produced.seen.seconds
            if pause is None or not (fault := machine_fault(produced.seen, self.traits.opaque)):
                break
            if stop.wait(pause):
                raise Cancelled
            faults.append(fault)
        if produced.seen.status == 0:
            self.faults_overcome.extend(faults)
        return produced

    def _await(self, trial: Trial, meanwhile: Callable[[], None]) -> Observation | None:
        future = self.start(trial)
        while not future.done():
            meanwhile()
            busy = [other for other, _ in self._running.values() if not other.done()]
            if not future.done():
                wait([future, *busy], timeout=1, return_when=FIRST_COMPLETED)
        del self._running[trial.key]
        return future.result()

    def _run(self, trial: Trial, stop: Stop) -> Observation | None:
        if not trial.admitted():
            return None
        if found := self._cache.find(trial):
            if found[0] not in self._counted:
                self._counted.add(found[0])
                self._count()
            return found[1]
        if stop.is_set():
            raise Cancelled
        request = replace(self.request(trial.case, trial.limit), measure=trial.measure, keep_engine=trial.keep_engine)
        seen = self.build(replace(request, shortcuts=trial.shortcuts, build_only=trial.build_only), trial.fresh, stop)
        is_void = self.fresh_only and seen.reused  # it was under way when the run gave up reusing
        if not is_void and not machine_fault(seen, self.traits.opaque):
            self._counted.add(trial.key)
            self._cache.add(trial, seen)
        return seen

    def _observe(self, request: Request, stop: Stop, fresh: bool = False) -> Produced:
        if request.sample:
            return self._comparer.compare(request, stop, fresh or self.fresh_only)
        return Produced(self._backend.observe(request, stop, fresh or self.fresh_only))

    def _count(self) -> None:
        with self._counting:
            self.builds += 1
