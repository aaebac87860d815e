"""Save a cure with weights of its own, build those very bytes in a fresh process, and run them where that can be."""

from dataclasses import replace
from functools import partial

from oracles.binding import for_candidate
from oracles.flags import Flag
from oracles.observation import Observation
from oracles.request import Request, Weights, builder_profiles
from oracles.sample import Sample
from oracles.shapes import profile_flags
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.output.folder import Folder
from reducer.report.fix import Change, Fix
from reducer.rewrites.contract import Guarantee
from reducer.runner.runner import Runner
from reducer.stages.fix import account
from reducer.stages.fix.building import Building
from reducer.stages.fix.cure import Cure
from reducer.stages.fix.engine_runs import engine_ran_in, how_it_compares, run_engines, with_runs, without_tf32
from reducer.stages.fix.saving import as_files, data_of
from reducer.stages.reuse import Disagreement

FIXED, UNCHECKED, PARTIAL = "fixed/model.onnx", "unchecked/model.onnx", "partial/model.onnx"
DRAFT = (data_of(UNCHECKED), UNCHECKED)  # where a cure is until it has passed every check


def deliver(cure: Cure, case: Case, building: Building, folder: Folder) -> tuple[Fix, Sample | None]:
    """`case` is what the cure builds, perhaps under a narrower profile. Also returns values on which it is wrong."""
    earlier = len(building.runner.faults_overcome)
    try:
        fix, wrong_on = _confirmed(cure, case, building, folder)
    except BaseException:
        folder.remove(DRAFT)
        raise
    if fix.found:  # only now does an earlier one go
        folder.succeed("fixed", "unchecked", DRAFT)
        folder.remove(list(folder.inherited))
        fix = replace(fix, model=FIXED)
    return replace(fix, retried=tuple(building.runner.faults_overcome[earlier:])), wrong_on


def _confirmed(cure: Cure, case: Case, building: Building, folder: Folder) -> tuple[Fix, Sample | None]:
    whole, traits = building.whole, building.runner.traits
    building.watcher.working("confirming the fix", case)
    folder.remove(DRAFT)
    saved, seen = _save_if_cured(case, UNCHECKED, building, folder)
    if UNCHECKED not in folder.files:
        if building.runner.has_reused:
            raise Disagreement("the fix")
        outcome = building.outcome_in(seen, case)
        return Fix(
            stopped=f"a model was cured once, but not in a fresh process: {outcome.failure or outcome.why}"
        ), None
    opset = walk.opset(case.model)
    fix = Fix(
        "fixed" if cure.is_checked else "unchecked",
        UNCHECKED,
        changes_of(cure, case),
        cure.check,
        profile=shape_flags(case) if case.profiles != whole.profiles else (),
        flags=tuple(map(str, spelled_flags(case))) if case.flags != whole.flags else (),
        opset=opset if opset > walk.opset(whole.model) else None,
        engine_ran=engine_ran_in(seen, traits),
    )
    fix = replace(fix, cost=building.costing.cost(case, seen.output))
    if case.sample:
        fix = replace(fix, engine_ran=True, comparison=how_it_compares(seen, case.sample))
    if not fix.found:
        return fix, None
    original = cure.variant.root.analysis
    run = partial(run_engines, original, feeds=building.feeds, runner=building.runner, watcher=building.watcher)
    runs = run(saved)
    if runs.wrong_on and not case.sample and (strict := without_tf32(saved, building.runner)):
        again = run(strict)
        if again.points and not again.wrong_on:
            fix = replace(fix, flags=tuple(map(str, spelled_flags(replace(case, flags=strict.flags)))))
            runs = replace(again, said=f"{again.said}, with `--noTF32`. Without that flag it is wrong: {runs.said}")
    return with_runs(fix, runs), runs.wrong_on


def changes_of(cure: Cure, case: Case) -> tuple[Change, ...]:
    changes = account.changes(cure.variant)
    if case.profiles == cure.variant.case.profiles:
        return changes
    narrower = Guarantee.NARROWER_PROFILE.value
    return (*changes, Change(narrower, "narrows the profile", narrower, (), (), 0))


def shape_flags(case: Case) -> tuple[str, ...]:
    return tuple(profile_flags(builder_profiles(case.profiles, case.inputs, case.shape_inputs)))


def spelled_flags(case: Case) -> list[Flag]:
    return for_candidate(Request(b"", Weights(), case.inputs, case.outputs, case.profiles, flags=case.flags))


def _save_if_cured(case: Case, name: str, building: Building, folder: Folder) -> tuple[Request, Observation]:
    """Unless it is cured, nothing is left on disk."""
    runner = building.runner
    try:
        (request,) = as_files([case], data_of(name), folder, runner)
        request = replace(request, timeout=building.limit(case))
        # Where tactics are timed, a second build for the engine's runs could take minutes.
        confirming = replace(request, measure=True, keep_engine=True)
        seen = runner.build(replace(confirming, build_only=building.policy.build_only), fresh=True)
        if building.outcome_in(seen, case).cured:
            folder.write(name, request.model)
        return request, seen
    finally:
        if name not in folder.files:
            folder.remove([data_of(name)])


def keep_partial(case: Case, folder: Folder, runner: Runner) -> str:
    """Returns its path in the folder."""
    (request,) = as_files([case], data_of(PARTIAL), folder, runner)
    folder.write(PARTIAL, request.model)
    return PARTIAL
