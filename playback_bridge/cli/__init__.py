"""`retroscope playback`: the only part of this bridge that uses Retroscope's commands, output and API."""
