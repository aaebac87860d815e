"""The judge that asks the user's builder, and onnxruntime for equivalence."""

import hashlib
from collections.abc import Iterable
from dataclasses import asdict, replace
from itertools import islice

from oracles.logs.signature import Signature
from oracles.observation import Observation
from oracles.targets.same_failure import SameFailure
from oracles.targets.verdict import Verdict
from oracles.targets.wanted import Wanted
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.feeds import as_npz
from reducer.graph.provenance import NodeId, Provenance
from reducer.graph.validate import Validator
from reducer.passes import LOCATING
from reducer.report.display import Judged
from reducer.report.fix import Equivalence
from reducer.runner.trial import Trial
from reducer.stages.fix.comparing import compare_with
from reducer.stages.fix.judge import Outcome
from reducer.stages.fix.variant import Variant
from reducer.stages.load import Loaded
from reducer.stages.minimize import minimize
from reducer.stages.policy import BuildPolicy
from reducer.stages.recorder import Shown
from reducer.stages.reproduce import Failing
from reducer.stages.shortcuts import with_shortcuts

TITLE = "looking for a fix"
SHORTEST_LIMIT = 1024.0  # seconds for the whole model, when the user gave no --timeout


def origins_of(repro: Case) -> set[NodeId]:
    nodes = (node for node in walk.all_nodes(repro.model) if node.op_type != "Constant")
    return set(filter(None, map(repro.provenance.origin, nodes)))


class Building:
    def __init__(self, run: Loaded, failing: Failing, whole: Case, policy: BuildPolicy) -> None:
        """`whole` is the user's model, tidied."""
        self.run, self.failing, self.whole, self.policy = run, failing, whole, policy
        self._validator = Validator(run.runner.prober, whole)
        self.first = self.judged(failing.seen, whole)[1] or failing.target.signature  # of the user's model
        self._seen = {self.first: failing.seen}

    def case(self, variant: Variant) -> Case:
        return replace(self.whole, model=variant.model)

    def limit(self, case: Case) -> float:
        limits = self.run.runner.limits
        if limits.timeout is None:
            return max(SHORTEST_LIMIT, limits.usual(case.nodes))
        # A rewritten model gets longer than a hang was given. For the unchanged one, that would only be more waiting.
        is_rewritten = case.model is not self.whole.model
        return limits.strict(case.nodes, hang=is_rewritten and self.failing.target.signature.kind == "hang")

    def outcome(self, variant: Variant, ahead: Iterable[Variant] = ()) -> Outcome:
        case, runner, started = self.case(variant), self.run.runner, self.run.clock.seconds
        step = variant.steps[-1]
        self.run.show(f"{TITLE}: {step.rule.name}", case)
        if runner.traits.jobs > 1:
            trials = [self._trial(one) for one in (case, *map(self.case, islice(ahead, runner.traits.jobs - 1)))]
            runner.abandon(but=[trial.key for trial in trials])
            runner.start_some(trials)
        outcome = self.outcome_of(case)
        verdict = "builds" if outcome.cured else outcome.why or "fails"
        edit, seconds = f"{step.rule.name} at {len(step.keys)}", self.run.clock.seconds - started
        self.run.display.tried(Judged(TITLE, edit, case.nodes, verdict, outcome.cured, seconds))
        return outcome

    def outcome_of(self, case: Case) -> Outcome:
        """A failure that comes and goes is cured only if it stays away."""
        for attempt in range(self.policy.repeats):
            seen = self.run.runner.observe(self._trial(case, attempt))
            if seen is None:
                return Outcome(False, why="the model was less valid, and was not built")
            verdict, failure = self.judged(seen, case)
            if verdict is Verdict.UNRESOLVED and not (seen.timed_out and self.run.settings.timeout):
                return Outcome(False, why=failure.message if failure else "no verdict")
            if failure:
                self._seen[failure] = seen
                return Outcome(False, failure)
        return Outcome(True)

    def judged(self, seen: Observation, case: Case) -> tuple[Verdict, Signature | None]:
        """The first failure counts, even if the one that the user chose follows it."""
        target = self.failing.target
        first = target.builds.judge(seen)
        return target.judge(seen, case.names) if first.verdict is Verdict.BUILDS else first

    def _trial(self, case: Case, attempt: int = 0) -> Trial:
        trial = self.policy.whole_trial(case, self.run.runner, attempt)
        return replace(trial, limit=self.limit(case), admitted=lambda: self._validator.as_valid(case, self.whole))

    def locate(self, variant: Variant, failure: Signature) -> frozenset[str]:
        runner, model, seen = self.run.runner, variant.analysis.model, self._seen.get(failure)
        runner.abandon()
        case = replace(self.whole, model=model, provenance=Provenance.of_users(model))
        target = seen and SameFailure.select(Wanted(), seen, case.names, runner.traits.opaque)
        if not seen or not target:
            return frozenset()
        plain = BuildPolicy(self.policy.keep_io, self.policy.repeats, deadline=self.policy.deadline)
        policy = with_shortcuts(plain, case, target, seen, runner)
        repro = minimize(case, target, LOCATING, runner, policy, Shown(self.run, "locating the next failure")).case
        return frozenset(origin.output for origin in origins_of(repro))

    def equivalence(self, variant: Variant) -> Equivalence:
        run, case = self.run, self.case(variant)
        run.runner.abandon()
        run.show("comparing it with your model", case)
        values = hashlib.sha256(b"".join(map(as_npz, run.feeds))).hexdigest()[:16]
        key = f"equivalence:{case.digest}:{values}"
        if key not in run.runner.journal.records:
            found = compare_with(self.whole, variant, run.runner.store, run.feeds)
            if found.verdict == "unchecked":  # which another machine, or more memory, may change
                return found
            run.runner.journal.add(key, asdict(found))
        record = run.runner.journal.records[key]
        return Equivalence(**{**record, "points": tuple(record["points"]), "runtimes": tuple(record["runtimes"])})
