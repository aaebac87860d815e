"""onnxruntime's attention operators, as its CPU kernels compute them."""

from itertools import pairwise

import ml_dtypes
import numpy as np
from onnx import TensorProto

from reducer.rewrites import ROUNDING, Site, Value, Writer, require, rule
from reducer.rewrites.rules.heads import END, logits, merge_heads, rotate, share_heads, split_heads, weighted
from reducer.rewrites.rules.microsoft import HINTS, UNFUSED, microsoft

INT64 = TensorProto.INT64
SCORES = "scores for every pair of tokens are held in memory, unless the builder fuses them again"
# Modes of GroupQueryAttention that are not written here, each with the values that leave it off.
GROUP_MODES = (
    ("causal", 1),
    ("k_quant_type", "NONE"),
    ("kv_cache_bit_width", 0),
    ("qk_output", 0),
    ("sliding_window_cache", 0),
    ("smooth_softmax", -1, 0),
    ("v_quant_type", "NONE"),
)


def _columns(op: Writer, x: Value, widths: list[int]) -> list[Value]:
    edges = np.cumsum([0, *widths]).tolist()
    return [op.Slice(x, [start], [end], [x.rank - 1]) for start, end in pairwise(edges)]


def _allowed_keys(op: Writer, mask: Value, scores: Value) -> Value:
    """A vector holds each row's end, and may go on with each row's start."""
    if mask.rank > 1:
        require(mask.rank <= 3, "the mask has four axes")
        return op.Unsqueeze(op.Greater(mask, 0), [1, 2] if mask.rank == 2 else [1])
    mask, batch, keys = op.cast(mask, INT64), op.size(scores, 0), op.positions(scores, 3)
    both = op.Concat(mask, mask * 0, axis=0)
    ends, starts = (op.Reshape(op.Slice(both, batch * at, batch * (at + 1), [0]), [-1, 1, 1, 1]) for at in (0, 1))
    return op.And(op.Less(keys, ends), op.Not(op.Less(keys, starts)))


def _attend(
    op: Writer, site: Site, heads: list[Value], mask: Value | None, bias: Value | None, past: Value | None
) -> Value:
    query, key, value = heads
    scores = logits(op, query, key, site.attribute("scale"))
    lowest = float(ml_dtypes.finfo(scores.dtype).min)
    filter_value = site.attribute("mask_filter_value", -10000.0)
    if bias:
        scores = scores + op.wide(bias)
    if mask:
        penalty = op.constant(max(filter_value, lowest), scores.type)
        scores = scores + op.Where(_allowed_keys(op, mask, scores), 0, penalty)
    if site.attribute("unidirectional"):
        queries = op.positions(query, 2)
        last = queries + (op.size(past, -2) if past else 0)
        last = op.Where(op.Equal(queries + 1, op.size(query, 2)), END, last)  # the last query sees every key
        scores = op.Where(op.Greater(op.positions(scores, 3), last), lowest, scores)
    return weighted(op, scores, value)


