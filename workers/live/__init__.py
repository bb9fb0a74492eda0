"""Standing queries, fed as the watermark advances."""
