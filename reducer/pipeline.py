"""The flow of a run."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from oracles.errors import EngineIsWrong, MachineError, NotReproduced, faults_of_the_disk
from reducer.clock import Clock
from reducer.graph.load import read_model
from reducer.passes import passes_for
from reducer.report.check import CheckReport
from reducer.report.data import Report
from reducer.report.display import Display
from reducer.report.fix import Equivalence, Fix
from reducer.report.privacy import Scrubber
from reducer.result import Result, result_of
from reducer.settings import Settings
from reducer.stages.compare.account import with_comparison
from reducer.stages.compare.loaded_engine import check_engine, only_the_engine_is_wrong
from reducer.stages.compose import compose, why_no_zip
from reducer.stages.confirm import confirm, with_own_tactics
from reducer.stages.explain import explain
from reducer.stages.explain.releases import on_other_releases
from reducer.stages.failing import Failing
from reducer.stages.inventory import take_inventory
from reducer.stages.load import Loaded, load
from reducer.stages.misread_cause import with_misread_cause
from reducer.stages.recorder import Recorder, stamped
from reducer.stages.rehearse import retry_with_script_check, start_rehearsal
from reducer.stages.reproduce import check_comparable, reproduce
from reducer.stages.reuse import Disagreement, check_result, in_words
from reducer.stages.shrink import shrink
from reducer.stages.watcher import Watcher

T = TypeVar("T")


def run_pipeline(model: Any, settings: Settings, display: Display, started: float) -> Result:
    clock = Clock(started, settings.budget)
    with faults_of_the_disk(), load(model, settings, display) as loaded:
        run = _Run(loaded, settings, clock, Watcher(display, lambda: (loaded.runner.builds, clock.seconds)))
        run.begin(loaded.engine)
        loaded.output.begin(loaded.runner.journal, display)
        report, others = run.surely(lambda: run.reduce(run.reproduce())), list[Report]()
        if settings.fix and not report.interrupted:
            report = run.surely(lambda: run.fix(run.reproduce(), report))
        if settings.all_failures and not report.interrupted:
            report, others = run.surely(lambda: run.reduce_further_failures(run.reproduce(), report))
        return result_of(loaded.output, report, others)


def run_check(original: Any, other: Any, settings: Settings, display: Display, started: float) -> CheckReport:
    from reducer.stages.check import check, interface_change, with_other_in_command  # the rules are slow to import

    clock, (source, proto), (other_source, other_proto) = Clock(started, None), read_model(original), read_model(other)
    if change := interface_change(proto, other_proto):
        return CheckReport(other_source.name, found=Fix(check=Equivalence("differs", change)))
    del other_proto  # which `load` reads again
    with faults_of_the_disk(), load(other, with_other_in_command(settings, original), display) as loaded:
        watcher = Watcher(display, lambda: (loaded.runner.builds, clock.seconds))
        return check(loaded.beside(source, proto), loaded.model, loaded.runner, watcher)


class _Run:
    def __init__(self, loaded: Loaded, settings: Settings, clock: Clock, watcher: Watcher) -> None:
        self.model, self.runner, self.output = loaded.model, loaded.runner, loaded.output
        self.private_paths, self.settings, self.clock, self.watcher = loaded.private_paths, settings, clock, watcher
        self.wanted = loaded.wanted
        self._failing: Failing | None = None

    def begin(self, engine: Path | None) -> None:
        """Returns once there is something to reduce. `engine` is the user's own, which is compared first."""
        if self.settings.compare:
            check_comparable(self.model, self.runner, self.watcher)
        how_wrong = ""
        if engine:
            self.model, how_wrong = check_engine(self.model, engine, self.settings, self.runner, self.watcher)
            self.watcher.display.say("Your engine: ", how_wrong, "bold red")
        try:
            self.surely(self.reproduce)
        except NotReproduced as error:
            raise EngineIsWrong(only_the_engine_is_wrong(how_wrong, error)) if how_wrong else error from None

    def reproduce(self) -> Failing:
        if self._failing is None:
            self._failing = reproduce(self.model, self.wanted, self.settings, self.clock, self.runner, self.watcher)
        return self._failing

    def surely(self, stage: Callable[[], T]) -> T:
        """Once more with fresh processes, if a builder that was reused proves misleading."""
        try:
            return stage()
        except Disagreement as disagreement:
            self.watcher.note(in_words(disagreement, self.runner))
            self.runner.use_fresh_processes()
            self._failing = None
            return stage()

    def reduce(self, failing: Failing, subfolder: str = "") -> Report:
        runner, settings, original, failure = self.runner, self.settings, self.model.case, failing.target.signature
        self.watcher.display.say("Failure: ", failure.message, "bold red")
        first = Report(runner.traits.name, original.nodes, failing.case, failure, runner.traits.reads_profile)
        recorder = Recorder(first, self.output, runner, self.clock, subfolder)
        watcher = replace(self.watcher, improved=recorder.improved)
        try:
            passes = passes_for(settings.keep_names, settings.keep_weights, runner.traits.is_onnxruntime)
            minimized, diagnosis = shrink(failing, passes, runner, watcher)
            minimized = with_misread_cause(minimized, passes, runner, watcher)
            watcher.working("confirming", minimized.case)
            confirmed = with_own_tactics(confirm(minimized, runner), minimized, runner)
            watcher.working("writing the report", confirmed.case)
            scrub = Scrubber(self.private_paths, original.names, confirmed.case.names)
            with ThreadPoolExecutor(1) as beside:
                rehearsal = (
                    None if why_no_zip(confirmed) else start_rehearsal(confirmed, minimized, runner, scrub, beside)
                )
                explanation = explain(confirmed, minimized, runner, scrub)
                whole = None if subfolder else original
                releases = on_other_releases(confirmed, whole, self.clock.deadline, runner, scrub, watcher)
                explanation = replace(explanation, releases=tuple(releases))
            repro = rehearsal.result() if rehearsal else None
            if not confirmed.fresh and not (repro and repro.shown and not repro.missed):
                check_result(confirmed.case, confirmed.request, minimized.target, minimized.policy, runner)
            if not minimized.out_of_time and (again := retry_with_script_check(failing, repro, runner)):
                return self.reduce(again, subfolder)
            report = compose(
                recorder.report, minimized, confirmed, explanation, repro, settings, self.clock, runner.traits
            )
            if diagnosis:
                report = with_comparison(report, failing, minimized, diagnosis, runner)
            return self.output.publish(stamped(report, runner, self.clock), subfolder)
        except KeyboardInterrupt:
            return recorder.stopped("interrupted", interrupted=True)
        except (MachineError, NotReproduced) as error:
            raise recorder.stopped_by(error) from None

    def fix(self, failing: Failing, reduced: Report) -> Report:
        from reducer.stages.fix.stage import Fixer  # the rules are slow to import

        fixer = Fixer(failing, reduced, self.model, self.settings.allow, self.output.folder, self.runner, self.watcher)
        try:
            fix = fixer.run(self.clock)
        except MachineError as error:
            raise MachineError(
                f"{error}\nThe repro is saved in {self.output.path}, and the same command resumes."
            ) from None
        report = replace(reduced, fix=fix, interrupted=fix.interrupted)
        return self.output.publish(stamped(report, self.runner, self.clock))

    def reduce_further_failures(self, first: Failing, report: Report) -> tuple[Report, list[Report]]:
        inventory, further = take_inventory(first, report.case, self.runner, self.watcher)
        others, interrupted = [], inventory.interrupted
        for number, failing in enumerate(further, 2):
            if not interrupted:
                others.append(self.reduce(failing, f"failure-{number}"))
                interrupted = others[-1].interrupted
        return self.output.amend(replace(report, inventory=inventory, interrupted=interrupted)), others
