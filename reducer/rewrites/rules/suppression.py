"""NonMaxSuppression as a Loop that picks one box for every class at each turn, until none is waiting."""

import numpy as np
from onnx import TensorProto

from reducer.rewrites import EXACT, Site, Value, Writer, rule
from reducer.rewrites.rules.compaction import coordinates, gather_places
from reducer.rewrites.sizes.known import Known

BOOL, INT32, INT64 = TensorProto.BOOL, TensorProto.INT32, TensorProto.INT64
WAITING, DROPPED = -1, 0  # a box that was picked has the number of its turn, from 1


@rule(
    "non-max-suppression",
    "writes NonMaxSuppression as a Loop that picks the best remaining box",
    EXACT,
    "NonMaxSuppression",
    advice="Export the boxes and scores, and suppress outside the engine.",
    cost="one pass over all scores for each box that the fullest class keeps",
    hints=("nms", "nonmaxsuppression", "no runners"),
)
def suppress(op: Writer, site: Site) -> Value:
    boxes, scores = site.input(0), site.input(1)
    limit, overlap, least = (_scalar(op, site.optional(at)) for at in (2, 3, 4))
    edges = _edges(op, boxes, site.attribute("center_point_box"))
    waiting = op.constant(WAITING, INT32)
    start = op.Expand(waiting, op.Shape(scores))
    if least is not None:
        start = op.Where(op.Greater(scores, least), start, DROPPED)

    def turn(number: Value, going: Value, state: Value) -> list[Value]:
        is_waiting = op.Equal(state, waiting)
        best_score = op.ReduceMax(op.Where(is_waiting, scores, -np.inf), [2])
        best = op.ArgMax(op.cast(op.And(is_waiting, op.Equal(scores, best_score)), scores.type), axis=2)
        covered = op.And(is_waiting, _overlaps(op, edges, best, overlap or op.constant(0, boxes.type)))
        picked = op.And(is_waiting, op.Equal(op.positions(scores, 2), best))
        state = op.Where(picked, op.cast(number, INT32) + 1, op.Where(covered, DROPPED, state))
        return [op.Greater(op.ReduceSum(op.cast(op.Equal(state, waiting), INT32), keepdims=0), 0), state]

    body = op.body(turn, [Known(INT64, ()), Known(BOOL, ()), Known(INT32, start.known.shape)])
    turns = op.Min(op.Max(limit or op.constant(0), 0), op.Squeeze(op.size(scores, 2), [0]))
    picks = op.Max(op.Loop(turns, True, start, body=body), DROPPED)
    is_picked = op.cast(op.Greater(picks, DROPPED), INT32)
    counts = op.ReduceSum(is_picked, [2])
    earlier = op.Reshape(op.CumSum(op.Reshape(counts, [-1]), 0, exclusive=1), op.Shape(counts))
    flat = gather_places(op, op.Reshape((picks + earlier) * is_picked, [-1]))
    return op.Concat(*(op.Unsqueeze(vector, [1]) for vector in coordinates(op, flat, scores)), axis=1)


def _scalar(op: Writer, value: Value | None) -> Value | None:
    return op.folded(op.Squeeze(value, [0])) if value and value.rank else value


def _edges(op: Writer, boxes: Value, centred: bool) -> list[Value]:
    """The low and the high edge along one axis, then along the other, each as [batch, boxes]."""
    a, b, c, d = (op.Gather(boxes, at, axis=2) for at in range(4))
    if centred:
        return [a - c / 2, a + c / 2, b - d / 2, b + d / 2]
    return [op.Min(a, c), op.Max(a, c), op.Min(b, d), op.Max(b, d)]


def _overlaps(op: Writer, edges: list[Value], best: Value, threshold: Value) -> Value:
    every = [op.Unsqueeze(edge, [1]) for edge in edges]
    one = [op.Unsqueeze(op.GatherElements(edge, op.Squeeze(best, [2]), axis=1), [2]) for edge in edges]
    sides = [op.Relu(op.Min(every[at + 1], one[at + 1]) - op.Max(every[at], one[at])) for at in (0, 2)]
    shared = sides[0] * sides[1]
    areas = [(box[1] - box[0]) * (box[3] - box[2]) for box in (every, one)]
    return op.And(op.Greater(shared, 0), op.Greater(shared / (areas[0] + areas[1] - shared), threshold))
