"""Small models that TensorRT-RTX 1.7 refuses, by the rules that cure them."""

from typing import NamedTuple

import numpy as np
import onnx

from reducer.rewrites.rules.barriers import LIMITS
from tests.reducer.rewrites.idioms import REPEATS, STOPPING, appending, bags_by_export
from tests.reducer.rewrites.instances.learned import forest
from tests.reducer.rewrites.support import noise, parse, single
from tests.support import flags_for, real_failure

RNG = np.random.default_rng(0)


class Refused(NamedTuple):
    model: onnx.ModelProto
    flags: list[str]
    options: dict  # for `reduce`


def floats(*shape):
    return noise(RNG, *shape)


def integers(*shape, dtype=np.int64, below=2):
    return RNG.integers(0, below, shape).astype(dtype)


def node(operator, feed, constants=None, *, like=(), **details):
    """A model of one node. Where ONNX cannot infer its outputs, they are `like` these arrays."""
    model = onnx.shape_inference.infer_shapes(single(operator, feed, constants, **details))
    for output, array in zip(model.graph.output, like):
        kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        output.type.CopyFrom(onnx.helper.make_tensor_type_proto(kind, [None] * array.ndim))
    return Refused(model, [], {})


def text(graph, shapes=(), **options):
    return Refused(parse(graph), flags_for(shapes), options)


def stored(name, **options):
    model, flags, _ = real_failure(name)
    return Refused(model, flags, options)


LISTING = appending().replace(", y)", ", float[2, ?] y)")
# The parser ignores `layout`, and then finds that the shapes do not fit.
BATCH_FIRST = """g (float[2, 3, 1] x) => (float[2, 3, 1, 2] y) <float[1, 1, 1] w = {0.5}, int64[1] last = {3}> {
    t = Tanh(x)  h = RNN<hidden_size=1, layout=1>(t, w, w)  n = Neg(h)  u = Unsqueeze(x, last)  y = Concat<axis=3>(n, u) }"""
COMPUTED_AXES = "g (float[2, 3] x) => (float[2, 1] y) <int64[1] a = {3}, int64[1] b = {-2}> { axes = Add(a, b)  y = ReduceSum(x, axes) }"
VECTOR = ("x:1", "x:2", "x:4")
IMAGE, ROWS, TOKENS = {"x": floats(1, 2, 6, 6)}, {"x": floats(2, 8)}, {"x": floats(1, 3, 32)}
WHOLE = {"x": integers(9, 9, dtype=np.int32)}
SCATTER = {"x": floats(2, 8), "i": integers(9, 1), "u": floats(9, 8)}
QKV = {name: floats(1, 3, 32) for name in "qkv"}
LIKE_TOKENS, LIKE_HEADS = floats(1, 1, 1), floats(1, 1, 1, 1)
CHUNKS = """h = Tanh(x)  shape = Shape(h)  n = Squeeze(shape, axis)  up = Add(n, less)  turns = Div(up, hop)
    y = Loop(turns, yes, zero) <body = b (int64 i, bool go, float[1] total) => (bool on, float[1] more) {
        on = Identity(go)  at = Mul(i, hop)  from = Unsqueeze(at, axis)  to = Add(from, width)
        chunk = Slice(h, from, to, axis)  peak = ReduceMax(chunk)  more = Add(total, peak) }>"""
OF_CHUNKS = "int64 hop = {16}, int64 less = {15}, int64[1] width = {16}, int64[1] axis = {0}, float[1] zero = {0}, bool yes = {1}"
ONE_OF_TWO = """sum = ReduceSum<keepdims=0>(a)  c = Greater(sum, nought)
    u = If(c) <then_branch = t () => (float[n, 1, 1] p) { p = Identity(a) }, else_branch = e () => (float[n, 2, 1] q) { q = Identity(b) }>"""
