"""A Loop that only looks like an exporter's idiom is left alone."""

import pytest

from reducer.rewrites.rules.independent_turns import at_once
from reducer.rewrites.rules.repeats import repeat_items
from tests.reducer.rewrites.idioms import REPEATS, bags_by_export, bags_by_tracing
from tests.reducer.rewrites.support import declines, parse

OF_BAGS = {"ids": ((1,), (4,), (9,)), "offsets": ((1,), (2,), (4,))}
OF_REPEATS = {"x": ((1, 3), (2, 3), (4, 3)), "counts": ((1,), (2,), (4,))}
TABLE = "<float[2, 3] table = {1, 2, 3, 4, 5, 6}, "


@pytest.mark.parametrize(
    ("idiom", "old", "new"),
    [
        (bags_by_tracing, "on = Cast<to=9>(yes)", "on = Less(a, z)"),
        (bags_by_tracing, "Slice(ids, start, end, first)", "Slice(ids, start, end, first, count)"),
        (bags_by_tracing, "rows = Gather(table, some)", "r = Gather(table, some)  rows = RandomNormalLike(r)"),
        (bags_by_tracing, "rows = Gather(table, some)", "r = Gather(table, some)  rows = Softmax<axis=0>(r)"),
        (bags_by_export, "next = Add(i, unit)", "next = Add(i, bags)"),
        (bags_by_export, "on = Less(next, bags)", "on = Less(i, bags)"),
        (bags_by_export, "on = Less(next, bags)", "on = Less(next, unit)"),
        (bags_by_export, "SequenceInsert(before, bag)", "SequenceInsert(before, bag, zero)"),
    ],
)
def test_turns_that_differ_from_a_bag(idiom, old, new):
    text = idiom("Sum").replace("<", TABLE, 1)
    assert not declines(at_once, parse(text, 18), OF_BAGS)
    assert declines(at_once, parse(text.replace(old, new), 18), OF_BAGS)


def test_a_loop_that_may_never_run_is_declined():
    model = parse(bags_by_tracing("Sum").replace("<", TABLE, 1), 18)
    assert declines(at_once, model, OF_BAGS | {"offsets": ((0,), (2,), (4,))})


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Loop(turns,", "Loop(one,"),
        ("SequenceAt(items, i)", "SequenceAt(items, minus)"),
        ("(one, count, three)", "(three, count, three)"),
        ("SequenceInsert(before, flat)", "SequenceInsert(none, flat)"),
        ("ConcatFromSequence<axis=0>", "ConcatFromSequence<axis=1>"),
        ("rows = {-1, 3}", "rows = {-1, 1}"),
    ],
)
def test_turns_that_differ_from_repeating(old, new):
    assert not declines(repeat_items, parse(REPEATS, 18), OF_REPEATS)
    assert declines(repeat_items, parse(REPEATS.replace(old, new), 18), OF_REPEATS)
