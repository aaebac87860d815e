"""The minimizer, the confirmation and the shortcuts, each called alone."""

import threading
import time
from dataclasses import replace

import numpy as np
import onnx
import pytest

from oracles.errors import NotReproduced
from oracles.landmarks import Landmark
from oracles.observation import Observation
from oracles.targets.same_failure import SameFailure
from oracles.targets.verdict import Judgement, Verdict
from oracles.targets.wanted import Wanted
from reducer.graph import walk
from reducer.graph.cut import extract
from reducer.graph.facts import facts_of
from reducer.passes import LOCATING, passes_for
from reducer.stages import minimize as minimizer
from reducer.stages.confirm import confirm
from reducer.stages.hints import names_before_the_error
from reducer.stages.minimize import ahead
from reducer.stages.minimize.skip_cache import SkipCache
from reducer.stages.policy import BuildPolicy
from reducer.stages.shortcuts import with_shortcuts
from reducer.stages.watcher import Watcher
from tests.standins.scripted import Scripted, failed
from tests.support import case_of, chain, holds, operators, parse

CASE = case_of(chain(40, {11: "Tanh", 12: "Sin"}, (2, 4)))
TARGET = SameFailure.select(Wanted(), failed(), CASE.names, opaque=False)
PARSED, OPTIMIZED, TIMED = Landmark


def builder(fails, fails_late=lambda model: False, **traits):
    def answer(model, request):
        if fails(model):
            return failed()
        if request.shortcuts.stop_at:
            return Observation(None, stopped_early=True)
        return failed() if fails_late(model) else Observation(0, seconds=4)

    return Scripted(answer, **traits)


def minimize(case, target, passes, runner, policy=BuildPolicy()):
    return minimizer.minimize(case, target, passes, runner, policy, Watcher())


def early(runner):
    return with_shortcuts(BuildPolicy(), CASE, TARGET, failed(reached=(PARSED,)), runner)


def test_it_finds_the_minimum_and_touches_no_file(runner_of, tmp_path):
    minimized = minimize(CASE, TARGET, passes_for(), runner_of(builder(holds("Tanh", "Sin"))))
    assert (operators(minimized.case.model), minimized.reason, minimized.anonymous) == (["Sin", "Tanh"], "", True)
    assert minimized.history[0] is CASE and not list(tmp_path.iterdir())


def test_locating_keeps_the_users_names(runner_of):
    located = minimize(CASE, TARGET, LOCATING, runner_of(builder(holds("Tanh"))))
    assert [node.name for node in located.case.model.graph.node] == ["step11"] and not located.anonymous


def test_no_stopped_build_settles_that_the_result_is_minimal(runner_of):
    backend = builder(holds("Tanh", "Sin"))
    runner = runner_of(backend)
    minimized = minimize(CASE, TARGET, passes_for(), runner, early(runner))
    whole = [request.model for request in backend.requests if not request.shortcuts]
    left = {tuple(operators(onnx.load_from_string(model))) for model in whole}
    assert minimized.reason == "" and left == {("Sin",), ("Tanh",)}
    assert minimized.cures and {step.case.model.SerializeToString() for step in minimized.cures} <= set(whole)


def test_a_shortcut_that_misleads_is_dropped(runner_of):
    runner = runner_of(builder(holds("Tanh", "Sin"), fails_late=lambda model: operators(model) in (["Tanh"], ["Sin"])))
    minimized = minimize(CASE, TARGET, passes_for(), runner, early(runner))
    assert minimized.case.nodes == 1 and not minimized.policy.shortcuts


@pytest.mark.parametrize(
    ("seen", "stop_at"),
    [
        (failed(stage="parse"), (PARSED, OPTIMIZED, TIMED)),
        (failed(reached=(PARSED,)), (OPTIMIZED, TIMED)),
        (failed(reached=(OPTIMIZED,)), (TIMED,)),
        (failed(reached=(PARSED, TIMED)), ()),
        (failed(), ()),
    ],
)
def test_builds_stop_only_where_the_original_never_came(runner_of, seen, stop_at):
    assert with_shortcuts(BuildPolicy(), CASE, TARGET, seen, runner_of(builder(bool))).shortcuts.stop_at == stop_at


@pytest.mark.parametrize(
    ("hidden_by", "taken"),
    [((), (True, False)), (("lowest_level",), (False, True)), (("lowest_level", "timing_cache"), (False, False))],
)
def test_a_lower_level_or_a_cache_is_used_only_if_the_original_still_fails(runner_of, hidden_by, taken):
    def answer(model, request):
        return Observation(0) if any(getattr(request.shortcuts, name) for name in hidden_by) else failed()

    runner = runner_of(Scripted(answer, has_levels=True, has_timing_cache=True))
    shortcuts = with_shortcuts(BuildPolicy(), CASE, TARGET, failed(reached=(OPTIMIZED,), seconds=60), runner).shortcuts
    assert (shortcuts.lowest_level, shortcuts.timing_cache) == taken


