"""Case -> equivalent case. This is the engine, and `rules` holds the families, which import these. Nothing builds.

A rule returns a value for each of its node's outputs. They take over those names, and what is no longer read goes:

    @rule("eye-like", "writes EyeLike as a comparison of two ranges", EXACT, "EyeLike")
    def eye_like(op: Writer, site: Site) -> Value:
        x = site.input(0)
        diagonal = op.Equal(op.positions(x, 0) + site.attribute("k"), op.positions(x, 1))
        return op.cast(diagonal, site.attribute("dtype") or x.type)

- `Site` reads the node. One with an input or an attribute that the rule never asks for is declined.
- `Value` tells of a tensor, and declines the node where the answer is not proved. So does `require(claim, "why not")`.
- `op.Name(inputs, attribute=...)` writes a node as in opset 21, and numbers and lists become constants.
- `op.holds`, `op.least` and `op.most` prove things of sizes, with the functions of `sizes/algebra.py`.
- `Rule` lists the further settings. If the guarantee depends on the node, write two rules.

benchmarks/advice.py follows each rule's `advice` on a real export.
"""

from reducer.rewrites.contract import ANY_OPERATOR, EVERYTHING, EXACT, ROUNDING, Guarantee, Rule, rule
from reducer.rewrites.declining import Declined, require
from reducer.rewrites.site import Site, Value
from reducer.rewrites.writer import Writer
