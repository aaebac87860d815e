"""Operators that pick positions, as comparisons with a range."""

from reducer.rewrites.builder import Builder
from reducer.rewrites.rule import Guarantee, Rule
from reducer.rewrites.site import Site, Value


def hardmax(op: Builder, site: Site) -> Value:
    x = site.input(0)
    axis = site.attribute("axis") % x.rank
    flattens = site.opset < 13 and axis != x.rank - 1
    rows, axis = (op.Flatten(x, axis=axis), 1) if flattens else (x, axis)
    positions = op.Range(0, op.Squeeze(op.size(rows, axis), [0]), 1)
    positions = op.Reshape(positions, [-1] + [1] * (rows.rank - axis - 1))
    marks = op.cast(op.Equal(op.ArgMax(rows, axis=axis), positions), x.type)
    return op.Reshape(marks, op.Shape(x)) if flattens else marks


HARDMAX = Rule("hardmax", "writes Hardmax as a comparison with ArgMax", Guarantee.EXACT, ("Hardmax",), hardmax)
