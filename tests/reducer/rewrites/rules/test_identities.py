import numpy as np
import pytest

from reducer.rewrites.rules import barriers, identities, shape_arithmetic
from reducer.rewrites.rules.barriers import CAPS
from reducer.rewrites.rules.identities import POWERS
from tests.reducer.rewrites.support import assert_same, declines, parse, rewritten, run, single
from tests.support import operators

X = np.array([[0.25, 3, np.inf], [-2, 1e-3, np.nan]], np.float32)


@pytest.mark.parametrize("exponent", POWERS)
def test_powers(exponent):
    assert "Pow" not in operators(
        assert_same(identities.power, single("Pow", {"x": X}, {"e": np.float32(exponent)}), {"x": X})
    )


def test_other_powers_stay():
    assert declines(identities.power, single("Pow", {"x": X}, {"e": np.float32(0.3)}))
    assert declines(identities.power, single("Pow", {"x": X}, {"e": np.full((1, 1, 1), 2, np.float32)}))


def with_filled(number, step):
    return parse(
        f"""g (float[n, 3] x, float[3] row) => (float[n, 3] y) {{
            s = Shape(x)  filled = ConstantOfShape<value = float[1] {{{number}}}>(s)  y = {step}
        }}"""
    )


@pytest.mark.parametrize(
    ("number", "step", "left"),
    [
        (0, "Add(filled, x)", ["Identity"]),
        (1, "Div(x, filled)", ["Identity"]),
        (1, "Mul(row, filled)", ["Expand", "Shape"]),
    ],
)
def test_a_neutral_operand_goes(number, step, left):
    feeds = [{"x": x, "row": X[0]} for x in (X, X[:0])]
    assert operators(assert_same(identities.without_neutral, with_filled(number, step), *feeds)) == left


@pytest.mark.parametrize(("number", "step"), [(0, "Sub(filled, x)"), (1, "Add(x, filled)"), (0, "Mul(x, filled)")])
def test_an_operand_that_matters_stays(number, step):
    assert declines(identities.without_neutral, with_filled(number, step))


@pytest.mark.parametrize("shapes", [[(0,), (4,)], [(2, 3, 4), (2, 0, 3), (1, 1, 1)]])
def test_every_position_of_ones(shapes):
    def model(number):
        return parse(
            f"""g (int64[{len(shapes[0])}] s) => (int64[?, ?] y) {{
                filled = ConstantOfShape<value = int64[1] {{{number}}}>(s)  y = NonZero(filled)
            }}"""
        )

    assert "NonZero" not in operators(
        assert_same(identities.positions_of_all, model(1), *({"s": np.array(s)} for s in shapes))
    )
    assert declines(identities.positions_of_all, model(0))


def test_a_constant_expression_is_folded():
    model = parse("g (float[2, 3] x) => (float[2, 3] y) <float w = {4}> { r = Sqrt(w)  y = Mul(x, r) }")
    assert operators(assert_same(identities.folded, model, {"x": X})) == ["Mul"]


def sized(steps, result="int64", to=1):
    return parse(
        f"""g (float[n] x) => ({result} y)
            <int64 zero = {{0}}, float half = {{0.5}}, float one = {{1}}, float three = {{3}}, float tenth = {{0.1}}> {{
            s = Shape(x)  n = Gather(s, zero)  f = Cast<to = {to}>(n)  {steps}
        }}"""
    )


@pytest.mark.parametrize(
    ("steps", "result"),
    [
        ("a = Mul(f, half)  y = Cast<to=7>(a)", "int64"),
        ("a = Sub(three, f)  b = Div(a, three)  c = Floor(b)  y = Cast<to=6>(c)", "int32"),
        ("a = Sub(f, three)  b = Div(a, three)  c = Ceil(b)  d = Max(c, half)  y = Cast<to=7>(d)", "int64"),
        ("a = Neg(f)  b = Div(a, three)  y = Cast<to=7>(b)", "int64"),
        ("a = Mul(f, half)  y = Equal(a, one)", "bool"),
        ("y = Range(one, f, three)", "float[?]"),
    ],
)
@pytest.mark.parametrize("is_bounded", [True, False])
def test_sizes_in_integers(steps, result, is_bounded):
    rule, other = (shape_arithmetic.in_integers, shape_arithmetic.open_in_integers)[:: 1 if is_bounded else -1]
    profile = {"x": ((0,), (4,), (11,))} if is_bounded else None
    assert declines(other, sized(steps, result), profile)
    model = assert_same(
        rule, sized(steps, result), *({"x": np.zeros(n, np.float32)} for n in range(12)), profile=profile
    )
    assert not {"f", "a"} & {name for node in model.graph.node for name in node.output}


def test_what_the_float_would_round_stays():
    for steps in ("b = Mul(f, tenth)", "a = Div(f, three)  b = Mul(a, three)"):
        assert declines(shape_arithmetic.in_integers, sized(f"{steps}  y = Cast<to=7>(b)"), {"x": ((1,), (1,), (99,))})
    in_half = sized("y = Cast<to=7>(f)", to=10)
    assert declines(shape_arithmetic.open_in_integers, in_half)
    assert declines(shape_arithmetic.in_integers, in_half, {"x": ((1,), (1,), (2049,))})
    assert not declines(shape_arithmetic.in_integers, in_half, {"x": ((1,), (1,), (2048,))})


RANGE = "g (float x) => (float[?] y) <float zero = {0}, float one = {1}> { y = Range(zero, x, one) }"


def test_barriers_change_nothing():
    limits = [{"x": np.array(limit, np.float32)} for limit in (-1, 0, 2.5)]
    assert "TopK" in operators(assert_same(barriers.after_inputs, parse(RANGE), *limits))
    model = single("Neg", {"x": X}, dynamic=True)
    assert "TopK" in operators(assert_same(barriers.on_first_activation, model, {"x": X}, {"x": X[:0]}))
    assert declines(barriers.after_inputs, model)


@pytest.mark.parametrize(("rule", "limit"), CAPS.items())
def test_a_cap_matters_only_above_its_limit(rule, limit):
    assert_same(rule, parse(RANGE), *({"x": np.array(size, np.float32)} for size in (0, 7, limit)))
    capped = rewritten(rule, parse(RANGE))
    assert len(run(capped, {"x": np.array(limit + 5, np.float32)})[0]) == limit
    assert declines(rule, capped)
    assert declines(rule, sized("y = Range(one, f, three)", "float[?]"))


@pytest.mark.parametrize("rule", CAPS)
def test_a_range_is_capped_by_its_length_wherever_it_starts(rule):
    model = parse("g (int64 a, int64 b) => (int64[?] y) <int64 two = {2}> { y = Range(a, b, two) }")
    assert_same(rule, model, *({"a": np.array(start), "b": np.array(start + 9)} for start in (-200_000, 0, 160_000)))
    assert len(run(rewritten(rule, model), {"a": np.array(-7), "b": np.array(10**6)})[0]) == CAPS[rule]
    assert declines(rule, rewritten(rule, model))


def test_a_cap_does_not_cut_a_fixed_size():
    model = parse(
        "g (float x, int64[1] n) => (y) <int64[1] wide = {2000}> { s = Concat<axis=0>(n, wide)  y = Expand(x, s) }"
    )
    assert [limit for rule, limit in CAPS.items() if declines(rule, model)] == [1000]