OF_A_AND_B = ("a:1x1x1,b:1x2x1", "a:2x1x1,b:2x2x1", "a:4x1x1,b:4x2x1")
OF_LENGTHS = ("x:16", "x:32", "x:64")
# A table with a row for each input, and as many columns as the data says.
TABLE = """e = Exp(x)  sum = ReduceSum<keepdims=0>(e)  length = Cast<to=7>(sum)  steps = Range(z, length, o)  size = Size(steps)
    end = Cast<to=1>(size)  columns = Range(fz, end, fo)  rows = Unsqueeze(e, one)  table = Mul(columns, rows)"""
OF_TABLE = "int64 z = {0}, int64 o = {1}, float fz = {0}, float fo = {1}, int64[1] one = {1}"
ENLARGED = """g (float[1, 1, 2, 2] x) => (float[1, 1, 3, 5] y) <float s = {0.1}, uint8 z = {ZERO}, int64[4] sizes = {1, 1, 3, 5}> {
    q = QuantizeLinear(x, s, z)  r = Resize<mode="linear">(q, "", "", sizes)  y = DequantizeLinear(r, s, z) }"""


def with_table(graph):
    model = parse(graph, 18)
    model.graph.initializer.append(onnx.numpy_helper.from_array(floats(9, 3), "table"))
    return Refused(model, flags_for(("ids:1,offsets:1", "ids:4,offsets:2", "ids:7,offsets:4")), {})


def embedded_attention():
    """A layer of BERT as onnxruntime's optimizer leaves it."""
    model = parse("""g (int32[1, 3] ids) => (float[1, 3, 32] y) {
        e, mask = com.microsoft.EmbedLayerNormalization(ids, "", words, places, "", gain, bias)
        a = com.microsoft.Attention<num_heads=2>(e, qkv, qkv_bias)
        n = com.microsoft.SkipLayerNormalization(a, e, gain, bias)
        y = com.microsoft.BiasGelu(n, bias) }""")
    shapes = {"words": (40, 32), "places": (4, 32), "gain": (32,), "bias": (32,), "qkv": (32, 96), "qkv_bias": (96,)}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(floats(*shape), name) for name, shape in shapes.items())
    return Refused(model, [], {})


