"""The only caller of an oracle. Owns the best case, the cache and the journal."""
