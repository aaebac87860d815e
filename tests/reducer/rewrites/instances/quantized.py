"""Instances of the rules for quantized operators."""

import numpy as np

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
    text = f"g (float[4, 4] x) => (y) {{ q = QuantizeLinear{settings}(x, s, z)  d = DequantizeLinear{settings}(q, s, z)  y = {last} }}"
    feed = lambda n: {"x": pick(rng, draw(rng, 4, 4, specials=(1e4, -1e4, 0.45, *INFINITIES)), noise(rng, 4, 4) * 3)}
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