# fmt: off
BY_ONE_RULE = {
    "fused-normalization": node("com.microsoft.SkipLayerNormalization", TOKENS | {"s": floats(1, 3, 32)}, {"g": floats(32)}, like=[LIKE_TOKENS]),
    "fused-embedding": node("com.microsoft.EmbedLayerNormalization", {"ids": integers(1, 3, dtype=np.int32)}, {"w": floats(40, 8), "p": floats(4, 8), "g": floats(8), "b": floats(8)}, inputs=["ids", "", "w", "p", "", "g", "b"], outputs=2, like=[LIKE_TOKENS, integers(1, dtype=np.int32)]),
    "fused-gelu": node("com.microsoft.BiasGelu", ROWS, {"b": floats(8)}, like=[floats(1, 1)]),
    "fused-matmul": node("com.microsoft.FusedMatMul", ROWS, {"w": floats(3, 8)}, transB=1, alpha=0.5, like=[floats(1, 1)]),
    "fused-activation": node("com.microsoft.FusedConv", IMAGE, {"w": floats(2, 2, 3, 3)}, activation="Relu", like=[LIKE_HEADS]),
    "n-bits-as-dequantize": node("com.microsoft.MatMulNBits", {"x": floats(1, 3, 64)}, {"w": integers(64, 2, 16, dtype=np.uint8, below=256), "s": abs(floats(64, 2))}, K=64, N=64, block_size=32, like=[LIKE_TOKENS]),
    "matmul-n-bits": node("com.microsoft.MatMulNBits", TOKENS, {"w": integers(4, 1, 16, dtype=np.uint8, below=256), "s": floats(4, 1), "z": integers(4, 1, dtype=np.uint8, below=16)}, K=32, N=4, block_size=32, like=[LIKE_TOKENS])._replace(options={"allow": "precision"}),
    "fused-attention": node("com.microsoft.Attention", TOKENS, {"w": floats(32, 96), "b": floats(96)}, num_heads=2, like=[LIKE_TOKENS]),
    "multi-head-attention": node("com.microsoft.MultiHeadAttention", QKV, {"b": floats(96)}, num_heads=2, like=[LIKE_TOKENS]),
    "group-query-attention": node("com.microsoft.GroupQueryAttention", QKV, {"ends": np.int32([2]), "total": np.int32(3)}, inputs=["q", "k", "v", "", "", "ends", "total"], outputs=3, num_heads=2, kv_num_heads=2, like=[LIKE_TOKENS, LIKE_HEADS, LIKE_HEADS]),
    "fused-rotary-embedding": node("com.microsoft.RotaryEmbedding", TOKENS, {"at": np.int64([[0, 1, 2]]), "cos": floats(4, 8), "sin": floats(4, 8)}, like=[LIKE_TOKENS]),
    "integer-products-on-floats": text("g (float[2] x) => (int32[1] y) <uint8[2, 1] w = {3, 200}> { q, s, z = DynamicQuantizeLinear(x)  y = MatMulInteger(q, w, z) }", allow="precision"),
    "requantized-products": text("""g (float[2, 2] x) => (float[2, 2] y) <float s = {0.5}, int8 z = {0}, int8[2, 2] w = {3, -20, 7, 9}> {
        q = QuantizeLinear(x, s, z)  p = QLinearMatMul(q, s, z, w, s, z, s, z)  y = DequantizeLinear(p, s, z) }"""),
    "dynamic-quantization": text("g (float[2, 2] x) => (int32[2, 1] y) <uint8[2, 1] w = {3, 200}> { q, s, z = DynamicQuantizeLinear(x)  y = MatMulInteger(q, w, z) }"),
    "nonzero-of-ones": text("g (float[n] x) => (int64[1, ?] y) { s = Shape(x)  o = ConstantOfShape<value = int64[1] {1}>(s)  y = NonZero(o) }", VECTOR),
    "neutral-operand": text("g (float[1, 1, n] x) => (float[1, 1, n] y) <float[1, 1, 3] w = {1, 2, 3}> { s = Shape(x)  o = ConstantOfShape(s)  c = Conv<pads=[1, 1]>(x, w)  y = Add(o, c) }", ("x:1x1x1", "x:1x1x4", "x:1x1x8")),
    "power": node("Pow", ROWS, {"e": np.uint32(2)}),
    "integer-sizes": stored("shape-float-equal"),
    "open-integer-sizes": text(f"g (float[n] x) => (float[n, ?] table) <{OF_TABLE}> {{ {TABLE} }}", VECTOR),
    "if-decided": text("g (float[n] x) => (float[?] y) <int64[1] nine = {9}> { s = Shape(x)  c = Less(s, nine)\n"
        "shape = If(c) <then_branch = t () => (int64[1] a) { a = Shape(x) }, else_branch = e () => (int64[1] b) { b = Constant<value = int64[1] {-1}>() }>  y = Reshape(x, shape) }", VECTOR),
    "if-select": text(f"g (float[n, 1, 1] a, float[n, 2, 1] b) => (float[n, ?, 1] y) <float nought = {{0}}> {{ {ONE_OF_TWO}  y = Identity(u) }}", OF_A_AND_B),
    "loop-windows": text(f"g (float[n] x) => (float[1] y) <{OF_CHUNKS}> {{ {CHUNKS} }}", OF_LENGTHS),
    "one-hot": text("g (int64[n] x) => (float[n, ?] y) <float[2] v = {0, 1}> { d = Size(x)  y = OneHot(x, d, v) }", VECTOR),
    "vector-as-row": text("g (float[5] x) => (int64 y) { y = ArgMax<keepdims = 0>(x) }"),
    "hardmax": stored("hardmax-dynamic-axis"),
    "top-k-if-few": text("""g (float[1, 5000] x) => (float[1, ?] y, int64[1, ?] at) <float least = {3}, int64[1] last = {1}> {
        is = Greater(x, least)  marks = Cast<to=7>(is)  k = ReduceSum<keepdims=0>(marks, last)  y, at = TopK(x, k) }"""),
    "time-first": text(BATCH_FIRST),
    "top-k-in-rounds": node("TopK", {"x": floats(1, 5000)}, {"k": [4000]}, outputs=2),
    "scatter-reduction": node("ScatterND", SCATTER, opset=18, reduction="max"),
    "scatter-add-rows": node("ScatterND", {"x": floats(30, 8), "i": integers(6000, 1), "u": floats(6000, 8)}, reduction="add"),
    "scatter-sorted": node("ScatterND", {"x": floats(30, 8), "i": integers(6000, 1), "u": floats(6000, 8)}, opset=18, reduction="max"),
    "unique-sorted": node("Unique", {"x": integers(5000, dtype=np.int32)}),
    "loop-at-once": with_table(bags_by_export("Sum")),
    "zero-points": text("""g (float[2, 2] x) => (float[2, 2] y) <float s = {0.5}, uint8 z = {9}, uint8[2, 2] w = {3, 200, 7, 9}> {
        q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)  b = DequantizeLinear(w, s, z)  y = MatMul(a, b) }"""),
    "quantized-operators": text("""g (float[2, 2] x) => (float[2, 2] y) <float s = {0.5}, float t = {0.01}, int8 z = {0}> {
        q = QuantizeLinear(x, s, z)  p = com.microsoft.QLinearSigmoid(q, s, z, t, z)  y = DequantizeLinear(p, t, z) }"""),
    "tensor-scatter": node("TensorScatter", {"x": floats(1, 2, 4, 3), "u": floats(1, 2, 2, 3)}, {"at": [3]}, opset=24, mode="circular"),
    "max-unpool": node("MaxUnpool", {"x": floats(1, 1, 2, 2)}, {"i": np.int64([[[[5, 7], [13, 15]]]])}, kernel_shape=[2, 2], strides=[2, 2]),
    "sequence": text("g (float[3, 2] x) => (float[1, 2] y) <int64 at = {1}> { s = SplitToSequence(x)  y = SequenceAt(s, at) }"),
    "optional": text("g (float[3] x) => (float[3] y) { o = Optional(x)  y = OptionalGetElement(o) }"),
    "widen-integers": text("g (int32[3] x) => (float[3] y) { a = Cast<to=2>(x)  y = Cast<to=1>(a) }"),
    "einsum-letters": node("Einsum", ROWS, equation="aB->Ba", like=[floats(1, 1)]),
    "eye-like": text("g (float[n, 3] x) => (float[n, 3] y) { y = EyeLike<k=1>(x) }", ("x:1x3", "x:2x3", "x:4x3")),
    "batch-statistics": node("BatchNormalization", IMAGE, {name: abs(floats(2)) for name in "gbmv"}, outputs=3, training_mode=1),
    "log1p-expm1": node("Expm1", ROWS, opset=onnx.defs.onnx_opset_version()),
    "floored-remainder": node("Mod", ROWS, {"by": np.float32(0.7)}, opset=onnx.defs.onnx_opset_version()),
    "exponent-type": node("Pow", ROWS, {"e": np.uint32(5)}),
    "matmul-vector": node("MatMul", {"x": floats(4), "w": floats(2, 4, 1)}),
    "reduce-booleans": node("ReduceMax", {"x": integers(4, 2, dtype=bool)}, {"axes": [1]}, opset=20),
    "running-total": node("CumProd", ROWS, {"axis": np.int64(1)}, opset=26),
    "determinant": node("Det", {"x": floats(2, 3, 3)}),
    "bit-shift": node("BitShift", WHOLE, {"by": np.int32(2)}, opset=onnx.defs.onnx_opset_version(), direction="LEFT"),
    "bitwise": node("BitwiseAnd", WHOLE, {"mask": np.int32(6)}, opset=18),
    "feature-columns": node("ai.onnx.ml.ArrayFeatureExtractor", ROWS, {"at": [1, 5]}),
    "feature-scaling": node("ai.onnx.ml.Scaler", ROWS, offset=[1.0], scale=[0.5], like=[floats(1, 1)]),
    "feature-codes": node("ai.onnx.ml.OneHotEncoder", {"x": integers(2, 3)}, cats_int64s=[0, 1]),
    "linear-model": node("ai.onnx.ml.LinearRegressor", ROWS, coefficients=floats(8).tolist(), like=[floats(1, 1)]),
    "support-vectors": node("ai.onnx.ml.SVMRegressor", ROWS, n_supports=2, support_vectors=floats(16).tolist(), coefficients=[1.0, -2.0], rho=[0.5], kernel_type="RBF", kernel_params=[0.1, 0.0, 0.0], like=[floats(1, 1)]),
    "trees": node("ai.onnx.ml.TreeEnsembleClassifier", ROWS, outputs=2, classlabels_int64s=[0, 1, 2], **forest(RNG, "class", 3), like=[integers(1), floats(1, 1)]),
    "n-grams": node("TfIdfVectorizer", {"x": integers(2, 6)}, mode="TF", min_gram_length=1, max_gram_length=2, max_skip_count=0, ngram_counts=[0, 2], ngram_indexes=[0, 1, 2], pool_int64s=[2, 3, 5, 6]),
    "dft": node("DFT", {"x": floats(1, 8, 1)}),
    "stft": node("STFT", {"x": floats(1, 32, 2)}, {"step": np.int64(4), "window": floats(8)}, onesided=0),
    "multinomial": node("Multinomial", ROWS),
    "bernoulli": node("Bernoulli", ROWS),
    "conv-as-matmul": text("g (float[1, 2, 5] x, float[n, 2, 2] w) => (float[1, n, 4] y) { y = Conv(x, w) }", ("w:1x2x2", "w:2x2x2", "w:4x2x2")),
    "repeat-items": Refused(parse(REPEATS.replace("[n", "[4"), 18), [], {}),
    "integer-matmul": node("MatMul", WHOLE | {"w": integers(9, 2, dtype=np.int32)}),
    "pool-batch-axis": node("MaxPool", {"x": floats(2, 6, 6)}, kernel_shape=[2, 2], like=[LIKE_TOKENS]),
    "roi-pool": node("MaxRoiPool", IMAGE, {"boxes": np.float32([[0, 1, 1, 4, 5]])}, pooled_shape=[2, 2]),
    "deform-conv": node("DeformConv", IMAGE | {"o": floats(1, 8, 5, 5)}, {"w": floats(2, 2, 2, 2)}, inputs=["x", "w", "o"], opset=19),
    "max-pool": node("MaxPool", IMAGE, outputs=2, kernel_shape=[2, 2]),
    "sum-pool": node("AveragePool", IMAGE, opset=19, kernel_shape=[2, 2], dilations=[2, 2]),
    "col2im": node("Col2Im", {"x": floats(1, 4, 9)}, {"image": [4, 4], "block": [2, 2]}, opset=18),
    "undilate": stored("deconv-strided-dilated"),
    "pad-hidden-size": stored("gru-hang", timeout=1),
    "split-directions": node("LSTM", {"x": floats(2, 1, 2)}, {"w": floats(2, 64, 2), "r": floats(2, 64, 16)}, hidden_size=16, direction="bidirectional", activations=["Sigmoid", "Tanh", "Tanh", "Sigmoid", "Relu", "Tanh"]),
    "fold-dequantize": text("g (float[2] x) => (float[2] y) <uint8[2] w = {3, 200}, float s = {0.5}, uint8 z = {9}> { d = DequantizeLinear(w, s, z)  y = Add(x, d) }"),
    "dequantize-table": text("g (int64[2] x) => (float[2] y) <uint8[4] w = {3, 200, 7, 9}, float s = {0.5}, uint8 z = {9}> { r = Gather(w, x)  y = DequantizeLinear(r, s, z) }"),
    "definition": node("Attention", {name: floats(1, 2, 3, 8) for name in "qkv"}, opset=23),
    "layer-normalization": node("LayerNormalization", ROWS, {"g": floats(8), "b": floats(8)}, outputs=3),
    "quantize-as-arithmetic": text("g (float[4] x) => (float[4] y) <float s = {0.1}, uint8 z = {9}> { q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z) }"),
    "non-zero": node("NonZero", ROWS),
    "compress": node("Compress", ROWS | {"keep": integers(8, dtype=bool)}, axis=1),
    "unique": node("Unique", ROWS),
    "non-max-suppression": stored("nms-no-runner"),
    "resize": node("Resize", IMAGE, {"s": [1, 2, 3, 3]}, inputs=["x", "", "", "s"], opset=18, mode="linear", antialias=1),
    "loop-unroll": stored("loop-random-segv"),
    "scan-unroll": text("g (float[3, 2] x, float[2] start) => (float[2] y, float[2, 3] all) { y, all = Scan(start, x) <num_scan_inputs = 1, scan_output_axes = [-1], scan_output_directions = [1],"
        "body = b (float[2] sum, float[2] row) => (float[2] more, float[2] noisy) { more = Add(sum, row)  noisy = RandomNormalLike(more) }> }"),
    "if-sink": stored("if-shape-tensor"),
    "input-barrier": stored("range-float-limit"),
    "fold-quantized-weights": text("g (float[2, 2] x) => (float[2, 2] y) <int8[2, 2] w = {3, -20, 7, 9}, float s = {0.5}, float minus = {-0.5}, int8 z = {0}> { q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)  d = DequantizeLinear(w, minus, z)  y = MatMul(a, d) }", allow="precision"),
    "quantized-operand-as-arithmetic": text("g (float[2, 2] x) => (float[2, 2] y) <float[2, 2] w = {3, -2, 7, 9}, float s = {-0.5}, int8 z = {0}> { q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  y = MatMul(d, w) }", allow="precision"),
    "constant-operands": text(COMPUTED_AXES),
}

