"""The only caller of a backend: the cache, the journal, time limits, and builds ahead of their turn."""
