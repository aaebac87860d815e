"""Instances of the rules for operators that pick, count or scatter."""

import numpy as np

from tests.reducer.rewrites.instances.making import *
from tests.reducer.rewrites.support import INFINITIES, draw, noise


def some_axis(rng, shape):
    return ints(rng, -len(shape), len(shape) - 1)


@makes("hardmax")
def hardmax(rng, _):
    shape, dtype = some_shape(rng), some_float(rng)
    feed = lambda n: {"x": floats(rng, *sized(shape, n), dtype=dtype, finite=False)}
    return one_node(rng, "Hardmax", feed, opset=pick(rng, 11, 13, 17), axis=some_axis(rng, shape))


@makes("last-index")
def last(rng, _):
    shape = some_shape(rng)
    feed = lambda n: {"x": draw(rng, *sized(shape, n), specials=INFINITIES)}
    return one_node(
        rng,
        pick(rng, "ArgMax", "ArgMin"),
        feed,
        axis=some_axis(rng, shape),
        select_last_index=1,
        **maybe(rng, keepdims=(0, 1)),
    )


@makes("one-hot")
def one_hot(rng, _):
    shape, kinds = (
        some_shape(rng, 1, 3),
        pick(rng, ("int64", "int64", "float32"), ("float32", "int64", "int64"), ("int64", "float32", "float32")),
    )
    held = pick(rng, (), (1,))
    feed = lambda n: {
        "i": rng.integers(-7, 7, sized(shape, n)).astype(kinds[0]),
        "depth": np.full(held, ints(rng, 1, 5), kinds[1]),
    }
    return one_node(
        rng,
        "OneHot",
        feed,
        {"v": np.array([2, 5], kinds[2])},
        low=0,
        opset=pick(rng, 11, 17),
        axis=some_axis(rng, [0, *shape]),
    )


