"""Save a cure with weights of its own, build those very bytes in a fresh process, and run them where that can be."""

import os
from dataclasses import replace
from pathlib import Path, PurePosixPath

from oracles.binding import for_candidate
from oracles.flags import Flag
from oracles.observation import Observation
from oracles.request import Request, Weights, builder_profiles
from oracles.shapes import profile_flags
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.weights import Extent, Store, extent, is_external, point_to
from reducer.output.folder import Folder
from reducer.report.fix import Change, Fix
from reducer.rewrites.contract import Guarantee
from reducer.runner.runner import WHOLE_FILE
from reducer.stages.fix import account
from reducer.stages.fix.building import Building
from reducer.stages.fix.cure import Cure
from reducer.stages.fix.engine_runs import engine_ran_in, how_it_compares, run_engines, with_runs
from reducer.stages.reuse import Disagreement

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
    opset = walk.opset(case.model)
    fix = Fix(
        "fixed" if cure.is_checked else "unchecked",
        name,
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
        return fix
    original = cure.variant.root.analysis
    fix = with_runs(fix, run_engines(original, saved, building.feeds, building.runner, building.watcher))
    return fix if fix.found else _set_apart(fix, folder)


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
        seen = runner.build(replace(request, build_only=building.policy.build_only, measure=True), fresh=True)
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


def _set_apart(fix: Fix, folder: Folder) -> Fix:
    for old, new in ((FIXED, UNCHECKED), (_data_of(FIXED), _data_of(UNCHECKED))):
        if old in folder.files:
            os.replace(folder.path / old, folder.claim(new))
            folder.remove([old])
    return replace(fix, model=UNCHECKED)
