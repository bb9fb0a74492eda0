"""The commands, and what they share. Each imports the heavy parts inside its function, so that `--help` is instant."""
