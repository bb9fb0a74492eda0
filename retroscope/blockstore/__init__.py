"""Blocks and shards at rest: the format, the catalog, start states, compaction and retention."""
