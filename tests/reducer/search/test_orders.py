import math

import pytest

from reducer.search import orders


def drive(generator, accepts):
    last, calls, answer = None, 0, None
    while True:
        try:
            chosen = generator.send(answer)
        except StopIteration:
            return last, calls
        calls, answer = calls + 1, accepts(chosen)
        last = sorted(chosen) if answer else last


@pytest.mark.parametrize("needed", range(33))
def test_halving_applies_everything_but_the_needed_position(needed):
    applied, calls = drive(orders.halving(33, 33), lambda chosen: needed not in chosen)
    assert applied == [at for at in range(33) if at != needed]
    assert calls <= 2 * math.ceil(math.log2(33)) + 1


@pytest.mark.parametrize("threshold", range(12))
def test_a_ladder_ends_on_the_boldest_rung_that_holds(threshold):
    applied, calls = drive(orders.ladders([12]), lambda chosen: chosen[0] >= threshold)
    assert applied == [threshold]
    assert calls <= 7


def test_alternatives_take_one_of_each_group():
    assert drive(orders.alternatives([3, 2]), lambda chosen: 0 not in chosen)[0] == [1, 3]


@pytest.mark.parametrize("at", range(0, 1000, 37))
def test_windows_close_in_on_a_position(at):
    kept, calls = drive(orders.windows(1000), lambda chosen: at in chosen)
    assert at in kept and len(kept) <= orders.SMALLEST_WINDOW
    assert calls <= 16


def test_essentials_find_scattered_positions():
    needed = {90, 21000, 49000}
    kept, calls = drive(orders.essentials(50000, lambda _, pool: pool[::-1]), lambda chosen: needed <= set(chosen))
    assert kept == sorted(needed)
    assert calls <= 60
