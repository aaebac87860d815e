"""Measure what a model costs before and after it was changed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from oracles.inputs import Inputs
from oracles.logs.usage import engine_bytes
from oracles.sample import Arrays, digest_of
from reducer.graph.case import Case
from reducer.graph.generating import candidates_at, point_of
from reducer.graph.quantized import PRODUCTS, quantized_operands
from reducer.graph.reference import Ending, How, NoReference
from reducer.report.cost import ENGINE, GRAPH, RUNTIME, Cost, Figure, Figures
from reducer.runner.runner import Runner
from reducer.stages.fix.equivalence.side import memory_for_a_run

SECONDS = 120  # for one measurement
WHY_NOT = {
    Ending.NOT_LOADED: "onnxruntime cannot load it",
    Ending.OUT_OF_TIME: f"it takes over {SECONDS} s",
    Ending.OUT_OF_MEMORY: "this machine has too little memory",
}


class Costing:
    """The journal keeps each measurement, so that a resumed search chooses as before."""

    def __init__(self, original: Case, feeds: Sequence[Arrays], runner: Runner) -> None:
        self.original, self.feeds, self.runner = original, feeds, runner

    def cost(self, changed: Case, log: str = "") -> Cost:
        """`log` is that of its build, which may tell the engine's memory."""
        original = replace(self.original, profiles=changed.profiles)
        seconds = Figures(*(self._figure(case, "opt", "seconds") for case in (original, changed)))
        told = engine_bytes(log)
        memory = self._figure(changed, "max", "memory") if told is None else Figure(told, ENGINE)
        before, after = (case.remember(quantized_operands) for case in (original, changed))
        counts = (sum(len(sources) == 2 for sources in found.values()) for found in (before, after))
        lost = [key for key in before if key in changed.index.by_key and _is_a_loss(changed, key, before, after)]
        return Cost(
            Figures(self._figure(original, "max", "memory"), memory),
            seconds,
            seconds,
            Figures(*(Figure(count, GRAPH) for count in counts)),
            tuple(str(original.provenance.origin(original.index.by_key[key]) or key) for key in lost),
        )

    def _figure(self, case: Case, point: str, what: str) -> Figure:
        record = self._usage(case, point)
        if "why" in record or record[what] is None:
            return Figure(None, record.get("why", "this system does not tell it"))
        return Figure(record[what], RUNTIME)

    def _usage(self, case: Case, point: str) -> dict[str, Any]:
        """Both models run on the first values that the original takes."""
        original = replace(self.original, profiles=case.profiles)
        at = point_of(case.profiles[0], point)
        candidates = list(candidates_at(original, at, self.feeds))
        if case.model is not original.model:
            candidates = candidates[self._usage(original, point).get("candidate", 0) :][:1]
        key = f"usage:{case.digest}:{sorted(at.shapes.items())}:{sorted(at.values.items())}:{digest_of(self.feeds)}"
        return self.runner.journal.recall(key, lambda: self._measure(case, candidates))

    def _measure(self, case: Case, candidates: Sequence[Inputs]) -> dict[str, Any]:
        for number, inputs in enumerate(candidates):
            try:
                usage = self.runner.reference.usage(case, inputs, How(SECONDS, memory_for_a_run()))
                return {**usage._asdict(), "candidate": number}
            except NoReference as why:
                if why.ending in WHY_NOT:
                    return {"why": WHY_NOT[why.ending]}
        return {"why": "it fails there"}


def _is_a_loss(changed: Case, key: str, before: dict[str, list[str]], after: dict[str, list[str]]) -> bool:
    """Of a product that is still one node. A rule that takes one apart says itself what it gives up."""
    return changed.index.by_key[key].op_type in PRODUCTS and len(after.get(key, ())) < len(before[key])
