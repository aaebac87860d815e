"""Case -> equivalent case. This is the engine, and `rules` holds the families, which import these. Nothing builds."""

from reducer.rewrites.contract import ANY_OPERATOR, EVERYTHING, EXACT, ROUNDING, Guarantee, Rule, rule
from reducer.rewrites.declining import Declined, require
from reducer.rewrites.site import Site, Value
from reducer.rewrites.writer import Writer
