import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from reducer.search.partition import Link, Problem, Reach, divide, is_inside


def row(*costs, reach=None):
    """Links from each node to the next. `reach` gives that of some, by their maker."""
    return [Link(at, (at + 1,), cost, (reach or {}).get(at, Reach.ANYWHERE)) for at, cost in enumerate(costs)]


def stages(links, **demands):
    nodes = range(1 + max(reader for link in links for reader in link.readers))
    found = divide(Problem(dict.fromkeys(nodes, 1), links, **demands)).stages
    return [found[node] for node in nodes]


def test_cuts_go_where_least_crosses():
    assert stages(row(90, 5, 90, 90, 7, 90), inside=[0, 6], outside=[3]) == [1, 1, 2, 2, 2, 3, 3]


def test_a_node_stays_inside_if_leaving_saves_nothing():
    assert stages(row(9, 9, 9, 9), inside=[0, 4], outside=[2]) == [1, 1, 2, 3, 3]


def test_the_ends_come_off_and_make_no_stage_of_their_own():
    assert stages(row(9, 9, 9, 9), inside=[2], outside=[1, 3]) == [0, 0, 1, 2, 2]


def test_a_side_branch_waits_for_a_stage_that_exists():
    links = [Link(0, (2,), 9), Link(1, (3,), 9), Link(2, (3,), 9)]
    assert stages(links, inside=[0, 3], outside=[1, 2]) == [1, 2, 2, 3]


def test_two_nodes_are_kept_apart_with_none_outside():
    assert stages(row(9, 9, 2, 9), inside=[0, 4], apart=[(1, 4)]) == [1, 1, 1, 3, 3]


def test_what_cannot_enter_takes_its_readers_out():
    links = row(9, 9, 9, reach={1: Reach.TO_OUTSIDE})
    assert stages(links, inside=[0, 2, 3], outside=[1]) == [1, 2, 2, 3]


def test_what_cannot_leave_takes_its_maker_out():
    links = row(9, 9, 9, reach={1: Reach.AMONG_OUTSIDE})
    assert stages(links, inside=[0, 1, 3], outside=[2]) == [1, 2, 2, 3]


def test_only_what_passes_nowhere_takes_out_all_between():
    def with_shortcut(reach):
        return stages([*row(9, 9), Link(0, (2,), 9, reach)], inside=[1], outside=[0])

    assert (with_shortcut(Reach.AMONG_OUTSIDE), with_shortcut(Reach.NOWHERE)) == ([0, 1, 2], [0, 0, 0])


@st.composite
def problems(draw):
    count = draw(st.integers(2, 5))
    readers = [draw(st.sets(st.integers(at + 1, count - 1))) for at in range(count - 1)]
    links = [Link(at, tuple(sorted(some)), draw(st.integers(1, 20))) for at, some in enumerate(readers) if some]
    kinds = [draw(st.sampled_from("io.")) for _ in range(count)]
    inside, outside = ([at for at, kind in enumerate(kinds) if kind == wanted] for wanted in "io")
    return Problem({at: draw(st.integers(1, 9)) for at in range(count)}, links, inside, outside)


def is_valid(problem, found):
    in_order = all(found[link.maker] <= found[reader] for link in problem.links for reader in link.readers)
    return (
        in_order
        and all(is_inside(found[x]) for x in problem.inside)
        and not any(is_inside(found[x]) for x in problem.outside)
    )


def cost(problem, found):
    crossing = sum(link.cost * (max(found[x] for x in link.readers) - found[link.maker]) for link in problem.links)
    return crossing + sum(own for node, own in problem.costs.items() if not is_inside(found[node]))


@settings(max_examples=150)
@given(problems())
def test_no_division_has_fewer_stages_and_none_with_the_same_costs_less(problem):
    found = divide(problem).stages
    others = [x for x in itertools.product(range(6), repeat=len(problem.costs)) if is_valid(problem, x)]
    assert is_valid(problem, found)
    assert cost(problem, found) == min(cost(problem, x) for x in others if set(x) <= set(found.values()))
    if problem.inside:  # else one stage outside would be the fewest
        assert len(set(found.values())) == min(len(set(x)) for x in others)
