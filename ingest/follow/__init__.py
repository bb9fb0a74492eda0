"""`retroscope import --follow`: files that are still being written."""
