"""Every rule, likeliest and cheapest first."""

from reducer.rewrites import barriers, branches, identities, loops, peeling, selection, shape_arithmetic
from reducer.rewrites.rule import Rule

RULES: tuple[Rule, ...] = (
    identities.ALL_POSITIONS,
    identities.NEUTRAL_OPERAND,
    identities.POWER,
    shape_arithmetic.INTEGER_SIZES,
    branches.ONLY_BRANCH,
    branches.SELECT,
    peeling.FIXED_WINDOWS,
    selection.HARDMAX,
    loops.UNROLL,
    loops.UNROLL_SCAN,
    peeling.PEEL,
    branches.HOIST,
    branches.SINK,
    barriers.AFTER_INPUTS,
    *barriers.CAPS,
    identities.FOLD,
    barriers.BEFORE_NODE,
)  # fmt: skip
