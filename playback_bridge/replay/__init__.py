"""Replay: compiling recorded jobs in each candidate's process, and the journal of the outcomes."""
