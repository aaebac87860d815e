"""Save a cure with weights of its own, build those very bytes in a fresh process, and run them where that can be."""

import os
from dataclasses import replace
from pathlib import Path, PurePosixPath

from oracles.binding import for_candidate
from oracles.errors import UsageError
from oracles.flags import Flag
from oracles.observation import Observation
from oracles.request import Request, Weights, builder_profiles
from oracles.sample import Sample
from oracles.shapes import profile_flags
from oracles.targets.wrong_result import describe
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.feeds import check_within
from reducer.graph.reference import NoReference
from reducer.graph.samples import expecting, sample_of
from reducer.graph.weights import Extent, Store, extent, is_external, point_to
from reducer.output.folder import Folder
from reducer.report.fix import Change, Fix
from reducer.rewrites.contract import Guarantee
from reducer.runner.runner import WHOLE_FILE
from reducer.stages.compare.inputs import why_not_comparable, with_inputs
from reducer.stages.control import why_no_engine_runs
from reducer.stages.fix import account
from reducer.stages.fix.building import Building
from reducer.stages.fix.cure import Cure
from reducer.stages.reuse import Disagreement
from reducer.stages.shortcuts import ENGINE_RAN

FIXED, UNCHECKED = "fixed/model.onnx", "unchecked/model.onnx"
DATA = "model.onnx.data"
ALIGNMENT = 64
PAGE_ALIGNMENT = 1 << 16  # for large tensors, which runtimes map into memory


def deliver(cure: Cure, case: Case, building: Building, folder: Folder) -> Fix:
    """`case` is what the cure builds, perhaps under a narrower profile."""
    whole, traits = building.whole, building.runner.traits
    building.watcher.working("confirming the fix", case)
    name = FIXED if cure.is_checked else UNCHECKED
    saved, seen = _save_if_cured(case, name, building, folder)
    if name not in folder.files:
        if building.runner.has_reused:
            raise Disagreement("the fix")
        outcome = building.outcome_in(seen, case)
        return Fix(stopped=f"a model was cured once, but not in a fresh process: {outcome.failure or outcome.why}")
    opset, is_own_code = walk.opset(case.model), traits.opaque or traits.in_process
    fix = Fix(
        "fixed" if cure.is_checked else "unchecked",
        name,
        changes_of(cure, case),
        cure.check,
        profile=shape_flags(case) if case.profiles != whole.profiles else (),
        flags=tuple(map(str, spelled_flags(case))) if case.flags != whole.flags else (),
        opset=opset if opset > walk.opset(whole.model) else None,
        engine_ran=bool(ENGINE_RAN.search(seen.output)) or (None if is_own_code else False),
    )
    if case.sample:
        return replace(fix, engine_ran=True, comparison=_how_it_compares(seen, case.sample))
    return _after_running(fix, saved, building, folder) if fix.found else fix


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
    """Weights are external if the user's were, or if they must be. Unless it is cured, nothing is left on disk."""
    runner, store = building.runner, building.runner.store
    data, weights = store.serialize(case.model, 0 if runner.had_external_data else WHOLE_FILE - case.model.ByteSize())
    try:
        if weights.files:
            path = folder.claim(_data_of(name))
            data, weights = _with_one_file(case, store, path), Weights(str(path.parent), (DATA,))
        request = replace(case.request(store, 0), model=data, weights=weights, timeout=building.limit(case))
        seen = runner.build(replace(request, build_only=building.policy.build_only), fresh=True)
        if building.outcome_in(seen, case).cured:
            folder.write(name, data)
        return request, seen
    finally:
        if name not in folder.files:
            folder.remove([_data_of(name)])


def _data_of(model: str) -> str:
    return str(PurePosixPath(model).with_name(DATA))


def _with_one_file(case: Case, store: Store, path: Path) -> bytes:
    """Only what the model still uses is copied, one tensor at a time."""
    model = walk.copied(case.model)
    moved: dict[Extent, Extent] = {}
    with path.open("wb") as file:
        for tensor in filter(is_external, walk.all_tensors(model)):
            old = extent(tensor)
            if old not in moved:
                file.write(bytes(-file.tell() % (PAGE_ALIGNMENT if old.length > 1 << 20 else ALIGNMENT)))
                moved[old] = Extent(DATA, file.tell(), old.length)
                file.write(store.read(tensor))
            point_to(tensor, moved[old])
    return model.SerializeToString()


def _after_running(fix: Fix, saved: Request, building: Building, folder: Folder) -> Fix:
    """A model that builds, but runs wrongly, is not called a fix."""
    runner, traits, watcher = building.runner, building.runner.traits, building.watcher
    original = replace(building.whole, profiles=saved.profiles)
    if traits.compares_itself:  # and has passed it already
        return fix
    can_run = traits.is_onnxruntime or (traits.runs_engines and not why_no_engine_runs(original, runner, watcher))
    if not can_run:
        return fix
    if why := why_not_comparable(original) or runner.why_not_fed(original):
        return replace(fix, not_compared=why)
    try:
        case = next(with_inputs(original, building.feeds, runner))
        check_within([sample_of(case).values], [profile.shapes for profile in case.profiles])
        sample = sample_of(expecting(case, runner.reference))
    except (UsageError, NoReference) as error:
        return replace(fix, not_compared=str(error))
    watcher.working("running the fixed model", case)
    request = replace(saved, profiles=case.profiles, sample=sample, timeout=runner.limits.timeout)
    seen = runner.build(request)
    if seen.reused and not seen.is_right:
        seen = runner.build(request, fresh=True)
    if seen.is_right:
        return replace(fix, engine_ran=True, comparison=_how_it_compares(seen, sample))
    for old, new in ((FIXED, UNCHECKED), (_data_of(FIXED), _data_of(UNCHECKED))):
        if old in folder.files:
            os.replace(folder.path / old, folder.claim(new))
            folder.remove([old])
    said = _how_it_compares(seen, sample) if seen.comparison else f"it fails when it is run: {seen.exception[:200]}"
    return replace(fix, status="unchecked", model=UNCHECKED, engine_ran=True, comparison=said)


def _how_it_compares(seen: Observation, sample: Sample) -> str:
    if seen.comparison is None or (worst := seen.comparison.worst) is None:
        return "your own comparison passed on the saved file"
    start = "the saved file was run, and compared with your model in unoptimized onnxruntime"
    if worst.kind:
        return f"{start}: {describe(worst)}"
    largest = max(difference.largest for difference in seen.comparison.differences)
    return f"{start}: the largest difference is {largest:.3g}, within {sample.tolerance}"
