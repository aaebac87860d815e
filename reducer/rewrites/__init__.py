"""Rewrites: a model in, an equivalent model out. `catalogue.RULES` lists them, and `apply` applies them."""
