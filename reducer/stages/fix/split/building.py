"""Build the parts that are TensorRT's, and where there is a sample, run them on the values that reach them."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from oracles.logs.signature import Signature
from oracles.observation import Observation
from oracles.request import Shortcuts
from oracles.sample import Sample
from oracles.targets.wrong_result import signature_of
from oracles.worker.measure import tensors_among
from reducer.graph.case import Case
from reducer.graph.reference import NoReference
from reducer.runner.trial import Trial
from reducer.stages.compare.inputs import why_not_comparable
from reducer.stages.compare.provoking import forced
from reducer.stages.failing import Failing, further_failure
from reducer.stages.fix.building import ONLY_PARSE, Building
from reducer.stages.fix.split.no_split import NoSplit
from reducer.stages.fix.split.parts import Part
from reducer.stages.fix.variant import Variant


@dataclass(frozen=True)
class Trouble:
    """A part that fails. The same build is the same trouble."""

    digest: str
    part: Part = field(compare=False)
    case: Case = field(compare=False)
    seen: Observation = field(compare=False)
    failure: Signature = field(compare=False)


def _exacting(sample: Sample) -> Sample:
    """The parts in a row are held to the model's own outputs, so a part must break ties as the reference does."""
    return replace(sample, follows_ties=False)


class PartBuilder:
    def __init__(self, building: Building) -> None:
        self.building, self.runner, self.watcher = building, building.runner, building.watcher
        self.policy = replace(building.policy, keep_io=False, reserve=0)
        self._passed: dict[str, tuple[Case, Observation]] = {}  # the latest, by the digest of each part's own case
        self._wholes: dict[tuple[Variant, Sample | None], Case] = {}

    def within(self, share: float) -> "PartBuilder":
        """The same builder, with this share of the time that is left."""
        sooner = copy.copy(self)
        sooner.policy = self.policy.within(share)
        return sooner

    def whole(self, variant: Variant, sample: Sample | None) -> Case:
        """With a provenance that leads to its own keys. It is kept, with all that has been learnt of it."""
        if (variant, sample) not in self._wholes:
            self._wholes[variant, sample] = replace(
                variant.traced(), sample=sample and _exacting(replace(sample, expected=None))
            )
        return self._wholes[variant, sample]

    def first_trouble(self, parts: Sequence[Part], sample: Sample | None) -> Trouble | None:
        """All are parsed before any is built, as a refusal may change them all."""
        engines = [(part, part.case) for part in parts if part.in_tensorrt]
        rounds = [(engines, ONLY_PARSE, 0)] if len(engines) > 1 and not sample else []
        cases = self._with_values(parts, sample) if sample else engines
        rounds += [(cases, Shortcuts(), attempt) for attempt in range(self.policy.repeats)]
        for some, shortcuts, attempt in rounds:
            trials = [replace(self._trial(case, attempt), shortcuts=shortcuts) for _, case in some]
            for number, (part, case) in enumerate(some):
                self.watcher.working(f"splitting: building part {parts.index(part) + 1} of {len(parts)}", case)
                self.runner.start_some(trials[number:])
                seen = self.runner.observe(trials[number])
                assert seen is not None
                if failure := self.failure_in(seen, case):
                    self.runner.abandon()
                    return Trouble(case.digest, part, case, seen, failure)
                if not seen.stopped_early:
                    self._passed[part.case.digest] = case, seen
        return None

    def failure_in(self, seen: Observation, case: Case) -> Signature | None:
        """Raises NoSplit if the build gave no verdict."""
        if seen.stopped_early or (seen.comparison and seen.is_right):
            return None
        if seen.comparison:
            if not (worst := seen.comparison.worst):
                raise NoSplit(f"onnxruntime does not run a part: {seen.comparison.no_reference}")
            return signature_of(worst)
        outcome = self.building.outcome_in(seen, case)
        if not outcome.cured and not outcome.failure:
            raise NoSplit(f"the build of a part gave no verdict: {outcome.why}")
        return None if outcome.cured else outcome.failure

    def failing(self, trouble: Trouble) -> Failing:
        if failing := further_failure(trouble.case, trouble.seen, self.policy, self.runner):
            return failing
        raise NoSplit(f"a part fails in a way that cannot be reduced: {trouble.failure.message}")

    def log(self, part: Part) -> str:
        """Of a part that has built."""
        return self._passed[part.case.digest][1].output

    def sample(self, part: Part) -> Sample | None:
        """On which it was right, if it was run."""
        return self._passed[part.case.digest][0].sample

    def shape_inputs(self, part: Part) -> frozenset[str]:
        """Of a part that has built. Only the builder knows them for certain, and not every one tells."""
        told = self._passed[part.case.digest][1].shape_inputs
        return part.case.shape_inputs if told is None else frozenset(told)

    def unranged_shape_tensors(self, parts: Sequence[Part]) -> set[str]:
        """Those that cross, and for which the builder was given values that are made up."""
        unranged = ((x, name) for x in parts if x.in_tensorrt for name in self.shape_inputs(x) - set(x.case.values))
        return {part.received[name] for part, name in unranged if name in part.received}

    def _trial(self, case: Case, attempt: int) -> Trial:
        trial = self.policy.whole_trial(case, self.runner, attempt)
        return replace(trial, limit=self.building.limit(case), measure=True)

    def _with_values(self, parts: Sequence[Part], sample: Sample) -> list[tuple[Part, Case]]:
        """Each gets what the reference makes of the parts before it. One that draws random numbers is only built."""
        values, found = dict(sample.values), []
        for part in parts:
            given = {port.name: values[port.name] for port in part.case.inputs}
            try:
                made = tensors_among(self.runner.reference.run(part.case, given).tensors)
            except NoReference as why:
                raise NoSplit(f"onnxruntime does not run a part: {why.in_brief}") from None
            values |= made
            if part.in_tensorrt:
                own = replace(_exacting(sample), values=given, expected=made, private=frozenset(given))
                case = part.case if why_not_comparable(part.case) else replace(part.case, sample=own)
                found.append((part, (self.building.failing.forced and forced(case, self.runner)) or case))
        return found
