"""The reference, in limited subprocesses. Probes are kept in the journal."""

import contextlib
import hashlib
import math
import pickle
import re
import tempfile
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from oracles.errors import MachineError
from oracles.hosting.head_start import REFERENCE
from oracles.hosting.job import Job, JobResult, Start
from oracles.hosting.placement import Placement
from oracles.inputs import Inputs, for_the_worker, plain_inputs
from oracles.request import Weights
from reducer.graph import walk
from reducer.graph.asking import SMALL, Ask, asking
from reducer.graph.case import Case
from reducer.graph.reference import SMALL_GRAPH, USUAL, Computed, Ending, Glimpse, How, NoReference, Probed, Usage
from reducer.graph.weights import Store
from reducer.runner.journal import Journal

MOST_PROCESSES = 4
PROBE_MEMORY = 5 << 29
LOOP_SECONDS = 0.1
THOROUGH_SECONDS = 2  # of the processor's time, for a small graph
MOST_WORK = 2e8  # elements computed at one point of the profile
COSTLY_RECORD = "it needs too much time or memory"  # journals hold it, so it must not change between releases
SOURCE_PLACE = re.compile(r"\S+\.(?:h|cc):\d+ [^()]*\(.*?\) (?:const )?(?:\[with .*?\] )?")  # and the function's name
KILLED = -9  # the status of a process that the system ended for its memory
# Probes share a process. Runs do not join them, as a process treats denormal numbers the way its first session does.
PROBING = Start(".reference:stop_timer", tidy=".reference:stop_timer")


