"""Instances of the rules for quantized operators."""

import numpy as np
import onnx

from tests.reducer.rewrites.instances.making import *
from tests.reducer.rewrites.support import INFINITIES, draw, noise


def levels(rng, dtype, *shape):
    limits = np.iinfo(dtype)
    return np.asarray(rng.integers(limits.min, limits.max + 1, shape)).astype(dtype)


def parameters(rng, dtype):
    """A scale and a zero point for a tensor of 4 by 4, and the attributes that go with them."""
    grain, settings = pick(rng, ((), ""), ((4,), "<axis=0>"), ((4,), ""), ((4, 2), "<axis=-1, block_size=2>"))
    return {
        "s": np.asarray(rng.choice([2, 0.3, 0.017], grain), np.float32),
        "z": levels(rng, dtype, *grain) // pick(rng, 1, 100),
    }, settings


@makes("fold-dequantize", "fold-quantized-weights")
def folding(rng, rule):
    dtype = pick(rng, "int8", "uint8", "int16")
    stored, settings = parameters(rng, dtype)
    text = f"g (float[n, 4, 4] x) => (y) {{ d = DequantizeLinear{settings}(w, s, z)  y = {'Add' if rule == 'fold-dequantize' else 'MatMul'}(x, d) }}"
    return graph(
        rng, text, lambda n: {"x": noise(rng, n, 4, 4)}, opset=21, stored=stored | {"w": levels(rng, dtype, 4, 4)}
    )


@makes("quantize-as-arithmetic", "quantized-operand-as-arithmetic")
def pair(rng, rule):
    stored, settings = parameters(rng, pick(rng, "int8", "uint8", "uint16"))
    last = "Neg(d)" if rule == "quantize-as-arithmetic" else "MatMul(d, w)"
    between = pick(rng, "Identity(p)", "Transpose(p)", "Max(p, p)" if stored["z"].itemsize == 1 else "Identity(p)")
    text = f"g (float[4, 4] x) => (y) {{ p = QuantizeLinear{settings}(x, s, z)  q = {between}  d = DequantizeLinear{settings}(q, s, z)  y = {last} }}"
    feed = lambda n: {
        "x": pick(rng, draw(rng, 4, 4, specials=(1e4, -1e4, 0.45, np.nan, *INFINITIES)), noise(rng, 4, 4) * 3)
    }
    return graph(rng, text, feed, opset=21, stored=stored | {"w": noise(rng, 4, 2)})


@makes("dequantize-table")
def table(rng, _):
    dtype = pick(rng, "int8", "uint8")
    stored = {"table": levels(rng, dtype, 30, 30), "s": np.float32(rng.random()), "z": levels(rng, dtype)}
    text = f"g (int64[n] ids) => (y) {{ rows = Gather<axis={ints(rng, 0, 1)}>(table, ids)  y = DequantizeLinear(rows, s{pick(rng, '', ', z')}) }}"
    return graph(rng, text, lambda n: {"ids": rng.integers(-30, 30, n)}, low=0, stored=stored)


@makes("dynamic-quantization", "integer-products-on-floats")
def integer_product(rng, _):
    operator, depth = (
        pick(
            rng,
            "DynamicQuantizeLinear",
            "MatMulInteger",
            "ConvInteger",
            "DynamicQuantizeMatMul",
            "MatMulIntegerToFloat",
        ),
        pick(rng, 5, 5, 1100),
    )
    if operator == "DynamicQuantizeLinear":
        return one_node(
            rng,
            operator,
            lambda n: {"x": pick(rng, np.abs, np.negative)(floats(rng, n, 9))},
            outputs=3,
            opset=pick(rng, 11, 17),
        )
    if operator == "ConvInteger":
        group, depth = pick(rng, (1, 3), (2, 2), (1, 130))
        stored = {"w": levels(rng, "uint8", 4, depth, 3, 3), "zx": levels(rng, "uint8"), "zw": levels(rng, "uint8")}
        settings = maybe(rng, pads=([1, 0, 2, 1],), strides=([2, 1],), dilations=([1, 2],))
        feed = lambda n: {"x": levels(rng, "uint8", 2, group * depth, n, 5)}
        return one_node(
            rng, operator, feed, dict(list(stored.items())[: ints(rng, 1, 3)]), low=3, group=group, **settings
        )
    dtype, grain = pick(rng, "uint8", "int8"), pick(rng, (), (3,))
    weights = levels(rng, dtype, depth, 3) // (2 if dtype == "int8" else 1)  # with which no processor saturates
    zero, scale, bytes_ = (
        levels(rng, dtype, *grain) // 2,
        np.asarray(abs(noise(rng, *grain))),
        lambda n: {"a": levels(rng, "uint8", 2, n, depth)},
    )
    if operator == "MatMulInteger":
        return one_node(
            rng,
            operator,
            bytes_,
            dict(list({"b": weights, "za": levels(rng, "uint8"), "zb": zero}.items())[: ints(rng, 1, 3)]),
        )
    if operator == "DynamicQuantizeMatMul":
        return one_node(
            rng,
            f"com.microsoft.{operator}",
            lambda n: {"a": noise(rng, 2, n, depth)},
            {"b": weights, "s": scale, "z": zero, "c": noise(rng, 3)},
        )
    stored = {
        "b": weights,
        "sa": np.float32(0.1),
        "sb": scale,
        "za": levels(rng, "uint8"),
        "zb": zero,
        "c": noise(rng, 3),
    }
    return one_node(rng, f"com.microsoft.{operator}", bytes_, stored)


