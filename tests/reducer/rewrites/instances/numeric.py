"""Instances of the rules for arithmetic, bits and spellings."""

import numpy as np

from reducer.rewrites.rules.identities import POWERS
from tests.reducer.rewrites.instances.making import *
from tests.reducer.rewrites.support import draw, noise


def unary(rng, operator, constants=None, finite=False, low=0, dtype=None, **details):
    shape, dtype = some_shape(rng), dtype or some_float(rng)
    return one_node(
        rng,
        operator,
        lambda n: {"x": floats(rng, *sized(shape, n), dtype=dtype, finite=finite)},
        constants,
        low=low,
        **details,
    )


@makes("log1p-expm1")
def near_zero(rng, _):
    return unary(rng, pick(rng, "Log1p", "Expm1"), opset=29)


@makes("softplus")
def softplus(rng, _):
    return unary(rng, "Softplus", opset=pick(rng, 11, 17, 22))


@makes("floored-remainder")
def remainder(rng, _):
    return one_node(
        rng,
        "Mod",
        lambda n: {"x": floats(rng, n, 3, finite=False), "y": draw(rng, 3, specials=(0.75,))},
        low=0,
        opset=28,
    )


@makes("exponent-type")
def exponent(rng, _):
    return unary(rng, "Pow", {"e": np.array(ints(rng, -3, 5), pick(rng, "int32", "int64", "float64"))}, dtype="float32")


@makes("power")
def power(rng, _):
    dtype = some_float(rng)
    return unary(
        rng, "Pow", {"e": np.full(pick(rng, (), (1,)), pick(rng, *POWERS), dtype)}, dtype=dtype, opset=pick(rng, 11, 17)
    )


@makes("matmul-vector")
def vector(rng, _):
    a, b = pick(rng, ([-1], [2, -1, 3]), ([2, 3, -1], [-1]), ([-1], [-1]), ([-1, 3], [3]), ([4], [4, -1]))
    return one_node(
        rng, "MatMul", lambda n: {"a": noise(rng, *sized(a, n)), "b": noise(rng, *sized(b, n))}, opset=pick(rng, 11, 17)
    )


@makes("reduce-booleans")
def booleans(rng, _):
    shape = some_shape(rng)
    axes = pick(rng, {}, {"axes": [ints(rng, -len(shape), len(shape) - 1)]})
    settings = maybe(rng, keepdims=(0, 1), noop_with_empty_axes=(0, 1))
    return one_node(
        rng,
        pick(rng, "ReduceMax", "ReduceMin"),
        lambda n: {"x": rng.random(sized(shape, n)) < pick(rng, 0.1, 0.9)},
        axes,
        opset=20,
        **settings,
    )


@makes("running-total")
def running(rng, _):
    length, axis, settings = ints(rng, 1, 9), pick(rng, 1, -2), maybe(rng, exclusive=(0, 1), reverse=(0, 1))
    if rng.random() < 0.5:
        return one_node(rng, "LogCumSumExp", lambda n: {"x": floats(rng, n, length, 2)}, opset=29, axis=axis)
    dtype = pick(rng, "float32", "int32")
    return one_node(
        rng, "CumProd", lambda n: {"x": draw(rng, n, length, 2, dtype=dtype)}, {"axis": axis}, opset=26, **settings
    )


@makes("determinant")
def determinant(rng, _):
    size, batch = ints(rng, 1, 5), pick(rng, [], [-1], [2, -1])
    return one_node(rng, "Det", lambda n: {"x": noise(rng, *sized(batch, n), size, size)})


def any_integers(rng, dtype, *shape):
    limits = np.iinfo(dtype)
    return rng.choice(
        np.array([limits.min, limits.max, -1, 0, 1, *rng.integers(limits.min, limits.max, 9)], dtype), shape
    )


@makes("bit-shift")
def shift(rng, _):
    dtype = pick(rng, "int32", "int64")
    feed = lambda n: {"x": any_integers(rng, dtype, n, 4), "by": rng.integers(-2, 67, 4).astype(dtype)}
    if rng.random() < 0.5:
        (signed, unsigned), way = {"int32": (6, 12), "int64": (7, 13)}[dtype], pick(rng, "LEFT", "RIGHT")
        nodes = f'a = Cast<to={unsigned}>(x)  b = Cast<to={unsigned}>(by)  c = BitShift<direction="{way}">(a, b)  y = Cast<to={signed}>(c)'
        return graph(rng, f"g ({dtype}[n, 4] x, {dtype}[4] by) => (y) {{ {nodes} }}", feed, low=0)
    return one_node(rng, "BitShift", feed, low=0, opset=28, direction=pick(rng, "LEFT", "RIGHT"))


