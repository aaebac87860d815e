"""Instances of the rules for what older parsers misread or refuse."""

import numpy as np

from tests.reducer.rewrites.instances.making import *
from tests.reducer.rewrites.support import INFINITIES, draw, noise


def some_axes(rng, shape, least=1):
    return rng.permutation(len(shape))[: ints(rng, least, len(shape))] - pick(rng, 0, len(shape))


def extremes(dtype):
    return np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).max - 1


def integers(rng, *shape, dtype):
    return np.array([-2, -1, 0, 1, 2, 3, *extremes(dtype)], dtype)[rng.integers(9, size=shape)]


@makes("whole-shape")
def part_of_a_shape(rng, _):
    shape, ends = some_shape(rng), pick(rng, ("start",), ("end",), ("start", "end"))
    settings = {name: pick(rng, -9, -2, -1, 1, 2, 9) for name in ends}
    return one_node(rng, "Shape", lambda n: {"x": noise(rng, *sized(shape, n))}, opset=pick(rng, 15, 21), **settings)


REDUCTIONS = {
    "whole-reduction": ("Mean", "Max", "Prod", "L2"),
    "reduction-as-sum": ("Mean", "Mean", "L1", "L2", "SumSquare", "LogSumExp"),
    "extreme-as-top-k": ("Max", "Min"),
    "product-by-halves": ("Prod",),
}


@makes(*REDUCTIONS)
def reduction(rng, rule):
    shape, dtype, kind = some_shape(rng, most=5), some_float(rng), pick(rng, *REDUCTIONS[rule])
    shape[-1] = pick(rng, shape[-1], 7)
    axes = some_axes(rng, shape, len(shape) if rule == "whole-reduction" else 1)
    feed = lambda n: {"x": floats(rng, *sized(shape, n), dtype=dtype, finite=kind not in ("Max", "Min"))}
    if kind == "Prod":
        feed = lambda n: {"x": (noise(rng, *sized(shape, n)) / 8 + 1).astype(dtype)}
    if kind in ("Max", "Min") and rng.random() < 0.4:
        feed = lambda n: {"x": integers(rng, *sized(shape, n), dtype="int32")}
    return one_node(rng, f"Reduce{kind}", feed, {"axes": axes}, opset=18, **maybe(rng, keepdims=(0, 1)))


@makes("split-sizes")
def uneven_split(rng, _):
    shape, count = some_shape(rng), ints(rng, 2, 3)
    feed = lambda n: {"x": noise(rng, *sized(shape, n))}
    axis = shape.index(-1) - pick(rng, 0, len(shape))
    return one_node(rng, "Split", feed, low=5, high=11, opset=18, outputs=count, num_outputs=count, axis=axis)


@makes("time-first")
def batch_first(rng, _):
    operator, gates = pick(rng, ("RNN", 1), ("GRU", 3), ("LSTM", 4))
    stored = {"w": noise(rng, 1, gates * 4, 3), "r": noise(rng, 1, gates * 4, 4) / 3}
    feed = lambda n: {"x": noise(rng, 2, n, 3)}
    return one_node(rng, operator, feed, stored, low=2, outputs=2, reference=True, hidden_size=4, layout=1)


@makes("resize-all-axes")
def resize_some_axes(rng, _):
    axes = pick(rng, [2, 3], [3, 2], [-1], [2])
    feed = lambda n: {"x": noise(rng, 1, 2, n, 5)}
    given, inputs = pick(
        rng,
        (np.float32([pick(rng, 0.5, 2, 1.5) for _ in axes]), ["x", "", "s"]),
        (ints(rng, 2, 9, len(axes)), ["x", "", "", "s"]),
    )
    mode = pick(rng, "nearest", "linear")
    return one_node(rng, "Resize", feed, {"s": given}, low=2, inputs=inputs, opset=18, axes=axes, mode=mode)


@makes("smallest-as-largest", "integer-order")
def order(rng, rule):
    shape, dtype = some_shape(rng, most=3), pick(rng, "int32", "int32" if rule == "integer-order" else "float32")
    axis = ints(rng, -len(shape), len(shape) - 1)
    make = draw if dtype == "float32" else integers
    feed = lambda n: {"x": make(rng, *sized(shape, n), dtype=dtype)}
    if rule == "integer-order" and rng.random() < 0.4:
        settings = maybe(rng, keepdims=(0, 1), select_last_index=(0, 1))
        return one_node(rng, pick(rng, "ArgMax", "ArgMin"), feed, axis=axis, **settings)
    k = ints(rng, 1, 3 if shape[axis] == -1 else shape[axis])
    largest = pick(rng, 0, 1) if rule == "integer-order" else 0
    return one_node(rng, "TopK", feed, {"k": [k]}, low=3, outputs=2, axis=axis, largest=largest)


@makes("constant-operands")
def computed_constants(rng, _):
    steps = pick(
        rng,
        "shared = Identity(b) y = Conv(x, w, shared)",
        "axes = Unsqueeze(two, front) from = Unsqueeze(one, front) y = Slice(x, from, end, axes)",
        "half = Mul(b, b) y = InstanceNormalization(x, half, b)",
    )
    stored = {"w": noise(rng, 2, 2, 1), "b": noise(rng, 2), "one": 1, "two": 2, "front": [0], "end": [9]}
    used = {name: value for name, value in stored.items() if f" {name}" in steps.replace("(", " ")}
    text = f"g (float[1, 2, n] x) => (float[1, 2, ?] y) {{ {steps} }}"
    return graph(rng, text, lambda n: {"x": noise(rng, 1, 2, n)}, low=3, stored=used)


