"""The judge that asks the user's builder, and the reference for equivalence."""

import copy
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from itertools import islice

from oracles.landmarks import beyond
from oracles.logs.signature import Signature
from oracles.logs.system import machine_fault
from oracles.observation import Observation
from oracles.request import Shortcuts
from oracles.sample import Arrays, Sample, digest_of
from oracles.targets.verdict import Verdict
from reducer.graph.case import Case
from reducer.graph.reference import NoReference
from reducer.graph.samples import expecting, sample_of
from reducer.graph.validate import Validator
from reducer.graph.walk import name_or_key
from reducer.report.cost import Cost
from reducer.report.display import Judged
from reducer.report.fix import Equivalence
from reducer.runner.runner import Runner
from reducer.runner.trial import Trial
from reducer.stages.compare.provoking import forced
from reducer.stages.control import check_still_working
from reducer.stages.failing import Failing, fails_before_running, further_failure
from reducer.stages.fix.costing import Costing
from reducer.stages.fix.equivalence.check import compare
from reducer.stages.fix.equivalence.question import question_for
from reducer.stages.fix.judge import Outcome
from reducer.stages.fix.variant import Variant
from reducer.stages.misreadings import Misreadings, failure_of
from reducer.stages.shrink import locate
from reducer.stages.watcher import Watcher

ONLY_PARSE = Shortcuts(stop_at=beyond(()))
SHORTEST_LIMIT = 1024.0  # seconds for the whole model, when the user gave no --timeout
MOST_NODES, MOST_GROWTH = 10_000, 10  # likewise, of a rewritten model; the second is in times the user's nodes


def _taken_for_a_shape(seen: Observation, case: Case) -> Signature | None:
    """An engine takes a shape tensor only within the values of its profile, and those of such an input are made up."""
    name = next((name for name in seen.shape_inputs or () if name not in case.values), None)
    if name is None:
        return None
    readers = tuple(map(name_or_key, case.index.readers.get(name, ())))
    message = f"the builder takes the input {name} for a shape tensor, so the engine would accept only ones in it"
    return Signature("builder-error", message, readers, detail=message)


def _lacks_a_driver(failure: Signature | None, case: Case) -> Signature | None:
    """TensorRT-RTX builds without a GPU, but for an operator that is a plugin. Those nodes can be rewritten too."""
    if failure is None or machine_fault(failure.message) != "driver":
        return None
    message = failure.message.lower()
    nodes = tuple(name_or_key(x) for x in case.index.by_key.values() if f"{x.op_type}plugin".lower() in message)
    return replace(failure, nodes=nodes) if nodes else None


