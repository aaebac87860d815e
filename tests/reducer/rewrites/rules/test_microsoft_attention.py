import numpy as np
import pytest

from reducer.rewrites.rules import microsoft_attention
from tests.reducer.rewrites.support import analysis_of, assert_same, declines, noise, single, verdicts


def masks(rng, kind, total):
    found = {
        "ends": [total, 2],
        "ends and starts": [total, 2, 1, 0],
        "keys": rng.integers(0, 2, (2, total)) | np.eye(1, total, dtype=int),
        "pairs": rng.integers(0, 2, (2, 3, total)) | np.eye(1, total, dtype=int),
    }
    return {"mask": np.array(found[kind], np.int32)} if kind else {}


def listed(names, *given):
    return [name if any(name in one for one in given) else "" for name in names.split()]


@pytest.mark.parametrize("mask", [None, "ends", "ends and starts", "keys", "pairs"])
@pytest.mark.parametrize("mode", ["plain", "causal", "past", "bias"])
def test_attention(rng, mask, mode):
    feed = {"x": noise(rng, 2, 3, 6)} | masks(rng, mask, 5 if mode == "past" else 3)
    feed |= {"past": {"past": noise(rng, 2, 2, 2, 2, 4)}, "bias": {"extra": noise(rng, 1, 2, 3, 3)}}.get(mode, {})
    settings = (
        {"qkv_hidden_sizes": [6, 6, 12], "scale": 0.3} if mode == "bias" else {"unidirectional": int(mode != "plain")}
    )
    stored = {"w": noise(rng, 6, 24), "b": noise(rng, 24)}
    inputs, outputs = listed("x w b mask past extra", feed, stored), 2 if mode == "past" else 1
    model = single("com.microsoft.Attention", feed, stored, inputs=inputs, outputs=outputs, opset=11, dynamic=True, num_heads=2, **settings)  # fmt: skip
    assert_same(microsoft_attention.attention, model, feed, tolerance=2e-3 if mask == "ends and starts" else 1e-5)


@pytest.mark.parametrize("mask", [None, "ends", "keys", "pairs"])
@pytest.mark.parametrize("mode", ["bias", "causal", "past", "split"])
def test_multi_head_attention(rng, mask, mode):
    shape = (2, 2, 3, 4) if mode == "split" else (2, 3, 8)
    feed = {"q": noise(rng, 2, 3, 8), "k": noise(rng, *shape), "v": noise(rng, *shape)}
    feed |= masks(rng, mask, 5 if mode == "past" else 3)
    feed |= {
        "bias": {"b": noise(rng, 24), "extra": noise(rng, 2, 1, 3, 3)},
        "past": {"pk": noise(rng, 2, 2, 2, 4), "pv": noise(rng, 2, 2, 2, 4)},
    }.get(mode, {})
    inputs, causal = listed("q k v b mask extra pk pv", feed), int(mode in ("causal", "past"))
    model = single("com.microsoft.MultiHeadAttention", feed, inputs=inputs, outputs=3 if mode == "past" else 1, num_heads=2, unidirectional=causal)  # fmt: skip
    assert_same(microsoft_attention.multi_head_attention, model, feed)


@pytest.mark.parametrize("queries", [1, 3])
def test_the_last_causal_query_sees_all_of_longer_keys(rng, queries):
    feed = {"q": noise(rng, 2, queries, 8), "k": noise(rng, 2, 6, 8), "v": noise(rng, 2, 6, 8)}
    model = single("com.microsoft.MultiHeadAttention", feed, num_heads=2, unidirectional=1)
    assert_same(microsoft_attention.multi_head_attention, model, feed)


# New tokens, room in the cache, and each row's length afterwards.
STEPS = {"prompt": (3, 0, [3, 3]), "padded prompt": (3, 0, [3, 2]), "prompt into a buffer": (3, 6, [3, 3]), "token": (1, 4, [5, 3]),
         "token into a buffer": (1, 7, [5, 3]), "second prompt": (2, 3, [5])}  # fmt: skip


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("mode", [{}, {"do_rotary": 1, "softcap": 2.0}, {"do_rotary": 1, "rotary_interleaved": 1, "scale": 0.5}, {"local_window_size": 2}])  # fmt: skip
@pytest.mark.parametrize("packed", [False, True])
def test_group_query_attention(rng, step, mode, packed):
    count, room, lengths = STEPS[step]
    rows = len(lengths)
    widths = {"q": 128} if packed else {"q": 64, "k": 32, "v": 32}
    feed = {name: noise(rng, rows, count, width) for name, width in widths.items()}
    feed |= {"pk": noise(rng, rows, 2, room, 16), "pv": noise(rng, rows, 2, room, 16)}
    feed |= {"last": np.array(lengths, np.int32) - 1, "total": np.array(max(lengths), np.int32)}
    stored = {"cos": noise(rng, 8, 8), "sin": noise(rng, 8, 8)} if "do_rotary" in mode else {}
    inputs = listed("q k v pk pv last total cos sin", feed, stored)
    model = single("com.microsoft.GroupQueryAttention", feed, stored, inputs=inputs, outputs=3, dynamic=True, num_heads=4, kv_num_heads=2, **mode)  # fmt: skip
    assert_same(microsoft_attention.group_query_attention, model, feed)


@pytest.mark.parametrize("shape", [(2, 3, 16), (2, 2, 3, 8)])
@pytest.mark.parametrize("places", [[2], [[0, 1, 1], [5, 2, 0]]])
@pytest.mark.parametrize("settings", [{}, {"interleaved": 1}, {"rotary_embedding_dim": 4, "num_heads": 2}])
def test_rotary_embedding(rng, shape, places, settings):
    half = settings.get("rotary_embedding_dim", 8) // 2
    feed, stored = (
        {"x": noise(rng, *shape), "at": np.array(places)},
        {"cos": noise(rng, 6, half), "sin": noise(rng, 6, half)},
    )
    assert_same(
        microsoft_attention.rotary_embedding, single("com.microsoft.RotaryEmbedding", feed, stored, **settings), feed
    )


def test_a_mode_that_is_not_written_is_declined(rng):
    feed = {"x": noise(rng, 2, 3, 6), "w": noise(rng, 6, 24), "b": noise(rng, 24)}
    assert declines(microsoft_attention.attention, single("com.microsoft.Attention", feed, num_heads=2, do_rotary=1))


def test_an_input_that_is_not_written_is_declined(rng):
    feed = {name: noise(rng, 1, 3, 8) for name in "qkv"} | {"length": np.int32([3])}
    model = single("com.microsoft.MultiHeadAttention", feed, inputs=[*"qkv", *[""] * 5, "length"], num_heads=2)
    assert verdicts(microsoft_attention.multi_head_attention, analysis_of(model)) == {
        "y0": "input 8 of MultiHeadAttention is not supported"
    }
