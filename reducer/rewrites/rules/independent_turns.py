"""A Loop in which no turn needs an earlier one's result, computed for all turns at once.

Both of PyTorch's exporters write EmbeddingBag so: each turn slices a run of rows, and reduces it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from onnx import GraphProto, TensorProto

from reducer.graph import walk
from reducer.rewrites import ROUNDING, Declined, Site, Value, Writer, require, rule
from reducer.rewrites.rules.branches import origin
from reducer.rewrites.rules.containers import joined
from reducer.rewrites.rules.sorting import LARGEST, LEAST, SUM, reduce_runs
from reducer.rewrites.sizes.algebra import at_least, equal
from reducer.rewrites.speculation import clamped, scalar, unable_to_fail

INT64 = TensorProto.INT64
ELEMENTWISE = (
    "Abs", "Add", "And", "Cast", "Div", "Equal", "Exp", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max",
    "Min", "Mul", "Neg", "Not", "Or", "Sqrt", "Sub", "Where",
)  # fmt: skip
REDUCTIONS = {"ReduceSum": SUM, "ReduceMean": SUM, "ReduceMax": LARGEST, "ReduceMin": LEAST}


@dataclass(frozen=True)
class Each:
    """A tensor for each turn, stacked along a new first axis."""

    stacked: Value
    counts_from: int | None = None  # its one element is this at the first turn, and one more at each


@dataclass(frozen=True)
class Runs:
    """For each turn, some consecutive rows of one tensor."""

    rows: Value
    starts: Value
    ends: Value
    bounds: tuple[str, str]  # the names of what it was sliced by


@dataclass(frozen=True)
class Collected:
    """A sequence, to which a turn appends its item."""

    item: Each | None = None


Varying = Value | Each | Runs | Collected  # a Value is the same at every turn


class AllTurns:
    """Writes a body's nodes once, for all turns."""

    def __init__(self, op: Writer, turns: Value) -> None:
        self.op, self.turns = op, turns
        self.numbers = op.Range(0, turns, 1)
        self.known: dict[str, Varying] = {}

    def of(self, name: str) -> Varying:
        return self.known.get(name) or self.op.value(name)

    def each(self, value: Varying) -> Each:
        if isinstance(value, Value):
            shape = self.op.sizes(self.op.Unsqueeze(self.turns, [0]), *[1] * value.rank)
            return Each(self.op.Expand(value, shape))
        if not isinstance(value, Each):
            raise Declined("the turns have results of different sizes")
        return value

    def run(self, graph: GraphProto, is_wanted: bool = True) -> list[Varying]:
        """A branch is not wanted at every turn."""
        require(not graph.sparse_initializer, "the body has sparse weights")
        self.known.update(self.op.paste(walk.as_constants(graph), {}))
        for node in graph.node:
            site, reads = Site(node, self.op), {name: self.of(name) for name in walk.reads(node)}
            require(site.operator not in walk.DRAWING, "each turn draws its own numbers")
            same = {name: value for name, value in reads.items() if isinstance(value, Value)}
            results: Sequence[Varying]
            if site.operator == "If":
                results = self._select(site)
            elif len(same) < len(reads):
                results = [self._write(site, is_wanted)]
            elif is_wanted:
                results = self._copy(site, same)
            else:
                with unable_to_fail(self.op, node.op_type):
                    results = self._copy(site, same)
            self.known.update(zip(node.output, results))
        return [self.of(port.name) for port in graph.output]

    def _copy(self, site: Site, reads: dict[str, Value]) -> list[Value]:
        require(not walk.bodies(site.node) and all(site.node.output), f"the body holds such a {site.operator}")
        made = self.op.paste([site.node], reads)
        return [made[name] for name in site.node.output]

    def _select(self, site: Site) -> list[Each]:
        condition = Each(self.op.Reshape(self.each(self.of(site.node.input[0])).stacked, [-1]))
        branches = (self.run(site.attribute(name), is_wanted=False) for name in ("then_branch", "else_branch"))
        results = []
        for a, b in zip(*branches):
            yes, no = self.each(a).stacked, self.each(b).stacked
            fits = yes.rank == no.rank and all(self.op.holds(equal(*x)) for x in zip(yes.extents[1:], no.extents[1:]))
            require(fits, "the branches have results of different sizes")
            results.append(Each(self.op.select(self._of_rank(condition, yes.rank - 1), yes, no)))
        return results

    def _of_rank(self, each: Each, rank: int) -> Value:
        missing = list(range(1, 2 + rank - each.stacked.rank))
        return self.op.Unsqueeze(each.stacked, missing) if missing else each.stacked

    def _write(self, site: Site, is_wanted: bool) -> Varying:
        operands = [self.of(name) if name else None for name in site.node.input]
        first, second, *_ = *operands, None
        if site.operator == "Identity" and first:
            return first
        if site.operator == "CastLike" and isinstance(first, Value) and isinstance(second, Each):
            return self.op.cast(first, second.stacked.type)
        if site.operator == "SequenceInsert" and first == Collected() and second and not any(operands[2:]):
            return Collected(self.each(second))
        if site.operator in ELEMENTWISE:
            return self._elementwise(site, operands)
        if site.operator in REDUCTIONS and isinstance(first, Runs):
            return self._reduced(site, first)
        if site.operator in ("Unsqueeze", "Reshape") and isinstance(first, Each | Runs):
            return self._reshaped(site, first)
        if site.operator == "Slice" and isinstance(first, Value):
            return self._sliced(site, first)
        if site.operator == "Gather" and isinstance(first, Value) and site.attribute("axis") % first.rank == 0:
            if isinstance(second, Runs):  # rows that are in no run may hold anything
                require(self.op.holds(at_least(first.extent(0), 1)), "the table may be empty")
                size = self.op.cast(self.op.size(first, 0), second.rows.type)
                return replace(second, rows=self.op.Gather(first, clamped(self.op, second.rows, size)))
            if isinstance(second, Each) and is_wanted:
                return Each(self.op.Gather(first, second.stacked))
        raise Declined(f"its {site.operator} can't be computed for all turns at once")

    def _setting(self, site: Site, at: int, attribute: str = "") -> list[int] | None:
        """A constant input, or the attribute that it was in earlier opsets."""
        if at >= len(site.node.input) or not site.node.input[at]:
            return site.attribute(attribute) if attribute else None
        value = self.of(site.node.input[at])
        if not isinstance(value, Value):
            raise Declined(f"a setting of its {site.operator} changes from turn to turn")
        return [int(item) for item in value.array.ravel()]

    def _elementwise(self, site: Site, operands: list[Varying | None]) -> Varying:
        op, same = self.op, [x for x in operands if isinstance(x, Value)]
        runs, each = [x for x in operands if isinstance(x, Runs)], [x for x in operands if isinstance(x, Each)]
        require(len(same) + max(len(runs), len(each)) == len(operands), "a run of rows meets another turn's value")
        require(site.operator != "Div" or op.value(site.node.output[0]).is_float, "it might divide integers by zero")
        if runs:
            first = runs[0]
            alike = (x.bounds == first.bounds and x.rows.rank == first.rows.rank for x in runs)
            as_long = (op.holds(equal(x.rows.extent(0), first.rows.extent(0))) for x in runs)
            require(all(alike) and all(as_long), "two runs may be of different rows")
            require(all(x.rank < first.rows.rank for x in same), "a run of rows meets a tensor of its own rank")
            return replace(first, rows=op.copy(site, [x.rows if isinstance(x, Runs) else x for x in operands])[0])  # type: ignore[misc]
        rank = max([x.rank for x in same] + [x.stacked.rank - 1 for x in each])
        (result,) = op.copy(site, [self._of_rank(x, rank) if isinstance(x, Each) else x for x in operands])  # type: ignore[misc]
        step = same[0].constant if site.operator == "Add" and same else None
        if step is None or step.size != 1 or each[0].counts_from is None:
            return Each(result)
        return Each(result, each[0].counts_from + int(step.item()))

    def _reshaped(self, site: Site, value: Each | Runs) -> Each | Runs:
        setting = self._setting(site, 1, "axes") or []
        if site.operator == "Reshape":
            if (
                not isinstance(value, Each)
                or setting not in ([-1], [1])
                or set((value.stacked.dims or (0, 0))[1:]) - {1}
            ):
                raise Declined("its Reshape can't be computed for all turns at once")
            return replace(value, stacked=self.op.Reshape(value.stacked, [-1, 1]))
        if isinstance(value, Each):
            axes = [axis + 1 if axis >= 0 else axis for axis in setting]
            return replace(value, stacked=self.op.Unsqueeze(value.stacked, axes))
        require(all(axis % (value.rows.rank + len(setting)) for axis in setting), "a run of rows gets a new first axis")
        return replace(value, rows=self.op.Unsqueeze(value.rows, setting))

    def _sliced(self, site: Site, x: Value) -> Each | Runs:
        op, bounds = self.op, (site.node.input[1], site.node.input[2])
        start, end = (self.each(self.of(name)) for name in bounds)
        is_plain = self._setting(site, 3) in (None, [0], [-x.rank]) and self._setting(site, 4) in (None, [1])
        require(is_plain and start.stacked.size(-1) == 1, "a Slice is not of consecutive rows")
        at = start.counts_from
        is_one_row = at is not None and at >= 0 and end.counts_from == at + 1
        if is_one_row and op.holds(at_least(x.extent(0), self.turns.number + (at or 0))):
            return Each(op.Gather(x, start.stacked))
        size = op.size(x, 0)
        given = (op.cast(op.Reshape(one.stacked, [-1]), INT64) for one in (start, end))
        starts, ends = (op.Min(op.Max(op.from_front(one, size), 0), size) for one in given)
        return Runs(x, starts, op.Max(starts, ends), bounds)

    def _reduced(self, site: Site, runs: Runs) -> Each:
        op, rows = self.op, runs.rows
        require(self._setting(site, 1, "axes") in ([0], [-rows.rank]), "a run is not reduced along its rows")
        require(rows.is_float, "a run is not of floats")
        matrix = op.Flatten(op.wide(rows), axis=1)
        totals = reduce_runs(op, matrix, runs.starts, runs.ends, REDUCTIONS[site.operator])
        if site.operator == "ReduceMean":  # onnxruntime's is 0 for no rows
            totals = totals / op.cast(op.Unsqueeze(op.Max(runs.ends - runs.starts, 1), [1]), totals.type)
        sizes = [1] * site.attribute("keepdims") + [op.size(rows, axis) for axis in range(1, rows.rank)]
        return Each(op.cast(op.reshape(totals, op.sizes(op.size(totals, 0), *sizes)), rows.type))


