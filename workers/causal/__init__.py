"""POSSIBLY: searching the states that the messages and the clock skew allow."""
