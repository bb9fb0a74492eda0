"""A range of time cut into equal buckets, about one for each pixel."""

from __future__ import annotations

import numpy as np

from retroscope.workers.scan.batch import Array


class Buckets:
    """Bucket 0 is all time before the first edge. The edges are multiples of the step, so a pan does not shimmer."""

    def __init__(self, start: int, end: int, wanted: int) -> None:
        self.step_ns = -((start - end - 1) // wanted)
        self.start = start - start % self.step_ns
        self.end = end
        self.count = (end - self.start) // self.step_ns + 1
        self.edges = self.start + self.step_ns * np.arange(self.count)

    def of(self, times: Array) -> Array:
        return np.searchsorted(self.edges, times, "right")

    def of_sorted(self, times: Array) -> Array:
        """The same as `of`, for one search an edge in place of one a time."""
        sizes = np.diff(np.searchsorted(times, self.edges), prepend=0, append=len(times))
        return np.repeat(np.arange(self.count + 1), sizes)
