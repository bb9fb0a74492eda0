"""The loop that is generated from a plan, and what it calls."""
