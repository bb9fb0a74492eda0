"""A syntax tree to a checked query, whose names are resolved and whose types are known."""