@makes("requantized-products")
def requantized_product(rng, _):
    operator, dtype = pick(rng, "QLinearConv", "QLinearMatMul", "com.microsoft.QGemm"), pick(rng, "int8", "uint8")
    grain, kernel = pick(rng, (), (4,)), pick(rng, dtype, "int8")

    def weights(*shape):  # with which no processor saturates
        scales = np.asarray(rng.uniform(0.001, 0.01, grain), np.float32)
        zero = np.broadcast_to(levels(rng, kernel) // 2, grain).copy()
        return {
            "sx": np.float32(0.05),
            "zx": levels(rng, dtype),
            "w": levels(rng, kernel, *shape) // 2,
            "sw": scales,
            "zw": zero,
        }

    result, bias = (
        {"sy": np.float32(rng.uniform(0.02, 0.2)), "zy": levels(rng, dtype)},
        {"b": levels(rng, "int8", 4).astype("int32") * 9},
    )
    if operator == "QLinearConv":
        group = pick(rng, 1, 2)
        settings = maybe(rng, pads=([1, 0, 2, 1],), strides=([2, 1],), dilations=([1, 2],))
        stored = weights(4, 3, 3, 3) | result | pick(rng, bias, {})
        return one_node(
            rng,
            operator,
            lambda n: {"x": levels(rng, dtype, 2, 3 * group, n, 5)},
            stored,
            low=3,
            group=group,
            **settings,
        )
    if operator == "QLinearMatMul":
        return one_node(rng, operator, lambda n: {"x": levels(rng, dtype, 2, n, 20)}, weights(20, 4) | result)
    flips = {"transA": ints(rng, 0, 1), "transB": ints(rng, 0, 1)}
    stored = weights(*(20, 4)[:: -1 if flips["transB"] else 1]) | bias | pick(rng, result, {})
    feed = lambda n: {"x": levels(rng, dtype, *(n, 20)[:: -1 if flips["transA"] else 1])}
    return one_node(rng, operator, feed, stored, **flips, **maybe(rng, alpha=(0.7,)))


@makes("zero-points")
def asymmetric_product(rng, _):
    node, shape, kernel, free = pick(
        rng,
        ("Conv<pads=[1, 0, 2, 1], strides=[2, 1]>(a, b, c)", [2, 3, -1, 5], (4, 3, 3, 3), 0),
        ("Conv<group=2, dilations=[1, 2]>(a, b)", [1, 6, -1, 5], (4, 3, 2, 2), 0),
        ("ConvTranspose<strides=[2], pads=[1, 0], output_padding=[1]>(a, b, c)", [2, 3, -1], (3, 4, 3), 1),
        ("Gemm<transB=1, alpha=0.5, beta=2.0>(a, b, c)", [-1, 6], (4, 6), 0),
        ("Gemm<transA=1>(a, b)", [6, -1], (6, 4), 1),
        ("MatMul(a, b)", [2, -1, 6], (6, 4), 1),
    )
    activations, weights, grain = pick(rng, "int8", "uint8"), pick(rng, "int8", "uint8"), pick(rng, (), (4,))
    stored = {
        "s": np.float32(0.03),
        "z": levels(rng, activations),
        "c": noise(rng, 4),
        "w": levels(rng, weights, *kernel),
    }
    stored |= {
        "sw": np.asarray(rng.uniform(0.001, 0.01, grain), np.float32),
        "zw": levels(rng, weights, *grain) // pick(rng, 1, 127),
    }
    first = pick(rng, *["q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)"] * 3, "a = Neg(x)")
    dims = ", ".join("n" if size < 0 else str(size) for size in shape)
    text = f"g (float[{dims}] x) => (y) {{ {first}  b = DequantizeLinear<axis={free}>(w, sw, zw)  y = {node} }}"
    return graph(rng, text, lambda n: {"x": noise(rng, *sized(shape, n)) * 2}, low=3, stored=stored)


@makes("quantized-operators")
def quantized_operator(rng, _):
    dtype = pick(rng, "int8", "uint8")
    stored = {f"s{name}": np.float32(rng.uniform(0.02, 0.1)) for name in "aby"}
    stored |= {f"z{name}": levels(rng, dtype) for name in "aby"}
    a, b, y = ["a", "sa", "za"], ["b", "sb", "zb"], ["sy", "zy"]
    window = {"kernel_shape": [2, 2], **maybe(rng, strides=([2, 1],), pads=([1, 0, 1, 0],), channels_last=(1,))}
    operator, inputs, settings = pick(
        rng,
        ("Add", a + b + y, {}),
        ("Mul", a + b + y, {}),
        ("Sigmoid", a + y, {}),
        ("LeakyRelu", a + y, maybe(rng, alpha=(0.3,))),
        ("Softmax", a + y, {"opset": pick(rng, 11, 13), "axis": pick(rng, -1, 1)}),
        ("GlobalAveragePool", a + y, maybe(rng, channels_last=(0, 1))),
        ("AveragePool", a + y, window | maybe(rng, count_include_pad=(1,))),
        ("Concat", y + a + b, {"axis": ints(rng, -1, 2)}),
        ("Where", ["c", *a, *b, *y], {}),
    )
    stored["sy"] /= 10 if operator in ("Sigmoid", "Softmax") else 1
    types = {"a": dtype, "b": dtype, "c": "bool"}
    feed = lambda n: {
        x: levels(rng, dtype, 2, n, 3, 4).astype(types[x]) if x != "c" else noise(rng, 2, n, 3, 4) > 0
        for x in inputs
        if x in types
    }
    constants = {name: value for name, value in stored.items() if name in inputs}
    opset = settings.pop("opset", None)
    instance = one_node(rng, f"com.microsoft.QLinear{operator}", feed, constants, inputs=inputs, low=2, **settings)
    if opset:
        instance.model.graph.node[0].attribute.append(onnx.helper.make_attribute("opset", opset))
    return instance


@makes("quantized-resize")
def quantized_resize(rng, _):
    dtype, sizes = pick(rng, "int8", "uint8"), [2, 2, *ints(rng, 2, 9, 2)]
    settings = maybe(rng, coordinate_transformation_mode=("align_corners", "asymmetric"))
    feed = lambda n: {"x": levels(rng, dtype, 2, 2, n, 4)}
    return one_node(rng, "Resize", feed, {"s": sizes}, inputs=["x", "", "", "s"], mode="linear", **settings)


@makes("matmul-n-bits", "n-bits-as-dequantize")
def n_bits(rng, rule):
    block, width = pick(rng, 16, 32), ints(rng, 1, 5)
    bits, depth, zeros = (
        (pick(rng, 2, 4, 8), pick(rng, 40, 64), pick(rng, None, "packed")) if rule == "matmul-n-bits" else (4, 64, None)
    )
    blocks = -(-depth // block)
    stored = {"b": levels(rng, "uint8", width, blocks, block * bits // 8), "s": noise(rng, width, blocks)}
    stored |= {"z": levels(rng, "uint8", width, -(-blocks * bits // 8))} if zeros else {}
    return one_node(
        rng,
        "com.microsoft.MatMulNBits",
        lambda n: {"a": noise(rng, 2, n, depth)},
        stored,
        K=depth,
        N=width,
        bits=bits,
        block_size=block,
    )
