"""What becomes of the outcomes: the validators, the report and its files, and the log `playback`."""
