import numpy as np
import pytest

from reducer.rewrites.rules import containers, lists, loops
from tests.reducer.rewrites.idioms import STOPPING, appending
from tests.reducer.rewrites.support import assert_same, declines, noise, parse
from tests.support import operators

PROFILE = {"x": ((1, 2), (2, 2), (5, 2))}
MAY_BE_EMPTY = {"x": ((0, 2), (2, 2), (5, 2))}
JOINED = "ConcatFromSequence<axis=0>(all)"


@pytest.fixture
def feeds(rng):
    return [{"x": 3 * noise(rng, count, 2)} for count in (1, 2, 5, 5, 5, 5)] + [{"x": -9 * np.ones((4, 2), np.float32)}]


@pytest.mark.parametrize("before", ["SequenceEmpty()", "SequenceConstruct(start)"])
@pytest.mark.parametrize("after", [JOINED, "SequenceLength(all)", "SequenceAt(all, zero)"])
@pytest.mark.parametrize(("rule", "going"), [(lists.stack_lists, "d = Identity(c)"), (loops.unroll_loop, STOPPING)])
def test_no_sequence_is_left_once_it_is_read(rule, going, before, after, feeds):
    stacked = assert_same(rule, parse(appending(before, going=going, after=after)), *feeds, profile=PROFILE)
    result = assert_same(containers.read_sequence, stacked, *feeds, profile=PROFILE)
    assert not any("Sequence" in kind for kind in operators(result))


def test_a_loop_that_may_end_early_is_not_given_a_stacked_output():
    assert declines(lists.stack_lists, parse(appending(going=STOPPING)), PROFILE)


def test_items_that_are_only_joined_may_differ_in_size():
    assert declines(lists.stack_lists, parse(appending(item="Slice(w, first, upto)", after=JOINED)), PROFILE)
    assert declines(lists.stack_lists, parse(appending("SequenceConstruct(x)", after="SequenceLength(all)")), PROFILE)


def test_a_turn_may_not_read_the_list():
    assert declines(lists.stack_lists, parse(appending("SequenceConstruct(start)", "SequenceAt(items, zero)")), PROFILE)


def test_a_loop_may_have_no_turn_only_where_the_model_then_fails():
    assert not declines(lists.stack_lists, parse(appending()), MAY_BE_EMPTY)
    assert declines(lists.stack_lists, parse(appending("SequenceConstruct(start)")), MAY_BE_EMPTY)
    assert declines(lists.stack_lists, parse(appending(after="SequenceLength(all)")), MAY_BE_EMPTY)
