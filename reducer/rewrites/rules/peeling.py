"""A counted Loop with its last turn moved out, and the windows that it slices as gathers of a fixed size.

A loop over chunks has one size that varies: that of the last chunk. Without that turn, nothing inside varies.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from onnx import GraphProto, TensorProto

from reducer.rewrites import EXACT, Declined, Site, Value, Writer, require, rule
from reducer.rewrites.sizes.algebra import any_of, at_least, less
from reducer.rewrites.speculation import Body, scalar

SAME_NUMBER = ("Identity", "Unsqueeze", "Squeeze", "Reshape", "Cast")
WIDEST = 4096


@dataclass(frozen=True)
class Window:
    """A Slice from `stride * turn + offset`, of `width` elements unless the tensor ends first."""

    site: Site
    axis: int
    stride: int
    offset: int
    width: int


def _affine(value: Value, turn: str) -> tuple[int, int]:
    """(a, b) such that the value is a * turn + b."""
    if value.name == turn:
        return 1, 0
    require(value.type in (TensorProto.INT32, TensorProto.INT64), "not an integer")
    if value.constant is not None and value.constant.size == 1:
        return 0, int(value.constant.item())
    site = value.maker
    if site and site.operator in SAME_NUMBER:
        return _affine(site.input(0), turn)
    if site and site.operator in ("Add", "Sub", "Mul"):
        (a, b), (c, d) = _affine(site.input(0), turn), _affine(site.input(1), turn)
        if site.operator != "Mul":
            return (a + c, b + d) if site.operator == "Add" else (a - c, b - d)
        if a == 0 or c == 0:
            return a * d + b * c, b * d
    raise Declined("it does not follow the turn's number")


def _constant_list(site: Site, at: int, default: list[int]) -> list[int]:
    return site.input(at).array.tolist() if site.optional(at) else default


def _windows(op: Writer, body: GraphProto) -> list[Window]:
    found = []
    for site in (Site(node, op) for node in body.node if node.op_type == "Slice"):
        with suppress(Declined):  # this Slice is no window, and stays as it is
            (stride, start), (end_stride, end) = (_affine(site.input(at), body.input[0].name) for at in (1, 2))
            axes, steps = _constant_list(site, 3, [0]), _constant_list(site, 4, [1])
            if stride == end_stride > 0 and 0 <= start < end <= start + WIDEST and steps == [1]:
                found.append(Window(site, axes[0] % site.input(0).rank, stride, start, end - start))
    return found


def _is_full(op: Writer, loop: Site, window: Window, spared: int) -> bool:
    """Whether the window lies inside its tensor in every turn but the last `spared`."""
    last = loop.input(0).number - 1 - spared
    end = last * window.stride + (window.offset + window.width)
    return op.holds(any_of([less(last, 0), at_least(window.site.input(0).extent(window.axis), end)]))


def _loop(op: Writer, site: Site, count: Value, windows: list[Window]) -> list[Value]:
    """The loop again, with another trip count and with gathers for these windows."""
    graph = site.attribute("body")
    by_output = {window.site.key: window for window in windows}

    def write(*inputs: Value) -> list[Value]:
        def gather(key: str, operands: list[Value]) -> Value | None:
            if key not in by_output:
                return None
            window = by_output[key]
            positions = inputs[0] * window.stride + np.arange(window.offset, window.offset + window.width)
            return op.Gather(operands[0], positions, axis=window.axis)

        return Body(op, graph).run(inputs, replace=gather)

    body = op.body(write, [op.value(port.name).known for port in graph.input])
    return op.Loop(count, *site.inputs[1:], body=body, outputs=len(site.node.output))


def _peeled(op: Writer, site: Site, windows: list[Window]) -> list[Value]:
    graph, states = site.attribute("body"), len(site.node.input) - 2
    starts = not site.optional(1) or op.holds(site.input(1).number)
    require(starts and op.holds(op.value(graph.output[0].name).number), "the loop may end early")
    # A loop of no turns leaves the shape of what it collects undefined.
    fewest = 1 if len(site.node.output) == states else 2
    require(op.holds(at_least(site.input(0).number, fewest)), "the loop may have too few turns")
    last = scalar(op, site.input(0)) - 1
    before = _loop(op, site, last, windows)
    _, *results = Body(op, graph, is_copied=True).run([last, op.constant(True), *before[:states]])
    collected = zip(before[states:], results[states:])
    return [*results[:states], *(op.Concat(rows, op.Unsqueeze(row, [0]), axis=0) for rows, row in collected)]


@rule("loop-peel", "moves a Loop's last turn out of it", EXACT, "Loop")
def peel(op: Writer, site: Site) -> list[Value]:
    return _peeled(op, site, [])


@rule(
    "loop-windows",
    "gathers a Loop's chunks at a fixed size, with a shorter last chunk moved out of the loop",
    EXACT,
    "Loop",
    advice="Loop over whole chunks only, and handle the remainder after the loop.",
)
def fixed_windows(op: Writer, site: Site) -> list[Value]:
    windows = [window for window in _windows(op, site.attribute("body")) if _is_full(op, site, window, spared=1)]
    require(windows, "the body slices no window that is always whole")
    if all(_is_full(op, site, window, spared=0) for window in windows):
        return _loop(op, site, site.input(0), windows)
    return _peeled(op, site, windows)
