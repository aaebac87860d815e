"""Instances of the rules for onnxruntime's own operators."""

import numpy as np

from tests.reducer.rewrites.instances.making import *
from tests.reducer.rewrites.support import noise


def present(names, *given):
    return [name if any(name in one for one in given) else "" for name in names.split()]


@makes("fused-normalization", "layer-normalization")
def normalization(rng, rule):
    dtype, settings = some_float(rng), maybe(rng, epsilon=(1e-5, 0.1))
    values = lambda *shape: noise(rng, *shape, dtype=dtype)
    if rule == "layer-normalization" or rng.random() < 0.3:
        operator, names = (
            ("LayerNormalization", pick(rng, "g", "gb"))
            if rule == "layer-normalization"
            else ("SimplifiedLayerNormalization", "g")
        )
        axis, outputs = pick(rng, -1, 1, 2), pick(rng, 1, 3) if rule == "layer-normalization" else 1
        stored = {name: values(*(1, 3, 8)[axis:]) for name in names}
        return one_node(
            rng,
            operator,
            lambda n: {"x": values(n, 3, 8) * pick(rng, 1, 300)},
            stored,
            outputs=outputs,
            axis=axis,
            **settings,
        )
    name, most = pick(rng, ("SkipLayer", 3), ("SkipSimplifiedLayer", 2))
    stored = {f"v{at}": values(8) for at in range(ints(rng, 1, most))}
    feed = lambda n: {"x": values(2, n, 8) * pick(rng, 1, 300), "skip": values(2, n, 8)}
    return one_node(rng, f"com.microsoft.{name}Normalization", feed, stored, opset=pick(rng, 11, 18), **settings)


@makes("fused-embedding")
def embedding(rng, _):
    names = [name.strip("-") for name in pick(rng, "i s w p t g b m", "i - w p - g b", "i s w p t g b - at").split()]
    stored = {name: noise(rng, 6, 8) for name in "wpt"} | {"g": noise(rng, 8), "b": noise(rng, 8)}
    feed = lambda n: {
        name: np.int32(np.arange(n) < rng.integers(1, n + 1, (2, 1)) if name == "m" else rng.integers(0, 6, (2, n)))
        for name in ("i", "s", "at", "m")
        if name in names
    }
    return one_node(
        rng,
        "com.microsoft.EmbedLayerNormalization",
        feed,
        stored,
        inputs=names,
        outputs=ints(rng, 2, 3),
        needs_inputs=True,
        **maybe(rng, epsilon=(0.1,)),
    )


@makes("fused-gelu")
def gelu(rng, _):
    name, biased, settings = pick(
        rng,
        ("Gelu", 0, {}),
        ("BiasGelu", 1, {}),
        ("FastGelu", 0, {}),
        ("FastGelu", 1, {}),
        ("QuickGelu", 0, maybe(rng, alpha=(1.0,))),
    )
    dtype = some_float(rng)
    stored = {"b": noise(rng, 8, dtype=dtype)} if biased else {}
    return one_node(
        rng, f"com.microsoft.{name}", lambda n: {"x": floats(rng, n, 8, dtype=dtype)}, stored, low=0, **settings
    )


@makes("fused-matmul")
def matmul(rng, _):
    rank, dtype, is_batch = ints(rng, 3, 4), some_float(rng), rng.random() < 0.5
    settings = maybe(rng, alpha=(0.125, 2.0), transA=(0, 1), transB=(0, 1)) | (
        maybe(rng, transBatchA=(0, 1), transBatchB=(0, 1)) if is_batch else {}
    )
    return one_node(
        rng,
        "com.microsoft.FusedMatMul",
        lambda n: {name: noise(rng, *[n] * rank, dtype=dtype) for name in "ab"},
        low=2,
        high=4,
        **settings,
    )


@makes("fused-activation")
def activation(rng, _):
    if rng.random() < 0.5:
        kind, own = pick(
            rng,
            ("Relu", {}),
            ("Tanh", {}),
            ("Sigmoid", {}),
            ("LeakyRelu", {"activation_alpha": 0.2}),
            ("HardSigmoid", {"activation_alpha": 0.3, "activation_beta": 0.4}),
        )
        settings = maybe(rng, transB=(0, 1), alpha=(0.5,), beta=(2.0,))
        return one_node(
            rng,
            "com.microsoft.FusedGemm",
            lambda n: {"x": noise(rng, n, 3)},
            {"w": noise(rng, 3, 3), "b": noise(rng, 3)},
            activation=kind,
            **own,
            **settings,
        )
    kind, parameters = pick(
        rng, ("Relu", None), ("Clip", [0.0, 0.5]), ("HardSigmoid", [0.3, 0.4]), ("LeakyRelu", [0.1]), ("Tanh", None)
    )
    settings, stored = (
        maybe(rng, pads=([1, 0, 0, 1],), strides=([2, 1],), dilations=([1, 2],)),
        {"w": noise(rng, 2, 2, 2, 2), "b": noise(rng, 2)},
    )
    return one_node(
        rng,
        "com.microsoft.FusedConv",
        lambda n: {"x": noise(rng, 2, 2, n, 5)},
        stored,
        low=3,
        activation=kind,
        activation_params=parameters,
        **settings,
    )


def mask(rng, kind, queries, total):
    """No query is left without a key."""
    if kind == "ends":
        return {"mask": np.int32(rng.integers(1, total + 1, 2))}
    shape = (2, total) if kind == "keys" else (2, queries, total)
    return {"mask": np.int32(rng.integers(0, 2, shape) | (np.arange(total) == 0))} if kind else {}