def test_a_result_that_fails_only_at_the_lowest_level_is_given_up(runner_of):
    def answer(model, request):
        fails = holds("Tanh")(model) and (request.shortcuts.lowest_level or holds("Sin")(model))
        return failed() if fails else Observation(0)

    runner = runner_of(Scripted(answer, has_levels=True))
    policy = with_shortcuts(BuildPolicy(), CASE, TARGET, failed(reached=(OPTIMIZED,), seconds=60), runner)
    assert operators(minimize(CASE, TARGET, passes_for(), runner, policy).case.model) == ["Sin", "Tanh"]


def test_when_rehearsing_a_candidate_must_fail_in_repro_py_too(runner_of):
    backend = builder(holds("Tanh"))
    backend.in_script = builder(holds("Tanh", "Sin")).answer
    minimized = minimize(CASE, TARGET, passes_for(), runner_of(backend), BuildPolicy(rehearsing=True))
    assert operators(minimized.case.model) == ["Sin", "Tanh"]


def test_confirmation_goes_back_to_a_case_that_fails(runner_of):
    minimized = minimize(CASE, TARGET, passes_for(), runner_of(builder(holds("Tanh"))))
    assert confirm(minimized, runner_of(builder(holds("Tanh")))).case is minimized.case
    earlier = confirm(minimized, runner_of(builder(holds("Tanh", "Relu"))))
    assert earlier.case.nodes > 1 and "could not be confirmed" in earlier.reason and not earlier.anonymous
    with pytest.raises(NotReproduced):
        confirm(minimized, runner_of(builder(holds("Cos"))))


def test_skips(reference):
    def part(positions):
        return extract(CASE, positions, facts_of(CASE, reference))

    skips, builds = SkipCache(), Judgement(Verdict.BUILDS)
    skips.learn(part(range(8)), CASE, builds)
    assert skips.is_part_of_a_passing_case(part(range(2, 5)))
    assert not skips.is_part_of_a_passing_case(part(range(6, 10)))
    assert skips.refusal_under_other_names(part(range(20, 28))) == builds
    assert skips.refusal_under_other_names(part(range(10, 18))) is None
    skips.learn(replace(CASE, flags=()), CASE, builds)  # an edit that removes no node says nothing of the parts
    assert not skips.is_part_of_a_passing_case(part(range(6, 10)))


def test_the_verbose_log_names_the_last_node():
    log = "[V] Running: Fusion on /a/Conv\n[V] Running: Fusion on /b/Mul.\n[V] Graph done\n[E] it broke\n[V] /c/Add"
    assert names_before_the_error(log, frozenset({"/a/Conv", "/b/Mul", "/c/Add", "done"})) == ("/b/Mul",)


@pytest.mark.parametrize(
    ("line", "build_only"),
    [
        ("Created engine with size: 0 MiB", True),
        ("Created engine with size: 0.1 MiB", False),
        ("Starting inference", False),
    ],
)
def test_an_engine_of_no_size_was_not_built(runner_of, line, build_only):
    seen = replace(failed(), output=f"{line}\n{failed().output}")
    assert with_shortcuts(BuildPolicy(), CASE, TARGET, seen, runner_of(builder(bool))).build_only == build_only


def test_dear_builds_get_less_polish_and_the_same_nodes(runner_of):
    model = parse("""g (float[1,6,64,48] x) => (float[1,6,?,?] y) {
        a = Relu (x) y = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (a) }""")

    def fails(model):
        return holds("MaxPool")(model) and np.prod(walk.dimensions(model.graph.input[0])) > 500

    def builds(seconds):
        runner = runner_of(
            Scripted(lambda model, _: replace(failed() if fails(model) else Observation(0), seconds=seconds))
        )
        minimized = minimize(case_of(model), TARGET, passes_for(), runner)
        assert (operators(minimized.case.model), minimized.reason, minimized.anonymous) == (["MaxPool"], "", True)
        return runner.builds

    assert builds(seconds=20) <= builds(seconds=0.1) / 2


def test_what_follows_a_refusal_is_checked_during_a_long_build(runner_of, monkeypatch):
    monkeypatch.setattr(ahead, "QUICK", 0)
    building, overlaps = threading.Event(), []

    def answer(model, request):
        building.set()
        time.sleep(0.02)
        building.clear()
        return failed() if holds("Tanh", "Sin")(model) else Observation(0)

    runner = runner_of(Scripted(answer))
    probe = runner.reference.probe
    monkeypatch.setattr(
        runner.reference, "probe", lambda *given: (overlaps.append(building.is_set()), probe(*given))[1]
    )
    assert operators(minimize(CASE, TARGET, passes_for(), runner).case.model) == ["Sin", "Tanh"]
    assert any(overlaps)
