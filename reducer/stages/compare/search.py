"""Minimize a case that goes wrong, and make sure that the result has the original's cause."""

from contextlib import suppress
from dataclasses import dataclass, replace

from oracles.backends.comparing.subject import Switch
from oracles.sample import LARGEST_HALF
from oracles.targets.wrong_result import WrongResult
from reducer.graph.samples import sample_of
from reducer.graph.tidy import tidied
from reducer.report.comparison import Compared
from reducer.report.data import Blame, Report
from reducer.runner.trial import OutOfTime
from reducer.stages.compare.cause import Causes
from reducer.stages.compare.inputs import recording_of
from reducer.stages.compare.locate import Located, Locator
from reducer.stages.compare.passes import passes_with_values
from reducer.stages.compare.reproduce import Wrong
from reducer.stages.load import Loaded
from reducer.stages.minimize import Minimized, minimize
from reducer.stages.minimize.watcher import Watcher


@dataclass(frozen=True, kw_only=True)
class Diagnosed(Minimized):
    wrong: Wrong
    located: Located
    cause: Switch | None  # it cures the original and the last case alike


def minimize_wrong_result(run: Loaded, wrong: Wrong, watcher: Watcher) -> Diagnosed:
    """The switch is sought on the result, where runs are cheap. Only if it is not the original's does that cost."""
    case, target, terms, located = wrong.case, wrong.target, wrong.terms, Located()
    early = replace(terms, deadline=terms.deadline and terms.deadline - terms.reserve)
    if isinstance(target, WrongResult) and not terms.keep_io:
        with suppress(OutOfTime):
            located = Locator(run, tidied(case), target, early).locate()
        target = replace(target, overflows=located.overflow)
    passes = passes_with_values(run.settings, recording_of(run), located.region)
    minimized, cause = minimize(case, target, passes, run.runner, terms, watcher), None
    with suppress(OutOfTime):
        run.show("finding the switch that cures it", minimized.case)
        causes = Causes(run, minimized.terms)
        switch = causes.find(minimized.case)
        if not (switch and causes.cures(switch, case)):
            switch = causes.find(case)
            if switch and not causes.cures(switch, minimized.case):
                run.display.note(f"that was another error, so the search starts again: yours is right {switch.words}")
                pinned = replace(case, sample=replace(sample_of(case), cure=switch.flags))
                minimized = minimize(pinned, target, passes, run.runner, terms, watcher)
        cause = switch
    return Diagnosed(**vars(minimized), wrong=wrong, located=located, cause=cause)


def with_comparison(report: Report, found: Diagnosed, run: Loaded) -> Report:
    """What only a comparison can tell, and the rest in its words."""
    sample, is_last = sample_of(report.case), report.case is found.case
    seen = found.wrong.seen
    if report.case is not found.wrong.case:  # as the journal has it
        seen = Causes(run, replace(found.terms, deadline=None)).observe(report.case)
    before = found.wrong.seen.comparison
    compared = Compared(
        sample.tolerance,
        result=seen.comparison.worst if seen.comparison else None,
        original=before.worst if before else None,
        cure=found.cause.words if found.cause and is_last else "",
        by_precision=bool(found.cause and found.cause.is_precision),
        marks=found.located.marks,
        hidden=found.located.hidden,
    )
    needs = tuple(f"is right {line.removeprefix('builds ')}" for line in report.explanation.needs)
    kept = report.kept
    if sample.private:
        names = ", ".join(f"`{name}`" for name in sorted(sample.private))
        kept += (f"the input values of {names}, which come from your inputs: the error was not seen without them",)
    # The nearest model that is right would need inputs of its own.
    explanation = replace(report.explanation, needs=needs, passing=None)
    if found.cause and compared.cure:
        explanation = replace(explanation, blame=_blame(found.cause, compared))
    return replace(report, compared=compared, kept=kept, explanation=explanation)


def _blame(cause: Switch, compared: Compared) -> Blame:
    if not cause.is_precision:
        return Blame("builder", f"the model is right {cause.words}, which should not change what it computes")
    if compared.result and compared.result.overflow:
        return Blame("unsupported", f"the model computes values beyond {LARGEST_HALF:,.0f}, the largest in float16")
    return Blame("unknown", "it is right in FP32, so either the model needs that precision or a kernel is at fault")
