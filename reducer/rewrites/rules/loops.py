"""Loop and Scan, unrolled."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

from onnx import GraphProto, TensorProto

from reducer.graph import walk
from reducer.rewrites import EXACT, Site, Value, Writer, require, rule
from reducer.rewrites.rules.lists import list_states, with_lists_stacked
from reducer.rewrites.sizes.algebra import ONE
from reducer.rewrites.sizes.bodies import only_item, scalar_of
from reducer.rewrites.sizes.terms import term
from reducer.rewrites.speculation import Body, choose, scalar, unable_to_fail

MOST_NODES = 8000
MOST_TURNS = 512


@dataclass(frozen=True)
class Turns:
    sure: int  # so many always run
    most: int
    by_count: bool  # the trip count may end it sooner
    by_condition: bool  # the condition may


def _affordable(body: GraphProto) -> int:
    nodes = sum(node.op_type != "Constant" for node in walk.nodes_in(body))
    return min(MOST_TURNS, MOST_NODES // max(1, nodes))


def count_turns(op: Writer, site: Site) -> Turns:
    """Run the loop on terms, until it must have ended."""
    body, inside = site.attribute("body"), op.proved.child()
    fewest, most = op.proved.bounds(site.input(0).number) if site.optional(0) else (math.inf, math.inf)
    going = site.input(1).number if site.optional(1) else ONE
    states = [site.input(at).known for at in range(2, len(site.node.input))]
    turn, sure, by_condition, affordable = 0, 0, False, _affordable(body)
    while turn < most and not op.holds(1 - going):
        require(turn < affordable, "the loop may run too often to unroll")
        by_condition = by_condition or not op.holds(going)
        if turn < fewest and not by_condition:
            sure += 1
        given = [scalar_of(TensorProto.INT64, term(turn)), scalar_of(TensorProto.BOOL, ONE), *states]
        condition, *states = inside.run(body, given)[0][: 1 + len(states)]
        going = only_item(condition, 0, 1)
        # ONNX says that such a loop ignores its body's condition, and onnxruntime that it does not.
        require(site.optional(1) or op.holds(going), "the loop has a condition only inside")
        turn += 1
    return Turns(sure, turn, fewest < turn, by_condition)


def growth_axis(op: Writer, body: GraphProto, state: int) -> int | None:
    """The axis along which each turn appends to a state, if that is all it does to it."""
    maker = op.value(body.output[1 + state].name).maker
    if maker and maker.operator == "Concat" and maker.node.input[0] == body.input[2 + state].name:
        return int(maker.attribute("axis"))
    return None


def _final(op: Writer, body: GraphProto, state: int, versions: list[Value], alive: list[Value]) -> Value:
    """The last version of a state that was really reached. `alive` has a flag for each after the first."""
    axis = growth_axis(op, body, state) if alive else None
    options = versions if axis is None else [op.Gather(op.Shape(version), [axis]) for version in versions]
    result = options[0]
    for flag, option in zip(alive, options[1:]):
        result = choose(op, flag, option, result)
    return result if axis is None else op.Slice(versions[-1], [0], result, [axis])


def _stacked(op: Writer, items: Sequence[Value], axis: int, are_wanted: bool) -> Value:
    """An item from after the loop's end must fit the others too."""
    with nullcontext() if are_wanted else unable_to_fail(op, "collecting a turn's result"):
        return op.Concat(*(op.Unsqueeze(item, [axis]) for item in items), axis=axis)


@rule(
    "loop-unroll",
    "unrolls a Loop to the most turns that it can take under the profile",
    EXACT,
    "Loop",
    advice="Trace a fixed number of steps, or export one step and run the loop outside the model.",
    cost="every turn runs, even after the loop would have ended",
    hints=("recurrence", "loop"),
)
def unroll_loop(op: Writer, site: Site) -> list[Value | None]:
    if list_states(site) and (turns := count_turns(op, site)).sure < turns.most:  # no node chooses between sequences
        return with_lists_stacked(op, site, _unrolled)
    return _unrolled(op, site, [site.uses_output(at) for at in range(len(site.node.output))])