@makes("slice-axes")
def slice_without_axes(rng, _):
    shape = some_shape(rng, least=2)
    count = ints(rng, 1, len(shape) - 1)
    stored = {"from": ints(rng, 0, 1, count), "to": ints(rng, 2, 9, count), "steps": ints(rng, 1, 2, count)}
    inputs = pick(rng, ["x", "from", "to"], ["x", "from", "to", "", "steps"])
    stored = {name: value for name, value in stored.items() if name in inputs}
    return one_node(rng, "Slice", lambda n: {"x": noise(rng, *sized(shape, n))}, stored, low=2, inputs=inputs)


@makes("round-by-floor")
def rounding(rng, _):
    dtype = some_float(rng)
    halves = np.array([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 1023.5], dtype)
    near = [np.nextafter(halves, np.array(end, dtype)) for end in INFINITIES]
    values = np.concatenate([halves, *near, np.array([2047, *INFINITIES], dtype)])
    return one_node(rng, "Round", lambda n: {"x": np.stack([values, *floats(rng, n, len(values), dtype=dtype)])[:n]})


@makes("vector-as-row")
def extreme_of_a_vector(rng, _):
    settings = maybe(rng, axis=(0, -1), keepdims=(0, 1), select_last_index=(0, 1))
    return one_node(rng, pick(rng, "ArgMax", "ArgMin"), lambda n: {"x": draw(rng, n)}, low=2, **settings)


@makes("squeeze-axes")
def squeeze_without_axes(rng, _):
    shape = [*some_shape(rng), 1]
    return one_node(rng, "Squeeze", lambda n: {"x": noise(rng, *sized(shape, n))}, low=2, opset=pick(rng, 11, 17))


@makes("pad-all-axes", "pad-wrap")
def pad(rng, rule):
    shape = some_shape(rng)
    axes = some_axes(rng, shape)
    mode = "wrap" if rule == "pad-wrap" else pick(rng, "constant", "edge")
    stored = {"margins": ints(rng, 0, 3, 2 * len(axes)), "fill": np.float32(7), "axes": axes}
    feed = lambda n: {"x": noise(rng, *sized(shape, n))}
    return one_node(rng, "Pad", feed, stored, opset=19, mode=mode, reference=rule == "pad-wrap")


@makes("allow-zero")
def reshape(rng, _):
    return one_node(
        rng, "Reshape", lambda n: {"x": noise(rng, n, 2, 3)}, {"to": pick(rng, [0, 6], [-1, 3], [0, 0, 3, 1])}
    )


@makes("integer-remainder")
def remainder(rng, _):
    divisors = lambda n: rng.choice([-7, -2, 1, 2, 5, 2**31 - 1], (n, 3)).astype("int32")
    feed = lambda n: {"x": integers(rng, n, 3, dtype="int32"), "y": divisors(n)}
    return one_node(rng, "Mod", feed, needs_inputs=True, **maybe(rng, fmod=(0, 1)))


@makes("triangle", "state-upper")
def triangle(rng, _):
    shape = some_shape(rng, least=2)
    feed = lambda n: {"x": draw(rng, *sized(shape, n), specials=INFINITIES)}
    return one_node(rng, "Trilu", feed, pick(rng, {}, {"k": ints(rng, -3, 3)}), **maybe(rng, upper=(0, 1)))


@makes("basic-operators")
def basic(rng, _):
    operator = pick(rng, "Xor", "IsInf", "Reciprocal")
    if operator == "Xor":
        return one_node(rng, operator, lambda n: {"x": noise(rng, n, 3) > 0, "y": noise(rng, 3) > 0})
    settings = maybe(rng, detect_positive=(0, 1), detect_negative=(0, 1)) if operator == "IsInf" else {}
    return one_node(rng, operator, lambda n: {"x": draw(rng, n, 3, specials=INFINITIES)}, **settings)


@makes("booleans-as-integers")
def booleans(rng, _):
    if rng.random() < 0.4:
        return one_node(rng, "Equal", lambda n: {"x": noise(rng, n, 3) > 0, "y": noise(rng, 3) > 0})
    return one_node(rng, "Gather", lambda n: {"x": noise(rng, n, 3) > 0}, {"at": ints(rng, -3, 2, 4)}, axis=1)


@makes("integer-power")
def integer_power(rng, _):
    dtype = pick(rng, "int32", "int64")
    return one_node(rng, "Pow", lambda n: {"x": draw(rng, n, 3, dtype=dtype)}, {"to": np.array(ints(rng, 1, 7), dtype)})


@makes("instance-normalization")
def instance_normalization(rng, _):
    rest = some_shape(rng, most=3)
    feed = lambda n: {"x": noise(rng, 2, 3, *sized(rest, n)), "gain": noise(rng, 3), "shift": noise(rng, 3)}
    return one_node(rng, "InstanceNormalization", feed, low=3, **maybe(rng, epsilon=(0.01,)))


@makes("einsum-pairs")
def einsum_of_many(rng, _):
    equation = pick(rng, "ab,bc,cd->ad", "ab,bc,cd", "ab,b,bc,ac->ca", "ab,ab,bc->", "ba,cd,bc->da")
    terms = equation.partition("->")[0].split(",")
    feed = lambda n: {f"x{at}": noise(rng, *(n if x == "a" else 3 for x in term)) for at, term in enumerate(terms)}
    return one_node(rng, "Einsum", feed, equation=equation)


@makes("running-sum-in-blocks")
def long_running_sum(rng, _):
    shape, high = some_shape(rng, most=3), pick(rng, 600, 700, 70_000)
    shape = [min(size, 2) for size in shape]
    feed = lambda n: {"x": draw(rng, *sized(shape, n), dtype="int32")}
    axis = np.array(shape.index(-1) - pick(rng, 0, len(shape)))
    return one_node(rng, "CumSum", feed, {"axis": axis}, low=0, high=high, **maybe(rng, exclusive=(0, 1)))