@rule(
    "fused-attention",
    "writes onnxruntime's Attention as MatMul and Softmax",
    ROUNDING,
    microsoft("Attention"),
    advice=UNFUSED,
    cost=SCORES,
    hints=HINTS,
    spreads_nan=True,
)
def attention(op: Writer, site: Site) -> list[Value]:
    for mode in ("do_rotary", "past_present_share_buffer", "rotary_embedding_dim"):
        site.choice(mode, 0)
    weights, bias, past = site.input(1), site.optional(2), site.optional(4)
    packed = op.MatMul(site.input(0), weights)
    widths = site.attribute("qkv_hidden_sizes") or [weights.size(1) // 3] * 3
    parts = _columns(op, packed + bias if bias else packed, widths)
    query, key, value = (split_heads(op, part, site.attribute("num_heads")) for part in parts)
    if past:
        key, value = (op.Concat(op.Gather(past, at), new, axis=2) for at, new in enumerate((key, value)))
    result = _attend(op, site, [query, key, value], site.optional(3), site.optional(5), past)
    if not site.uses_output(1):
        return [result]
    return [result, op.Concat(op.Unsqueeze(key, [0]), op.Unsqueeze(value, [0]), axis=0)]


@rule(
    "multi-head-attention",
    "writes onnxruntime's MultiHeadAttention as MatMul and Softmax",
    ROUNDING,
    microsoft("MultiHeadAttention"),
    advice=UNFUSED,
    cost=SCORES,
    hints=HINTS,
    spreads_nan=True,
)
def multi_head_attention(op: Writer, site: Site) -> list[Value]:
    parts, bias = [site.input(at) for at in range(3)], site.optional(3)
    require(parts[0].rank == 3 and parts[1].rank == parts[2].rank, "the inputs are packed")
    if bias:
        require(parts[1].rank == 3, "the keys are split into heads, and there is a bias")
        width = parts[0].size(2)
        parts = [x + b for x, b in zip(parts, _columns(op, bias, [width, width, bias.size(0) - 2 * width]))]
    query, key, value = (split_heads(op, x, site.attribute("num_heads")) if x.rank == 3 else x for x in parts)
    if past := site.optional(6):
        key, value = op.Concat(past, key, axis=2), op.Concat(site.input(7), value, axis=2)
    return [_attend(op, site, [query, key, value], site.optional(4), site.optional(5), past), key, value]


@rule(
    "group-query-attention",
    "writes onnxruntime's GroupQueryAttention as MatMul and Softmax",
    ROUNDING,
    microsoft("GroupQueryAttention"),
    advice=UNFUSED,
    cost=f"the cache is copied at each step, and {SCORES}",
    hints=HINTS,
    passes_on=("rotary_interleaved", "qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"),
    spreads_nan=True,
)
def group_query_attention(op: Writer, site: Site) -> list[Value]:
    """Each row of the batch has its own number of tokens in the cache."""
    for mode, *idle in GROUP_MODES:
        site.choice(mode, *idle)
    heads, shared = site.attribute("num_heads"), site.attribute("kv_num_heads")
    if site.optional(1):
        query, key, value = (split_heads(op, site.input(at), n) for at, n in enumerate((heads, shared, shared)))
    else:
        packed = split_heads(op, site.input(0), heads + 2 * shared)
        query, key, value = op.Split(packed, [heads, shared, shared], axis=1, outputs=3)
    count, total = op.size(query, 2), op.Reshape(op.cast(site.input(6), INT64), [1])
    lengths = op.Reshape(op.cast(site.input(5), INT64), [-1, 1]) + 1
    cached = op.Where(op.Equal(count, total), 0, lengths - count)
    places = cached + op.Reshape(op.positions(query, 2), [-1])
    tables = [site.optional(at) for at in (7, 8)]
    if site.attribute("do_rotary"):
        require(all(tables), "it has no tables to rotate by")
        cos, sin = (op.Gather(table, places) for table in tables)
        query, key = (rotate(op, x, cos, sin, site.attribute("rotary_interleaved")) for x in (query, key))
    key, value = (_append(op, site.optional(at), new, cached, total) for at, new in ((3, key), (4, value)))
    scores = logits(op, query, share_heads(op, key, shared, heads), site.attribute("scale"))
    if cap := site.attribute("softcap"):
        scores = op.Tanh(scores / cap) * cap
    if bias := site.optional(10):
        scores = scores + op.Pad(op.wide(bias), op.sizes(*[0] * 7, op.size(key, 2) - op.size(bias, 3)))
    keys, own = op.positions(scores, 3), op.Unsqueeze(places, [1, 3])
    hidden = op.Or(op.Greater(keys, own), op.Not(op.Less(keys, op.Unsqueeze(lengths, [1, 3]))))
    if (window := site.attribute("local_window_size", -1)) >= 0:
        hidden = op.Or(hidden, op.Not(op.Greater(keys, own - window)))
    scores = op.Where(hidden, float(ml_dtypes.finfo(scores.dtype).min), scores)
    return [weighted(op, scores, share_heads(op, value, shared, heads)), key, value]


def _append(op: Writer, past: Value | None, new: Value, cached: Value, total: Value) -> Value:
    """For each row: its cached tokens, then the new ones, then zeros."""
    if past is None:
        return new
    room, count = op.size(past, 2), op.size(new, 2)
    length = op.Max(room, total)
    slots = op.Range(0, op.Squeeze(length, [0]), 1)
    sources = op.Where(op.Less(slots, cached), slots, room + op.Min(slots - cached, count))
    pool = op.Pad(op.Concat(past, new, axis=2), [0, 0, 0, 0, 0, 0, 1, 0])
    shape = op.sizes(op.size(new, 0), op.size(new, 1), length, op.size(new, 3))
    return op.GatherElements(pool, op.Expand(op.Unsqueeze(sources, [1, 3]), shape), axis=2)


@rule(
    "fused-rotary-embedding",
    "writes onnxruntime's RotaryEmbedding in standard operators",
    ROUNDING,
    microsoft("RotaryEmbedding"),
    advice=UNFUSED,
    hints=HINTS,
    passes_on=("num_heads",),
    in_float32=True,
)
def rotary_embedding(op: Writer, site: Site) -> Value:
    site.choice("is_packed_batching", 0)
    site.choice("scale", 1)  # on which kernels disagree
    x, places = site.input(0), site.input(1)
    width = site.attribute("rotary_embedding_dim") or 2 * site.input(2).size(1)
    heads = x if x.rank == 4 else split_heads(op, x, site.attribute("num_heads") or x.size(2) // width)
    if places.rank < 2:  # the first token's position
        require(places.dims in ((), (1,)), "the positions are a vector")
        places = op.Reshape(op.positions(heads, 2), [1, -1]) + places
    cos, sin = (op.Gather(site.input(at), places) for at in (2, 3))
    turned = rotate(op, heads, cos, sin, site.attribute("interleaved"), width)
    return turned if x.rank == 4 else merge_heads(op, turned)
