"""Unoptimized onnxruntime on this machine's CPU, which says what a model should compute."""

import hashlib
from dataclasses import replace
from threading import Event

from oracles.backends.comparing.subject import run_task
from oracles.backends.onnxruntime import ENVIRONMENT
from oracles.hosting.job import HostSetup, Job
from oracles.hosting.placement import Placement
from oracles.request import Request
from oracles.sample import Arrays, Sample

MOST_PROCESSES = 4
SECONDS = 600.0


class NoReference(Exception):
    """onnxruntime does not run the model on these values."""


class Reference:
    def __init__(self, jobs: int) -> None:
        self._pool = Placement(HostSetup(env=ENVIRONMENT), min(jobs, MOST_PROCESSES)).open("onnxruntime")
        self._latest: tuple[bytes, Arrays] = b"", {}  # a candidate is checked, and then compared

    def outputs(self, request: Request, sample: Sample, seconds: float = SECONDS) -> Arrays:
        key = hashlib.sha256(request.model + sample.npz).digest()
        known, outputs = self._latest
        if known == key:
            return outputs
        ran = run_task(self._pool, Job(".compare:reference"), replace(request, timeout=seconds), sample, Event())
        if ran.outputs is None:
            ended = "it did not finish" if ran.seen.timed_out else "it crashed"
            raise NoReference(" ".join((ran.seen.exception or ran.seen.fault or ended).split())[:400])
        self._latest = key, ran.outputs
        return ran.outputs

    def close(self) -> None:
        self._pool.close()
