"""Instances of the rules for If, Loop and Scan. Many of their bodies fail when they are not meant to run."""

import numpy as np

from tests.reducer.rewrites.idioms import REPEATS, appending, bags_by_export, bags_by_tracing
from tests.reducer.rewrites.instances.making import *
from tests.reducer.rewrites.support import noise

NUMBERS = "int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] second = {1}, int64[1] end = {9999}, float nought = {0}, bool yes = {1}"
START = "s = Shape(x)  n = Gather(s, zero)"
# Each makes a matrix of two columns from x.
BRANCHES = (
    "{y} = Neg(x)",
    "{y} = Concat<axis=0>(x, x)",
    "{y} = Slice(x, second, end)",
    "{y} = Gather(x, far)",
    "{y}i = Unsqueeze(far, first)  {y} = GatherND(x, {y}i)",
    "{y} = ReduceMax<axes=[0]>(x)",
    "{y}q = Squeeze(x, first)  {y} = Unsqueeze({y}q, first)",
    "{y}t = Slice(x, second, end)  {y} = Add({y}t, x)",
    "{y}d = Sub(n, k)  {y}q = Div(n, {y}d)  {y}f = Cast<to=1>({y}q)  {y} = Mul(x, {y}f)",
    "{y}r = Gather<axis=1>(x, zero)  {y}g = Greater({y}r, nought)  {y}k = Compress<axis=0>(x, {y}g)  {y} = Gather({y}k, first)",
)
CONDITIONS = (
    "t = ReduceSum<keepdims=0>(x)  c = Greater(t, nought)",
    "c = Greater(n, k)",
    "c = Equal(n, k)",
    "r = Mod(n, k)  c = Equal(r, zero)",
    "d = Div(n, k)  m = Mul(d, k)  r = Sub(n, m)  c = Less(r, one)",
)


def rows(rng):
    return lambda n: {"x": noise(rng, n, 2)}


@makes("if-decided", "if-select", "if-hoist", "if-sink")
def branching(rng, _):
    then, otherwise = (pick(rng, *BRANCHES).format(y=name) for name in "ab")
    text = f"""g (float[n, 2] x) => (float[?, 2] y) <{NUMBERS}> {{ {START}  {pick(rng, *CONDITIONS)}
        v = If(c) <then_branch = t () => (float[?, 2] a) {{ {then} }}, else_branch = e () => (float[?, 2] b) {{ {otherwise} }}>
        y = {pick(rng, "Abs(v)", "Add(v, v)", "Softmax<axis=0>(v)")} }}"""
    low, stored = ints(rng, 0, 4), {"k": np.int64(ints(rng, 1, 5)), "far": np.int64([ints(rng, -3, 3)])}
    return graph(rng, text, rows(rng), low=low, high=low + ints(rng, 1, 5), stored=stored)


@makes("loop-unroll", "loop-peel")
def looping(rng, rule):
    count = pick(rng, "Identity(n)", "Sub(n, one)", "Div(n, k)", "Identity(k)")
    state = pick(rng, "Add(v, row)", "Mul(v, row)", "Concat<axis=0>(v, row)")
    going = pick(rng, "d = Identity(c)", "t = ReduceSum<keepdims=0>(w)  d = Greater(t, nought)", "d = Less(i, k)")
    text = f"""g (float[n, 2] x) => (float[?] y, float[?, 2] all) <{NUMBERS}, float[2] start = {{1, 2}}> {{ {START}  m = {count}
        y, all = Loop(m, yes, start) <body = b (int64 i, bool c, float[?] v) => (bool d, float[?] w, float[2] item) {{
            row = Gather(x, i)  w = {state}  item = Neg(row)  {going} }}> }}"""
    low = ints(rng, 1 if rule == "loop-unroll" else 3, 6)
    return graph(rng, text, rows(rng), low=low, high=low + ints(rng, 1, 4), stored={"k": np.int64(ints(rng, 1, 3))})


@makes("loop-list")
def listing(rng, _):
    before = pick(rng, "SequenceEmpty()", "SequenceConstruct(start)", "SequenceConstruct(start, start)")
    after = pick(
        rng, "ConcatFromSequence<axis=-1, new_axis=1>(all)", "ConcatFromSequence<axis=0>(all)", "SequenceAt(all, zero)"
    )
    return graph(rng, appending(before, pick(rng, "Neg(w)", "Identity(row)"), after=after), rows(rng), low=1)


@makes("loop-windows")
def windows(rng, _):
    hop, low = ints(rng, 2, 5), ints(rng, 1, 9)
    stored = {
        "hop": np.int64(hop),
        "extra": np.int64(ints(rng, 0, hop - 1)),
        "width": np.int64([hop + ints(rng, -1, 2)]),
    }
    text = f"""g (float[n, 2] x) => (float[1, 2] y) <{NUMBERS}, float[1, 2] start = {{1, 2}}> {{ {START}  up = Add(n, extra)  m = Div(up, hop)
        y = Loop(m, yes, start) <body = b (int64 i, bool c, float[1, 2] v) => (bool d, float[1, 2] w) {{
            d = Identity(c)  at = Mul(i, hop)  from = Unsqueeze(at, first)  to = Add(from, width)
            chunk = Slice(x, from, to, first)  peak = ReduceMax<axes=[0]>(chunk)  w = Add(v, peak) }}> }}"""
    return graph(rng, text, rows(rng), low=low, high=low + ints(rng, 1, 20), stored=stored)


@makes("scan-unroll")
def scanning(rng, _):
    directions, axis = ints(rng, 0, 1, 3), pick(rng, 0, 1, -1)
    text = f"""g (float[n, 2] x) => (float[2] y, float[?, ?] all) <float[2] start = {{1, 2}}> {{
        y, all = Scan(start, x, x) <num_scan_inputs = 2, scan_input_directions = {directions[:2]}, scan_output_directions = {directions[2:]},
            scan_output_axes = [{axis}], body = b (float[2] v, float[2] p, float[2] q) => (float[2] w, float[2] item) {{
            m = Mul(v, p)  w = Add(m, q)  item = Neg(w) }}> }}"""
    low = ints(rng, 1, 3)
    return graph(rng, text, rows(rng), low=low, high=low + ints(rng, 1, 3))


@makes("loop-at-once")
def bags(rng, _):
    text = pick(rng, bags_by_tracing, bags_by_export)(pick(rng, "Sum", "Mean", "Max"))

    def feed(n):
        count = pick(rng, n, 20 * n)
        offsets = pick(rng, np.sort(rng.integers(0, count + 1, n)), rng.integers(-count - 2, count + 3, n))
        return {"ids": rng.integers(-9, 9, count), "offsets": offsets}

    return graph(rng, text, feed, opset=18, stored={"table": floats(rng, 9, 3)})


@makes("repeat-items")
def repeats(rng, _):
    feed = lambda n: {"x": noise(rng, n, 3), "counts": rng.integers(pick(rng, -1, 0, 1), 4, n)}
    return graph(rng, REPEATS, feed, opset=18)
