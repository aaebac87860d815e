import numpy as np
import pytest

from reducer.graph import walk
from reducer.rewrites.rules import containers
from tests.reducer.rewrites.support import assert_same, declines, noise, parse

MAKERS = [
    "s = SplitToSequence<axis=1>(x)",
    "s = SplitToSequence<axis=-1, keepdims=0>(x)",
    "s = SplitToSequence<axis=1>(x, two)",
    "s = SplitToSequence<axis=1>(x, sizes)",
    "m = Neg(x)  a = SequenceConstruct(x, x)  b = SequenceInsert(a, m, last)  s = SequenceErase(b)",
    "m = Neg(x)  a = SequenceEmpty()  b = SequenceInsert(a, x)  s = SequenceInsert(b, m)",
]


@pytest.mark.parametrize("maker", MAKERS)
def test_no_sequence_is_left(rng, maker):
    model = parse(f"""g (float[n, 5] x) => (y, z, count) <int64 last = {{-1}}, int64 two = {{2}}, int64[3] sizes = {{1, 0, 4}}> {{
        {maker}  y = SequenceAt(s, last)  z = ConcatFromSequence<axis=-1>(s)  count = SequenceLength(s) }}""")
    result = assert_same(containers.read_sequence, model, {"x": noise(rng, 3, 5)}, {"x": noise(rng, 0, 5)})
    assert not any("Sequence" in node.op_type for node in walk.all_nodes(result))


def test_a_position_that_varies_in_a_length_that_varies(rng):
    model = parse("g (float[n, 2] x, int64 at) => (y) { s = SplitToSequence<keepdims=0>(x)  y = SequenceAt(s, at) }")
    assert_same(containers.read_sequence, model, *({"x": noise(rng, 3, 2), "at": np.array(at)} for at in (0, -1)))


def test_stacking(rng):
    model = parse(
        "g (float[2] x) => (y) { m = Neg(x)  s = SequenceConstruct(x, m)  y = ConcatFromSequence<axis=-1, new_axis=1>(s) }"
    )
    assert_same(containers.read_sequence, model, {"x": noise(rng, 2)})


def test_optionals(rng):
    model = parse(
        "g (float[2] x) => (y, z) { o = Optional(x)  y = OptionalGetElement(o)  z = OptionalHasElement(o) }", 18
    )
    assert_same(containers.read_optional, model, {"x": noise(rng, 2)})


def test_containers_from_outside_are_declined():
    assert declines(
        containers.read_optional, parse("g (optional(float[2]) o) => (y) { y = OptionalHasElement(o) }", 18)
    )
    assert declines(containers.read_sequence, parse("g (seq(float[2]) s) => (y) { y = SequenceLength(s) }"))
