"""Every rule, likeliest and cheapest first."""

from reducer.rewrites import selection
from reducer.rewrites.rule import Rule

RULES: tuple[Rule, ...] = (
    selection.HARDMAX,
)  # fmt: skip
