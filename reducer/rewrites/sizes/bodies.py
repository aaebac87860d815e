"""What follows for the outputs of If, Loop and Scan, from running their bodies on terms."""

import math
from collections.abc import Callable, Sequence
from enum import IntEnum

from onnx import GraphProto, TensorProto

from reducer.graph import walk
from reducer.rewrites.sizes import algebra
from reducer.rewrites.sizes.algebra import ONE, ZERO, is_at_least, maximum, up_to, where
from reducer.rewrites.sizes.known import Known, Need, NotKnown, Operands, Shape, from_front, items_of, of_data, replaced
from reducer.rewrites.sizes.terms import Term, unknown

RunBody = Callable[[GraphProto, Sequence[Known]], tuple[list[Known], list[Need]]]
ENDLESS = 2**31 - 1


def only_item(known: Known, low: float, high: float) -> Term:
    """Of a condition or a trip count, which has one element whatever its rank."""
    return known.items.item() if known.items is not None and known.items.size == 1 else unknown(low, high, True)


def scalar_of(element: int, value: Term) -> Known:
    return Known(element, (), items_of([value], ()))


def branches(node: Operands, run: RunBody) -> list[Known]:
    condition = only_item(node.input(0), 0, 1)
    sides = []
    for name, is_other in (("then_branch", 1 - condition), ("else_branch", condition)):
        outputs, needs = run(node.attribute(name), [])
        for need in needs:
            node.need(algebra.any_of([is_other, need.claim]), need.why, is_certain=need.is_certain)
        sides.append(outputs)
    if condition.constant is not None:
        return sides[0 if condition.constant else 1]
    return [_either(condition, a, b) for a, b in zip(*sides)]


def _either(condition: Term, a: Known, b: Known) -> Known:
    if a.container or b.container:
        return _without_sizes(a if a.container else b)
    element = a.element or b.element
    if a.shape is None or b.shape is None or len(a.shape) != len(b.shape):
        return Known(element)
    shape = tuple(where(condition, x, y) for x, y in zip(a.shape, b.shape))
    if a.items is None or b.items is None or a.items.shape != b.items.shape:
        return of_data(element, shape)
    chosen = [where(condition, x, y) for x, y in zip(a.items.flat, b.items.flat)]
    return Known(element, shape, items_of(chosen, a.items.shape))


def _without_sizes(known: Known) -> Known:
    if known.container is None:
        return Known(known.element)
    container = walk.copied(known.container)
    walk.tensor_type(container).ClearField("shape")
    return Known(container=container)


class _Size(IntEnum):
    """What is supposed of a size of a loop's state, until a turn shows otherwise."""

    SAME = 0
    GROWS = 1
    FREE = 2


def _states(node: Operands, first: Sequence[Known], turn: RunBody, skipped: int) -> tuple[list[Known], list[Known]]:
    """The states as they are before and after any turn, and the body's outputs. Its states follow `skipped` others."""
    supposed = [None if state.shape is None else [_Size.SAME] * len(state.shape) for state in first]
    while True:
        states = [_supposing(state, sizes) for state, sizes in zip(first, supposed)]
        outputs, needs = turn(node.attribute("body"), states)
        if len(outputs) < skipped + len(first):
            raise NotKnown
        weaker = [_weakened(*row) for row in zip(first, outputs[skipped:], supposed)]
        if weaker == supposed:
            for need in needs:
                node.need(need.claim, need.why)
            return [_supposing(state, sizes) for state, sizes in zip(first, supposed)], outputs
        supposed = weaker


def _supposing(first: Known, supposed: Sequence[_Size] | None) -> Known:
    if first.shape is None or supposed is None:
        return _without_sizes(first)
    sizes = (
        size if how is _Size.SAME else size + unknown() if how is _Size.GROWS else unknown()
        for size, how in zip(first.shape, supposed)
    )
    return of_data(first.element, tuple(sizes))


def _weakened(first: Known, after: Known, supposed: Sequence[_Size] | None) -> list[_Size] | None:
    if supposed is None or first.shape is None or after.shape is None or len(first.shape) != len(after.shape):
        return None
    seen = (
        _Size.SAME if algebra.is_equal(new, old) else _Size.GROWS if is_at_least(new, old) else _Size.FREE
        for old, new in zip(first.shape, after.shape)
    )
    return list(map(max, supposed, seen))


def _collected(item: Known, turns: Term, axis: int = 0) -> Known:
    if item.shape is None:
        return Known(item.element)
    has_turns = is_at_least(turns, 1)  # else nothing tells the dynamic sizes of an item
    shape: Shape = tuple(size if has_turns or size.constant is not None else unknown() for size in item.shape)
    (axis,) = from_front([axis], len(shape) + 1)
    return of_data(item.element, (*shape[:axis], turns, *shape[axis:]))


def loop(node: Operands, run: RunBody) -> list[Known]:
    count = maximum(only_item(node.input(0), -math.inf, math.inf), 0) if node.has(0) else unknown()
    starts = only_item(node.input(1), 0, 1) if node.has(1) else ONE
    given = [scalar_of(TensorProto.INT64, up_to(maximum(count - 1, 0))), scalar_of(TensorProto.BOOL, ONE)]
    first = [node.input(at) for at in range(2, len(node.inputs))]
    states, outputs = _states(node, first, lambda body, states: run(body, [*given, *states]), skipped=1)
    if count.rough.high >= ENDLESS:
        node.need(ZERO, "it may never end")
    turns = count if only_item(outputs[0], 0, 1) == ONE else up_to(count, least=1)
    return [*states, *(_collected(item, where(starts, turns, 0)) for item in outputs[1 + len(first) :])]


def scan(node: Operands, run: RunBody) -> list[Known]:
    scanned = node.attribute("num_scan_inputs")
    if node.version < 9:  # it has a batch axis
        raise NotKnown
    first = [node.input(at) for at in range(len(node.inputs) - scanned)]
    items, lengths = [], []
    for at, axis in enumerate(node.attribute("scan_input_axes") or [0] * scanned, len(first)):
        (axis,) = from_front([axis], len(node.shape(at)))
        items.append(of_data(node.input(at).element, replaced(node.shape(at), axis)))
        lengths.append(node.shape(at)[axis])
    node.need_equal(lengths, [lengths[0]] * scanned)
    node.need_some(lengths)
    states, outputs = _states(node, first, lambda body, states: run(body, [*states, *items]), skipped=0)
    rows = outputs[len(first) :]
    axes = node.attribute("scan_output_axes") or [0] * len(rows)
    return [*states, *(_collected(item, lengths[0], axis) for item, axis in zip(rows, axes))]


WITH_BODIES: dict[str, Callable[[Operands, RunBody], list[Known]]] = {"If": branches, "Loop": loop, "Scan": scan}
