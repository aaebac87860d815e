"""What a rule writes for a modern opset computes the same in every older one."""

import numpy as np
import onnx
import pytest

from reducer.graph import walk
from reducer.rewrites import EXACT, Rule
from tests.reducer.rewrites.support import analysis_of, parse, rewritten, run, verdicts

X = np.float32([[[3, -1, 4], [1, -5, 9]]])
FLOAT, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64
# What is written, its value, and the first opset that can say it.
WRITTEN = {
    "reduction": (lambda op, x: op.ReduceMax(x, [-1], keepdims=0), X.max(-1), 9),
    "sum": (lambda op, x: op.ReduceSum(x, [1]), X.sum(1, keepdims=True), 9),
    "squeeze": (lambda op, x: op.Squeeze(x, [-3]), X[0], 9),
    "unsqueeze": (lambda op, x: op.Unsqueeze(x, [-1, 0]), X[None, ..., None], 9),
    "split": (lambda op, x: op.Split(x, [1, 2], axis=-1, outputs=2)[1], X[..., 1:], 9),
    "even split": (lambda op, x: op.Split(x, axis=1, num_outputs=2, outputs=2)[1], X[:, 1:], 7),
    "slice": (lambda op, x: op.Slice(x, [1], [3], [-1]), X[..., 1:], 9),
    "slice with steps": (lambda op, x: op.Slice(x, [0], [3], [2], [2]), X[..., ::2], 10),
    "top-k": (lambda op, x: op.TopK(x, [1], axis=-1, outputs=2)[0], X.max(-1, keepdims=True), 9),
    "pad": (lambda op, x: op.Pad(x, [0, 0, 1, 0, 0, 0], 7.0), np.pad(X, [(0, 0), (0, 0), (1, 0)], constant_values=7), 9),
    "clip": (lambda op, x: op.Clip(x, None, 2.0), X.clip(max=2), 7),
    "computed axes": (lambda op, x: op.ReduceSum(x, op.cast(op.ReduceMin(x, [1, 2], keepdims=0), INT64) + 6), X.sum(1, keepdims=True), 13),
    "last axis": (lambda op, x: op.Hardmax(x), np.float32([[[0, 0, 1], [0, 0, 1]]]), 7),
    "inner axis": (lambda op, x: op.Hardmax(x, axis=1), np.float32([[[1, 1, 0], [0, 0, 1]]]), 13),
    "or equal": (lambda op, x: op.cast(op.GreaterOrEqual(x, 3.0), FLOAT), X >= 3, 11),
    "part of a shape": (lambda op, x: op.cast(op.Shape(x, start=-2), FLOAT), np.array([2, 3]), 9),
    "larger integer": (lambda op, x: op.CastLike(op.Max(op.cast(x, INT64), 2), x), X.clip(min=2), 9),
    "a newer operator": (lambda op, x: op.Trilu(x), np.triu(X), 14),
    "a newer attribute": (lambda op, x: op.Reshape(x, [6], allowzero=1), X.ravel(), 14),
}  # fmt: skip


def writing(write):
    return Rule("test", "writes something else", EXACT, ("Identity",), lambda op, site: write(op, site.input(0)))


def model_at(opset, shape):
    return parse(f"g (float[1, 2, 3] x) => (float{list(shape)} y) {{ y = Identity(x) }}", opset)


@pytest.mark.parametrize("opset", [6, 7, 9, 10, 11, 12, 13, 15, 18, 21])
@pytest.mark.parametrize("name", WRITTEN)
def test_it_computes_the_same_and_raises_the_opset_only_if_it_must(name, opset):
    write, expected, first = WRITTEN[name]
    result = rewritten(writing(write), model_at(opset, expected.shape))
    onnx.checker.check_model(result, full_check=True)
    np.testing.assert_array_equal(run(result, {"x": X})[0], expected)
    if opset >= first:
        assert walk.opset(result) == opset
    else:
        assert first <= walk.opset(result) <= max(first, 11)


def test_what_no_opset_can_say_is_declined():
    rule = writing(lambda op, x: op.Not(x))
    assert verdicts(rule, analysis_of(model_at(13, X.shape))) == {"y": "no Not takes these operands"}
