"""Run models in onnxruntime, in a limited subprocess, and remember what happened."""

import contextlib
import hashlib
import json
import math
import threading
from collections.abc import Sequence
from dataclasses import replace

from oracles.backends.onnxruntime import COSTLY, ENVIRONMENT, feeds, probe_job
from oracles.errors import MachineError
from oracles.hosting.job import HostSetup, Job
from oracles.hosting.placement import Placement
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.probe import SMALL_GRAPH, Probed
from reducer.graph.weights import Store
from reducer.runner.journal import Journal

MEMORY = 5 << 29
MOST_PROBERS = 4
LOOP_SECONDS = 0.1
MOST_WORK = 2e8  # elements computed at one point of the profile


class RuntimeProber:
    def __init__(self, jobs: int, store: Store, journal: Journal) -> None:
        self.store, self.journal = store, journal
        self.pool = Placement(HostSetup(env=ENVIRONMENT, memory=MEMORY), min(jobs, MOST_PROBERS)).open("onnxruntime")
        self._ran: dict[tuple[bytes, str], Probed] = {}
        self._warming = threading.Thread(target=self._warm)
        self._warming.start()

    def run(self, case: Case, points: Sequence[str], thorough: bool = False) -> dict[str, Probed]:
        key = f"probe:{case.digest}:{','.join(points)}:{thorough}"
        return dict(self.journal.recall(key, lambda: self._run_new_inputs(case, points, thorough)))

    def close(self) -> None:
        self._warming.join()
        self.pool.close()

    def _warm(self) -> None:
        with contextlib.suppress(MachineError):  # the first real probe says so
            self.pool.run(Job(".runtime:list_providers"))

    def _run_new_inputs(self, case: Case, points: Sequence[str], thorough: bool) -> dict[str, Probed]:
        """A model runs once on the same inputs, whichever point or profile they come from."""
        model = hashlib.sha256(case.model.SerializeToString()).digest()
        runs = {point: (model, json.dumps(feeds(case.inputs, case.profiles[0], point))) for point in points}
        first_with = {run: point for point, run in reversed(runs.items()) if run not in self._ran}
        new = [point for point in points if point in first_with.values()]
        found = {runs[point]: probed for point, probed in self._run(case, new, thorough).items()} if new else {}
        self._ran.update({run: probed for run, probed in found.items() if not isinstance(probed, str)})
        return {point: found[run] if run in found else self._ran[run] for point, run in runs.items()}

    def _run(self, case: Case, points: Sequence[str], thorough: bool) -> dict[str, Probed]:
        small = case.nodes <= SMALL_GRAPH and not thorough
        request = replace(case.request(self.store, 0), timeout=10 if small else 30)
        # An edit can make a loop endless. Processor time tells, however busy the machine is.
        looping = small and any(node.op_type == "Loop" for node in walk.all_nodes(case.model))
        job = probe_job(request, points, math.inf if thorough else MOST_WORK, LOOP_SECONDS if looping else 0)
        outcome = self.pool.run(job)
        if outcome.fault and "memory" not in outcome.fault and (outcome := self.pool.run(job)).fault:
            raise MachineError(f"onnxruntime cannot be run: {outcome.fault}")
        why = outcome.notes.get("exception") or (COSTLY if outcome.status is None or looping else "it crashed")
        return {point: outcome.notes.get(point, str(why)[:400]) for point in points}
