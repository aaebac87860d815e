"""No false alarm, and no miss."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

import reducer
from oracles.backends.backend import Traits
from oracles.flags import Flag, parse_flag
from oracles.precision import Precision
from reducer.graph.case import Case
from reducer.graph.chance import random_nodes
from reducer.stages.compare.inputs import lowest_precision
from tests.reducer.stages.compare.support import faulty
from tests.support import parse

QUANTIZED, BF16, FP16, TF32, FP32 = Precision
PLAIN = "g (float[2,2] x) => (float[2,2] y) { y = Relu (x) }"
ENGINE, RUNTIME = Traits("", "", runs_engines=True), Traits("", "")


@pytest.mark.parametrize(
    ("flags", "builder", "lowest"),
    [
        ("", ENGINE, TF32),
        ("--noTF32", ENGINE, FP32),
        ("--fp16 --bf16", ENGINE, BF16),
        ("--best", ENGINE, QUANTIZED),
        ("--fp16 --stronglyTyped", ENGINE, TF32),
        ("--useDLACore=0", ENGINE, FP16),
        ("--useDLACore=-1", ENGINE, TF32),
        ("--outputIOFormats=fp16:chw", ENGINE, FP16),
        ("--inputIOFormats=int8:chw4", ENGINE, TF32),
        ("--fp-to-fp16", ENGINE, FP16),
        ("trt_fp16_enable=True", RUNTIME, FP16),
        ("trt_fp16_enable=0 trt_int8_calibration_table_name=int8.table", RUNTIME, FP32),
        ("trt_dla_enable=1", RUNTIME, FP16),
        ("migraphx_int8_enable=true", RUNTIME, QUANTIZED),
        ("device_type=GPU_FP16", RUNTIME, FP16),
        ("", Traits("", "", may_use_tf32=True), TF32),
        ("use_tf32=0", Traits("", "", may_use_tf32=True), FP32),
    ],
)
def test_the_precision_that_flags_ask_for(flags, builder, lowest):
    assert lowest_precision(Case(parse(PLAIN), flags=tuple(map(parse_flag, flags.split()))), builder) is lowest


def test_a_layer_s_name_is_no_precision():
    held = Flag("--layerPrecisions", (), "node", (("/int8/conv", "fp32"),))
    assert lowest_precision(Case(parse(PLAIN), flags=(held,)), RUNTIME) is FP32


@pytest.mark.parametrize(
    ("stored", "body", "lowest"),
    [
        ("", "h = Cast <to=10> (x)  r = Relu (h)  y = Cast <to=1> (r)", FP16),
        ("", "h = Cast <to=16> (x)  y = Cast <to=1> (h)", BF16),
        ("", "h = Cast <to=17> (x)  y = Cast <to=1> (h)", QUANTIZED),
        ("<float16[2] w = {1, 2}>", "f = Cast <to=1> (w)  y = Add (x, f)", FP32),
        ("<float[2] w = {1, 2}>", "y = LayerNormalization <stash_type=16> (x, w)", BF16),
        ("<int8[2,2] q = {1,2,3,4}, float s = {1}>", "w = DequantizeLinear (q, s)  y = MatMul (x, w)", QUANTIZED),
        ("<int8[2,2] q = {1,2,3,4}, float s = {1}>", "w = DequantizeLinear (q, s)  y = Add (x, w)", FP32),
        ("", "y = com.microsoft.DynamicQuantizeLSTM (x)", QUANTIZED),
    ],
)
def test_the_precision_that_a_model_asks_for(stored, body, lowest):
    model = parse(f"g (float[2,2] x) => (float[2,2] y) {stored} {{ {body} }}")
    assert lowest_precision(Case(model), RUNTIME) is lowest


@pytest.mark.parametrize(
    ("operands", "draws"),
    [("x", 0), ("x, half", 0), ("x, half, no", 0), ("x, none, yes", 0), ("x, half, yes", 1), ('x, "", given', 1)],
)
def test_a_dropout_is_random_unless_it_is_known_to_be_off(operands, draws):
    stored = "float half = {0.5}, float none = {0}, bool yes = {1}, bool no = {0}"
    model = parse(f"g (float[2] x, bool given) => (float[2] y) <{stored}> {{ y = Dropout ({operands}) }}")
    assert len(random_nodes(model)) == draws


def test_an_output_that_is_no_tensor_is_refused():
    model = parse("g (float[2] x) => (float[2] y, seq(float[2]) s) { y = Neg (x)  s = SequenceConstruct (y) }")
    with pytest.raises(reducer.UsageError, match=r"the output s is no plain tensor \(sequence\)"):
        reducer.reduce(model, oracle=faulty(), compare=True)


def verdict(text, oracle, x, **options):
    """What is said of a model that is right, or None."""
    try:
        reducer.reduce(parse(text), oracle=oracle, compare=True, inputs={"x": x}, keep_io=True, **options)
    except reducer.NotReproduced as error:
        return str(error)
    return None


def with_integers(change):
    def run(model, inputs):
        outputs = ReferenceEvaluator(model).run(None, inputs)
        return [one if one.dtype.kind == "f" else change(one).astype(one.dtype) for one in outputs]

    return run


NOISE = np.random.default_rng(0).normal(size=(4, 500)).astype(np.float32)
# Identity stands for all that rounds otherwise in an engine.
ROUNDS = faulty(Identity=lambda x: x * (1 + 4e-4 * np.cos(np.arange(x.size))).reshape(x.shape))
STORED = "<int64[1] k = {400}, float one = {1}, float many = {40}, int64 seven = {7}>"
DECIDING = {
    "indices": ("int64[4,400] y", "v, y = TopK (s, k)"),
    "unsorted": ("float[4,400] v, int64[4,400] y", "v, y = TopK <sorted=0> (s, k)"),
    "labels": ("int64[4,400] y", "v, i = TopK (s, k)  y = Mod (i, seven)"),
    "gathered": ("float[4,400] y", "v, i = TopK (s, k)  t = CumSum (x, last)  y = GatherElements <axis=1> (t, i)"),
    "rounded": ("int32[4,500] y", "m = Mul (s, many)  y = Cast <to=6> (m)"),
    "floored": ("float[4,500] y", "m = Mul (s, many)  y = Floor (m)"),
}


def deciding(name):
    outputs, body = DECIDING[name]
    last = "last = Constant <value_int=1> ()"
    return f"g (float[4,500] x) => ({outputs}) {STORED} {{ {last}  s = Identity (x)  {body} }}"


@pytest.mark.parametrize("name", DECIDING)
def test_what_falls_otherwise_at_a_near_tie_is_rounding(name):
    assert "At near ties" in verdict(deciding(name), ROUNDS, NOISE)


def test_a_threshold_may_let_another_number_of_values_through():
    text = (
        "g (float[500] x) => (int64[1,n] y) <float t = {1}> { s = Identity (x)  b = Greater (s, t)  y = NonZero (b) }"
    )
    assert "At near ties" in verdict(text, ROUNDS, 1 + NOISE[0] / 1000)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("indices", lambda y: (y + 1) % 500),
        ("indices", lambda y: np.repeat(y[:, ::2], 2, axis=1)),
        ("indices", lambda y: y - 500),
        ("labels", lambda y: np.where(y == 3, 4, y)),
        ("rounded", lambda y: y + 1),
    ],
    ids=["next", "twice", "negative", "label", "step"],
)
def test_any_other_integer_must_be_equal(name, change):
    assert verdict(deciding(name), with_integers(change), NOISE) is None


def test_a_large_integer_is_wrong_by_one_unless_the_user_allows_that():
    text, x = "g (int64[2] x) => (int64[2] y) { y = Neg (x) }", np.array([30_000, 90_000])
    assert verdict(text, with_integers(lambda y: y + 1), x) is None
    assert "is right" in verdict(text, with_integers(lambda y: y + 1), x, atol=1)


def test_a_fault_behind_a_near_tie_is_still_found():
    class GatherElements(OpRun):
        def _run(self, data, indices, axis):
            return (np.take_along_axis(data, indices, axis) + 5,)

    def run(model, inputs):
        rounded = {"x": inputs["x"] * (1 + 4e-4 * np.cos(np.arange(500, dtype=np.float32)))}
        return ReferenceEvaluator(model, new_ops=[GatherElements]).run(None, rounded)

    assert verdict(deciding("gathered"), run, NOISE) is None


def test_another_rule_for_halves_is_no_rounding():
    text, x = "g (float[6] x) => (float[6] y) { y = Round (x) }", np.float32([0.5, 2.5, 4.5, 6.5, 1.5, 1.2])
    assert verdict(text, faulty(Round=lambda x: np.floor(x + 0.5)), x) is None


def test_the_small_values_of_a_large_tensor_may_be_rounded_as_the_others_are():
    text, off = "g (float[4,500] x) => (float[4,500] y) { y = Abs (x) }", faulty(Abs=lambda x: abs(x) + 0.05)
    assert "is right" in verdict(text, off, NOISE * 1000)
    assert verdict(text, off, NOISE * 1000, atol=0.001) is None
    assert verdict(text, off, np.where(NOISE > 2, 1000 * NOISE, NOISE)) is None  # a few large ones excuse nothing


def test_padding_and_the_ends_of_the_profile_are_tried_without_inputs():
    text = "g (float[1,n] x, float[1,n] mask) => (float[1,n] y) { m = Sign (mask)  y = Mul (x, m) }"
    flags = [f"--{point}Shapes=*:1x{size}" for point, size in (("min", 1), ("opt", 16), ("max", 64))]
    with pytest.raises(reducer.NotReproduced, match=r"4 sets of values \(at opt, with padded masks, at min, at max\)"):
        reducer.reduce(parse(text), oracle=faulty(), compare=True, flags=flags)
    result = reducer.reduce(parse(text), oracle=faulty(Sign=np.ones_like), compare=True, flags=flags)
    assert result.model.graph.node[0].op_type == "Sign"


def test_the_profile_spans_every_set_of_inputs():
    seen = []

    def run(model: onnx.ModelProto, inputs):
        seen.append({name: array.shape for name, array in inputs.items()})
        return faulty(Neg=lambda x: x if x.size > 2 else -x)(model, inputs)

    sets = [{"x": np.ones(size, np.float32)} for size in (2, 5)]
    model = parse("g (float[n] x) => (float[n] y) { y = Neg (x) }")
    result = reducer.reduce(model, oracle=run, compare=True, inputs=sets, keep_io=True)
    assert result.report["shapes"] == {"x": {"min": [2], "opt": [2], "max": [5]}} and {"x": (5,)} in seen


def test_a_cure_holds_for_every_set_of_values():
    """Each set meets only one of the two faults."""
    model = parse("g (float[2] a, float[2] b) => (float[2] y) { s = Softplus (a)  t = Softsign (b)  y = Add (s, t) }")
    engine = faulty(
        Softplus=lambda x: np.logaddexp(x, 0) + (x > 5), Softsign=lambda x: x / (1 + abs(x)) + (x > 5).astype(x.dtype)
    )
    sets = [{"a": np.float32([a, 0]), "b": np.float32([b, 0])} for a, b in [(1, 1)] * 5 + [(9, 1), (1, 9)]]
    fixed = reducer.reduce(model, oracle=engine, compare=True, inputs=sets, fix=True).fixed
    for feed in sets:
        np.testing.assert_allclose(engine(fixed, feed), ReferenceEvaluator(model).run(None, feed), rtol=1e-5)


@pytest.mark.parametrize(("offset", "error", "is_right"), [(300, 0.1, True), (0, 0.1, False), (9000, 2, False)])
def test_a_slight_error_is_right_only_where_the_model_s_own_rounding_is_as_large(offset, error, is_right):
    """In float16, sums near 300 are up to an eighth off."""
    stored = f"<float far = {{{offset}}}, float16 one = {{15360}}>"
    body = "a = Add (x, far)  s = Sub (a, far)  y = Abs (s)  h = Identity (one)"
    said = verdict(
        f"g (float[4,500] x) => (float[4,500] y, float16 h) {stored} {{ {body} }}",
        faulty(Abs=lambda x: abs(x) + error),
        NOISE,
    )
    assert ("the model's own rounding" in said) if is_right else said is None
