import numpy as np
import pytest

from reducer.rewrites.rules import loops, peeling
from tests.reducer.rewrites.support import assert_same, declines, parse, rewritten, run
from tests.support import operators

RNG = np.random.default_rng(0)
NUMBERS = "int64 zero = {0}, int64 one = {1}, int64 three = {3}, int64 four = {4}, int64[1] first = {0}, bool yes = {1}"


def rows_between(low, high):
    return {"x": ((low, 2), (low, 2), (high, 2))}


def rows(*counts):
    return [{"x": RNG.standard_normal((count, 2)).astype(np.float32)} for count in counts]


OVER_ROWS = f"""g (float[n, 2] x) => (float[2] y, float[?, 2] all) <{NUMBERS}, float[2] start = {{1, 2}}> {{
    s = Shape(x)
    n = Gather(s, zero)
    m = Sub(n, one)
    y, all = Loop(m, yes, start) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w, float[2] item) {{
        d = Identity(c)
        row = Gather(x, i)
        w = Add(v, row)
        item = Neg(w)
    }}>
}}"""


def test_a_count_that_follows_a_size_is_unrolled_to_the_profile():
    result = assert_same(loops.unroll_loop, parse(OVER_ROWS), *rows(1, 2, 4, 6), profile=rows_between(1, 6))
    assert "Loop" not in operators(result) and operators(result).count("Neg") >= 5
    assert declines(loops.unroll_loop, parse(OVER_ROWS))
    assert declines(loops.unroll_loop, parse(OVER_ROWS), rows_between(1, 100_000))


def test_an_early_exit_keeps_the_state_of_its_turn():
    model = parse(
        f"""g (float[1] x, float[1] limit, bool go) => (float[1] y, float[?] grown, int64 turns)
            <{NUMBERS}, int64 endless = {{9223372036854775807}}> {{
            y, grown, turns = Loop(endless, go, x, x, zero) <
                body = b (int64 i, bool c, float[1] v, float[?] list, int64 k) => (bool d, float[1] w, float[?] more, int64 j) {{
                w = Add(v, v)
                more = Concat<axis=0>(list, w)
                j = Add(k, one)
                small = Less(w, limit)
                plain = Squeeze(small)
                young = Less(j, four)
                d = And(plain, young)
            }}>
        }}"""
    )
    x = np.ones(1, np.float32)
    feeds = [{"x": x, "limit": x * limit, "go": np.array(go)} for limit in (0, 3, 5, np.inf) for go in (True, False)]
    assert "Loop" not in operators(assert_same(loops.unroll_loop, model, *feeds))


def test_a_condition_that_comes_back_does_not_revive_the_loop():
    model = parse(
        f"""g (int64 stop) => (int64[?] y) <{NUMBERS}> {{
            y = Loop(four, yes) <body = b (int64 i, bool c) => (bool d, int64 item) {{
                hit = Equal(i, stop)  d = Not(hit)  item = Mul(i, three)
            }}>
        }}"""
    )
    assert_same(loops.unroll_loop, model, *({"stop": np.array(stop)} for stop in range(5)))


@pytest.mark.parametrize("backward", [0, 1])
@pytest.mark.parametrize("axis", [0, -1])
def test_a_scan_is_unrolled_in_either_direction(backward, axis):
    model = parse(
        f"""g (float[n, 2] x) => (float[2] y, float[?, ?] all) <float[2] start = {{1, 2}}> {{
            y, all = Scan(start, x, x) <num_scan_inputs = 2, scan_input_directions = [{backward}, 0],
                scan_output_directions = [{backward}], scan_output_axes = [{axis}],
                body = b (float[2] v, float[2] p, float[2] q) => (float[2] w, float[2] item) {{
                m = Mul(v, p)  w = Add(m, q)  item = Neg(w)
            }}>
        }}"""
    )
    assert "Scan" not in operators(assert_same(loops.unroll_scan, model, *rows(1, 3, 4), profile=rows_between(1, 4)))


def test_the_last_turn_is_peeled_only_if_there_is_one():
    result = assert_same(peeling.peel, parse(OVER_ROWS), *rows(3, 7), profile=rows_between(3, 7))
    assert operators(result).count("Neg") == 2
    assert declines(peeling.peel, parse(OVER_ROWS), rows_between(1, 7))


def chunked(extra):
    return parse(
        f"""g (float[n, 2] x) => (float[1, 2] y) <{NUMBERS}, int64 extra = {{{extra}}}, float[1, 2] start = {{1, 2}}> {{
            s = Shape(x)
            n = Gather(s, zero)
            padded = Add(n, extra)
            m = Div(padded, four)
            y = Loop(m, yes, start) <body = b (int64 i, bool c, float[1, 2] v) => (bool d, float[1, 2] w) {{
                d = Identity(yes)
                from = Mul(i, four)  to = Add(from, four)
                starts = Unsqueeze(from, first)  ends = Unsqueeze(to, first)
                chunk = Slice(x, starts, ends, first)
                total = ReduceSum(chunk, first)
                w = Add(v, total)
            }}>
        }}"""
    )


@pytest.mark.parametrize(("extra", "slices"), [(0, 0), (3, 1)])
def test_whole_chunks_become_gathers(extra, slices):
    result = assert_same(peeling.fixed_windows, chunked(extra), *rows(*range(1, 14)), profile=rows_between(1, 13))
    assert operators(result).count("Slice") == slices


def test_two_short_chunks_are_one_too_many():
    assert declines(peeling.fixed_windows, chunked(4 + 1), rows_between(1, 13))


def test_a_window_must_fit_at_every_length():
    """It does near both ends of this profile."""
    model = chunked(0)
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    stored["four"].int64_data[:], stored["extra"].int64_data[:] = [1600], [1900]
    assert declines(peeling.fixed_windows, model, rows_between(2000, 20000))


@pytest.mark.parametrize("rule", [loops.unroll_loop, peeling.peel])
def test_each_turn_draws_its_own_numbers(rule):
    model = parse(f"""g (float[2] x) => (float[?, 2] y) <{NUMBERS}> {{
        y = Loop(four, yes) <body = b (int64 i, bool c) => (bool d, float[2] drawn) {{ d = Identity(c)  drawn = RandomNormalLike<seed=7.0>(x) }}> }}""")
    (drawn,) = run(rewritten(rule, model), {"x": np.zeros(2, np.float32)})
    assert len(np.unique(drawn, axis=0)) == 4
