"""Candidates are strings here, and a pass deletes the characters of one kind."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reducer.search.edits import grouped, in_halves
from reducer.search.orders import send
from reducer.search.schedule import Round, Schedule

DIGITS, LETTERS = "0123456789", "abcdef"


class Deleting:
    def edits(self, base, kind):
        def without(places):
            return "".join(character for at, character in enumerate(base) if at not in places)

        places = [at for at, character in enumerate(base) if character in kind]
        return in_halves(places, without, lambda at: f"without {base[at]}")

    def make(self, base, kind, edits, chosen):
        return edits.apply([edits.targets[at] for at in chosen])

    def is_same(self, one, other):
        return one == other

    def is_smaller(self, one, other):
        return len(one) < len(other)


def schedule_of(space=None, repeat=True):
    return Schedule(space or Deleting(), [DIGITS, LETTERS], repeat, remember=4)


def asked(schedule, start, accepts):
    """Each proposal, with its answer."""
    proposals, found = schedule.proposals(Round(start)), []
    proposal = next(proposals, None)
    while proposal is not None:
        found.append((proposal, accepts(proposal.case)))
        proposal = send(proposals, found[-1][1])
    return found


def best(schedule, start, accepts):
    return [start, *(proposal.case for proposal, accepted in asked(schedule, start, accepts) if accepted)][-1]


def needs_the_digit_while_b_is_there(text):
    return "a" in text and ("b" not in text or "1" in text)


@pytest.mark.parametrize(("repeat", "result"), [(True, "a"), (False, "a1")])
def test_a_later_pass_opens_the_way_for_an_earlier_one(repeat, result):
    assert best(schedule_of(repeat=repeat), "a1b2", needs_the_digit_while_b_is_there) == result


def test_it_ends_after_one_quiet_round_of_each_pass():
    assert [proposal.case for proposal, _ in asked(schedule_of(), "a1", lambda _: False)] == ["a", "1"]


TEXTS = st.text(DIGITS + LETTERS, max_size=24)


@given(TEXTS, st.sets(st.sampled_from(DIGITS + LETTERS), max_size=3))
def test_each_proposal_is_smaller_than_the_best_and_the_end_is_minimal(start, wanted):
    needed, current = wanted & set(start), start
    for proposal, accepted in asked(schedule_of(), start, needed.issubset):
        assert proposal.parent == current and len(proposal.case) < len(current)
        current = proposal.case if accepted else current
    assert sorted(current) == sorted(needed)


@given(TEXTS, st.randoms(use_true_random=False))
def test_what_follows_a_proposal_is_known_from_it_alone(start, random):
    found = asked(schedule_of(), start, lambda _: random.random() < 0.3)
    following = [*(proposal for proposal, _ in found[1:]), None]
    for (proposal, accepted), expected in zip(found, following):
        assert schedule_of().after(proposal, accepted) == expected


@pytest.mark.parametrize("made", [lambda base: None, lambda base: base, lambda base: base + "x"])
def test_what_is_invalid_or_no_smaller_is_not_proposed(made):
    class Useless(Deleting):
        def make(self, base, kind, edits, chosen):
            return made(base)

    assert asked(schedule_of(Useless()), "a1b2", lambda _: True) == []


def test_only_one_edit_of_the_rounds_base_is_described():
    found = asked(schedule_of(repeat=False), "123", lambda text: "1" in text)
    assert [(proposal.edits, proposal.single and proposal.single.label) for proposal, _ in found] == [
        (1, "without 1"),
        (1, "without 2"),
        (2, None),
    ]


def test_alternatives_share_a_subject():
    class Shortening(Deleting):
        def edits(self, base, kind):
            return grouped([[1, 2], [3]] if kind == DIGITS else [], lambda lengths: base[: lengths[-1]], str)

    found = asked(schedule_of(Shortening()), "1234", lambda _: False)
    assert [(proposal.case, proposal.single.subject) for proposal, _ in found] == [("1", 0), ("12", 0), ("123", 1)]
