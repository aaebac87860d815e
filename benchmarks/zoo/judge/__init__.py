"""Judges a fix or a split. Nothing here comes from `reducer` or `oracles`, so it does not share their mistakes."""