@makes("integer-matmul")
def integer_matmul(rng, _):
    dtype, (a, b) = (
        pick(rng, "int32", "int64"),
        pick(rng, ([2, -1], [-1, 3]), ([2, -1, 3], [3, 4]), ([-1, 2], [3, 1, 2, 2])),
    )
    feed = lambda n: {
        name: rng.integers(-9000, 9000, sized(shape, n)).astype(dtype) for name, shape in (("a", a), ("b", b))
    }
    return one_node(rng, "MatMul", feed)


@makes("bitwise")
def bitwise(rng, _):
    dtype, operator = pick(rng, "int32", "int64"), pick(rng, "BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot")
    feed = lambda n: {name: any_integers(rng, dtype, n, 3) for name in ("a" if operator == "BitwiseNot" else "ab")}
    return one_node(rng, operator, feed, low=0, opset=18)


@makes("einsum-letters")
def einsum(rng, _):
    equation = pick(rng, "aB,Bb->ba", "aj,jZ", "Zj,ja", "...A,Aa->...a", "aB,BC->a")
    return one_node(
        rng, "Einsum", lambda n: {"x": noise(rng, n, 3), "w": noise(rng, 3, 4)}, equation=equation, reference=True
    )


@makes("einsum-ellipsis")
def einsum_with_ellipsis(rng, _):
    equation = pick(rng, "...ab,...bc->...ac", "...ab, ...bc", "...ab,...bc->c...")
    batch = pick(rng, (), (-1,), (2, -1))
    other = [pick(rng, size, 1) for size in batch]
    feed = lambda n: {"x": noise(rng, *sized(batch, n), 2, 3), "w": noise(rng, *sized(other, n), 3, 4)}
    return one_node(rng, "Einsum", feed, equation=equation)


@makes("eye-like")
def eye(rng, _):
    shape = some_shape(rng, 2, 2)
    return one_node(
        rng,
        "EyeLike",
        lambda n: {"x": noise(rng, *sized(shape, n))},
        low=0,
        **maybe(rng, k=(-2, -1, 1, 7), dtype=(1, 6, 7)),
    )


@makes("batch-statistics")
def statistics(rng, _):
    dtype, rest = some_float(rng), ints(rng, 2, 4, ints(rng, 0, 2))
    stored = {name: abs(noise(rng, 3, dtype=dtype)) for name in "gbmv"}
    settings = maybe(rng, epsilon=(0.1, 1e-3), momentum=(0.5, 0.99))
    feed = lambda n: {"x": noise(rng, n, 3, *rest, dtype=dtype) * pick(rng, 1, 50)}
    return one_node(rng, "BatchNormalization", feed, stored, low=3, outputs=3, training_mode=1, **settings)


@makes("definition")
def definition(rng, _):
    if rng.random() < 0.5:
        operator, settings = pick(rng, ("Elu", {"alpha": 0.5}), ("Selu", {}), ("Celu", {"alpha": 2.0}), ("HardSigmoid", {"beta": 0.1}), ("HardSwish", {}),
            ("Mish", {}), ("Gelu", {"approximate": "tanh"}), ("Gelu", {}), ("LeakyRelu", {"alpha": 0.3}), ("Softsign", {}), ("Shrink", {"bias": 0.5}),
            ("Softmax", {"axis": 0}), ("LogSoftmax", {}), ("ReduceL2", {"keepdims": 0}), ("ThresholdedRelu", {"alpha": 0.5}))  # fmt: skip
        return unary(
            rng,
            operator,
            finite=True,
            low=1,
            dtype="float32" if operator == "Celu" else None,
            opset=pick(rng, 20, 21),
            **settings,
        )
    dtype, shared = some_float(rng), pick(rng, 1, 2, 4)
    if rng.random() < 0.3:
        feed = lambda n: {"x": noise(rng, 2, n, 8, dtype=dtype) * pick(rng, 1, 300)}
        return one_node(
            rng, "RMSNormalization", feed, {"g": noise(rng, 8, dtype=dtype)}, opset=23, **maybe(rng, epsilon=(0.1,))
        )
    feed = lambda n: {name: noise(rng, 2, heads, n, 8, dtype=dtype) for name, heads in zip("qkv", (4, shared, shared))}
    return one_node(rng, "Attention", feed, opset=23, **maybe(rng, is_causal=(0, 1), scale=(0.5,), softcap=(3.0,)))