class HostedReference:
    def __init__(self, jobs: int, store: Store, journal: Journal) -> None:
        self.store, self.journal = store, journal
        self.pool = Placement(REFERENCE, min(jobs, MOST_PROCESSES)).open(*REFERENCE.modules)
        self._probed: dict[tuple[bytes, str], Any] = {}
        self._latest: tuple[bytes, Computed] | None = None  # a candidate is checked, and then compared
        self._warming = threading.Thread(target=self._warm)
        self._warming.start()

    def run(self, case: Case, inputs: Inputs, tensors: Sequence[Ask] | None = None, how: How = USUAL) -> Computed:
        model = case.model if tensors is None else asking(case, tensors).model
        return self.run_file(*self.store.serialize(model, 0), inputs, how)

    def run_file(self, model: bytes, weights: Weights, inputs: Inputs, how: How = USUAL) -> Computed:
        values = pickle.dumps(for_the_worker(inputs))
        key, latest = hashlib.sha256(model + values + bytes(how.in_python)).digest(), self._latest
        if latest and latest[0] == key:
            return latest[1]
        (result,) = self._results(model, weights, [inputs], how)
        if isinstance(result, NoReference):
            raise result
        self._latest = key, result
        return result

    def run_each(
        self, case: Case, feeds: Sequence[Inputs], tensors: Sequence[Ask], how: How = USUAL
    ) -> Iterator[Computed | NoReference]:
        return self._results(*self.store.serialize(asking(case, tensors).model, 0), feeds, how)

    def usage(self, case: Case, inputs: Inputs, how: How = USUAL) -> Usage:
        model, weights = self.store.serialize(case.model, 0)
        files = {"model.onnx": model, "inputs.pickle": pickle.dumps(for_the_worker(inputs))}
        ended = self._run_job(
            Job(".usage:measure", files=files, weights=weights, timeout=how.seconds, memory=how.memory)
        )
        if ended.status != 0:
            raise _why_not(ended)
        return Usage(ended.notes["seconds"], ended.notes["memory"])

    def _results(
        self, model: bytes, weights: Weights, feeds: Sequence[Inputs], how: How
    ) -> Iterator[Computed | NoReference]:
        """They are read from the disk one at a time. After a crash, a new process takes the rest."""
        while feeds:
            files = {"model.onnx": model, "inputs.pickle": pickle.dumps(list(map(for_the_worker, feeds)))}
            with tempfile.TemporaryDirectory(prefix="reduce-") as folder:
                arguments = {"in_python": how.in_python, "results": folder}
                job = Job(".reference:run", arguments, files=files, weights=weights, timeout=how.seconds)
                ended = self._run_job(replace(job, memory=how.memory))
                done = ended.notes.get("done", 0)
                for at in range(done):
                    with Path(folder, str(at)).open("rb") as file:
                        outputs, seconds = pickle.load(file)
                    yield _refusal(outputs) if isinstance(outputs, str) else Computed(outputs, seconds)
            if done == len(feeds):
                return
            why = _why_not(ended)
            lost = len(feeds) - done if why.ending in (Ending.NOT_LOADED, Ending.OUT_OF_TIME) else 1
            yield from [why] * lost
            feeds = feeds[done + lost :]

    def probe(self, case: Case, points: Sequence[str], thorough: bool = False) -> dict[str, Probed]:
        key = f"probe:{case.digest}:{','.join(points)}:{thorough}"
        records = self.journal.recall(key, lambda: self._probe_new_inputs(case, points, thorough))
        return {point: _from_record(record) for point, record in records.items()}

    def close(self) -> None:
        self._warming.join()
        self.pool.close()

    def _warm(self) -> None:
        with contextlib.suppress(MachineError):  # the first real job raises it again
            self.pool.run(Job(PROBING.task, start=PROBING))

    def _run_job(self, job: Job) -> JobResult:
        """A fault of the machine gets one more try, and so does a death that an earlier job may have caused."""
        ended = self.pool.run(job)
        died = ended.fault or "signal" in ended.notes
        if _is_machine_fault(ended) or (died and ended.notes.get("reused")):
            ended = self.pool.run(job, fresh=True)
        if _is_machine_fault(ended):
            raise MachineError(f"onnxruntime cannot be run: {ended.fault}")
        return ended

    def _probe_new_inputs(self, case: Case, points: Sequence[str], thorough: bool) -> dict[str, Any]:
        """A model runs once on the same inputs, whichever point or profile they come from."""
        model = hashlib.sha256(case.model.SerializeToString()).digest()
        inputs = {point: plain_inputs(case.inputs, case.profiles[0], point) for point in points}
        runs = {point: (model, repr(specs)) for point, specs in inputs.items()}
        new: dict[tuple[bytes, str], str] = {}  # the first point of each run that is not known
        for point, run in runs.items():
            if run not in self._probed:
                new.setdefault(run, point)
        records = self._probe(case, {point: inputs[point] for point in new.values()}, thorough) if new else {}
        found = {runs[point]: record for point, record in records.items()}
        self._probed.update({run: record for run, record in found.items() if not isinstance(record, str)})
        return {point: found[run] if run in found else self._probed[run] for point, run in runs.items()}

    def _probe(self, case: Case, points: dict[str, Inputs], thorough: bool) -> dict[str, Any]:
        small = case.nodes <= SMALL_GRAPH
        # An edit can make a loop endless. Processor time tells, however busy the machine is.
        looping = small and any(node.op_type == "Loop" for node in walk.all_nodes(case.model))
        cpu_seconds = THOROUGH_SECONDS if small and thorough else LOOP_SECONDS if looping else 0
        growth = max([1, *(math.prod(span.max) / max(1, math.prod(span.opt)) for span in case.shapes.values())])
        arguments = {
            "points": {point: for_the_worker(inputs) for point, inputs in points.items()},
            "small": SMALL,
            "most_work": math.inf if thorough else MOST_WORK / growth,
            "cpu_seconds": cpu_seconds,
        }
        model, weights = self.store.serialize(case.model, 0)
        files, seconds = {"model.onnx": model}, 10 if small and not thorough else 30
        job = Job(".reference:probe", arguments, files=files, weights=weights, timeout=seconds, memory=PROBE_MEMORY)
        ended = self._run_job(replace(job, start=PROBING))
        is_costly = ended.status in (0, None) or looping or (cpu_seconds and "signal" not in ended.notes)
        why = ended.notes.get("exception") or (COSTLY_RECORD if is_costly else "it crashed")
        return {point: ended.notes.get(point, why[:400]) for point in points}


def _is_machine_fault(ended: JobResult) -> bool:
    return bool(ended.fault) and "passed_its_cap" not in ended.notes


def _from_record(record: Any) -> Probed:
    if isinstance(record, str):
        return NoReference(record, Ending.OUT_OF_TIME if record == COSTLY_RECORD else Ending.ERROR)
    return {name: Glimpse(*fields) for name, fields in record.items()}


def _why_not(ended: JobResult) -> NoReference:
    if ended.fault or ended.status == KILLED:
        return NoReference(ended.fault or "it ran out of memory", Ending.OUT_OF_MEMORY)
    if ended.status is None:
        return NoReference("it did not finish", Ending.OUT_OF_TIME)
    if "exception" not in ended.notes:
        return NoReference("it crashed", Ending.CRASH)
    return _refusal(ended.notes["exception"], Ending.ERROR if "loaded" in ended.notes else Ending.NOT_LOADED)


def _refusal(exception: str, ending: Ending = Ending.ERROR) -> NoReference:
    return NoReference(SOURCE_PLACE.sub("", " ".join(exception.split()))[:400], ending)
