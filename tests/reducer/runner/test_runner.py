import time

import pytest

from oracles.landmarks import Landmark
from oracles.observation import Observation
from oracles.request import Shortcuts
from reducer.runner import runner as running
from reducer.runner.limits import Limits
from reducer.runner.trial import OutOfTime, Trial
from tests.standins.scripted import Scripted, failed
from tests.support import case_of, chain

CASE = case_of(chain(3, dims=(2,)))
EARLY = Shortcuts(stop_at=(Landmark.OPTIMIZED,))


def passing(model, request):
    return Observation(None, stopped_early=True) if request.shortcuts.stop_at else Observation(0)


@pytest.mark.parametrize(
    ("answer", "first", "second", "builds"),
    [
        (passing, Trial(CASE, 8), Trial(CASE, 64), 1),
        (passing, Trial(CASE, 8), Trial(CASE, 8, attempt=1), 2),
        (passing, Trial(CASE, 8), Trial(CASE, 8, shortcuts=EARLY), 1),
        (passing, Trial(CASE, 8, shortcuts=EARLY), Trial(CASE, 8), 2),
        (passing, Trial(CASE, 8, shortcuts=Shortcuts(lowest_level=True)), Trial(CASE, 8), 2),
        (lambda *_: failed(), Trial(CASE, 8, shortcuts=EARLY), Trial(CASE, 8), 1),
        (lambda *_: Observation(None), Trial(CASE, 8), Trial(CASE, 4), 1),
        (lambda *_: Observation(None), Trial(CASE, 8), Trial(CASE, 64), 2),
    ],
)
def test_an_earlier_build_answers_only_what_it_shows(runner_of, answer, first, second, builds):
    backend = Scripted(answer)
    runner = runner_of(backend)
    runner.observe(first), runner.observe(second)
    assert len(backend.requests) == runner.builds == builds


def test_a_case_that_is_not_admitted_is_not_built(runner_of):
    runner = runner_of(Scripted(passing))
    assert runner.observe(Trial(CASE, 8, admitted=lambda: False)) is None and runner.builds == 0


def test_a_fault_of_the_machine_is_retried_and_never_cached(runner_of, monkeypatch):
    monkeypatch.setattr(running, "RETRY_PAUSES", (0,))
    runner = runner_of(Scripted(lambda *_: Observation(None, fault="No space left on device")))
    assert runner.observe(Trial(CASE, 8)).fault and runner.observe(Trial(CASE, 8)).fault
    assert runner.builds == 4


def test_nothing_is_built_past_the_deadline(runner_of):
    runner = runner_of(Scripted(passing))
    with pytest.raises(OutOfTime):
        runner.observe(Trial(CASE, 8, deadline=time.monotonic() - 1))
    assert runner.builds == 0


def test_a_build_started_ahead_is_used_in_its_turn(runner_of):
    runner = runner_of(Scripted(passing, jobs=2))
    runner.start(Trial(CASE, 8)).result()
    assert runner.is_settled(Trial(CASE, 8)) and not runner.is_settled(Trial(CASE, 8, attempt=1))
    assert runner.observe(Trial(CASE, 8)).status == 0 and runner.builds == 1


def test_limits_follow_the_passing_builds():
    limits = Limits(None)
    limits.learn(1000, failed(seconds=1))
    assert limits.usual(500) == 2048
    limits.learn(10, Observation(None, seconds=0.1, stopped_early=True))
    assert (limits.usual(10, whole=False), limits.usual(10, whole=True)) == (32, 2048)
    limits.learn(10, Observation(0, seconds=5))
    assert (limits.usual(10), limits.usual(100)) == (64, 512)
    limits.learn(1000, Observation(0, seconds=600))
    assert limits.usual(10) == 8192


def test_a_hang_is_guessed_early_and_confirmed_late():
    limits = Limits(600)
    limits.learn(10, Observation(0, seconds=0.4))
    limits.learn(1000, Observation(0, seconds=90))
    assert (limits.taken_for_a_hang(5), limits.taken_for_a_hang(2000), limits.strict(5, hang=True)) == (2, 600, 1800)
