"""Judging a frame's stamps by the clock of whoever stored it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from retrolog.frame import Frame
from retroscope.blockstore.ledger import MOST_AHEAD_NS, Gap, Lead

_UNNOTICED_NS = 3600 * 10**9  # for how long a clock that is found to be fast is taken to have been so


def lead_of(frame: Frame, earlier: Lead | None, stored_at: int) -> Lead | None:
    """Return the stretch of incredible frames that this one belongs to, or None if its stamps are credible."""
    excess_ns = frame.watermark - stored_at
    if excess_ns <= MOST_AHEAD_NS:
        return None
    frames, credible_until = frame.sequence + 1, stored_at + MOST_AHEAD_NS
    # A frame that was stored late looks less fast than it is, so each may move this estimate back.
    since = max(frame.started - excess_ns, stored_at - _UNNOTICED_NS)
    if earlier and earlier.frames == frame.sequence:
        since = earlier.since if earlier.leapt else min(since, earlier.since)
        return Lead(frames, max(stored_at, earlier.until), since, earlier.first_stamp, earlier.leapt)
    if frame.since <= credible_until and frame.watermark - frame.since > MOST_AHEAD_NS:
        times = np.frombuffer(b"".join(column.times for column in frame.columns), "<i8")
        first = int(times[times > credible_until].min(initial=frame.watermark))
        return Lead(frames, max(stored_at, frame.since), min(frame.since + 1, stored_at), first, leapt=True)
    return Lead(frames, stored_at, since, frame.since + 1, leapt=False)


def gaps_of(frame: Frame, lead: Lead) -> Iterator[Gap]:
    """A write that is stamped ahead is missing where it belongs, and overwrites later ones where it lies."""
    logs = frozenset(frame.logs)
    yield Gap("ahead", lead.since, lead.until, frame.node, logs)
    if frame.sequence and not lead.leapt and lead.first_stamp == frame.since + 1:
        # The frames before this one passed, but were made by the same clock.
        yield Gap("misplaced", lead.since, frame.since, frame.node, logs, lingers=True)
    for column in frame.columns:
        if (last := int(np.frombuffer(column.times, "<i8").max())) >= lead.first_stamp:
            for start, end in (lead.since, lead.until), (lead.first_stamp, last):
                yield Gap("misplaced", start, end, frame.node, frozenset([column.log]), column.variable, lingers=True)
