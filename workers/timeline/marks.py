"""The sink that finds the buckets which episodes touch. However short an episode is, it marks one."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from retroscope.blockstore.writes import FOREVER
from retroscope.rql.times import format_time
from retroscope.workers.evaluate.search import Cuts
from retroscope.workers.scan.batch import Array
from retroscope.workers.sinks import episodes
from retroscope.workers.sinks.episodes import OPEN, EpisodeDetector
from retroscope.workers.sinks.pages import Page
from retroscope.workers.timeline.buckets import Buckets

_LATEST_STARTS = 8


class EpisodeMarks:
    def __init__(self, buckets: Buckets, lasting_ns: int) -> None:
        self._buckets = buckets
        self._lasting_ns = lasting_ns
        self._detector = EpisodeDetector(lasting_ns)
        # Both are differences from the bucket before, so that a long episode costs no more than a short one.
        self._touching = np.zeros(buckets.count + 2, np.int64)
        self._covered = np.zeros(buckets.count + 3)
        self._first_start = np.full(buckets.count + 1, FOREVER)
        self._count = 0
        self.latest_starts: Array = np.zeros(0, np.int64)  # of the last episodes in view, which may precede it

    def pages(self, cuts: Cuts) -> Iterable[Page]:
        pieces = self._detector.pieces(cuts)
        is_over = (pieces.closing != OPEN) & (pieces.continues | (pieces.cuts > 0))
        ends = cuts.time[pieces.closing[is_over]]
        self._mark(pieces.start[is_over], ends, ends - 1)
        return ()

    def open_since(self) -> Array:
        return self._detector.open_since()

    def interrupt(self, time: int) -> None:
        """End the open episodes, since the search will begin anew after this time."""
        starts = self.open_since()
        self._mark(starts, np.full(len(starts), time), np.full(len(starts), time - 1))
        self._detector = EpisodeDetector(self._lasting_ns)

    def finish(self, horizon: int) -> dict[str, Any]:
        """An episode that is still open is measured to `horizon`, and drawn to the end."""
        starts = self.open_since()
        buckets = self._buckets
        self._mark(starts, np.maximum(starts, horizon), np.full(len(starts), buckets.end))
        touching = np.cumsum(self._touching)[1:-1]
        at = np.flatnonzero(touching)
        shares = np.cumsum(self._covered)[1:-2].clip(0, 1)
        starts_at = self._first_start[1:][at].tolist()
        return {
            "count": self._count,
            "at": at.tolist(),
            "episodes": touching[at].tolist(),
            "share": shares[at].round(3).tolist(),
            "first_start": [format_time(start) if buckets.start <= start < FOREVER else None for start in starts_at],
        }

    def _mark(self, starts: Array, ends: Array, lasts: Array) -> None:
        """`lasts` are the last instants at which the episodes hold."""
        buckets = self._buckets
        kept = episodes.lasts(starts, ends, self._lasting_ns) & (lasts >= buckets.start) & (starts <= buckets.end)
        starts, lasts = starts[kept], np.minimum(lasts[kept], buckets.end)
        self._count += len(starts)
        self.latest_starts = np.sort(np.r_[self.latest_starts, starts])[-_LATEST_STARTS:]
        np.minimum.at(self._first_start, buckets.of(starts), starts)
        starts = np.maximum(starts, buckets.start)
        np.add.at(self._touching, buckets.of(starts), 1)
        np.add.at(self._touching, buckets.of(lasts) + 1, -1)
        for instants, sign in ((starts, 1), (lasts + 1, -1)):
            bucket, into_ns = np.divmod(instants - buckets.start, buckets.step_ns)
            np.add.at(self._covered, bucket + 1, sign * (1 - into_ns / buckets.step_ns))
            np.add.at(self._covered, bucket + 2, sign * into_ns / buckets.step_ns)
