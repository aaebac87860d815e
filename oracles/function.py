"""A plain Python callable as an oracle."""

import time
import uuid
from collections.abc import Callable
from threading import Event

import onnx
from onnx.external_data_helper import load_external_data_for_model

from oracles.observation import Observation
from oracles.oracle import Oracle
from oracles.request import Request

Check = Callable[[onnx.ModelProto], object]


class FunctionOracle(Oracle):
    """The model fails if the callable raises, returns a log, or returns something true."""

    opaque = True

    def __init__(self, check: Check, jobs: int) -> None:
        self.check, self.jobs = check, jobs
        self.name = "a Python function"
        self._instance = str(uuid.uuid4())

    @property
    def identity(self) -> str:
        return self._instance  # a callable can depend on anything, so its verdicts are never reused

    def build(self, request: Request, cancel: Event, fresh: bool = False) -> Observation:
        model = onnx.load_from_string(request.model)
        if request.weights.files:
            load_external_data_for_model(model, request.weights.folder)
        started = time.monotonic()
        try:
            answer = self.check(model)
        except Exception as error:
            said = f"{type(error).__name__}: {error}"
            return Observation(2, said, time.monotonic() - started, notes={"exception": said})
        output = answer if isinstance(answer, str) else "the function returned true" if answer else ""
        return Observation(int(bool(answer)), output, time.monotonic() - started)
