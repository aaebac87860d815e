"""The shapes of operators that move, pick or repeat elements, and what each needs in order to run."""

import math
from collections.abc import Callable, Sequence

from reducer.rewrites.sizes import algebra
from reducer.rewrites.sizes.algebra import ONE, ZERO, at_least, equal, less, maximum, minimum, product, up_to, where
from reducer.rewrites.sizes.known import NotKnown, Operands, Shape, from_front, replaced
from reducer.rewrites.sizes.terms import Term, term, unknown

Derivation = Callable[[Operands], Sequence[Shape]]  # gives the shapes of the first outputs
TO_THE_END = 2**62  # no size is as large
MISFIT = "the number of elements may not fit the shape"


def broadcast(node: Operands, *shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    found = [ONE] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            found[axis] = _broadcast_size(node, found[axis], size)
    return tuple(found)


def _broadcast_size(node: Operands, a: Term, b: Term) -> Term:
    if ONE in (a, b) or a == b:
        return b if a == ONE else a
    fits = algebra.any_of([equal(a, b), equal(a, 1), equal(b, 1)])
    node.need(fits, "the sizes of its operands may not broadcast", is_certain=True)
    if b.constant is not None or (a.constant is None and equal(b, 1) == ZERO and equal(a, 1) != ZERO):
        return b
    if a.constant is not None or algebra.is_equal(a, b):
        return a
    return maximum(a, b) if a.rough.low > 0 and b.rough.low > 0 else where(equal(a, 1), b, a)


def as_size(node: Operands, wanted: Term) -> Term:
    """The value of an operand, as a size."""
    node.need(at_least(wanted, 0), "a size may be negative")
    if wanted.rough.high == math.inf and any(symbol.is_data for symbol in wanted.symbols):
        node.need(ZERO, "a size follows the data, and has no bound")
    return maximum(wanted, 0)


def _reshape(node: Operands) -> list[Shape]:
    old, wanted = node.input(0).shape, node.items(1, "shape")
    if old is None:
        node.need(ZERO, "the rank of its operand is not known")
    sizes = []
    for axis, size in enumerate(wanted):
        if not node.attribute("allowzero") and (old is None or axis < len(old)):
            size = _or_copied(size, unknown() if old is None else old[axis])
        sizes.append(size)
    free = [axis for axis, size in enumerate(sizes) if not algebra.is_at_least(size, 0)]
    if old is not None and not free:
        node.need(equal(product(old), product(sizes)), MISFIT, is_certain=True)
    elif old is not None and [sizes[axis].constant for axis in free] == [-1]:
        sizes[free[0]] = _remaining_size(node, old, replaced(tuple(sizes), free[0]))
    else:
        node.need(ZERO, MISFIT)
        sizes = [where(less(size, 0), unknown(), maximum(size, 0)) for size in sizes]
    return [tuple(sizes)]


def _or_copied(size: Term, old: Term) -> Term:
    """Reshape takes 0 for the old size."""
    is_zero = equal(size, 0)
    return size if is_zero.constant is None and algebra.is_equal(is_zero * old, 0) else where(is_zero, old, size)


def _remaining_size(node: Operands, old: Shape, others: Shape) -> Term:
    node.need(at_least(product(others), 1), "the size that is left open may be undefined")
    above, below = list(old), []
    for size in others:
        if size in above:
            above.remove(size)
        else:
            below.append(size)
    node.need(equal(algebra.remainder(product(above), product(below)), 0), MISFIT, is_certain=True)
    return maximum(algebra.floor_divided(product(above), product(below)), 0)


def slices(node: Operands) -> dict[int, tuple[Term, Term, int]]:
    """The start, the end and the step along each axis that a Slice names."""
    starts, ends = node.items(1, "starts"), node.items(2, "ends")
    axes = from_front(node.numbers(3, "axes") or range(len(starts)), len(node.shape()))
    steps = node.numbers(4) or [1] * len(starts)
    if 0 in steps or len({len(starts), len(ends), len(axes), len(steps)}) > 1:
        raise NotKnown
    return dict(zip(axes, zip(starts, ends, steps)))


def _slice(node: Operands) -> list[Shape]:
    sizes = list(node.shape())
    for axis, (start, end, step) in slices(node).items():
        size = sizes[axis]
        if step > 0:
            span = _place(end, size, 0, size) - _place(start, size, 0, size)
        elif end.rough.high < 2**31 - 1:
            span = _place(start, size, 0, size - 1) - _place(end, size, -1, size - 1)
        else:  # runtimes disagree on what such an end means when going backwards
            span = up_to(size)
        sizes[axis] = maximum(algebra.ceil_divided(span, abs(step)), 0)
    return [tuple(sizes)]


def _place(index: Term, size: Term, first: int, last: Term) -> Term:
    if index.constant is not None and abs(index.constant) >= TO_THE_END:
        return last if index.constant > 0 else minimum(first, last)
    return minimum(maximum(where(less(index, 0), index + size, index), first), last)


def _concat(node: Operands) -> list[Shape]:
    axis, shapes = node.axis(), [node.shape(at) for at in range(len(node.inputs))]
    for other in shapes[1:]:
        node.need_equal(replaced(shapes[0], axis), replaced(other, axis))
    plainest = tuple(min(sizes, key=lambda size: size.constant is None) for sizes in zip(*shapes))
    return [replaced(plainest, axis, sum((shape[axis] for shape in shapes), ZERO))]


def _split(node: Operands) -> list[Shape]:
    shape, axis, count = node.shape(), node.axis(), len(node.node.output)
    sizes = node.items(1, "split")
    if not sizes:
        step = algebra.ceil_divided(shape[axis], count)
        sizes = [*[step] * (count - 1), shape[axis] - step * (count - 1)]
        node.need(at_least(sizes[-1], 1) if node.version >= 18 else equal(sizes[-1], step), "it may not split so")
    node.need_equal([sum(sizes, ZERO)], [shape[axis]])
    return [replaced(shape, axis, as_size(node, size)) for size in sizes]


def _squeeze(node: Operands) -> list[Shape]:
    shape = node.shape()
    axes = from_front(node.numbers(1, "axes"), len(shape))
    if not axes:
        if any(equal(size, 1).constant is None for size in shape):
            raise NotKnown
        axes = [axis for axis, size in enumerate(shape) if equal(size, 1) == ONE]
    for axis in axes:
        node.need(equal(shape[axis], 1), "a size that it removes may not be 1", is_certain=True)
    return [tuple(size for axis, size in enumerate(shape) if axis not in axes)]


def _flatten(node: Operands) -> list[Shape]:
    shape, axis = node.shape(), node.attribute("axis")
    return [(product(shape[:axis]), product(shape[axis:]))]


def _expand(node: Operands) -> list[Shape]:
    return [broadcast(node, node.shape(), tuple(as_size(node, size) for size in node.items(1)))]


def _tile(node: Operands) -> list[Shape]:
    if len(node.shape()) != len(node.items(1)):
        raise NotKnown
    return [tuple(size * as_size(node, times) for size, times in zip(node.shape(), node.items(1)))]


def _pad(node: Operands) -> list[Shape]:
    sizes, pads, mode = list(node.shape()), node.items(1, "pads"), node.attribute("mode")
    axes = from_front(node.numbers(3) or range(len(sizes)), len(sizes))
    if len(pads) != 2 * len(axes):
        raise NotKnown
    if mode != "constant":
        node.need_some(sizes)
    for axis, before, after in zip(axes, pads, pads[len(axes) :]):
        kept = sizes[axis] + minimum(before, 0) + minimum(after, 0)
        least = ZERO if mode == "constant" else maximum(before, after) + 1 if mode == "reflect" else ONE
        node.need(at_least(kept, least), "its operand may be too short for the padding")
        sizes[axis] = as_size(node, sizes[axis] + before + after)
    return [tuple(sizes)]


def _range(node: Operands) -> list[Shape]:
    start, end, step = (node.item(at) for at in range(3))
    if not step.constant or not (start.is_whole and end.is_whole and step.is_whole):
        raise NotKnown
    span = end - start if step.constant > 0 else start - end
    return [(as_size(node, maximum(algebra.ceil_divided(span, abs(int(step.constant))), 0)),)]


def _need_indices_within(node: Operands, sizes: Shape) -> None:
    """The indices are the second operand, and take the sizes in turn."""
    indices, why = node.input(1).items, "an index may lie outside its tensor"
    if indices is None:
        node.need(ZERO, why, of_values=True)
        return
    for at, index in enumerate(indices.flat):
        size = sizes[at % len(sizes)]
        node.need(algebra.all_of([less(index, size), at_least(index, -size)]), why, of_values=True)


def _gather(node: Operands) -> list[Shape]:
    shape, axis = node.shape(), node.axis()
    _need_indices_within(node, shape[axis : axis + 1])
    return [replaced(shape, axis, *node.shape(1))]


def _by_elements(node: Operands) -> list[Shape]:
    """GatherElements and ScatterElements."""
    shape, axis, indices = node.shape(), node.axis(), node.shape(1)
    _need_indices_within(node, shape[axis : axis + 1])
    node.need_some(shape[axis : axis + 1])
    node.need_equal(indices, node.shape(2) if node.has(2) else indices)
    for size, picked in zip(replaced(shape, axis), replaced(indices, axis)):
        node.need(at_least(size, picked), "the sizes of its operands may not fit")
    return [shape if node.has(2) else indices]


def _by_coordinates(node: Operands) -> list[Shape]:
    """GatherND and ScatterND."""
    shape, (*outer, depth), batch = node.shape(), node.shape(1, 1), node.attribute("batch_dims", 0)
    if not depth.constant or batch + depth.constant > len(shape):
        raise NotKnown
    end = batch + int(depth.constant)
    _need_indices_within(node, shape[batch:end])
    node.need_some(shape)
    node.need_equal(shape[:batch], outer[:batch])
    picked = (*outer, *shape[end:])
    node.need_equal(picked, node.shape(2) if node.has(2) else picked)
    return [shape if node.has(2) else picked]


def _top_k(node: Operands) -> list[Shape]:
    shape, axis, k = node.shape(), node.axis(-1), node.item(1, "k")
    node.need(algebra.all_of([at_least(k, 0), at_least(shape[axis], k)]), "there may be fewer elements than K")
    return [replaced(shape, axis, k if k.constant is not None else minimum(maximum(k, 0), shape[axis]))] * 2


def _one_hot(node: Operands) -> list[Shape]:
    shape, depth = node.shape(), algebra.truncated(node.item(1))
    (axis,) = from_front([node.attribute("axis")], len(shape) + 1)
    node.need(at_least(depth, 1), "the depth may not be positive")
    return [(*shape[:axis], as_size(node, depth), *shape[axis:])]


def _along_an_axis(node: Operands) -> tuple[Shape, int]:
    """Without an axis, the operand is flattened."""
    return ((product(node.shape()),), 0) if node.attribute("axis") is None else (node.shape(), node.axis())


def _compress(node: Operands) -> list[Shape]:
    shape, axis = _along_an_axis(node)
    chosen = node.input(1).constant
    if chosen is not None and algebra.is_at_least(shape[axis], chosen.size):
        return [replaced(shape, axis, term(int(chosen.sum())))]
    return [replaced(shape, axis, up_to(shape[axis] if chosen is None else minimum(shape[axis], int(chosen.sum()))))]


def _unique(node: Operands) -> list[Shape]:
    shape, axis = _along_an_axis(node)
    node.need_some(shape)
    count = up_to(shape[axis], least=1)
    return [replaced(shape, axis, count), (count,), (shape[axis],), (count,)]


def _suppression(node: Operands) -> list[Shape]:
    boxes, scores = node.shape(0, 3), node.shape(1, 3)
    node.need_equal(boxes, (scores[0], scores[2], term(4)))
    if node.has(3) and node.input(3).constant is None:
        node.need(ZERO, "its threshold may lie outside 0 to 1")
    most = minimum(maximum(node.item(2), 0), scores[2]) if node.has(2) else ZERO
    return [(up_to(scores[0] * scores[1] * most), term(3))]


def _blocks(node: Operands) -> list[Shape]:
    """DepthToSpace and SpaceToDepth."""
    (batch, depth, *sides), block = node.shape(0, 4), term(node.attribute("blocksize"))
    to_space = node.node.op_type == "DepthToSpace"
    for size, divisor in [(depth, block * block)] if to_space else [(side, block) for side in sides]:
        node.need(equal(algebra.remainder(size, divisor), 0), "a size may be no multiple of the block")
    if to_space:
        return [(batch, algebra.floor_divided(depth, block * block), *(side * block for side in sides))]
    return [(batch, depth * block * block, *(algebra.floor_divided(side, block) for side in sides))]


MOVING: dict[str, Derivation] = {
    "Compress": _compress,
    "Concat": _concat,
    "ConstantOfShape": lambda node: [tuple(as_size(node, size) for size in node.items(0))],
    "DepthToSpace": _blocks,
    "Expand": _expand,
    "Flatten": _flatten,
    "Gather": _gather,
    "GatherElements": _by_elements,
    "GatherND": _by_coordinates,
    "NonMaxSuppression": _suppression,
    "NonZero": lambda node: [(term(len(node.shape(0, 1))), up_to(product(node.shape())))],
    "OneHot": _one_hot,
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "ScatterElements": _by_elements,
    "ScatterND": _by_coordinates,
    "Slice": _slice,
    "SpaceToDepth": _blocks,
    "Split": _split,
    "Squeeze": _squeeze,
    "Tile": _tile,
    "TopK": _top_k,
    "Unique": _unique,
}
