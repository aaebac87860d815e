"""A callable as the subject. It takes the model and its inputs, and returns the outputs or a verdict of its own."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from threading import Event
from typing import Any

import numpy as np
from onnx import ModelProto

from oracles.backends.comparing.subject import Produced, Subject
from oracles.backends.function import FunctionBackend
from oracles.errors import UsageError
from oracles.request import Request
from oracles.sample import Sample


class FunctionSubject(Subject[FunctionBackend]):
    def check_usable(self) -> None:
        try:
            inspect.signature(self.backend.check).bind(None, None)
        except TypeError:
            raise UsageError("with compare, the oracle is called as oracle(model, inputs); give it both") from None

    def run(self, request: Request, sample: Sample, cancel: Event, fresh: bool) -> Produced:
        oracle: Any = self.backend.check
        outputs: list[dict[str, Any]] = []

        def check(model: ModelProto) -> object:
            answer = oracle(model, {name: array.copy() for name, array in sample.values.items()})
            if isinstance(answer, np.ndarray):
                answer = [answer]
            if isinstance(answer, list | tuple):
                answer = dict(zip((port.name for port in request.outputs), answer))
            if not isinstance(answer, Mapping):
                return answer
            outputs.append({name: np.asarray(array) for name, array in answer.items()})
            return None

        seen = FunctionBackend(check, 1).observe(request, cancel)
        return Produced(replace(seen, stage="run"), outputs[0]) if outputs else Produced(seen)