# An earlier rule cures these too, so the search comes to the rule only where the others are taken away.
BY_A_LATER_RULE = {
    "fold": text(COMPUTED_AXES),
    "loop-peel": stored("loop-random-segv"),
    "if-hoist": stored("attention-in-if"),
    "barrier": stored("attention-q-is-k-segv"),
    "barrier-on-others": stored("attention-q-is-k-segv"),
    **{f"cap-{limit}": text(f"g (float[n] x) => (float[n, ?] table) <{OF_TABLE}> {{ {TABLE} }}", VECTOR, allow="bounded-size") for limit in LIMITS},
}

# Each stands for an exported model that needs several rewrites: its rules, in order, and the sites of each.
BY_A_CHAIN = {
    "a list that a loop appends to": ([("loop-list", 1), ("sequence", 1)], text(LISTING, ("x:1x2", "x:8x2", "x:9000x2"))),
    "a list that ends early": (
        [("loop-unroll", 1), ("sequence", 1)],
        text(appending(going=STOPPING).replace(", y)", ", float[2, ?] y)"), ("x:1x2", "x:2x2", "x:4x2")),
    ),
    "one mask for several tensors, and then a guard": (
        [("non-zero", 3), ("if-select", 1)],
        text("""g (float[n] x) => (int64[1, ?] y) <float nought = {0}, int64 zero = {0}, int64[1] first = {0}> { m = Greater(x, nought)  e = Exp(x)
            i = NonZero(m)  a = Gather(x, i)  j = NonZero(m)  b = Gather(e, j)  count = Size(a)  none = Equal(count, zero)
            y = If(none) <then_branch = t () => (int64[1, 0] nothing) { nothing = Constant<value = int64[1, 0] {}>() },
                else_branch = e () => (int64[1, ?] k) { d = Sub(a, b)  f = Floor(d)  s = Squeeze(f, first)  k = NonZero(s) }> }""", VECTOR),
    ),
    "a growing text": (
        [("loop-unroll", 1), ("barrier-on-others", 1)],
        text("""g (float[1, 1] x) => (float[1, ?] y) <int64 most = {4}, bool yes = {1}, float nought = {0}> {
            y = Loop(most, yes, x) <body = b (int64 i, bool go, float[1, ?] tokens) => (bool on, float[1, ?] more) {
                sum = ReduceSum(tokens)  next = Sin(sum)  more = Concat<axis=1>(tokens, next)  last = ReduceSum<keepdims=0>(next)  done = Less(last, nought)
                on = If(done) <then_branch = t () => (bool stop) { stop = Constant<value = bool {0}>() }, else_branch = e () => (bool again) { again = Constant<value = bool {1}>() }> }> }"""),
    ),
    "a text that grows on a condition": (
        [("loop-unroll", 1), ("if-select", 1)],
        text("""g (float[1, n] x) => (float[1, ?] y) <int64 most = {3}, bool yes = {1}, float nought = {0}> { start = ReduceMax(x)
            y = Loop(most, yes, start) <body = b (int64 i, bool go, float[1, ?] tokens) => (bool on, float[1, ?] more) {
                sum = ReduceSum(tokens)  next = Sin(sum)  last = ReduceSum<keepdims=0>(next)  done = Less(last, nought)  on = Identity(go)
                more = If(done) <then_branch = t () => (float[1, ?] same) { same = Identity(tokens) }, else_branch = e () => (float[1, ?] longer) { longer = Concat<axis=1>(tokens, next) }> }> }""",
            ("x:1x1", "x:1x2", "x:1x4")),
    ),
    "a squeeze whose result has the other branch's rank": (
        [("if-decided", 1)],
        text("""g (float[2, n, 8] x) => (float[2] y) <int64[1] one = {1}, int64[1] last = {-1}> { shape = Shape(x)  size = Gather(shape, one)  c = Equal(size, one)
            u = If(c) <then_branch = t () => (float[2, 8] a) { a = Squeeze(x, one) }, else_branch = e () => (float[2, n, 8] b) { b = Identity(x) }>
            y = ReduceSum<keepdims=0>(u, last) }""", ("x:2x2x8", "x:2x3x8", "x:2x4x8")),
    ),
    "quantized operators in a row": (
        [("requantized-products", 1), ("quantized-operators", 1), ("quantize-as-arithmetic", 1)],
        text("""g (float[2, 2] x) => (float[2, 2] y) <float s = {0.5}, uint8 z = {9}, uint8[2, 2] w = {3, 20, 7, 9}> {
            q = QuantizeLinear(x, s, z)  p = QLinearMatMul(q, s, z, w, s, z, s, z)  t = Transpose(p)
            a = com.microsoft.QLinearAdd(t, s, z, w, s, z, s, z)  y = DequantizeLinear(a, s, z) }"""),
    ),
    "a quantized image that is enlarged": (
        [("quantized-resize", 1), ("quantize-as-arithmetic", 1)],
        text(ENLARGED.replace("ZERO", "9")),
    ),
    "a few tokens whose count is a size": (
        [("non-zero", 1), ("input-barrier", 1)],
        text("""g (int64[2, 16] ids, float[32] x) => (float[?] y, int64[2, ?] at) <int64 image = {5}, int64[1] flat = {-1}, int64[1] start = {0}> {
            is_image = Equal(ids, image)  at = NonZero(is_image)  row = Reshape(is_image, flat)  marks = Cast<to=7>(row)  count = ReduceSum(marks)  y = Slice(x, start, count) }"""),
    ),
    "two Ifs in a row": (
        [("if-select", 2)],
        text(f"""g (float[n, 1, 1] a, float[n, 2, 1] b) => (float[n, ?, 1] y) <float nought = {{0}}> {{ {ONE_OF_TWO}
            peak = ReduceMax<keepdims=0>(u)  d = Greater(peak, nought)
            y = If(d) <then_branch = t2 () => (float[n, ?, 1] twice) {{ twice = Concat<axis=1>(u, u) }}, else_branch = e2 () => (float[n, ?, 1] once) {{ once = Tanh(u) }}> }}""",
            OF_A_AND_B),
    ),
    "several heads": (
        [("if-select", 1), ("top-k-in-rounds", 1), ("loop-windows", 1)],
        text(f"""g (float[n] x, float[1, 5000] scores) => (float[1] z, float[1, 4000] best, int64[1, 4000] places) <{OF_CHUNKS}, int64[1] k = {{4000}}, float nought = {{0}}> {{
            best, places = TopK(scores, k)  sum = ReduceSum<keepdims=0>(x)  c = Greater(sum, nought)
            z = If(c) <then_branch = t () => (float[1] y) {{ {CHUNKS} }}, else_branch = e () => (float[1] least) {{ least = ReduceMin(x) }}> }}""",
            OF_LENGTHS),
    ),
    "speech of a predicted length": (
        [("open-integer-sizes", 1), ("neutral-operand", 1)],
        text(f"""g (float[n] x) => (float[1, 1, ?] y) <{OF_TABLE}, float[1, 1, 3] w = {{1, 2, 3}}, int64[1] down = {{0}}, int64[2] front = {{0, 1}}> {{ {TABLE}
            row = ReduceSum<keepdims=0>(table, down)  h = Unsqueeze(row, front)  s = Shape(h)  zeros = ConstantOfShape(s)  c = Conv<pads=[1, 1]>(h, w)  y = Add(zeros, c) }}""",
            VECTOR),
    ),
    "speech with masked durations": (
        [("non-zero", 1), ("neutral-operand", 1)],
        text("""g (float[n] x) => (float[1, 1, ?] y) <float[1, 1, 3] w = {1, 2, 3}> { places = NonZero(x)  kept = Gather(x, places)  front = Constant<value = int64[1] {0}>()
            h = Unsqueeze(kept, front)  s = Shape(h)  zeros = ConstantOfShape(s)  c = Conv<pads=[1, 1]>(h, w)  y = Add(zeros, c) }""", VECTOR),
    ),
    "an optimized encoder": (
        [("fused-embedding", 1), ("fused-attention", 1), ("fused-normalization", 1), ("fused-gelu", 1)],
        embedded_attention(),
    ),
}

