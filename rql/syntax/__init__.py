"""Query text to a syntax tree."""
