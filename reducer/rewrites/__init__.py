"""Case -> equivalent case. This is the engine, and `rules` holds the families. Nothing here builds."""
