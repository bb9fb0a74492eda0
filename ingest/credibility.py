"""Judging a frame's stamps by the clock of whoever stored it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from retrolog.frame import Frame
from retroscope.blockstore.ledger import MOST_AHEAD_NS, Gap, Lead, Run

_UNNOTICED_NS = 3600 * 10**9  # for how long a clock that is found to be fast is taken to have been so


def lead_of(frame: Frame, earlier: Lead | None, stored_at: int) -> Lead | None:
    """Return the stretch of incredible frames that this one belongs to, or None if its stamps are credible."""
    excess_ns = frame.watermark - stored_at
    if excess_ns <= MOST_AHEAD_NS:
        return None
    frames, credible_until = frame.sequence + 1, stored_at + MOST_AHEAD_NS
    # A frame that was stored late looks less fast than it is, so each may move this estimate back.
    since = max(frame.started - excess_ns, stored_at - _UNNOTICED_NS)
    is_still_ahead = earlier and frame.since > credible_until and stored_at - earlier.until <= _UNNOTICED_NS
    if earlier and (earlier.frames == frame.sequence or is_still_ahead):  # frames between the two may be missing
        since = earlier.since if earlier.leapt_from else min(since, earlier.since)
        first = earlier.first_stamp if frame.sequence >= earlier.frames else min(earlier.first_stamp, frame.since + 1)
        return Lead(max(frames, earlier.frames), max(stored_at, earlier.until), since, first, earlier.leapt_from)
    if frame.since <= credible_until and frame.watermark - frame.since > MOST_AHEAD_NS:
        times = np.frombuffer(b"".join(column.times for column in frame.columns), "<i8")
        first = int(times[times > credible_until].min(initial=frame.watermark))
        return Lead(frames, max(stored_at, frame.since), min(frame.since + 1, stored_at), first, frame.since)
    return Lead(frames, stored_at, since, frame.since + 1, 0)


def gaps_of(frame: Frame, lead: Lead) -> Iterator[Gap]:
    """A write that is stamped ahead is missing where it belongs, and overwrites later ones where it lies."""
    logs = frozenset(frame.logs)
    yield Gap("ahead", lead.since, lead.until, frame.node, logs)
    if frame.sequence and not lead.leapt_from and lead.first_stamp == frame.since + 1:
        # The frames before this one passed, but were made by the same clock.
        yield Gap("misplaced", lead.since, min(frame.since, lead.until + MOST_AHEAD_NS), frame.node, logs, lingers=True)
    for column in frame.columns:
        if (last := int(np.frombuffer(column.times, "<i8").max())) >= lead.first_stamp:
            for start, end in (lead.since, lead.until), (lead.first_stamp, last):
                yield Gap("misplaced", start, end, frame.node, frozenset([column.log]), column.variable, lingers=True)


def gaps_of_rewind(frame: Frame, run: Run | None, stored_at: int) -> Iterator[Gap]:
    """`run` is what was known before this frame, which comes after its clock was set back."""
    logs = frozenset(frame.logs)
    if run is None and frame.started > stored_at + MOST_AHEAD_NS:
        # It began ahead, and the frames that would tell when are missing.
        until = frame.since if frame.since <= stored_at + MOST_AHEAD_NS else stored_at
        yield Gap("ahead", min(until, stored_at) - _UNNOTICED_NS, until, frame.node, logs)
    elif run and frame.rewinds > run.rewinds and run.lead and frame.since < run.lead.leapt_from:
        # Back before its jump, it may stamp a write earlier than one that it overwrites.
        yield Gap("misplaced", frame.since + 1, run.lead.leapt_from, frame.node, logs, lingers=True)
