import pytest
from hypothesis import given
from hypothesis import strategies as st

from reducer.search.fewest import fewest


@given(st.sets(st.integers(0, 39), min_size=1), st.booleans())
def test_just_the_needed_items_stay(needed, singly):
    def suffices(part, _):
        assert 0 < len(part) < 40
        return needed <= set(part)

    assert fewest(range(40), suffices, singly) == sorted(needed)


@pytest.mark.parametrize("needed", range(0, 256, 51))
def test_one_among_many_costs_few_questions(needed):
    asked = []
    assert fewest(range(256), lambda part, _: asked.append(part) or needed in part) == [needed]
    assert len(asked) <= 16


def test_the_upcoming_parts_are_those_asked_about_after_refusals():
    asked = []

    def suffices(part, upcoming):
        asked.append((part, next(upcoming, None), {2, 11} <= set(part)))
        return asked[-1][2]

    fewest(range(16), suffices)
    following = [*(part for part, _, _ in asked[1:]), None]
    refused = [(foretold, part) for (_, foretold, sufficed), part in zip(asked, following) if not sufficed]
    assert len(refused) > 4 and all(foretold == part for foretold, part in refused)
