"""Whatever the verdicts, every model that reaches the oracle is valid, and the result runs."""

import zlib

import onnx
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import reducer
from tests.support import assert_sound, parse

# Each makes a float[N,4] called {y} from two others.
BLOCKS = (
    "{y} = Relu({a})",
    "{y} = Add({a}, {b})",
    "{y} = MatMul({a}, w)",
    '{y} = Clip({a}, "", six)',
    "{y}l, {y}r = Split<axis=1, num_outputs=2>({a}) {y} = Concat<axis=1>({y}r, {y}l)",
    "{y}s = Shape({a}) {y}f = Flatten<axis=0>({b}) {y} = Reshape({y}f, {y}s)",
    "{y}c = Concat<axis=0>({a}, {b}) {y}m = ReduceMax({y}c) {y} = Mul({a}, {y}m)",
    "{y}q = SequenceConstruct({a}, {b}) {y} = SequenceAt({y}q, one)",
    "{y} = If(c)<then_branch=t()=>(float[N,4] u){{u=Neg({a})}}, else_branch=e()=>(float[N,4] u){{u=Sub({a},{b})}}>",
    """{y}, {y}all = Loop(two, "", {a})<body=l(int64 i, bool go, float[N,4] v)=>(bool on, float[N,4] n, float[N,4] s)
        {{on=Identity(go) n=Add(v,{b}) s=Sin(v)}}>""",
    """{y}last, {y} = Scan(row, {a})<num_scan_inputs=1, body=s(float[4] v, float[4] r)=>(float[4] n, float[4] o)
        {{n=Add(v,r) o=Abs(n)}}>""",
)


@pytest.mark.slow
@settings(max_examples=8, phases=[Phase.generate])
@given(st.lists(st.tuples(st.sampled_from(BLOCKS), st.integers(0, 9)), min_size=2, max_size=5), st.integers(0, 999))
def test_every_candidate_of_a_valid_model_is_valid(blocks, salt):
    names = ["x", *(f"k{at}" for at in range(len(blocks)))]
    body = "\n".join(
        text.format(y=names[at + 1], a=names[at], b=names[pick % (at + 1)]) for at, (text, pick) in enumerate(blocks)
    )
    weights = f"float[4,4] w={{{','.join('1234' * 4)}}}, float[4] row={{1,2,3,4}}, float six={{6}}, int64 one={{1}}, int64 two={{2}}"
    model = parse(f"g (float[N,4] x, bool c) => (float[N,4] {names[-1]}) <{weights}> {{ {body} }}")
    onnx.checker.check_model(model, full_check=True)
    candidates = []

    def capricious(candidate):
        candidates.append(candidate)
        return candidate == model or zlib.crc32(candidate.SerializeToString(), salt) % 6 == 0

    result = reducer.reduce(model, oracle=capricious, flags="--minShapes=x:1x4 --optShapes=x:2x4 --maxShapes=x:5x4")
    assert len(candidates) > 10
    for candidate in candidates:
        onnx.checker.check_model(candidate, full_check=True)
    assert_sound(result.model, result.report)
