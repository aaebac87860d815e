"""`repeat_interleave` with a count for each item, which PyTorch's tracing exporter writes as a Loop over sequences."""

from onnx import TensorProto

from reducer.rewrites import EXACT, Declined, Site, Value, Writer, require, rule
from reducer.rewrites.rules.barriers import barrier
from reducer.rewrites.rules.compaction import true_positions
from reducer.rewrites.rules.identities import filling_of
from reducer.rewrites.sizes.algebra import equal

INT32, INT64 = TensorProto.INT32, TensorProto.INT64
ANOTHER_LOOP = "the Loop does not repeat each item"


def _made_by(value: Value, operator: str) -> Site:
    if value.maker is None or value.maker.operator != operator:
        raise Declined(ANOTHER_LOOP)
    return value.maker


def _is_filled_with(value: Value, number: int) -> bool:
    if value.maker and value.maker.operator == "Mul" and _is_filled_with(value.maker.input(0), 1):
        return _is_filled_with(value.maker.input(1), number)
    if filling := filling_of(value):
        return filling[0] == number
    return value.constant is not None and bool((value.array == number).all())


def _item_of(op: Writer, value: Value, loop: Site) -> tuple[Value, int]:
    """The tensor of which each turn takes the next slice of size 1, and the axis."""
    taken = _made_by(value, "SequenceAt")
    split = _made_by(taken.input(0), "SplitToSequence")
    whole, axis = split.input(0), split.attribute("axis") % split.input(0).rank
    require(taken.input(1).name == loop.attribute("body").input[0].name, ANOTHER_LOOP)
    require(split.input(1).rank == 1 and _is_filled_with(split.input(1), 1), ANOTHER_LOOP)
    require(op.holds(equal(loop.input(0).number, split.input(1).extent(0))), "the Loop may leave items out")
    return whole, axis


def _sizes(shape: Value) -> list[Value]:
    """Those that Expand is given. PyTorch first turns each -1 into 1."""
    chosen = _made_by(shape, "Where")
    test, given = _made_by(chosen.input(0), "Equal"), chosen.input(2)
    is_usual = test.input(0).name == given.name and _is_filled_with(test.input(1), -1)
    require(is_usual and _is_filled_with(chosen.input(1), 1), ANOTHER_LOOP)
    return list(filter(None, _made_by(given, "Concat").inputs))


def _appended(op: Writer, loop: Site) -> Value:
    body = loop.attribute("body")
    require(len(loop.node.input) == 3 and len(loop.node.output) == 1, ANOTHER_LOOP)
    _made_by(loop.input(2), "SequenceEmpty")
    require(all(op.holds(x.number) for x in (loop.input(1), op.value(body.output[0].name))), "the Loop may end early")
    insertion = _made_by(op.value(body.output[1].name), "SequenceInsert")
    require(insertion.input(0).name == body.input[2].name and not insertion.optional(2), ANOTHER_LOOP)
    return insertion.input(1)


def _sources(op: Writer, counts: Value) -> Value:
    """0 as often as the first count says, then 1 as often as the second, and so on."""
    kept = true_positions(op, op.Greater(counts, 0))
    counts = op.cast(counts, INT32)
    total = op.cast(barrier(op, op.ReduceSum(counts, [0])), INT64)  # or the builder takes the counts for a shape
    starts = op.Gather(op.CumSum(counts, 0, exclusive=1), kept)
    marks = op.ScatterElements(op.Expand(op.constant(0, INT32), total), starts, op.cast(op.Less(-1, starts), INT32))
    return op.Gather(kept, op.CumSum(marks, 0) - 1)


@rule(
    "repeat-items",
    "writes a Loop that repeats each item as a running count and a Gather",
    EXACT,
    "ConcatFromSequence",
    hints=("sequence",),
)
def repeat_items(op: Writer, site: Site) -> Value:
    loop = _made_by(site.input(0), "Loop")
    merged = _made_by(_appended(op, loop), "Reshape")
    expanded = _made_by(merged.input(0), "Expand")
    widened = _made_by(expanded.input(0), "Unsqueeze")
    x, axis = _item_of(op, widened.input(0), loop)
    added = widened.input(1).array.tolist() if widened.optional(1) else widened.attribute("axes")
    require(
        added == [axis + 1] and site.attribute("axis") % x.rank == axis and not site.attribute("new_axis"), ANOTHER_LOOP
    )
    sizes = _sizes(expanded.input(1))
    require(len(sizes) == x.rank + 1, ANOTHER_LOOP)
    counts, _ = _item_of(op, sizes.pop(axis + 1), loop)
    final = merged.input(1).known.items
    require(counts.rank == 1 and final is not None and len(final) == x.rank, ANOTHER_LOOP)
    for at, (size, last) in enumerate(zip(sizes, () if final is None else final)):
        wanted = (1, -1) if at == axis else (x.extent(at), x.extent(at))
        require(op.holds(equal(size.number, wanted[0])) and op.holds(equal(last, wanted[1])), ANOTHER_LOOP)
    return op.Gather(x, _sources(op, op.Where(op.Equal(counts, -1), 1, counts)), axis=axis)