def _unrolled(op: Writer, site: Site, wanted: Sequence[bool]) -> list[Value | None]:
    graph, turns = site.attribute("body"), count_turns(op, site)
    states = len(site.node.input) - 2
    require(turns.most > 0, "the loop never runs")
    body, true = Body(op, graph), op.constant(True)
    count = scalar(op, site.input(0)) if turns.by_count else None
    going = site.optional(1) or true
    history = [[op.value(name) for name in site.node.input[2:]]]
    alive: list[Value] = []  # for each turn that is not sure
    for turn in range(turns.most):
        number = op.constant(turn)
        if turn >= turns.sure:
            flag = alive[-1] if alive else true
            if turns.by_condition:
                flag = op.And(flag, scalar(op, going))
            if count is not None:
                flag = op.And(flag, op.Less(number, count))
                number = op.Min(number, op.Max(count - 1, 0))  # a turn past the end repeats the last one's number
            alive.append(flag)
        going, *results = body.run([number, true, *history[-1][:states]], wanted=turn < turns.sure)
        history.append(results)
    outputs: list[Value | None] = []
    for at in range(len(site.node.output)):
        if not wanted[at]:
            outputs.append(None)
        elif at < states:
            outputs.append(_final(op, graph, at, [row[at] for row in history[turns.sure :]], alive))
        else:
            stacked = _stacked(op, [row[at] for row in history[1:]], 0, are_wanted=not alive)
            length = sum((op.cast(flag, TensorProto.INT64) for flag in alive), op.constant([turns.sure]))
            outputs.append(op.Slice(stacked, [0], length, [0]) if alive else stacked)
    return outputs


@rule(
    "scan-unroll",
    "unrolls a Scan to its greatest length under the profile",
    EXACT,
    "Scan",
    cost="a short sequence takes as long as the longest",
)
def unroll_scan(op: Writer, site: Site) -> list[Value]:
    require(op.opset >= 9, "this Scan has a batch axis")
    graph, scanned = site.attribute("body"), site.attribute("num_scan_inputs")
    inputs = [site.input(at) for at in range(len(site.node.input))]
    states, sequences = inputs[:-scanned], inputs[-scanned:]
    collected = len(graph.output) - len(states)
    axes, backward = (site.attribute(f"scan_input_{what}") or [0] * scanned for what in ("axes", "directions"))
    fewest, most = op.proved.bounds(sequences[0].extent(axes[0]))
    require(0 < fewest <= most <= _affordable(graph), "the length is open, or too great to unroll")
    length = op.Squeeze(op.size(sequences[0], axes[0]), [0])
    body, rows = Body(op, graph), []
    for turn in range(int(most)):
        at = op.constant(turn) if turn < fewest else op.Min(op.constant(turn), length - 1)
        items = [
            op.Gather(sequence, -at - 1 if back else at, axis=axis)
            for sequence, axis, back in zip(sequences, axes, backward)
        ]
        results = body.run([*states, *items], wanted=turn < fewest)
        rows.append(results[len(states) :])
        if turn < fewest:
            states = results[: len(states)]
        else:
            states = [choose(op, op.Less(turn, length), new, old) for new, old in zip(results, states)]
    axes, backward = (site.attribute(f"scan_output_{what}") or [0] * collected for what in ("axes", "directions"))
    outputs = []
    for column, axis, back in zip(zip(*rows), axes, backward):
        stacked = _stacked(op, column[::-1] if back else column, axis, are_wanted=fewest == most)
        if fewest < most:
            size = op.Unsqueeze(length, [0])
            start, end = (int(most) - size, [int(most)]) if back else ([0], size)
            stacked = op.Slice(stacked, start, end, [axis])
        outputs.append(stacked)
    return [*states, *outputs]
