"""Keep the output folder up to date while one failure is reduced."""

from dataclasses import replace

from oracles.errors import ReduceError
from oracles.logs.signature import Signature
from reducer.clock import Clock
from reducer.graph.case import Case
from reducer.output.writer import Output
from reducer.report.data import Moment, Report
from reducer.runner.runner import Runner


class Recorder:
    """However the run ends, the best case and an honest report of it are on disk."""

    def __init__(self, first: Report, output: Output, runner: Runner, clock: Clock, subfolder: str) -> None:
        self.report, self.output, self.runner, self.clock, self.subfolder = first, output, runner, clock, subfolder
        self.improved(first.case, first.signature)

    def improved(self, best: Case, failure: Signature) -> None:
        moment = Moment(round(self.clock.seconds, 3), self.runner.builds, best.nodes)
        progress = (*self.report.progress, moment)
        self.report = self._saved(replace(self.report, case=best, signature=failure, progress=progress))

    def stopped(self, reason: str, interrupted: bool = False) -> Report:
        return self._saved(replace(self.report, reason=reason, interrupted=interrupted))

    def stopped_by(self, error: ReduceError) -> ReduceError:
        """The same error, which also says where the best model is."""
        best = self.output.path / self.subfolder / self.stopped(str(error)).model_file
        return type(error)(f"{error}\nThe best model so far, unconfirmed and not safe to share, is {best}")

    def _saved(self, report: Report) -> Report:
        return self.output.checkpoint(stamped(report, self.runner, self.clock), self.subfolder)


def stamped(report: Report, runner: Runner, clock: Clock) -> Report:
    """With the builds and the time so far."""
    return replace(report, builds=runner.builds, seconds=clock.seconds, building_seconds=runner.building_seconds)
