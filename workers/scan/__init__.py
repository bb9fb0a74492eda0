"""From the store to batches of writes, in order of time."""
