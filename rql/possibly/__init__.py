"""Planning POSSIBLY: what the shape of a condition tells the search."""
