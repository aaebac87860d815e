"""Build the user's own model, with --compare run it too, and select the failure to reduce."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count

from oracles.errors import MachineError, NotReproduced, UsageError
from oracles.observation import Observation
from oracles.request import Request, Weights
from oracles.targets.failures import machine_fault
from oracles.targets.verdict import Target
from oracles.targets.wanted import Wanted
from reducer.clock import Clock
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.start import NO_VALUES, UserModel, with_parsed_types
from reducer.runner.runner import Runner
from reducer.runner.trial import OutOfTime, Trial
from reducer.settings import Settings
from reducer.stages.compare.inputs import why_not_comparable, with_inputs
from reducer.stages.control import check_control, check_machine, start_control, why_no_engine_runs
from reducer.stages.failing import Failing, fails_before_running, select_target
from reducer.stages.hints import hints_from_log
from reducer.stages.not_reproduced import why_not_reproduced
from reducer.stages.policy import BuildPolicy
from reducer.stages.reuse import should_show_again, shown_again
from reducer.stages.shortcuts import with_shortcuts
from reducer.stages.watcher import Watcher

TRIES = 8  # builds, in case the failure is intermittent
TRY_SECONDS = 5  # ... for as long as that is cheap
# An error that the Python API returns seldom comes and goes, and the confirmation and the report build it thrice more.
RECHECKS = {"parse": 0, "build": 1}
RESERVED_BUILDS = 12  # of a budget, for replacing names and weights


def reproduce(
    model: UserModel, wanted: Wanted, settings: Settings, clock: Clock, runner: Runner, watcher: Watcher
) -> Failing:
    cases: Iterable[Case] = [model.case]
    if settings.compare:
        runner.check_comparable()
        if why := why_not_comparable(model.case) or runner.why_not_fed(model.case):
            raise UsageError(f"{model.source.name} cannot be compared: {why}")
        if runner.traits.runs_engines and (why := why_no_engine_runs(model.case, runner, watcher)):
            raise MachineError(f"--compare runs engines, and {why}")
        cases = with_inputs(model.case, model.feeds, runner, settings.rtol, settings.atol)
    try:
        return _Reproduction(model, wanted, settings, clock, runner, watcher).first_failing(cases)
    except OutOfTime:
        raise NotReproduced(
            "the budget ran out before the original's build ended; raise it, or give --timeout to reduce a hang"
        ) from None


@dataclass(frozen=True)
class _Reproduction:
    model: UserModel
    wanted: Wanted
    settings: Settings
    clock: Clock
    runner: Runner
    watcher: Watcher

    def first_failing(self, cases: Iterable[Case]) -> Failing:
        traits, unwanted = self.runner.traits, list[Observation]()
        for case in cases:
            start_control(case, self.runner)
            observations = self._runs(case, fresh=not unwanted) if case.sample else self._builds(case)
            for tries, seen in enumerate(observations, 1):
                if fault := machine_fault(seen, traits.opaque):
                    raise MachineError(f"{traits.name} is stopped by the machine, not by the model: {fault}")
                if case.sample and fails_before_running(seen):
                    self.watcher.note("the model does not build, so that failure is reduced, and nothing is compared")
                    return self.first_failing([self.model.case])
                if target := select_target(self.wanted, case, seen, traits.opaque):
                    return self._failing(case, target, seen, tries)
                unwanted.append(seen)
        if seen.status != 0:
            check_machine(case, self.runner)
        raise NotReproduced(why_not_reproduced(self.model, case.sample, unwanted, self.wanted, traits))

    def _builds(self, case: Case) -> Iterator[Observation]:
        """Of the user's very file."""
        repeat, spent, request = self.settings.repeat, 0.0, self._original_request()
        for attempt in count():
            self.watcher.working("building the original", case)
            key = f"original:{attempt}:{request.timeout}" + ("" if request.original else f":{case.digest}")
            seen = self.runner.recorded(key, request, self.clock.deadline, fresh=True)
            self.runner.limits.learn(case.nodes, seen)
            for name in seen.shape_inputs or ():  # the builder knows of more than the graph shows
                if name not in case.values and not attempt:
                    self.watcher.display.warn(NO_VALUES.format(name))
            yield seen
            spent += seen.cost
            if attempt + 1 >= (repeat or TRIES) or (not repeat and spent > TRY_SECONDS):
                return

    def _runs(self, case: Case, fresh: bool) -> Iterator[Observation]:
        """Further sets of inputs need a fresh process only once one goes wrong."""
        for attempt in range(self.settings.repeat or 1):
            self.watcher.working("running the original", case)
            trial = Trial(case, self.settings.timeout, attempt, deadline=self.clock.deadline, fresh=fresh)
            seen = self.runner.observe(trial)
            assert seen is not None
            if seen.comparison and (why := seen.comparison.no_reference):
                raise UsageError(f"onnxruntime is the reference, and does not run the model on these inputs: {why}")
            yield seen

    def _original_request(self) -> Request:
        source, store = self.model.source, self.runner.store
        request = replace(self.model.case.request(store, 0), model=source.read(), timeout=self.settings.timeout)
        as_typed = not (self.settings.compare and self.model.feeds)  # else a command lacks the shapes of the values
        return replace(request, weights=Weights(str(store.folder), source.files), original=as_typed)

    def _failing(self, case: Case, target: Target, seen: Observation, tries: int) -> Failing:
        runner, policy = self.runner, self._first_policy(seen, tries)
        if should_show_again(seen, runner):
            request = runner.request(case, self.settings.timeout) if case.sample else self._original_request()
            seen = shown_again(case, request, seen, target, policy, runner)
            policy = self._first_policy(seen, tries)
        if seen.stage == "build" and walk.plugin_nodes(case.model):
            described = runner.recorded("describe", replace(self._original_request(), describe=True))
            case = with_parsed_types(case, described.tensors)
        policy = with_shortcuts(policy, case, target, seen, runner)
        if check_control(case, target, policy, runner):
            self.watcher.note("the program needs the model's own inputs and outputs, so they are kept")
            policy = replace(policy, keep_io=True)
        hints = hints_from_log(self._original_request, case, target.signature, seen, policy, runner)
        return Failing(case, target, seen, replace(policy, hints=hints))

    def _first_policy(self, seen: Observation, tries: int) -> BuildPolicy:
        budget = self.clock.budget or 0
        reserve = min(budget / 2, max(budget / 10, RESERVED_BUILDS * seen.cost + 1))
        returned_an_error = (seen.status or 0) > 0
        return BuildPolicy(
            keep_io=self.settings.keep_io,
            repeats=self.settings.repeat or 1,
            intermittent=tries > 1,
            rechecks=RECHECKS.get(seen.stage, BuildPolicy.rechecks) if returned_an_error else BuildPolicy.rechecks,
            deadline=self.clock.deadline,
            reserve=budget / 2 if self.settings.fix else reserve,  # the search for a fix gets the other half
        )
