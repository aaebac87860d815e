"""Save the parts that a search found, and confirm them, as engines where those run."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from oracles.observation import Observation
from oracles.sample import Sample
from reducer.output.folder import Folder
from reducer.report.fix import Equivalence, Split
from reducer.runner.trial import OutOfTime
from reducer.stages.fix.engine_runs import EngineRuns
from reducer.stages.fix.split import files
from reducer.stages.fix.split.account import split_of
from reducer.stages.fix.split.building import PartBuilder
from reducer.stages.fix.split.engines import run_in_a_row
from reducer.stages.fix.split.files import Saved
from reducer.stages.fix.split.no_split import NoSplit
from reducer.stages.fix.split.search import SplitSearch
from reducer.stages.reuse import Disagreement

MOST_SAMPLES = 3  # on which engines that build turn out to be wrong


class Delivered(NamedTuple):
    split: Split
    option_prefix: str  # as in a Deployment
    wrong_on: Sample | None


def deliver_split(search: SplitSearch, check: Equivalence, folder: Folder) -> Delivered:
    """Raises NoSplit. Engines that run wrongly are a failure like any other, so the search goes on from there."""
    found = _deliver(search, check, folder)
    for _ in range(MOST_SAMPLES):
        if found.wrong_on is None:
            break
        delivered, search.sample = search.now, found.wrong_on
        try:
            check = search.find()
        except (NoSplit, OutOfTime):  # what was delivered says that it is wrong
            search.now = delivered
            break
        if search.now is delivered:  # each part is right by itself
            break
        found = _deliver(search, check, folder)
    return found


def _deliver(search: SplitSearch, check: Equivalence, folder: Folder) -> Delivered:
    found, builder = search.now, search.builder
    building, variant, earlier = builder.building, found.variant, len(builder.runner.faults_overcome)
    try:
        saved = files.save_parts(found.parts, builder, folder)
        engines = [one for one in saved if one.part.in_tensorrt]
        runs = EngineRuns(not_compared=check.why)
        if check.verdict == "same":
            runs = run_in_a_row(variant.root.analysis, saved, building)
        if not runs.said or building.runner.traits.searches_by_api:
            _confirm(engines, builder)
        deployment = building.runner.deployment({one.name: one.request for one in engines})
        files.save_the_rest(variant.case, saved, deployment, folder)
    except BaseException:
        files.discard(folder)
        raise
    logs = {one.name: builder.log(one.part) for one in engines}
    checks = check, building.equivalence(variant) if variant.steps else None
    summary = split_of(found, saved, logs, deployment, checks, runs)
    summary = replace(summary, retried=tuple(builder.runner.faults_overcome[earlier:]))
    if summary.is_checked:
        files.approve(folder)
    return Delivered(summary, deployment.option_prefix, runs.wrong_on)


def _confirm(engines: Sequence[Saved], builder: PartBuilder) -> None:
    """Build the very bytes that were saved: in one process as run.py does, unless the builder is a command."""
    runner = builder.runner

    def build(one: Saved) -> Observation:
        request = replace(one.request, build_only=builder.policy.build_only, sample=builder.sample(one.part))
        return runner.build(request, fresh=runner.traits.searches_by_api)

    builder.watcher.working("confirming the parts", engines[0].part.case)
    threads = ThreadPoolExecutor(runner.traits.jobs)
    try:
        for one, seen in zip(engines, threads.map(build, engines)):
            if failure := builder.failure_in(seen, one.part.case):
                if runner.has_reused:
                    raise Disagreement("the split")
                raise NoSplit(f"a part built once, but not when it was saved: {failure}")
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