# The builder takes these as they are. Their rules are for other releases, for wrong results, or for a chain.
TAKEN = {
    "last-index": text("g (float[2, n] x) => (int64[2, 1] y) { y = ArgMax<axis=1, select_last_index=1>(x) }", ("x:2x1", "x:2x2", "x:2x4")),
    "grid-sample": node("GridSample", {"x": floats(1, 2, 3, 3, 3), "grid": floats(1, 2, 2, 2, 3)}, opset=20),
    "quantized-resize": text(ENLARGED.replace("ZERO", "0")),
    "softplus": node("Softplus", ROWS),
}
# fmt: on
ONLY_IN_A_CHAIN = {"loop-list"}
NEED_A_GPU = {
    "roi-align",  # the builder's plugin for it needs a driver
    # Only an older parser misreads what these rewrite.
    *("whole-shape", "split-sizes", "resize-all-axes", "smallest-as-largest"),
    *("whole-reduction", "reduction-as-sum", "extreme-as-top-k", "product-by-halves"),
    *("state-upper", "state-sampling-ratio"),  # the builder takes these, and computes something else
    # Only an older builder refuses it.
    *("einsum-ellipsis", "slice-axes", "pad-all-axes", "pad-wrap", "allow-zero", "allow-int8"),
    *("integer-remainder", "triangle", "basic-operators", "booleans-as-integers", "integer-order"),
    *("einsum-pairs", "squeeze-axes", "integer-power", "instance-normalization", "round-by-floor"),
    "running-sum-in-blocks",  # only an older builder runs it slowly
    "keep-fp32",  # only an engine that runs can overflow
    "layer-norm-operator",  # likewise
}
