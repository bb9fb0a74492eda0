"""What becomes of the evaluated cuts: rows, episodes, summaries and gauges."""