def _is_true(value: Value | None) -> bool:
    return value is not None and value.constant is not None and bool(value.array.all())


def _below(condition: Value | None, is_counter: Callable[[Value], bool]) -> Value | None:
    """The limit, if the condition is `counter < limit`."""
    maker = origin(condition).maker if condition else None
    return origin(maker.input(1)) if maker and maker.operator == "Less" and is_counter(maker.input(0)) else None


def _results(op: Writer, loop: Site) -> list[Varying]:
    """For each of the Loop's outputs, what the body gives it. A state must be a counter or a growing sequence."""
    body, count, condition = loop.attribute("body"), loop.optional(0), loop.optional(1)
    limit = count or _below(condition, lambda first: first.dims == () and first.constant == 0)
    if limit is None:
        raise Declined("the number of turns is not known in advance")
    require(op.holds(at_least(limit.number, 1)), "the loop may never run")
    turns = AllTurns(op, scalar(op, op.cast(limit, INT64)))
    counter, given = Each(turns.numbers, 0), list[Varying]()
    for at in range(2, len(loop.node.input)):
        state = loop.input(at)
        if state.maker and state.maker.operator == "SequenceEmpty":
            given.append(Collected())
        else:
            require(state.dims == () and state.type == INT64 and state.constant == 0, "a turn needs an earlier one")
            given.append(counter)
    turns.known.update(zip((port.name for port in body.input), [counter, op.constant(True), *given]))
    going, *results = turns.run(body)

    def is_next(value: Varying) -> bool:
        return isinstance(value, Each) and value.counts_from == 1 and value.stacked.rank == 1

    require(all(is_next(new) for old, new in zip(given, results) if old is counter), "a turn needs an earlier one")
    if count:
        goes_on = isinstance(going, Value) and _is_true(going) and (condition is None or _is_true(condition))
    else:
        inner = _below(op.value(body.output[0].name), lambda first: is_next(turns.of(first.name)))
        goes_on = inner is not None and inner.name == limit.name
    require(goes_on, "the loop may end early")
    return [*results[: len(given)], *map(turns.each, results[len(given) :])]


@rule(
    "loop-at-once",
    "computes all the turns of a Loop at once, where none needs an earlier one",
    ROUNDING,
    ("Loop", "ConcatFromSequence"),
    advice="`EmbeddingBag` exports as a Loop. Bags of one length need only `embedding(indices).sum(dim=1)`.",
    hints=("loop", "sequence"),
)
def at_once(op: Writer, site: Site) -> Sequence[Value | None]:
    if site.operator == "Loop":
        states, results = len(site.node.input) - 2, _results(op, site)
        return [x.stacked if isinstance(x, Each) and at >= states else None for at, x in enumerate(results)]
    sequence = site.input(0)
    if sequence.maker is None or sequence.maker.operator != "Loop":
        raise Declined("no Loop makes the sequence")
    collected = _results(op, sequence.maker)[sequence.place]
    if not isinstance(collected, Collected) or collected.item is None:
        raise Declined("the Loop does not append one item at each turn")
    return [joined(op, collected.item.stacked, site)]
