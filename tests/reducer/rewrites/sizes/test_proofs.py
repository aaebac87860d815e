"""Rules that call themselves exact rely on what is proved here, so it is held to onnxruntime at every size."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import ValueInfoProto, defs

from reducer.rewrites.sizes.algebra import ONE, equal, floor, is_at_least, less, quotient
from reducer.rewrites.sizes.intervals import Interval
from reducer.rewrites.sizes.terms import over, unknown
from tests.reducer.rewrites.differential import NODE_RULES, REJECTED, instances
from tests.reducer.rewrites.support import analysis_of, parse, rewritten, run, single

PROFILE = {"x": ((1, 2), (2, 3), (4, 5))}
START = """g (float[n, m] x, int64[1] given) => (y) <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2},
    int64[1] minus = {-3}, int64[1] large = {100}, float third = {0.333333}> {
    shape = Shape(x)  rows = Gather(shape, zero)  columns = Slice(shape, one, two)  size = Size(x)  all = Unsqueeze(size, zero)"""
LEAVES = ["rows", "columns", "all", "given", "zero", "two", "minus", "large"]
# Each makes `{y}`, an int64[1], from two others.
NUMBERS = [
    *(f"{{y}} = {kind}({{a}}, {{b}})" for kind in ("Add", "Sub", "Mul", "Min", "Max")),
    *(f"{{y}}t = {kind}({{a}}, {{b}})  {{y}} = Cast<to=7>({{y}}t)" for kind in ("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal")),
    *(f"{{y}}a = Cast<to=9>({{a}})  {{y}}b = Cast<to=9>({{b}})  {{y}}t = {kind}({{y}}a, {{y}}b)  {{y}} = Cast<to=7>({{y}}t)" for kind in ("And", "Or", "Xor")),
    *(f"{{y}}t = Max({{b}}, one)  {{y}} = {kind}({{a}}, {{y}}t)" for kind in ("Div", "Mod", "Mod<fmod=1>")),
    *(f"{{y}} = {kind}({{a}}, minus)" for kind in ("Div", "Mod")),
    *(f"{{y}}f = Cast<to=1>({{a}})  {{y}}g = Mul({{y}}f, third)  {{y}}r = {kind}({{y}}g)  {{y}} = Cast<to=7>({{y}}r)" for kind in ("Floor", "Ceil", "Round", "Neg")),
    "{y}t = Less({a}, two)  {y} = Where({y}t, {a}, {b})",
    "{y}t = Cast<to=3>({a})  {y} = Cast<to=7>({y}t)",
    "{y}t = Concat<axis=0>({a}, {b})  {y} = ReduceProd({y}t)",
    "{y}t = Slice(x, {a}, {b}, one)  {y} = Shape<start=1>({y}t)",
    "{y}t = Slice(x, {a}, {b}, zero, minus)  {y} = Shape<end=1>({y}t)",
    "{y}a = Squeeze({a})  {y}b = Squeeze({b})  {y}c = Squeeze(minus)  {y}t = Range({y}a, {y}b, {y}c)  {y} = Shape({y}t)",
]  # fmt: skip
# Each makes the matrix `{y}` from two others.
MATRICES = [
    "{y} = Add({a}, {b})", "{y} = MatMul({a}, {b})", "{y} = Transpose({a})", "{y} = Concat<axis=1>({a}, {b})",
    "{y} = Slice({a}, one, large)", "{y} = Slice({a}, minus, two, one)", "{y} = Tile({a}, shape)", "{y} = ReduceMax<axes=[0]>({a})",
    "{y}s = Concat<axis=0>(two, two, zero, one)  {y} = Pad({a}, {y}s)", "{y}s = Shape({b})  {y} = Expand({a}, {y}s)",
    "{y}m = Neg(one)  {y}s = Concat<axis=0>({y}m, two)  {y} = Reshape({a}, {y}s)", "{y}s = Shape({b})  {y} = Reshape({a}, {y}s)",
    "{y} = Gather<axis=1>({a}, two)", "{y}q = Squeeze({a}, zero)  {y} = Unsqueeze({y}q, one)", "{y}, {y}o = Split<axis=1>({a})",
    "{y}, {y}i = TopK({a}, two)", "{y}n = NonZero({a})  {y} = Cast<to=1>({y}n)",
    "{y}u = Unsqueeze({a}, zero)  {y}p = MaxPool<kernel_shape=[3], strides=[2], ceil_mode=1, pads=[0, 1]>({y}u)  {y} = Squeeze({y}p, zero)",
    '{y}s = Constant<value = float[2] {{0.7, 1.6}}>()  {y} = Resize({a}, "", {y}s)',
    "{y}c = Less(rows, columns)  {y} = If({y}c) <then_branch = t () => ({y}t) {{ {y}t = Neg({a}) }}, else_branch = e () => ({y}e) {{ {y}e = Sub({a}, {b}) }}>",
    '{y} = Loop(rows, "", {a}) <body = l (int64 {y}i, bool {y}c, float[?, ?] {y}v) => (bool {y}d, float[?, ?] {y}w) {{ {y}d = Identity({y}c)  {y}w = Concat<axis=0>({y}v, {b}) }}>',
]  # fmt: skip


def model_of(nodes):
    return parse(f"{START}\n{nodes} }}")


@st.composite
def programs(draw, forms, leaves):
    """Nodes, and the names of their results."""
    made, nodes = [], []
    for at in range(draw(st.integers(1, 5))):
        operands = st.sampled_from([*made, *leaves])
        nodes.append(draw(st.sampled_from(forms)).format(y=f"v{at}", a=draw(operands), b=draw(operands)))
        made.append(f"v{at}")
    return "\n".join(nodes), made


def every_feed():
    for shape, number in zip(itertools.product(range(1, 5), range(2, 6)), itertools.cycle([-7, 0, 1, 9, 2])):
        yield {"x": np.arange(math.prod(shape), dtype=np.float32).reshape(shape) % 3, "given": np.array([number])}


def at(term, sizes, feed):
    """The term's bounds, with the sizes of these inputs put in."""
    pairs = [pair for name, array in feed.items() for pair in zip(sizes.of(name).shape, array.shape)]
    fixed = {symbol: Interval(size, size) for dim, size in pairs for symbol in dim.symbols}
    return over(term, {symbol: fixed.get(symbol, Interval(symbol.low, symbol.high)) for symbol in term.symbols})


def assert_shapes_hold(sizes, names, feed, arrays):
    for name, array in zip(names, arrays):
        if (shape := sizes.of(name).shape) is not None:
            assert len(shape) == array.ndim, name
            assert all(
                at(term, sizes, feed).low <= size <= at(term, sizes, feed).high
                for term, size in zip(shape, array.shape)
            ), name


@pytest.mark.slow
@settings(max_examples=150)
@given(programs(NUMBERS, LEAVES))
def test_every_number_is_what_its_term_says(program):
    model = model_of(f"{program[0]}  y = Concat<axis=0>({', '.join(program[1])})")
    sizes = analysis_of(model, PROFILE).sizes
    for feed in every_feed():
        for term, number in zip(sizes.of("y").items, run(model, feed)[0], strict=True):
            assert at(term, sizes, feed).low <= number <= at(term, sizes, feed).high
            assert sizes.bounds(term).low <= number <= sizes.bounds(term).high


@pytest.mark.slow
@settings(max_examples=150)
@given(programs(MATRICES, ["x"]))
def test_every_shape_is_what_its_terms_say_and_what_is_proved_to_run_runs(program):
    model = model_of(f"{program[0]}  y = Identity({program[1][-1]})")
    model.graph.output.extend(ValueInfoProto(name=name) for name in program[1])
    sizes = analysis_of(model, PROFILE).sizes
    unassuming = sizes.child()
    unassuming.given = {}
    must_run = all(unassuming.holds(need.claim) for node in model.graph.node for need in unassuming.add(node).needs)
    for feed in every_feed():
        try:
            arrays = run(model, feed)
        except REJECTED:
            assert not must_run
            continue
        assert_shapes_hold(sizes, program[1], feed, arrays[1:])
        assert all(at(claim, sizes, feed).high == 1 for claim in sizes.given)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", NODE_RULES)
def test_the_shapes_of_every_rules_operators(name, pytestconfig):
    for instance, expected in instances(NODE_RULES[name], pytestconfig.getoption("instances")):
        for model in (instance.model, rewritten(NODE_RULES[name], instance.model, instance.profile)):
            sizes = analysis_of(model, instance.profile).sizes
            for feed, arrays in zip(instance.feeds, expected):
                assert_shapes_hold(sizes, [value.name for value in model.graph.output], feed, arrays)


@pytest.mark.parametrize(("parts", "inverse", "onesided"), [(1, 0, 0), (1, 0, 1), (2, 1, 0), (2, 1, 1)])
@pytest.mark.parametrize("length", ["", "n"])
def test_a_transform_of_a_computed_length(parts, inverse, onesided, length):
    model = parse(f"""g (float[1, a, {parts}] x) => (y) <int64 one = {{1}}> {{
        s = Shape(x)  m = Gather(s, one)  n = Add(m, one)  y = DFT<inverse={inverse}, onesided={onesided}>(x, {length or '""'})
    }}""")
    sizes = analysis_of(model, {"x": ((1, 2, parts), (1, 4, parts), (1, 9, parts))}).sizes
    for samples in (2, 5, 8):
        feed = {"x": np.ones((1, samples, parts), np.float32)}
        assert [at(size, sizes, feed).high for size in sizes.of("y").shape] == list(run(model, feed)[0].shape)


def test_the_scores_of_attention_have_a_column_for_each_key():
    model = parse("g (float[1, 2, a, 4] q, float[1, 2, b, 4] k) => (y, s) { y, , , s = Attention(q, k, k) }", opset=23)
    sizes = analysis_of(model).sizes
    assert sizes.of("s").shape == (*sizes.of("q").shape[:3], sizes.of("k").shape[2])


@pytest.mark.parametrize(("direction", "count"), [("forward", 1), ("bidirectional", 2)])
def test_sizes_are_known_after_a_dynamically_quantized_lstm(direction, count):
    feed, scale, zero = {"x": np.ones((5, 2, 3), np.float32)}, np.ones(count, np.float32), np.zeros(count, np.int8)
    stored = {"w": np.ones((count, 3, 24), np.int8), "r": np.ones((count, 6, 24), np.int8), "s": scale, "z": zero}
    operands = ["x", "w", "r", *[""] * 5, "s", "z", "s", "z"]
    settings = {"hidden_size": 6, "direction": direction}
    model = single("com.microsoft.DynamicQuantizeLSTM", feed, stored, inputs=operands, outputs=3, **settings)
    sizes = analysis_of(model).sizes
    assert [sizes.of(f"y{at}").dims for at in range(3)] == [array.shape for array in run(model, feed)]


def test_gemm_transposes_only_the_last_two_axes():
    model = parse(
        "g (float[2, 3, 4] a, float[2, 3, 5] b) => (y) { y = Gemm<transA=1>(a, b) }", defs.onnx_opset_version()
    )
    assert analysis_of(model).sizes.of("y").dims == (2, 4, 5)


def bounds(nodes, profile=PROFILE):
    sizes = analysis_of(model_of(nodes), profile).sizes
    return [tuple(sizes.bounds(term)) for term in sizes.of("y").items]


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("y = Identity(shape)", [(1, 4), (2, 5)]),
        ("y = Sub(rows, columns)", [(-4, 2)]),
        ("a = Mul(columns, minus)  y = Div(a, two)", [(-7, -3)]),
        ("a = Div(all, columns)  y = Sub(a, rows)", [(0, 0)]),
        ("a = Div(columns, two)  b = Mul(a, two)  y = Sub(columns, b)", [(0, 1)]),
        ("y = Min(given, two)", [(-math.inf, 2)]),
        ("a = Concat<axis=0>(x, x)  b = Tanh(a)  y = Shape(b)", [(2, 8), (2, 5)]),
        ("a = NonZero(x)  y = Shape(a)", [(2, 2), (0, 20)]),
        ("a = Mul(rows, large)  b = Cast<to=3>(a)  y = Cast<to=7>(b)", [(-math.inf, math.inf)]),
    ],
)
def test_the_bounds_are_tight(nodes, expected):
    assert bounds(nodes) == expected


