"""The stages of a run. Each takes values and returns one, and none reaches back into an earlier one."""
