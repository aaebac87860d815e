"""Rules that call themselves exact rely on these bounds."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reducer.rewrites.intervals import Interval, Intervals
from reducer.rewrites.writer import Writer
from tests.reducer.rewrites.support import analysis_of, parse, run

PROFILE = {"x": ((1, 2), (2, 3), (4, 5))}
SHAPES = list(itertools.product(range(1, 5), range(2, 6)))
START = """g (float[n, m] x, int64[1] given) => (int64[?] y)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] minus = {-3}, int64[1] large = {100}> {
    shape = Shape(x)  rows = Gather(shape, zero)  columns = Slice(shape, one, two)  size = Size(x)  all = Unsqueeze(size, zero)"""
LEAVES = ["rows", "columns", "all", "given", "zero", "two", "minus", "large"]
# Each makes `{y}`, an int64[1], from two others.
FORMS = [
    *(f"{{y}} = {kind}({{a}}, {{b}})" for kind in ("Add", "Sub", "Mul", "Min", "Max")),
    *(f"{{y}}t = {kind}({{a}}, {{b}})  {{y}} = Cast<to=7>({{y}}t)" for kind in ("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal")),
    *(f"{{y}}a = Cast<to=9>({{a}})  {{y}}b = Cast<to=9>({{b}})  {{y}}t = {kind}({{y}}a, {{y}}b)  {{y}} = Cast<to=7>({{y}}t)" for kind in ("And", "Or")),
    "{y}t = Equal({a}, {b})  {y}n = Not({y}t)  {y} = Cast<to=7>({y}n)",
    "{y}t = Max({b}, one)  {y} = Div({a}, {y}t)",
    "{y} = Div({a}, minus)",
    "{y}t = Cast<to=3>({a})  {y} = Cast<to=7>({y}t)",
    "{y}t = Concat<axis=0>({a}, {b})  {y} = Gather({y}t, one)",
    "{y}t = Squeeze({a})  {y} = Reshape({y}t, one)",
]  # fmt: skip


def model_of(nodes):
    return parse(f"{START}\n{nodes} }}")


def bounds(model, profile=PROFILE, **assumed):
    return Intervals(**assumed).of(Writer(analysis_of(model, profile), "test").value("y"))


@st.composite
def computations(draw):
    """Nodes whose every result is a part of `y`."""
    made, nodes = [], []
    for at in range(draw(st.integers(1, 6))):
        operands = st.sampled_from([*made, *LEAVES])
        nodes.append(draw(st.sampled_from(FORMS)).format(y=f"v{at}", a=draw(operands), b=draw(operands)))
        made.append(f"v{at}")
    return "\n".join([*nodes, f"y = Concat<axis=0>({', '.join(made)})"])


@settings(max_examples=150)
@given(computations())
def test_every_value_within_the_profile_lies_within_the_bounds(nodes):
    model = model_of(nodes)
    found = bounds(model)
    for shape, number in zip(SHAPES, itertools.cycle([-7, 0, 1, 9, 2])):
        (y,) = run(model, {"x": np.zeros(shape, np.float32), "given": np.array([number])})
        assert (found.low <= y).all() and (y <= found.high).all(), shape


@pytest.mark.parametrize(
    ("nodes", "low", "high"),
    [
        ("y = Identity(shape)", [1, 2], [4, 5]),
        ("y = Identity(all)", [2], [20]),
        ("y = Sub(rows, columns)", [-4], [2]),
        ("y = Mul(rows, minus)", [-12], [-3]),
        ("a = Mul(columns, minus)  y = Div(a, two)", [-7], [-3]),
        ("a = Less(rows, large)  y = Cast<to=7>(a)", [1], [1]),
        ("a = Equal(columns, one)  y = Cast<to=7>(a)", [0], [0]),
        ("a = Equal(columns, two)  y = Cast<to=7>(a)", [0], [1]),
        ("y = Min(given, two)", [-math.inf], [2]),
        ("y = Shape<start=1>(x)", [2], [5]),
        ("a = Concat<axis=0>(x, x)  b = Tanh(a)  y = Shape(b)", [2, 2], [8, 5]),
    ],
)
def test_the_bounds_are_tight(nodes, low, high):
    found = bounds(model_of(nodes))
    assert (found.low.tolist(), found.high.tolist()) == (low, high)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Identity(given)",
        "a = Cast<to=1>(rows)  y = Cast<to=7>(a)",
        "a = Sub(rows, two)  y = Div(large, a)",
        "a = Mul(rows, large)  b = Cast<to=3>(a)  y = Cast<to=7>(b)",
        "a = NonZero(x)  y = Shape<start=1>(a)",
    ],
)
def test_data_floats_and_overflow_give_no_upper_bound(nodes):
    assert bounds(model_of(nodes)).most >= 2**63


def test_without_a_profile_a_size_is_only_not_negative():
    found = bounds(model_of("y = Identity(rows)"), profile=None)
    assert (found.least, found.most) == (0, 2**63)


def test_what_is_assumed_is_used():
    model = model_of("y = Add(rows, given)")
    found = bounds(model, given={"given": Interval.of([10], [20])}, size=lambda value, axis: 3)
    assert (found.least, found.most) == (13, 23)