@makes("top-k-in-rounds", "top-k-if-few")
def top_k(rng, _):
    dtype, settings = pick(rng, "float32", "int32"), maybe(rng, largest=(0, 1))
    size, specials = pick(rng, 7, 4100, 8000), INFINITIES if dtype == "float32" else (-(2**31), 2**31 - 1)
    values = lambda n: rng.choice([*range(-size // 2, size // 2), *specials * (size // 7)], (n, size)).astype(dtype)
    if size == 7 or rng.random() < 0.5:
        return one_node(
            rng,
            "TopK",
            lambda n: {"x": values(n), "k": [ints(rng, 0, pick(rng, size, min(size, 130)))]},
            high=2,
            outputs=2,
            needs_inputs=True,
            **settings,
        )
    return one_node(
        rng, "TopK", lambda n: {"x": values(n)}, {"k": [ints(rng, 3841, size)]}, high=2, outputs=2, **settings
    )


@makes("non-zero")
def non_zero(rng, _):
    shape, dtype = some_shape(rng), pick(rng, "bool", "float32", "int64")
    feed = lambda n: {
        "x": draw(rng, *sized(shape, n), dtype=dtype, specials=(np.nan, -0.0, 0) if dtype == "float32" else (0, 0))
    }
    return one_node(rng, "NonZero", feed, low=0, opset=pick(rng, 11, 17))


@makes("compress")
def compress(rng, _):
    shape, length = some_shape(rng), ints(rng, 1, 6)
    axis, values = pick(rng, None, some_axis(rng, shape)), lambda n: floats(rng, *sized(shape, n), finite=False)
    if rng.random() < 0.5:
        return one_node(rng, "Compress", lambda n: {"x": values(n)}, {"c": rng.random(length) < 0.6}, axis=axis)
    return one_node(rng, "Compress", lambda n: {"x": values(n), "c": rng.random(length) < 0.6}, low=0, axis=axis)


@makes("unique")
def unique(rng, _):
    shape, dtype = some_shape(rng, 1, 3), pick(rng, "float32", "int64")
    values, axis = [0, 1, *INFINITIES] if dtype == "float32" else [-1, 2, 7], pick(rng, None, some_axis(rng, shape))
    feed = lambda n: {"x": rng.choice(values, sized(shape, n)).astype(dtype)}
    return one_node(
        rng, "Unique", feed, low=int(axis is not None), high=9, outputs=4, axis=axis, **maybe(rng, sorted=(0, 1))
    )


@makes("unique-sorted")
def unique_integers(rng, _):
    dtype, (shape, axis) = (
        pick(rng, "int32", "int64"),
        pick(rng, ([-1], None), ([2, -1], None), ([-1, 3], 0), ([2, -1], 1)),
    )
    values = pick(
        rng, [-17, -16, -1, 0, 15, 16, 300], [np.iinfo(dtype).min, np.iinfo(dtype).max, -1, 0, 1 << 30], [0, 1]
    )
    feed = lambda n: {"x": rng.choice(values, sized(shape, n)).astype(dtype)}
    details = {"sorted": 1, "reference": True} if dtype == "int32" else maybe(rng, sorted=(0, 1))
    return one_node(rng, "Unique", feed, low=int(axis is not None), high=40, outputs=4, axis=axis, **details)


@makes("non-max-suppression")
def suppression(rng, _):
    batch, classes, make = ints(rng, 1, 2), ints(rng, 1, 3), pick(rng, draw, noise)
    settings = [
        [pick(rng, 1, 3, 2**63 - 1)],
        np.float32([pick(rng, 0, 0.25, 0.5, 1)]),
        np.float32([pick(rng, -1, 0, 1)]),
    ]
    feed = lambda n: {"boxes": make(rng, batch, n, 4), "scores": floats(rng, batch, classes, n, finite=False)}
    constants = dict(zip("abc", settings[: ints(rng, 1, 3)]))
    return one_node(
        rng,
        "NonMaxSuppression",
        feed,
        constants,
        low=0,
        high=20,
        opset=pick(rng, 11, 17),
        **maybe(rng, center_point_box=(0, 1)),
    )


@makes("scatter-reduction", "scatter-sorted")
def scatter(rng, rule):
    reduction, opset = pick(rng, ("add", 16), ("mul", 16), ("max", 18), ("min", 18), ("mean", 29))
    dtype, shape, is_mean = pick(rng, "float32", "int32"), ints(rng, 2, 4, ints(rng, 1, 3)), reduction == "mean"
    values = lambda *sizes: draw(rng, *sizes, dtype=dtype, specials=(np.inf,) if dtype == "float32" else ())
    details = {"low": int(is_mean), "opset": opset, "reduction": reduction}
    details |= {"high": pick(rng, 6, 80)} if rule == "scatter-sorted" and reduction != "mul" else {}
    if rng.random() < 0.5:
        depth = ints(rng, 1, len(shape))
        feed = lambda n: {"x": values(*shape), "i": rng.integers(-2, 2, (n, depth)), "u": values(n, *shape[depth:])}
        return one_node(rng, "ScatterND", feed, **details)
    axis = some_axis(rng, shape)
    picked = [-1 if at == axis % len(shape) else ints(rng, 1, size) for at, size in enumerate(shape)]
    feed = lambda n: {
        "x": values(*shape),
        "i": rng.integers(-shape[axis], shape[axis], sized(picked, n)),
        "u": values(*sized(picked, n)),
    }
    return one_node(rng, "ScatterElements", feed, axis=axis, **details)


@makes("scatter-add-rows")
def add_rows(rng, _):
    nodes = pick(
        rng,
        'wide = Expand(i, s)  y = ScatterElements<reduction="add">(x, wide, u)',
        'y = ScatterND<reduction="add">(x, i, u)',
    )
    rows = ints(rng, 1, 5)
    text = f"g (float[{rows}, 3] x, int64[n, 1] i, float[n, 3] u) => (y) <int64[2] s = {{1, 3}}> {{ {nodes} }}"
    feed = lambda n: {
        "x": noise(rng, rows, 3),
        "i": rng.integers(-rows, rows, (n, 1)),
        "u": draw(rng, n, 3, specials=(np.nan, *INFINITIES, *[0.5] * 20)),
    }
    return graph(rng, text, feed, low=0, high=9)


@makes("tensor-scatter")
def tensor_scatter(rng, _):
    mode, (axis, front, back) = (
        pick(rng, "linear", "circular"),
        pick(rng, (-2, [2], [3]), (1, [], [2, 3]), (2, [2], [])),
    )
    starts = lambda n: {"at": rng.integers(0, 20 if mode == "circular" else 8 - n, 2)}
    feed = lambda n: {"cache": noise(rng, 2, *front, 7, *back), "new": noise(rng, 2, *front, n, *back), **starts(n)}
    return one_node(rng, "TensorScatter", feed, opset=24, axis=axis, mode=mode, needs_inputs=True)


@makes("max-unpool")
def unpool(rng, _):
    kernel, strides = ints(rng, 2, 3, 2), ints(rng, 2, 3, 2)
    feed = lambda n: {"x": noise(rng, n, 2, 2, 3), "i": rng.permutation(n * 2 * 4 * 6)[: n * 12].reshape(n, 2, 2, 3)}
    return one_node(rng, "MaxUnpool", feed, kernel_shape=kernel, strides=strides, needs_inputs=True)


@makes("sequence")
def sequence(rng, _):
    if rng.random() < 0.3:  # of any number of pieces
        sizes = pick(rng, "sizes = Identity(two)", "sizes = Expand(one, rows)", "sizes = Add(count, two)")
        nodes = f"shape = Shape(x)  rows = Gather(shape, first)  count = Size(x)  {sizes}  s = SplitToSequence(x, sizes)  y = SequenceAt(s, at)"
        text = f"g (float[n, 5] x) => (y) <int64 at = {{{ints(rng, -2, 1)}}}, int64[1] first = {{0}}, int64 one = {{1}}, int64 two = {{2}}> {{ {nodes} }}"
        return graph(rng, text, lambda n: {"x": noise(rng, n, 5)})
    maker = pick(rng, "s = SplitToSequence<axis=1>(x)", "s = SplitToSequence<axis=-1, keepdims=0>(x)", "s = SplitToSequence<axis=1>(x, two)",
        "s = SplitToSequence<keepdims=0>(x)", "s = SplitToSequence(x)", "one = Div(two, two)  s = SplitToSequence<axis=1, keepdims=0>(x, one)",
        "s = SplitToSequence<axis=1>(x, sizes)", "m = Neg(x)  a = SequenceConstruct(x, x)  b = SequenceInsert(a, m, at)  s = SequenceErase(b)",
        "m = Neg(x)  a = SequenceEmpty()  b = SequenceInsert(a, x)  s = SequenceInsert(b, m)")  # fmt: skip
    reader = pick(
        rng,
        "SequenceAt(s, at)",
        "ConcatFromSequence<axis=-1>(s)",
        "ConcatFromSequence<axis=1, new_axis=1>(s)",
        "SequenceLength(s)",
    )
    text = f"g (float[n, 5] x) => (y) <int64 at = {{{ints(rng, -2, 1)}}}, int64 two = {{2}}, int64[3] sizes = {{1, 2, 2}}> {{ {maker}  y = {reader} }}"
    return graph(rng, text, lambda n: {"x": noise(rng, n, 5)})


@makes("optional")
def optional(rng, _):
    text = f"g (float[n] x) => (y) {{ m = Neg(x)  o = Optional(m)  y = {pick(rng, 'OptionalGetElement', 'OptionalHasElement')}(o) }}"
    return graph(rng, text, lambda n: {"x": noise(rng, n)}, low=0, opset=pick(rng, 17, 18))


@makes("multinomial")
def certain_draw(rng, _):
    """One class is certain. The distribution has a test of its own."""
    others, settings = pick(rng, -np.inf, -200), maybe(rng, sample_size=(1, 3), dtype=(6, 7), seed=(3.0,))
    feed = lambda n: {"x": np.where(np.eye(5)[rng.integers(0, 5, n)], noise(rng, n, 1), others).astype("float32")}
    return one_node(rng, "Multinomial", feed, **settings)


@makes("bernoulli")
def certain_toss(rng, _):
    feed = lambda n: {"x": rng.integers(0, 2, (n, 3)).astype("float32")}
    return one_node(rng, "Bernoulli", feed, reference=True, **maybe(rng, dtype=(1, 7), seed=(3.0,)))