def test_without_a_profile_a_size_is_only_not_negative():
    assert bounds("y = Identity(rows)", profile=None) == [(0, math.inf)]


def test_what_is_declared_is_not_believed():
    model = parse("g (float[n] x, float[n] z) => (float[3] y) <float[3] a> { a = Neg(x)  y = Abs(a) }")
    sizes = analysis_of(model, dict.fromkeys("xz", ((2,), (3,), (9,)))).sizes
    assert sizes.of("a").dims == sizes.of("y").dims == (None,)
    assert not sizes.holds(equal(sizes.of("x").shape[0], sizes.of("z").shape[0]))


def test_what_the_model_needs_in_order_to_run_is_known():
    model = parse("g (float[n] x, float[m] z) => (y) { y = Add(x, z) }")
    sizes = analysis_of(model, dict.fromkeys("xz", ((2,), (3,), (9,)))).sizes
    assert sizes.holds(equal(sizes.of("x").shape[0], sizes.of("z").shape[0]))


def test_a_range_too_large_for_the_grid_proves_nothing_false():
    model = parse("g (float[n] x) => (y) <int64 odd = {7777777}> { n = Size(x)  y = Equal(n, odd) }")
    sizes = analysis_of(model, {"x": ((1,), (1,), (10**9,))}).sizes
    assert tuple(sizes.bounds(sizes.of("y").items.item())) == (0, 1)
    assert sizes.holds(less(sizes.of("n").items.item(), 10**9 + 1))