@makes("widen-integers")
def narrow(rng, _):
    kind, dtype, span = pick(
        rng, ("int64", "int64", 2**40), ("int32", "int32", 2**20), ("float", "float32", 1000), ("bool", "bool", 1)
    )
    narrow = pick(rng, 2, 3, 4, 5, *[12] * (kind != "float"))
    steps = (
        "Transpose(a)",
        "Gather(a, at)",
        "Flatten<axis=0>(a)",
        "Concat<axis=0>(a, a)",
        "Add(a, a)",
        "Mul(a, a)",
        "Sub(k, a)",
        "Div(a, k)",
    )
    last = pick(rng, *(f"Cast<to={to}>(b)" for to in (1, 7, 9)), "Less(b, k)")
    nodes = f"a = Cast<to={narrow}>(x)  k = Cast<to={narrow}>(three)  b = {pick(rng, *steps)}  y = {last}"
    text = f"g ({kind}[n, 3] x) => (y) <int64[2] at = {{0, -1}}, int64 three = {{3}}> {{ {nodes} }}"
    return graph(rng, text, lambda n: {"x": rng.uniform(-span, span, (n, 3)).round().astype(dtype)})


@makes("feature-columns")
def columns(rng, _):
    shape = pick(rng, [5], [-1, 5])
    feed = lambda n: {"x": floats(rng, *sized(shape, n), finite=False)}
    if rng.random() < 0.5:
        return one_node(rng, "ai.onnx.ml.Binarizer", feed, **maybe(rng, threshold=(1.0, -0.3)))
    return one_node(rng, "ai.onnx.ml.ArrayFeatureExtractor", feed, {"at": ints(rng, 0, 4, 3)})


@makes("n-grams")
def n_grams(rng, _):
    shape, mode, shortest = pick(rng, [-1], [2, -1]), pick(rng, "TF", "IDF", "TFIDF"), ints(rng, 1, 3)
    pool = {
        "pool_int64s": [0, 2, 0, 1, 2, 2, 1, 0, 2],
        "ngram_counts": [0, 2, 6],
        "ngram_indexes": [3, 0, 1, 6, 2] if mode == "TF" else range(5),
    }
    lengths = {
        "min_gram_length": shortest,
        "max_gram_length": ints(rng, shortest, 3),
        "max_skip_count": ints(rng, 0, 3),
    }
    weights = maybe(rng, weights=([0.5, 1.0, 2.0, 3.0, 4.0],))
    return one_node(
        rng,
        "TfIdfVectorizer",
        lambda n: {"x": rng.integers(0, 3, sized(shape, n))},
        high=30,
        mode=mode,
        **pool,
        **lengths,
        **weights,
    )


@makes("dft")
def dft(rng, _):
    parts, inverse, onesided = pick(rng, (1, 0, 0), (2, 0, 0), (2, 1, 0), (1, 0, 1), (2, 1, 1))
    sides, length = ints(rng, 2, 9, 2), pick(rng, {}, {"n": ints(rng, 2, 12)})
    shape = pick(rng, [-1, *sides], [2, -1, sides[1]], [2, sides[0], -1])
    axis = pick(rng, {"opset": 20}, {"opset": 17}, {"opset": 17, "axis": 2})
    return one_node(
        rng,
        "DFT",
        lambda n: {"x": noise(rng, *sized(shape, n), parts)},
        length,
        low=2,
        inverse=inverse,
        onesided=onesided,
        reference=True,
        **axis,
    )


@makes("stft")
def stft(rng, _):
    length = pick(rng, 4, 6, 8, 16)
    stored = {"step": ints(rng, 1, 5), "w": noise(rng, length), "n": length}
    inputs = ["x", "step", *pick(rng, ["w"], ["", "n"], ["w", "n"])]
    return one_node(
        rng,
        "STFT",
        lambda n: {"x": noise(rng, 2, n, 1)},
        stored,
        low=length,
        high=40,
        inputs=inputs,
        **maybe(rng, onesided=(0, 1)),
    )


@makes("neutral-operand")
def neutral(rng, _):
    number, step = pick(
        rng,
        (0, "Add(filled, x)"),
        (0, "Sub(x, filled)"),
        (1, "Div(x, filled)"),
        (1, "Mul(row, filled)"),
        (0, "Add(row, filled)"),
    )
    filled = pick(rng, f"ConstantOfShape<value = float[1] {{{number}}}>(s)", "Expand(number, s)")
    text = f"g (float[n, 3] x, float[3] row) => (y) <float number = {{{number}}}> {{ s = Shape(x)  filled = {filled}  y = {step} }}"
    return graph(rng, text, lambda n: {"x": floats(rng, n, 3, finite=False), "row": noise(rng, 3)}, low=0)