@makes("fused-attention")
def attention(rng, _):
    kind, cached = pick(rng, None, "ends", "keys", "pairs"), pick(rng, 0, 0, 2)
    is_biased, stored = not cached and rng.random() < 0.4, {"w": noise(rng, 6, 24) / 2, "b": noise(rng, 24)}
    settings = maybe(rng, scale=(0.3,), unidirectional=(0, 1), mask_filter_value=(-1000.0,)) | (
        {} if cached else maybe(rng, qkv_hidden_sizes=([6, 6, 12],))
    )

    def feed(n):
        extra = (
            {"past": noise(rng, 2, 2, 2, cached, 4)}
            if cached
            else {"extra": noise(rng, 1, 2, n, n)}
            if is_biased
            else {}
        )
        return {"x": noise(rng, 2, n, 6), **mask(rng, kind, n, n + cached), **extra}

    inputs = present("x w b mask past extra", feed(1), stored)
    return one_node(
        rng,
        "com.microsoft.Attention",
        feed,
        stored,
        inputs=inputs,
        outputs=1 + bool(cached),
        num_heads=2,
        needs_inputs=bool(kind),
        **settings,
    )


@makes("multi-head-attention")
def multi_head(rng, _):
    kind, mode, more = (
        pick(rng, None, "ends", "keys", "pairs"),
        pick(rng, "plain", "bias", "past", "split"),
        pick(rng, 0, 0, 3),
    )

    def feed(n):
        shape = (2, 2, n + more, 4) if mode == "split" else (2, n + more, 8)
        extra = {
            "bias": {"b": noise(rng, 24), "extra": noise(rng, 2, 1, n, n + more)},
            "past": {name: noise(rng, 2, 2, 2, 4) for name in ("pk", "pv")},
        }
        return {
            "q": noise(rng, 2, n, 8),
            "k": noise(rng, *shape),
            "v": noise(rng, *shape),
            **mask(rng, kind, n, n + more + 2 * (mode == "past")),
            **extra.get(mode, {}),
        }

    inputs, settings = present("q k v b mask extra pk pv", feed(1)), maybe(rng, unidirectional=(0, 1), scale=(0.3,))
    return one_node(
        rng,
        "com.microsoft.MultiHeadAttention",
        feed,
        inputs=inputs,
        outputs=3 if mode == "past" else 1,
        num_heads=2,
        needs_inputs=bool(kind),
        **settings,
    )


@makes("group-query-attention")
def group_query(rng, _):
    settings = maybe(
        rng, do_rotary=(0, 1), rotary_interleaved=(0, 1), softcap=(2.0,), scale=(0.5,), local_window_size=(2, 3)
    )
    widths, is_prompt, spare = pick(rng, {"q": 128}, {"q": 64, "k": 32, "v": 32}), rng.random() < 0.5, pick(rng, 0, 8)

    def feed(n):
        count, lengths = (n, [n, n]) if is_prompt else (1, [n + 1, ints(rng, 2, n + 1)])
        cache = {name: noise(rng, 2, 2, spare or (0 if is_prompt else n), 16) for name in ("pk", "pv")}
        tokens = {name: noise(rng, 2, count, width) for name, width in widths.items()}
        return {**tokens, **cache, "last": np.int32(lengths) - 1, "total": np.int32(max(lengths))}

    stored = {"cos": noise(rng, 8, 8), "sin": noise(rng, 8, 8)} if settings.get("do_rotary") else {}
    inputs = present("q k v pk pv last total cos sin", feed(1), stored)
    return one_node(
        rng,
        "com.microsoft.GroupQueryAttention",
        feed,
        stored,
        inputs=inputs,
        outputs=3,
        num_heads=4,
        kv_num_heads=2,
        needs_inputs=True,
        **settings,
    )


@makes("fused-rotary-embedding")
def rotary(rng, _):
    shape, is_first = pick(rng, [2, -1, 16], [2, 2, -1, 8]), rng.random() < 0.5
    settings = maybe(rng, interleaved=(0, 1)) | pick(rng, {}, {"rotary_embedding_dim": 4, "num_heads": 2})
    stored = {name: noise(rng, 40, settings.get("rotary_embedding_dim", 8) // 2) for name in ("cos", "sin")}
    feed = lambda n: {"x": noise(rng, *sized(shape, n)), "at": rng.integers(0, 30, 1 if is_first else (2, n))}
    return one_node(rng, "com.microsoft.RotaryEmbedding", feed, stored, **settings)


@makes("layer-norm-operator")
def spelled_layer_norm(rng, rule):
    axes, opset = pick(rng, "-1", "2", "1, 2", "-2, -1"), pick(rng, 11, 13, 18)
    mean = (lambda x: f"ReduceMean({x}, axes)") if opset == 18 else (lambda x: f"ReduceMean<axes=[{axes}]>({x})")
    square, total = pick(rng, "Pow(d, two)", "Mul(d, d)"), pick(rng, "Add(v, eps)", "Add(eps, v)")
    last = pick(rng, "y = Div(d, r)", "i = Reciprocal(r)  y = Mul(d, i)")
    stored = (
        f"float two = {{2}}, float eps = {{{pick(rng, 1e-5, 0.1):f}}}, int64[{axes.count(',') + 1}] axes = {{{axes}}}"
    )
    text = f"""g (float[n, 3, 8] x) => (float[n, 3, 8] y) <{stored}> {{
        m = {mean("x")}  d = Sub(x, m)  s = {square}  v = {mean("s")}  t = {total}  r = Sqrt(t)  {last} }}"""
    return graph(rng, text, lambda n: {"x": noise(rng, n, 3, 8) * pick(rng, 1, 300)}, opset=opset)
