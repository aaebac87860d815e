import pytest

from oracles.observation import Observation
from oracles.request import Landmark, Shortcuts
from reducer.runner.cache import Cache
from reducer.runner.journal import Journal
from reducer.runner.trial import Trial
from tests.support import case_of, chain

CASE, OTHER = (case_of(chain(count, dims=(4,))) for count in (1, 2))
FAILED = Observation(1, "[E] it fails", seconds=10)
TIMED_OUT = Observation(None, seconds=16)
STOPPED = Observation(0, seconds=1, stopped_early=True)
NONE, EARLY = Shortcuts(), Shortcuts(stop_at=(next(iter(Landmark)),))
LOWEST, TIMED = Shortcuts(lowest_level=True), Shortcuts(timing_cache=True)


@pytest.fixture
def cache(tmp_path):
    return Cache(Journal(tmp_path / "journal", "a run"))


def test_cases_and_attempts_are_kept_apart(cache):
    cache.add(Trial(CASE, 16), FAILED)
    assert cache.find(Trial(CASE, 16)) == (Trial(CASE, 16).key, FAILED)
    assert cache.find(Trial(OTHER, 16)) is None
    assert cache.find(Trial(CASE, 16, attempt=1)) is None


@pytest.mark.parametrize(
    ("seen", "limit", "answers"),
    [
        (FAILED, None, True),
        (FAILED, 32, True),
        (FAILED, 12, True),
        (FAILED, 8, False),  # it would have run out of time
        (TIMED_OUT, 16, True),
        (TIMED_OUT, 32, False),
        (TIMED_OUT, None, False),
    ],
)
def test_a_build_of_16_seconds_at_most_answers_another_limit(cache, seen, limit, answers):
    cache.add(Trial(CASE, 16), seen)
    assert (cache.find(Trial(CASE, limit)) is not None) == answers


@pytest.mark.parametrize(
    ("taken", "seen", "answered"),
    [
        (NONE, FAILED, [NONE, EARLY, LOWEST, TIMED]),
        (EARLY, FAILED, [NONE, EARLY, LOWEST, TIMED]),  # it failed before it could be stopped
        (EARLY, STOPPED, [EARLY]),
        (LOWEST, FAILED, [LOWEST]),
        (TIMED, FAILED, [TIMED]),
    ],
)
def test_only_a_whole_build_answers_for_other_shortcuts(cache, taken, seen, answered):
    cache.add(Trial(CASE, 16, shortcuts=taken), seen)
    asked = [NONE, EARLY, LOWEST, TIMED]
    assert [shortcuts for shortcuts in asked if cache.find(Trial(CASE, 16, shortcuts=shortcuts))] == answered


def test_a_later_build_answers_where_an_earlier_one_cannot(cache):
    cache.add(Trial(CASE, 16), TIMED_OUT)
    cache.add(Trial(CASE, 64), FAILED)
    assert cache.find(Trial(CASE, 32))[1] == FAILED


def test_a_resumed_run_finds_the_same(cache):
    journal = cache.journal
    journal.begin(lambda _, data: journal.path.write_bytes(data))
    journal.add("probe:something", {})
    cache.add(Trial(CASE, None, shortcuts=LOWEST), FAILED)
    journal.close()
    resumed = Cache(Journal(journal.path, "a run"))
    assert resumed.find(Trial(CASE, 16, shortcuts=LOWEST))[1] == FAILED
    assert resumed.find(Trial(CASE, 16)) is None
    assert Cache(Journal(journal.path, "another run")).find(Trial(CASE, 16, shortcuts=LOWEST)) is None
