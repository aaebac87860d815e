"""Build the user's own model, with --compare run it too, and select the failure to reduce."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, count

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
from reducer.stages.compare.all_right import is_right
from reducer.stages.compare.inputs import of_the_command, tolerance_for, why_not_comparable
from reducer.stages.compare.provoking import TRIES, TRY_SECONDS, Provoking, sets_of_values
from reducer.stages.control import check_control, check_machine, start_control, why_no_engine_runs
from reducer.stages.failing import Failing, fails_before_running, select_target
from reducer.stages.hints import hints_from_log
from reducer.stages.not_reproduced import why_not_reproduced
from reducer.stages.policy import BuildPolicy
from reducer.stages.reuse import should_show_again, shown_again
from reducer.stages.shortcuts import with_shortcuts
from reducer.stages.watcher import Watcher

# An error that the Python API returns seldom comes and goes, and the confirmation and the report build it thrice more.
RECHECKS = {"parse": 0, "build": 1}
RESERVED_BUILDS = 12  # of a budget, for replacing names and weights


def reproduce(
    model: UserModel, wanted: Wanted, settings: Settings, clock: Clock, runner: Runner, watcher: Watcher
) -> Failing:
    reproduction = _Reproduction(model, wanted, settings, clock, runner, watcher)
    try:
        return reproduction.by_running() if settings.compare else reproduction.by_building()
    except OutOfTime:
        raise NotReproduced(
            "the budget ran out before the original's build ended; raise it, or give --timeout to reduce a hang"
        ) from None


def check_comparable(model: UserModel, runner: Runner, watcher: Watcher) -> None:
    runner.check_comparable()
    if why := why_not_comparable(model.case) or runner.why_not_fed(model.case):
        raise UsageError(f"{model.source.name} cannot be compared: {why}")
    if runner.traits.runs_engines and (why := why_no_engine_runs(model.case, runner, watcher)):
        raise MachineError(f"--compare runs engines, and {why}")


@dataclass(frozen=True)
class _Reproduction:
    model: UserModel
    wanted: Wanted
    settings: Settings
    clock: Clock
    runner: Runner
    watcher: Watcher

    def by_building(self) -> Failing:
        case, unwanted = self.model.case, []
        start_control(case, self.runner)
        for tries, seen in enumerate(self._builds(case), 1):
            if target := self._target(case, seen):
                return self._failing(case, target, seen, tries)
            unwanted.append(seen)
        if seen.status != 0:
            check_machine(case, self.runner)
        raise NotReproduced(why_not_reproduced(self.model, unwanted, self.wanted, self.runner.traits))

    def by_running(self) -> Failing:
        model, settings, runner = self.model, self.settings, self.runner
        feeds = model.feeds or of_the_command(model.case, runner)
        sets = sets_of_values(
            model.case, feeds, tolerance_for(model.case, runner, settings.rtol, settings.atol), runner
        )
        first, runs = next(sets), []
        start_control(first[1], runner)
        usual = Trial(model.case, settings.timeout, deadline=self.clock.deadline)
        for run in Provoking(usual, settings.repeat, runner, self.watcher).runs(chain([first], sets), len(feeds) != 1):
            runs.append(run)
            if run.forced and run.seen.comparison is None:  # the user's flags do not ask for that build
                continue
            target = self._target(run.case, run.seen)
            if fails_before_running(run.seen):
                self.watcher.note("the model does not build, so that failure is reduced, and nothing is compared")
                return self.by_building()
            if target:
                if run.forced:
                    self.watcher.note(f"it was right as the builder chose its tactics, but is wrong {run.forced}")
                # The tactics are held from here on, so the failure no longer comes and goes with them.
                tries = 1 if runner.traits.has_timing_cache and not settings.repeat else run.attempt + 1
                return replace(self._failing(run.case, target, run.seen, tries), feeds=feeds, forced=run.forced)
        if unwanted := [run.seen for run in runs if not run.seen.is_right and (run.seen.comparison or not run.forced)]:
            if unwanted[-1].status != 0:
                check_machine(model.case, runner)
            raise NotReproduced(why_not_reproduced(model, unwanted, self.wanted, runner.traits))
        raise NotReproduced(is_right(model, runs, runner.traits))

    def _target(self, case: Case, seen: Observation) -> Target | None:
        traits = self.runner.traits
        if fault := machine_fault(seen, traits.opaque):
            raise MachineError(f"{traits.name} is stopped by the machine, not by the model: {fault}")
        return select_target(self.wanted, case, seen, traits.opaque)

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
        if seen.comparison:  # the original is built wholly, so it tells little of what the small models will cost
            reserve = min(reserve, budget / 5)
        returned_an_error = (seen.status or 0) > 0
        return BuildPolicy(
            keep_io=self.settings.keep_io,
            repeats=self.settings.repeat or 1,
            intermittent=tries > 1,
            rechecks=RECHECKS.get(seen.stage, BuildPolicy.rechecks) if returned_an_error else BuildPolicy.rechecks,
            deadline=self.clock.deadline,
            reserve=budget / 2 if self.settings.fix else reserve,  # the search for a fix gets the other half
        )
