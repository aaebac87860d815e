"""One of the two models that are compared, ready to run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Protocol

from oracles.inputs import Inputs
from oracles.worker.processes import available_bytes
from reducer.graph.asking import Ask
from reducer.graph.reference import Computed, Ending, How, NoReference
from reducer.rewrites.analysis import Analysis
from reducer.stages.fix.equivalence import instrument
from reducer.stages.fix.equivalence.faithful import faithful

SHARE_OF_MEMORY = 0.75  # of what the machine has free
RUN_SECONDS = 240


def memory_for_a_run() -> int | None:
    free = available_bytes()
    return free and int(free * SHARE_OF_MEMORY)


class Runnable(Protocol):
    @property
    def runtime(self) -> str:
        """Its name."""

    @property
    def in_python(self) -> bool:
        """Whether onnx.reference runs some of it."""

    def run(self, inputs: Inputs, asks: Sequence[Ask], must_load: bool = False) -> Computed:
        """Raises NoReference."""


class Side:
    """It moves to onnx.reference once onnxruntime lacks something for it."""

    def __init__(self, analysis: Analysis, conditions: Sequence[str] = ()) -> None:
        case = faithful(analysis)
        self.case = replace(case, model=instrument.instrumented(case.model, analysis.sizes, conditions))
        self.reference, self.in_python = analysis.surroundings.reference, False

    @property
    def runtime(self) -> str:
        return "onnx.reference" if self.in_python else "onnxruntime"

    def run(self, inputs: Inputs, asks: Sequence[Ask], must_load: bool = False) -> Computed:
        """Raises NoReference."""
        (result,) = self.run_each([inputs], asks, must_load)
        if isinstance(result, NoReference):
            raise result
        return result

    def run_each(
        self, feeds: Sequence[Inputs], asks: Sequence[Ask], must_load: bool = False, seconds: float = RUN_SECONDS
    ) -> Iterator[Computed | NoReference]:
        """Unless it `must_load` in onnxruntime, any refusal to load it counts as a lack."""
        how = How(seconds, memory_for_a_run(), self.in_python)
        for at, result in enumerate(self.reference.run_each(self.case, feeds, asks, how)):
            if isinstance(result, NoReference) and not self.in_python and _is_lack(result, must_load):
                self.in_python = True
                for second in self.run_each(feeds[at:], asks, must_load, seconds):
                    is_no_better = isinstance(second, NoReference) and second.ending is Ending.NOT_LOADED
                    yield NoReference(result.words, Ending.NOT_LOADED) if is_no_better else second
                return
            yield result


def _is_lack(why: NoReference, must_load: bool) -> bool:
    return why.is_lack or (why.ending is Ending.NOT_LOADED and not must_load)
