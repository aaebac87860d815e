"""The flow of a run."""

from dataclasses import replace
from typing import Any

from oracles.errors import MachineError, NotReproduced, faults_of_the_disk
from reducer.clock import Clock
from reducer.passes import passes_for
from reducer.report.data import Report
from reducer.report.display import Display
from reducer.report.privacy import Scrubber
from reducer.result import Result, result_of
from reducer.settings import Settings
from reducer.stages.compare.account import with_comparison
from reducer.stages.compare.reproduce import Wrong, reproduce_wrong_result
from reducer.stages.compare.search import Diagnosed, minimize_wrong_result
from reducer.stages.compose import compose, why_no_zip
from reducer.stages.confirm import confirm
from reducer.stages.explain import explain
from reducer.stages.explain.one_cause import with_one_cause
from reducer.stages.inventory import take_inventory
from reducer.stages.load import Loaded, load
from reducer.stages.minimize import Minimized, minimize
from reducer.stages.recorder import Recorder, stamped
from reducer.stages.rehearse import rehearse
from reducer.stages.reproduce import Failing, reproduce
from reducer.stages.retry import warier


def run_pipeline(model: Any, settings: Settings, display: Display, started: float) -> Result:
    with faults_of_the_disk(), load(model, settings, display, Clock(started, settings.budget)) as run:
        failing = reproduce_wrong_result(run) if settings.compare else reproduce(run)
        run.output.begin(run.runner.journal, display)
        report, others = reduce_failure(run, failing), list[Report]()
        if settings.fix and not report.interrupted:
            from reducer.stages.compare.fix import fix_and_run  # the rules are slow to import

            fix = fix_and_run(run, failing, report)
            report = run.output.publish(stamped(replace(report, fix=fix, interrupted=fix.interrupted), run))
        if settings.all_failures and isinstance(failing, Failing) and not report.interrupted:
            inventory, further = take_inventory(run, failing, report.case)
            interrupted = inventory.interrupted
            for number, another in enumerate(further, 2):
                if not interrupted:
                    others.append(reduce_failure(run, another, f"failure-{number}"))
                    interrupted = others[-1].interrupted
            report = run.output.amend(replace(report, inventory=inventory, interrupted=interrupted))
        return result_of(run.output, report, others)


def reduce_failure(run: Loaded, failing: Failing | Wrong, subfolder: str = "") -> Report:
    settings, runner = run.settings, run.runner
    run.display.failure(failing.target.signature.message)
    recorder = Recorder(run, failing.case, failing.target.signature, subfolder)
    try:
        if isinstance(failing, Wrong):
            minimized: Minimized = minimize_wrong_result(run, failing, recorder)
        else:
            passes = passes_for(settings.keep_names, settings.keep_weights)
            minimized = minimize(failing.case, failing.target, passes, runner, failing.terms, recorder)
            minimized = with_one_cause(minimized, passes, runner, recorder)
        run.show("confirming", minimized.case)
        confirmed = confirm(minimized, runner)
        run.show("writing the report", confirmed.case)
        scrub = Scrubber(run.private_paths, run.original.names, confirmed.case.names)
        repro = None if why_no_zip(confirmed) else rehearse(confirmed, minimized, runner, scrub)
        if again := warier(failing, repro, runner):
            return reduce_failure(run, again, subfolder)
        explanation = explain(confirmed, minimized, runner, scrub)
        report = compose(recorder.report, minimized, confirmed, explanation, repro, settings)
        if isinstance(minimized, Diagnosed):
            report = with_comparison(report, minimized, run)
        return run.output.publish(stamped(report, run), subfolder)
    except KeyboardInterrupt:
        return recorder.stopped("interrupted", interrupted=True)
    except (MachineError, NotReproduced) as error:
        best = run.output.path / subfolder / recorder.stopped(str(error)).model_file
        raise type(error)(f"{error}\nThe best model so far, unconfirmed and not safe to share, is {best}") from None