class Building:
    def __init__(self, failing: Failing, feeds: tuple[Arrays, ...], runner: Runner, watcher: Watcher) -> None:
        """The failing case is the user's whole model, tidied. Its sample, if it has one, says what is expected."""
        self.failing, self.feeds, self.runner, self.watcher = failing, feeds, runner, watcher
        self.whole, self.policy = failing.case, failing.policy
        self._validator = Validator(runner.reference, self.whole)
        self._failed = dict[str, tuple[Case, Observation]]()  # by each rewritten case's digest: how it was built
        self._logs = dict[str, str]()  # likewise, of those that were cured
        self.costing, self.misreadings = Costing(self.whole, feeds, runner), Misreadings(runner)

    def within(self, share: float) -> "Building":
        """The same judge, with this share of the time that is left."""
        sooner = copy.copy(self)
        sooner.policy = self.policy.within(share)
        return sooner

    @property
    def first(self) -> Outcome:
        """Of the user's model."""
        target, seen = self.failing.target, self.failing.seen
        if seen.stage != "parse" and (misread := self._misread(self.whole)):
            return Outcome(False, misread)
        failure = target.remaining(seen, self.whole.names).failure or target.signature
        return Outcome(False, failure, comparison=seen.comparison)

    def limit(self, case: Case) -> float:
        limits = self.runner.limits
        if limits.timeout is None:
            return max(SHORTEST_LIMIT, limits.usual(case.nodes))
        # A rewritten model gets longer than a hang was given. For the unchanged one, that would only be more waiting.
        is_rewritten = case.model is not self.whole.model
        return limits.strict(case.nodes, hang=is_rewritten and self.failing.target.signature.kind == "hang")

    def why_too_large(self, case: Case) -> str:
        """Empty unless it has grown so much that one build could take longer than a split does in all."""
        is_huge = case.nodes > max(MOST_NODES, MOST_GROWTH * self.whole.nodes) and self.runner.limits.timeout is None
        return f"it has {case.nodes:,} nodes, and is built only with a --timeout" if is_huge else ""

    def outcome(self, variant: Variant, ahead: Iterable[Variant] = ()) -> Outcome:
        case, step, runner, started = variant.to_build, variant.steps[-1], self.runner, time.monotonic()
        if why := self.why_too_large(case):
            return Outcome(False, why=why)
        self.watcher.working(f"looking for a fix: {step.rule.name}", case)
        if runner.traits.jobs > 1:
            likely = (other.to_build for other in ahead if not self.why_too_large(other.to_build))
            trials = list(map(self._trial, (case, *islice(likely, runner.traits.jobs - 1))))
            runner.abandon(but=[trial.key for trial in trials])
            runner.start_some(trials)
        outcome = self.outcome_of(case)
        verdict, seconds = "cured" if outcome.cured else outcome.why or "fails", time.monotonic() - started
        edit = f"at {len(step.keys)} sites"
        self.watcher.display.tried(Judged(step.rule.name, edit, case.nodes, verdict, outcome.cured, seconds))
        return outcome

    def outcome_of(self, case: Case) -> Outcome:
        for built in self._in_every_way(case):
            outcome, seen = self._outcome_as(built)
            if seen is None:
                return outcome
            cannot_be_forced = built.flags != case.flags and fails_before_running(seen) and not self.failing.forced
            if not outcome.cured and not cannot_be_forced:
                self._failed[case.digest] = built, seen
                return outcome
        return Outcome(True)

    def _in_every_way(self, case: Case) -> Iterator[Case]:
        """A wrong result must be cured on every set of values, and also where the low precision is forced."""
        if case.sample is None:
            yield case
            return
        provoking = forced(case, self.runner)
        builds = [provoking, case] if self.failing.forced else [case, provoking]
        for built in filter(None, builds):
            yield built
            yield from (replace(built, sample=sample) for sample in self._other_samples)

    @cached_property
    def _other_samples(self) -> list[Sample]:
        """Those that the reference does not run are named when the fix is confirmed."""
        own, found = sample_of(self.whole), []
        for feed in (feed for feed in self.feeds if feed is not own.values):
            with suppress(NoReference):
                found.append(
                    sample_of(expecting(replace(self.whole, sample=replace(own, values=feed)), self.runner.reference))
                )
        return found

    def _outcome_as(self, case: Case) -> tuple[Outcome, Observation | None]:
        """A failure that comes and goes is cured only if it stays away."""
        misread = failure_of(self.misreadings.nodes_in(case))
        for attempt in range(self.policy.repeats):
            seen = self.runner.observe(self._trial(case, attempt))
            if seen is None:
                return Outcome(False, why="the model was less valid, and was not built"), None
            outcome = Outcome(False, misread) if seen.stopped_early else self.outcome_in(seen, case)
            if outcome.cured and (failure := _taken_for_a_shape(seen, case) or misread):
                outcome = Outcome(False, failure)
            if not outcome.cured:
                break
            self._logs[case.digest] = seen.output
        return outcome, seen

    def outcome_in(self, seen: Observation, case: Case) -> Outcome:
        verdict, failure = self.failing.target.remaining(seen, case.names)
        is_hang = seen.timed_out and self.runner.limits.timeout is not None
        if verdict is Verdict.UNRESOLVED and not is_hang:
            if at_a_plugin := _lacks_a_driver(failure, case):
                return Outcome(False, at_a_plugin)
            if failure and failure.kind == "environment":
                check_still_working(case, self.runner, failure.message)
            return Outcome(False, why=failure.message if failure else "no verdict")
        return Outcome(verdict is Verdict.BUILDS, failure, comparison=seen.comparison)

    def _misread(self, case: Case) -> Signature | None:
        """Such a model can't be the cure, so it is only parsed. One that is compared is run, to see what is wrong."""
        return None if case.sample else failure_of(self.misreadings.nodes_in(case))

    def _trial(self, case: Case, attempt: int = 0) -> Trial:
        trial = self.policy.whole_trial(case, self.runner, attempt)
        trial = replace(trial, shortcuts=ONLY_PARSE) if self._misread(case) else trial
        is_shared = case.sample is not self.whole.sample and not attempt  # the further sets of values have one engine
        trial = replace(trial, limit=self.limit(case), measure=True, keep_engine=is_shared)
        return replace(trial, admitted=lambda: self._validator.as_valid(case, self.whole))

    def locate(self, variant: Variant) -> frozenset[str]:
        self.runner.abandon()
        built, seen = self._failed[variant.to_build.digest] if variant.steps else (None, self.failing.seen)
        if seen.stopped_early:  # its misread nodes are named
            return frozenset()
        traced = variant.traced()
        was_forced = built.flags != variant.to_build.flags if built else bool(self.failing.forced)
        if was_forced:
            traced = forced(traced, self.runner) or traced
        traced = replace(traced, sample=built.sample) if built else traced
        failing = further_failure(traced, seen, replace(self.policy, reserve=0), self.runner)
        if failing is None:
            return frozenset()
        repro = locate(failing, self.runner, self.watcher.during("locating the next failure"))
        return frozenset(origin.output for origin in repro.provenance.origins(repro.model))

    def equivalence(self, variant: Variant) -> Equivalence | None:
        if variant.steps and variant.case is variant.root.case:
            return None
        self.runner.abandon()
        self.watcher.working("comparing it with your model", variant.case)
        journal, values = self.runner.journal, digest_of(self.feeds)
        key = f"check:{variant.case.digest}:{values}"  # earlier releases' weaker checks are under "equivalence"
        if key not in journal.records:
            found = compare(question_for(variant, self.feeds))
            if found.verdict == "unchecked":  # which another machine, or more memory, may change
                return found
            journal.add(key, asdict(found))
        return Equivalence.from_record(journal.records[key])

    def cost(self, variant: Variant) -> Cost:
        return self.cost_of(variant.to_build)

    def cost_of(self, case: Case) -> Cost:
        self.runner.abandon()
        self.watcher.working("measuring its cost", case)
        return self.costing.cost(case, self._logs.get(case.digest, ""))
