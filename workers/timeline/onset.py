"""Where an episode that is under way began."""

from __future__ import annotations

from retroscope.workers.timeline.buckets import Buckets
from retroscope.workers.timeline.marks import EpisodeMarks
from retroscope.workers.timeline.skips import search_past_errors
from retroscope.workers.timeline.view import View

_FIRST_REACH_NS = 10**9
_LEAST_SKIP_NS = 10**6


def onset(view: View, time: int) -> tuple[int, int | None]:
    """Return the first cut of the episode that holds at `time`, and a time from which the query can be evaluated.

    The search goes ever further back, until it begins before the episode does.
    """
    first, reach_ns = max(view.job.extent[0], view.job.opened_at(None).whole.start), _FIRST_REACH_NS
    while True:
        since = max(time - reach_ns, min(first, time))
        marks = EpisodeMarks(Buckets(since, time, 1), 0)
        skips = search_past_errors(view, since, time, marks, least_ns=_LEAST_SKIP_NS)
        start = min(marks.open_since().tolist(), default=time)
        if start > since or since <= first:
            return start, min(skips[-1].end + 1, start) if skips else None
        reach_ns *= 8
