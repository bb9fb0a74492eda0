"""The buckets that episodes touch. However short an episode is, it marks one."""

from __future__ import annotations

from typing import Any

import numpy as np

from retroscope.blockstore.writes import EARLIEST, FOREVER
from retroscope.rql.times import format_time
from retroscope.server.views.buckets import Buckets
from retroscope.workers.batch import Array, capacity, grown

_NOT_OPEN = EARLIEST - 1


class EpisodeMarks:
    def __init__(self, buckets: Buckets, lasting_ns: int) -> None:
        self._buckets = buckets
        self._lasting_ns = lasting_ns
        self._opened = np.full(1, _NOT_OPEN)  # by group
        # Both are differences from the bucket before, so that a long episode costs no more than a short one.
        self._touching = np.zeros(buckets.count + 2, np.int64)
        self._covered = np.zeros(buckets.count + 3)
        self._first_start = np.full(buckets.count + 1, FOREVER)
        self._count = 0

    def add(self, times: Array, groups: Array | None, matched: Array) -> None:
        """Take the next cuts. Without `groups`, all are of one key."""
        if not len(times):
            return
        is_first = np.zeros(len(times), np.bool_)
        is_first[0] = True
        if groups is None:
            groups = np.broadcast_to(0, len(times))
        else:
            order = np.argsort(groups, kind="stable")
            times, groups, matched = times[order], groups[order], matched[order]
            is_first[1:] = groups[1:] != groups[:-1]
            self._opened = grown(self._opened, (capacity(int(groups[-1]) + 1),), _NOT_OPEN)
        before = np.roll(matched, 1)
        before[is_first] = self._opened[groups[is_first]] != _NOT_OPEN
        turns = np.flatnonzero(matched != before)
        times, groups, opens = times[turns], groups[turns], matched[turns]
        # Within a group the turns alternate, so an episode began at the turn before its end, or in an earlier batch.
        starts = np.where(np.diff(groups, prepend=-1) == 0, np.roll(times, 1), self._opened[groups])
        self._mark(starts[~opens], times[~opens], times[~opens] - 1)
        is_last = np.diff(groups, append=-1) != 0
        self._opened[groups[is_last]] = np.where(opens[is_last], times[is_last], _NOT_OPEN)

    def finish(self, horizon: int) -> dict[str, Any]:
        """An episode that is still open is measured to `horizon`, and drawn to the end."""
        starts = self._opened[self._opened != _NOT_OPEN]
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
        kept = (ends - starts >= self._lasting_ns) & (lasts >= buckets.start) & (starts <= buckets.end)
        starts, lasts = starts[kept], np.minimum(lasts[kept], buckets.end)
        self._count += len(starts)
        np.minimum.at(self._first_start, buckets.of(starts), starts)
        starts = np.maximum(starts, buckets.start)
        np.add.at(self._touching, buckets.of(starts), 1)
        np.add.at(self._touching, buckets.of(lasts) + 1, -1)
        for instants, sign in ((starts, 1), (lasts + 1, -1)):
            bucket, into_ns = np.divmod(instants - buckets.start, buckets.step_ns)
            np.add.at(self._covered, bucket + 1, sign * (1 - into_ns / buckets.step_ns))
            np.add.at(self._covered, bucket + 2, sign * into_ns / buckets.step_ns)