def picked(*masks):
    """Sizes in which `at0`, `at1` and so on are the places of these masks, whose nodes make `{m}`."""
    nodes = (f"{mask.format(m=f'm{at}')}  at{at} = NonZero(m{at})" for at, mask in enumerate(masks))
    return analysis_of(model_of(f"{'  '.join(nodes)}  y = Identity(at0)"), PROFILE).sizes


ABOVE = "{m}c = Constant<value = float {{0.5}}>()  {m} = Greater(x, {m}c)"
DRAWN = "{m}r = RandomUniformLike(x)  {m} = Greater({m}r, third)"
DROPPED = "{m}t = Constant<value = bool {{1}}>()  {m} = Dropout(x, third, {m}t)"


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        (ABOVE, ABOVE, True),
        (ABOVE, ABOVE.replace("0.5", "1.5"), False),
        (ABOVE, ABOVE.replace("Greater", "Less"), False),
        ("{m} = Trilu<upper=0>(x)", "{m} = Trilu<upper=1>(x)", False),
        (DRAWN, DRAWN, False),
        (DROPPED, DROPPED, False),
    ],
)
def test_only_the_same_computation_gives_the_same_size(first, second, is_same):
    sizes = picked(first, second)
    assert sizes.holds(equal(sizes.of("at0").shape[1], sizes.of("at1").shape[1])) == is_same


def test_the_state_of_a_loop_is_not_taken_for_its_first_value():
    model = model_of("""outer = NonZero(x)
        y = Loop(rows, "", x) <body = b (int64 i, bool c, float[?, ?] v) => (bool d, float[?, ?] w) {
            d = Identity(c)  inner = NonZero(v)  again = NonZero(x)  w = Sub(v, third) }>""")
    sizes = analysis_of(model, PROFILE).sizes
    outer, inner, again = (sizes.of(name).shape[1] for name in ("outer", "inner", "again"))
    assert sizes.holds(equal(outer, again)) and not sizes.holds(equal(outer, inner))


@pytest.mark.parametrize("block", [3, 8, 128])
def test_rounding_up_to_a_block_is_proved_where_no_grid_is_exact(block):
    size = unknown(0, 10**6) * unknown(1, 10**6)
    whole_blocks = block * floor(quotient(size, ONE * block))
    assert is_at_least(whole_blocks + (block - 1), size) and is_at_least(size, whole_blocks)
    assert not is_at_least(whole_blocks + (block - 2), size) and not is_at_least(size, whole_blocks + 1)
