"""Any backend, made to compare. A request without a sample passes through it unchanged."""

from dataclasses import replace
from threading import Event
from typing import Any

from oracles.backends.backend import Backend, Recipe
from oracles.backends.comparing.commands import PolygraphySubject, ProgramSubject, TrtexecSubject
from oracles.backends.comparing.engine import EngineSubject
from oracles.backends.comparing.function import FunctionSubject
from oracles.backends.comparing.session import SessionSubject
from oracles.backends.comparing.subject import Produced, Subject
from oracles.backends.function import FunctionBackend
from oracles.backends.onnxruntime import RuntimeBackend
from oracles.backends.polygraphy import PolygraphyBackend
from oracles.backends.program import ProgramBackend
from oracles.backends.tensorrt.backend import TensorRTBackend
from oracles.backends.trtexec import TrtexecBackend
from oracles.engine_file import EnginePort
from oracles.measure import measure
from oracles.observation import Observation
from oracles.request import Request, Shortcuts
from oracles.sample import INPUTS_FILE, Sample

SUBJECTS: dict[type, type[Subject[Any]]] = {
    TensorRTBackend: EngineSubject,
    RuntimeBackend: SessionSubject,
    TrtexecBackend: TrtexecSubject,
    PolygraphyBackend: PolygraphySubject,
    ProgramBackend: ProgramSubject,
    FunctionBackend: FunctionSubject,
}


class Comparing:
    def __init__(self, backend: Backend) -> None:
        self.backend, self.traits = backend, backend.traits
        kind = next((SUBJECTS[base] for base in type(backend).__mro__ if base in SUBJECTS), Subject)
        self.subject = kind(backend)

    def observe(self, request: Request, cancel: Event, fresh: bool = False) -> Observation:
        """A sample must hold the outputs that are expected."""
        if (sample := request.sample) is None:
            return self.backend.observe(request, cancel, fresh)
        return self.judged(self.produce(request, sample, cancel, fresh), sample)

    def produce(self, request: Request, sample: Sample, cancel: Event, fresh: bool = False) -> Produced:
        """The outputs themselves, with no comparison."""
        whole = replace(request, sample=sample, shortcuts=Shortcuts(), build_only=False)  # either would end it sooner
        return self.subject.run(whole, sample, cancel, fresh)

    def judged(self, produced: Produced, sample: Sample) -> Observation:
        seen, found = produced.seen, produced.outputs
        if found is None:
            return seen
        assert sample.expected is not None
        comparison = measure(sample.expected, found, sample.tolerance)
        if seen.status == 0 and self.traits.compares_itself and not seen.reused:
            comparison = comparison.excused()
        return replace(seen, status=0, comparison=comparison)

    def engine_ports(self, request: Request) -> tuple[EnginePort, ...]:
        """Of the request's `engine`. Raises UsageError."""
        return self.subject.engine_ports(request)

    def recipe(self, request: Request) -> Recipe:
        """A sample must hold the outputs that are expected."""
        if request.sample is None:
            return self.backend.recipe(request)
        recipe = self.subject.recipe(request, request.sample)
        return replace(recipe, data={INPUTS_FILE: request.sample.npz, **recipe.data})

    def rehearse(self, recipe: Recipe, request: Request) -> Observation:
        return self.backend.rehearse(recipe, request)

    def environment(self) -> dict[str, str]:
        return self.backend.environment()
