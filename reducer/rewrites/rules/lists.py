"""A list to which each turn of a Loop appends. PyTorch carries it as a sequence, and TensorRT can stack it instead."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from onnx import GraphProto, NodeProto, helper

from reducer.graph import walk
from reducer.rewrites import EXACT, Declined, Site, Value, Writer, require, rule
from reducer.rewrites.rules.containers import items_in
from reducer.rewrites.sizes.algebra import at_least, equal

NOT_APPENDED = "a turn does more with a list than append one item"
# Writes a Loop that is not of the model, and gives those of its outputs that are wanted.
WriteLoop = Callable[[Writer, Site, Sequence[bool]], Sequence[Value | None]]


class Appended(NamedTuple):
    state: int  # the list's place among the Loop's states
    first: list[Value]  # what it holds before the Loop
    insertion: Site


def list_states(loop: Site) -> list[int]:
    """The places of its lists among the Loop's states."""
    return [state for state in range(len(loop.node.input) - 2) if loop.input(2 + state).known.container]


def _appended(op: Writer, loop: Site, state: int) -> Appended:
    body, uses = loop.attribute("body"), op.analysis.index.uses
    before, after = body.input[2 + state].name, body.output[1 + state].name
    insertion = op.value(after).maker
    if insertion is None or insertion.operator != "SequenceInsert":
        raise Declined(NOT_APPENDED)
    is_at_end = insertion.input(0).name == before and not insertion.optional(2)
    require(is_at_end and uses[before] == uses[after] == 1, NOT_APPENDED)
    found = Appended(state, items_in(op, loop.input(2 + state)), insertion)
    _require_stackable(op, loop, found)
    return found


def _require_stackable(op: Writer, loop: Site, appended: Appended) -> None:
    """A model that stacks the list, or joins it, fails unless it has items. To stack them, they must be alike."""
    readers = [reader for reader in loop.output(appended.state).readers if reader.graph is loop.graph]
    joins = [reader for reader in readers if reader.operator == "ConcatFromSequence"]
    runs = all(op.holds(at_least(given.number, 1)) for given in (loop.optional(0), loop.optional(1)) if given)
    require(runs or (joins and not appended.first), "the loop may never run")
    if any(join.attribute("new_axis") for join in joins):
        return
    item, outer = appended.insertion.input(1), [op.value(name).known for name in walk.reads(loop.node)]
    terms = [
        term for known in outer for term in (*(known.shape or ()), *(() if known.items is None else known.items.flat))
    ]
    settled = {symbol for term in terms for symbol in term.symbols}  # before the first turn
    is_steady = all(size.symbols <= settled for size in item.extents)
    sizes = (pair for other in appended.first for pair in zip(other.extents, item.extents))
    is_alike = all(other.rank == item.rank for other in appended.first) and all(op.holds(equal(*x)) for x in sizes)
    require(is_steady and is_alike, "the items of a list may differ in size")


def _stacking(op: Writer, loop: Site, lists: Sequence[Appended]) -> NodeProto:
    """The Loop with, in place of each list's state, one more output at the end."""
    node = walk.copied(loop.node)
    body: GraphProto = helper.get_node_attr_value(node, "body")
    for appended in reversed(lists):
        at = appended.state
        del node.input[2 + at], node.output[at], body.input[2 + at], body.output[1 + at]
    for appended in lists:
        item, stacked = appended.insertion.input(1), op.fresh()
        require(item.kind, "the type of a list's items is not known")
        walk.retain(body.node, [walk.key_of(inner) != appended.insertion.key for inner in body.node])
        body.node.append(helper.make_node("Identity", [item.name], [stacked]))
        body.output.add(name=stacked, type=item.kind)
        node.output.append(op.fresh())
    return node


def with_lists_stacked(op: Writer, loop: Site, write: WriteLoop) -> list[Value | None]:
    """The Loop's outputs. Each list is still a sequence, but one that `sequence` can read."""
    moved = list_states(loop)
    lists = [_appended(op, loop, state) for state in moved]
    order = [*(at for at in range(len(loop.node.output)) if at not in moved), *moved]
    written = write(op, Site(_stacking(op, loop, lists), op), [loop.uses_output(at) for at in order])
    results = dict(zip(order, written))
    for state, first, _ in lists:
        if stacked := results[state]:
            stacked = op.Concat(*(op.Unsqueeze(item, [0]) for item in first), stacked, axis=0) if first else stacked
            results[state] = op.SplitToSequence(stacked, axis=0, keepdims=0)
    return [results[at] for at in range(len(loop.node.output))]


def _as_loop(op: Writer, loop: Site, wanted: Sequence[bool]) -> list[Value | None]:
    made = op.paste([loop.node], {})
    return [made[name] if is_wanted else None for name, is_wanted in zip(loop.node.output, wanted)]


@rule(
    "loop-list",
    "stacks what each turn of a Loop appends to a list",
    EXACT,
    "Loop",
    hints=("sequence",),
)
def stack_lists(op: Writer, site: Site) -> list[Value | None]:
    require(list_states(site), "it carries no list")
    conditions = (site.optional(1), op.value(site.attribute("body").output[0].name))
    runs_out = site.optional(0) and all(op.holds(condition.number) for condition in conditions if condition)
    require(runs_out, "the loop may end early, and TensorRT makes a stacked output as long as the most turns")
    return with_lists_stacked(op, site, _as_loop)
