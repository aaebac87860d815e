"""One comparison of a model with the reference: under the tactics that went wrong before, and mindful of near ties."""

from collections.abc import Mapping
from dataclasses import replace

from onnx import ModelProto

from oracles.backends.comparing.backend import Comparing
from oracles.backends.comparing.subject import Produced
from oracles.comparison import Comparison
from oracles.measure import measure
from oracles.observation import Observation
from oracles.request import Request
from oracles.sample import Array, Arrays, Sample
from oracles.worker.measure import tensors_among
from reducer.graph.asking import Ask, asking
from reducer.graph.case import Case
from reducer.graph.decisions import Decision, decisions_before, following, is_rounding, showing
from reducer.graph.reference import NoReference
from reducer.runner.reference import HostedReference
from reducer.runner.tactics import HeldTactics
from reducer.runner.trial import Stop


class Comparer:
    def __init__(self, backend: Comparing, reference: HostedReference, tactics: HeldTactics) -> None:
        self.backend, self.reference, self.tactics = backend, reference, tactics

    def completed(self, request: Request) -> Request:
        """With the outputs to expect, which are the reference's unless the sample has its own. Raises NoReference."""
        sample = request.sample
        assert sample
        if sample.expected is None:
            request = replace(request, sample=replace(sample, expected=self._expected(request, sample.values)))
        if request.tactics is None and self.backend.traits.has_timing_cache and not request.engine:
            request = replace(request, tactics=self.tactics.for_flags(request.flags))
        return request

    def compare(self, request: Request, stop: Stop, fresh: bool) -> Produced:
        is_held = request.tactics is None
        try:
            request = self.completed(request)
        except NoReference as why:
            return Produced(Observation(0, comparison=Comparison(no_reference=why.words)))
        assert request.sample
        produced = self.backend.produce(request, request.sample, stop, fresh)
        seen = self.backend.judged(produced, request.sample)
        if produced.outputs is not None and not seen.is_right and request.sample.follows_ties:
            seen = self._past_near_ties(request, request.sample, seen, produced, stop, fresh)
        if is_held and seen.stage != "build":
            self.tactics.learn(request.flags, produced.tactics, went_wrong=not seen.is_right)
        return produced._replace(seen=seen)

    def _expected(self, request: Request, values: Arrays) -> Arrays:
        return tensors_among(self.reference.run_file(request.model, request.weights, values).tensors)

    def _past_near_ties(
        self, request: Request, sample: Sample, seen: Observation, produced: Produced, stop: Stop, fresh: bool
    ) -> Observation:
        """The same, unless the engine decided near ties otherwise. It is then held to what follows from that."""
        assert seen.comparison and sample.expected is not None and produced.outputs is not None
        wrong = [one.output for one in seen.comparison.differences if one.kind in ("values", "shape")]
        case, outputs = Case(ModelProto.FromString(request.model)), produced.outputs
        decisions = [one for one in decisions_before(case, wrong) if one.shown_by or not request.engine]
        shown = outputs
        if hidden := [one for one in decisions if not one.shown_by]:
            more = showing(case, hidden)
            tactics = produced.tactics or request.tactics
            asked = replace(request, model=more.model.SerializeToString(), outputs=more.outputs, tactics=tactics)
            shown = self.backend.produce(replace(asked, keep_engine=False), sample, stop, fresh).outputs or {}
        if not decisions or any((one.shown_by or one.tensor) not in shown for one in decisions):
            return seen
        taken = {one: one.flat(shown[one.shown_by or one.tensor]) for one in decisions}
        try:
            if not measure(sample.expected, self._expected(request, sample.values), sample.tolerance).is_right:
                return seen  # it is a rewrite, and is held to what another model computes
            computed = self._followed(case, request, sample, taken)
        except NoReference:  # what the engine decided does not even fit
            return seen
        swaps = {one: int((array != computed[one.own].ravel()).sum()) for one, array in taken.items()}
        if not any(swaps.values()) or not all(is_rounding(x, taken[x], computed, sample.tolerance) for x in decisions):
            return seen
        expected = {name: computed[name] for name in sample.expected}
        comparison = measure(expected, outputs, sample.tolerance)
        if hidden and not comparison.is_right:  # the second engine may have broken the ties in a third way
            position = case.index.position
            after = case.index.descendants(position[one.tensor] for one, count in swaps.items() if count)
            second = {name: array for name, array in shown.items() if position.get(name) in after}
            comparison = measure(expected, {**outputs, **second}, sample.tolerance)
        return replace(seen, comparison=comparison, near_ties=sum(swaps.values()))

    def _followed(self, case: Case, request: Request, sample: Sample, taken: Mapping[Decision, Array]) -> Arrays:
        """What the reference computes if it takes these decisions, and all that tells whether they were near."""
        asks = [*(Ask(port.name) for port in case.outputs), *(ask for one in taken for ask in one.asks)]
        model = asking(following(case, list(taken)), asks).model.SerializeToString()
        given = {one.given: array for one, array in taken.items()}
        return self._expected(replace(request, model=model), {**sample.values, **given})
