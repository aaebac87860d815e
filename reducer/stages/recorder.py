"""Keep the display and the output folder up to date while one failure is reduced."""

from dataclasses import replace

from oracles.errors import ReduceError
from oracles.logs.signature import Signature
from reducer.graph.case import Case
from reducer.report.data import Moment, Report
from reducer.report.display import Judged
from reducer.stages.load import Loaded
from reducer.stages.minimize.watcher import Watcher


class Shown(Watcher):
    """Progress on the display only."""

    def __init__(self, run: Loaded, purpose: str = "") -> None:
        self.run, self.purpose = run, purpose

    def working(self, title: str, best: Case) -> None:
        self.run.show(f"{self.purpose}: {title}" if self.purpose else title, best)

    def tried(self, tried: Judged) -> None:
        self.run.display.tried(tried)

    def tripped(self, title: str, error: Exception) -> None:
        self.run.display.tripped(title, error)


class Recorder(Shown):
    """However the run ends, the best case and an honest report of it are on disk."""

    def __init__(self, run: Loaded, case: Case, failure: Signature, subfolder: str) -> None:
        super().__init__(run)
        self.subfolder = subfolder
        traits = run.runner.traits
        self.report = Report(traits.name, run.original.nodes, case, failure, reads_profile=traits.reads_profile)
        run.display.failure(failure.message)
        self.improved(case, failure)

    def improved(self, best: Case, failure: Signature) -> None:
        moment = Moment(round(self.run.clock.seconds, 3), self.run.runner.builds, best.nodes)
        report = replace(self.report, case=best, signature=failure, progress=(*self.report.progress, moment))
        self.report = self.run.output.checkpoint(stamped(report, self.run), self.subfolder)

    def stopped(self, reason: str, interrupted: bool = False) -> Report:
        report = replace(self.report, reason=reason, interrupted=interrupted)
        return self.run.output.checkpoint(stamped(report, self.run), self.subfolder)

    def stopped_by(self, error: ReduceError) -> ReduceError:
        """The same error, which also says where the best model is."""
        best = self.run.output.path / self.subfolder / self.stopped(str(error)).model_file
        return type(error)(f"{error}\nThe best model so far, unconfirmed and not safe to share, is {best}")


def stamped(report: Report, run: Loaded) -> Report:
    """With the builds and the time so far."""
    runner = run.runner
    return replace(report, builds=runner.builds, seconds=run.clock.seconds, building_seconds=runner.building_seconds)