@makes("nonzero-of-ones")
def ones(rng, _):
    shape = some_shape(rng, 1, 3)
    text = f"g (float[{', '.join(str(size).replace('-1', 'n') for size in shape)}] x) => (y) {{ s = Shape(x)  o = ConstantOfShape<value = float[1] {{{pick(rng, 1, -2)}}}>(s)  y = NonZero(o) }}"
    return graph(rng, text, lambda n: {"x": noise(rng, *sized(shape, n))}, low=0)


@makes("fold")
def fold(rng, _):
    step = pick(rng, "Sqrt(w)", "Mul(w, w)", "Div(v, w)", "Sub(v, w)", "Neg(v)", "Max(v, w)", "Ceil(v)", "Transpose(v)")
    stored = {"w": abs(noise(rng, 3)) + 0.1, "v": noise(rng, 3, 3) * 3}
    return graph(
        rng,
        f"g (float[n, 3, 3] x) => (y) {{ r = {step}  y = Add(x, r) }}",
        lambda n: {"x": noise(rng, n, 3, 3)},
        stored=stored,
    )


@makes("integer-sizes", "open-integer-sizes")
def integer_sizes(rng, rule):
    steps = pick(rng, "a = Mul(f, part)  y = Cast<to=7>(a)", "a = Sub(whole, f)  b = Div(a, whole)  c = Floor(b)  y = Cast<to=6>(c)",
        "a = Sub(f, whole)  b = Div(a, whole)  c = Ceil(b)  d = Max(c, part)  y = Cast<to=7>(d)", "a = Neg(f)  b = Div(a, whole)  y = Cast<to=7>(b)",
        f"a = Mul(f, part)  y = {pick(rng, 'Equal', 'Less', 'GreaterOrEqual')}(a, whole)", "y = Range(whole, f, whole)")  # fmt: skip
    stored = {"part": np.float32(pick(rng, 0.5, 0.25, 0.75)), "whole": np.float32(ints(rng, 1, 5))}
    text = f"g (float[n] x) => (y) <int64 zero = {{0}}> {{ s = Shape(x)  n = Gather(s, zero)  f = Cast<to=1>(n)  {steps} }}"
    instance = graph(
        rng, text, lambda n: {"x": noise(rng, n)}, low=ints(rng, 1, 4), high=ints(rng, 5, 40), stored=stored
    )
    return instance if rule == "integer-sizes" else instance._replace(profile={})


@makes("barrier", "barrier-on-others")
def barrier(rng, _):
    shape, dtype = some_shape(rng), pick(rng, "float32", "float16", "int32", "int64", "bool")
    specials = (np.nan, np.inf) if "float" in dtype else ()
    feed = lambda n: {name: draw(rng, *sized(shape, n), dtype=dtype, specials=specials) for name in "ab"}
    return one_node(
        rng, "Xor" if dtype == "bool" else pick(rng, "Sub", "Mul"), feed, low=0, opset=pick(rng, 14, 17, 21)
    )


RANGE = "g (float x, int64 first) => (y) {{ a = Abs(x)  count = Cast<to=7>(a)  {} }}"


@makes("input-barrier")
def setting(rng, _):
    stored = {"start": np.float32(ints(rng, -3, 1)), "step": np.float32(pick(rng, 1, 0.5))}
    return graph(
        rng,
        "g (float x) => (y) { y = Range(start, x, step) }",
        lambda n: {"x": np.float32(n * 0.7)},
        low=0,
        stored=stored,
    )


@makes("cap-100000", "cap-20000", "cap-4000", "cap-1000")
def cap(rng, rule):
    steps = pick(rng, "end = Add(first, count)  y = Range(first, end, step)", "y = Range(zero, count, step)",
        "s = Unsqueeze(count, axis)  y = Expand(x, s)", "s = Unsqueeze(count, axis)  y = ConstantOfShape(s)", "s = Unsqueeze(count, axis)  y = Tile(axis, s)")  # fmt: skip
    stored = {"step": np.int64(ints(rng, 1, 3)), "zero": np.int64(0), "axis": np.int64([0])}
    feed = lambda n: {"x": np.float32(n), "first": np.int64(ints(rng, -500_000, 500_000))}
    return graph(rng, RANGE.format(steps), feed, low=0, high=int(rule.removeprefix("cap-")), stored=stored)
