"""The flow of a run."""

from dataclasses import replace
from typing import Any

from oracles.errors import MachineError, NotReproduced, faults_of_the_disk
from reducer.clock import Clock
from reducer.report.data import Report
from reducer.report.display import Display
from reducer.report.privacy import Scrubber
from reducer.result import Result, result_of
from reducer.settings import Settings
from reducer.stages.compare.reproduce import Wrong, reproduce_wrong_result
from reducer.stages.compose import compose, why_no_zip
from reducer.stages.confirm import confirm
from reducer.stages.explain import explain
from reducer.stages.inventory import take_inventory
from reducer.stages.load import Loaded, load
from reducer.stages.recorder import Recorder, stamped
from reducer.stages.rehearse import rehearse
from reducer.stages.reproduce import Failing, reproduce
from reducer.stages.retry import retry_with_script_check
from reducer.stages.shrink import shrink


def run_pipeline(model: Any, settings: Settings, display: Display, started: float) -> Result:
    with faults_of_the_disk(), load(model, settings, display, Clock(started, settings.budget)) as run:
        failing = reproduce_wrong_result(run) if settings.compare else reproduce(run)
        run.output.begin(run.runner.journal, display)
        report, others = reduce_failure(run, failing), list[Report]()
        if settings.fix and not report.interrupted:
            report = with_fix(run, failing, report)
        if settings.all_failures and isinstance(failing, Failing) and not report.interrupted:
            report, others = with_further_failures(run, failing, report)
        return result_of(run.output, report, others)


def reduce_failure(run: Loaded, failing: Failing | Wrong, subfolder: str = "") -> Report:
    recorder = Recorder(run, failing.case, failing.target.signature, subfolder)
    try:
        minimized = shrink(run, failing, recorder)
        run.show("confirming", minimized.case)
        confirmed = confirm(minimized, run.runner)
        run.show("writing the report", confirmed.case)
        scrub = Scrubber(run.private_paths, run.original.names, confirmed.case.names)
        repro = None if why_no_zip(confirmed) else rehearse(confirmed, minimized, run.runner, scrub)
        if again := retry_with_script_check(failing, repro, run.runner):
            return reduce_failure(run, again, subfolder)
        explanation = explain(confirmed, minimized, run.runner, scrub)
        return run.output.publish(compose(run, recorder.report, minimized, confirmed, explanation, repro), subfolder)
    except KeyboardInterrupt:
        return recorder.stopped("interrupted", interrupted=True)
    except (MachineError, NotReproduced) as error:
        raise recorder.stopped_by(error) from None


def with_fix(run: Loaded, failing: Failing | Wrong, report: Report) -> Report:
    from reducer.stages.compare.fix import fix_and_run  # the rules are slow to import

    fix = fix_and_run(run, failing, report)
    return run.output.publish(stamped(replace(report, fix=fix, interrupted=fix.interrupted), run))


def with_further_failures(run: Loaded, first: Failing, report: Report) -> tuple[Report, list[Report]]:
    inventory, further = take_inventory(run, first, report.case)
    others, interrupted = [], inventory.interrupted
    for number, failing in enumerate(further, 2):
        if not interrupted:
            others.append(reduce_failure(run, failing, f"failure-{number}"))
            interrupted = others[-1].interrupted
    return run.output.amend(replace(report, inventory=inventory, interrupted=interrupted)), others
