"""`--fix` where results are compared: the cure of a wrong result, and the last check of any other fix."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from oracles.backends.comparing.reference import NoReference
from oracles.backends.comparing.session import SessionSubject
from oracles.errors import UsageError
from oracles.flags import parse_flag
from oracles.request import Weights
from oracles.shapes import read_profiles
from reducer.graph.case import Case
from reducer.graph.feeds import check_within
from reducer.graph.samples import sample_of
from reducer.graph.start import fit_profile
from reducer.report.data import Report
from reducer.report.fix import Blocker, Fix, WayOut
from reducer.runner.trial import OutOfTime
from reducer.stages.compare.inputs import comparing_of, recording_of, why_not_comparable, with_inputs
from reducer.stages.compare.precision import fewest_in_fp32, flag_words
from reducer.stages.compare.reproduce import Wrong, why_no_engine_runs
from reducer.stages.compare.unfuse import with_barrier
from reducer.stages.compare.whole import Remedy, Whole, how_it_compares
from reducer.stages.fix.saving import DATA, FIXED, UNCHECKED, save_if_it_builds
from reducer.stages.fix.stage import find_fix
from reducer.stages.load import Loaded
from reducer.stages.reproduce import Failing


def fix_and_run(run: Loaded, failing: Failing | Wrong, reduced: Report) -> Fix:
    if isinstance(failing, Wrong):
        return _cure(run, failing, reduced)
    fix = find_fix(run, failing, reduced)
    try:
        return _after_running(run, failing.case, fix) if fix.found and not fix.interrupted else fix
    except KeyboardInterrupt:
        return replace(fix, stopped="interrupted", interrupted=True)


def _cure(run: Loaded, wrong: Wrong, reduced: Report) -> Fix:
    assert reduced.compared
    whole, builds_before = Whole(run, wrong, reduced.case), run.runner.builds
    switch = (WayOut("flag", reduced.compared.cure),) if reduced.compared.cure else ()
    fix = Fix(of_wrong_result=True, other_ways=switch)
    # A lone node is fused with nothing, and with FP32 as the only cure a barrier is the less likely.
    remedies = (fewest_in_fp32, with_barrier)
    if reduced.case.nodes > 1 and not reduced.compared.by_precision:
        remedies = (with_barrier, fewest_in_fp32)
    try:
        remedy = next(filter(None, (find(whole) for find in remedies)), None)
        fix = _delivered(whole, remedy, fix) if remedy else fix
    except OutOfTime:
        fix = replace(fix, stopped=f"the budget of {run.clock.budget:g} s ran out")
    except KeyboardInterrupt:
        fix = replace(fix, stopped="interrupted", interrupted=True)
    if not fix.found:
        at_fault = whole.change("", "", "", whole.suspects, whole.case, "")
        fix = replace(fix, blocker=Blocker(wrong.target.signature, at_fault.nodes, at_fault.operators))
    return replace(fix, tried=tuple(whole.tried), builds=run.runner.builds - builds_before)


def _delivered(whole: Whole, remedy: Remedy, fix: Fix) -> Fix:
    run, case = whole.run, remedy.case
    run.show("confirming the fix", case)
    limit = run.runner.limits.usual(case.nodes)
    seen = save_if_it_builds(run, case, FIXED, limit, False, lambda seen: whole.passes(seen, case))
    if not whole.passes(seen, case):
        return replace(fix, stopped="a model was right once, but not in a fresh process")
    return replace(
        fix,
        status="fixed",
        model=FIXED,
        changes=(remedy.change,),
        flags=tuple(flag_words(case)) if case.flags != whole.case.flags else (),
        engine_ran=True,
        comparison=how_it_compares(seen, case),
        other_ways=(*filter(None, [remedy.also]), *fix.other_ways),
    )


def _after_running(run: Loaded, original: Case, fix: Fix) -> Fix:
    """Where nothing can run, the fix stays as it was found."""
    subject = comparing_of(run).subject
    if subject.judges_too or why_not_comparable(original):  # the user's own comparison has passed already
        return fix
    if not isinstance(subject, SessionSubject) and (not subject.runs_engines or why_no_engine_runs(run)):
        return fix
    if fix.profile:
        typed = read_profiles(map(parse_flag, fix.profile))
        original = replace(original, profiles=tuple(fit_profile(original.model, one, lambda _: None) for one in typed))
    with suppress(UsageError, NoReference):
        case = next(with_inputs(run, original))
        check_within([dict(sample_of(case).values)], [profile.shapes for profile in case.profiles])
        case = replace(case, sample=replace(sample_of(case), expected=recording_of(run).outputs(case)))
        run.show("running the fixed model", case)
        path = run.output.path / fix.model
        weights = Weights(str(path.parent), (DATA,) if path.with_name(DATA).exists() else ())
        request = replace(case.request(run.runner.store, 0), model=path.read_bytes(), weights=weights)
        seen = run.runner.build(replace(request, timeout=run.settings.timeout), fresh=True)
        if seen.is_right:
            return replace(fix, engine_ran=True, comparison=how_it_compares(seen, case))
        _set_aside(run, weights)
        said = how_it_compares(seen, case) if seen.comparison else f"it fails when it is run: {seen.exception[:200]}"
        return replace(fix, status="unchecked", model=UNCHECKED, engine_ran=True, comparison=said)
    return fix


def _set_aside(run: Loaded, weights: Weights) -> None:
    """A model that runs wrongly is not called a fix."""
    folder = run.output.folder
    for name in ("model.onnx", *weights.files):
        old, new = (str(PurePosixPath(place).with_name(name)) for place in (FIXED, UNCHECKED))
        os.replace(folder.path / old, folder.claim(new))
        folder.remove([old])
