"""Cutting a query into shards, running them, and putting their pages together."""
