"""A plain Python callable as a backend."""

import time
import uuid
from collections.abc import Callable
from threading import Event

import onnx
from onnx.external_data_helper import load_external_data_for_model

from oracles.backends.backend import Recipe, Traits
from oracles.observation import Observation
from oracles.request import Request

Check = Callable[[onnx.ModelProto], object]


class FunctionBackend:
    """The model fails if the callable raises, returns a log, or returns something true."""

    def __init__(self, check: Check, jobs: int) -> None:
        self.check = check
        identity = str(uuid.uuid4())  # a callable can depend on anything, so its verdicts are never reused
        self.traits = Traits("a Python function", identity, jobs=jobs, opaque=True, in_process=True)

    def observe(self, request: Request, cancel: Event, fresh: bool = False) -> Observation:
        model = onnx.load_from_string(request.model)
        if request.weights.files:
            load_external_data_for_model(model, request.weights.folder)
        started = time.monotonic()
        try:
            answer = self.check(model)
        except Exception as error:
            said = f"{type(error).__name__}: {error}"
            return Observation(2, said, time.monotonic() - started, exception=said)
        seconds = time.monotonic() - started
        if not answer:
            return Observation(0, "", seconds)
        return Observation(1, answer if isinstance(answer, str) else "the function returned true", seconds)

    def recipe(self, request: Request) -> Recipe:
        return Recipe()

    def rehearse(self, recipe: Recipe, request: Request) -> Observation:
        return self.observe(request, Event())

    def environment(self) -> dict[str, str]:
        return {}
