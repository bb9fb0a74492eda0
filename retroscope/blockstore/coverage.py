"""How far each run and partition has reported, and so how far a live query may go."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from retroscope.blockstore.ledger import MOST_AHEAD_NS, Ledger, Run

State = Literal["live", "closed", "silent"]

PATIENCE_NS = 10_000_000_000
IDLE_LAG_NS = 3_000_000_000  # how far time stays behind the clock while no run is live, for a new one to be heard


def is_silent(ledger: Ledger, run: Run, *, now: int) -> bool:
    """Tell whether a run has stopped, with no goodbye and no proof of its death."""
    if run.heard_at > now + MOST_AHEAD_NS:  # the clock that stored it has been set back since
        return not run.has_ended
    # Only time for which its partition has been read counts against a run.
    feed = ledger.feeds.get(run.feed) if run.feed else None
    return not run.has_ended and (now if feed is None or feed.sealed else feed.drained_at) - run.heard_at > PATIENCE_NS


def state_of(ledger: Ledger, run: Run, *, now: int) -> State:
    return "closed" if run.has_ended else "silent" if is_silent(ledger, run, now=now) else "live"


def watermark(ledger: Ledger, *, now: int) -> int | None:
    """Return the time up to which no live run can still add an event. With no live run there is no evidence."""
    live = [run.last_seen for run in ledger.runs.values() if state_of(ledger, run, now=now) == "live"]
    unread = [feed.drained_at for feed in ledger.feeds.values() if not (feed.stopped or feed.sealed)]
    return min(live + unread) if live else None


def newest(ledger: Ledger, stored_times: Iterable[int], *, now: int) -> int | None:
    """Return the latest of the store's stamps that can be the present."""
    times = [*stored_times, *(run.last_seen for run in ledger.runs.values())]
    return max((time for time in times if time <= now + MOST_AHEAD_NS), default=now - IDLE_LAG_NS if times else None)


def settled(ledger: Ledger, stored_times: Iterable[int], *, now: int) -> int | None:
    """Return how far a live query may go: to the watermark or, with no live run, by the clock as far as is read."""
    if (mark := watermark(ledger, now=now)) is not None:
        return min(mark, now + MOST_AHEAD_NS)
    latest, feeds = newest(ledger, stored_times, now=now), [feed for feed in ledger.feeds.values() if not feed.sealed]
    unread = [feed.drained_at for feed in feeds if not feed.stopped]
    by_clock = min([now - IDLE_LAG_NS, *(feed.drained_at for feed in feeds)])
    return None if latest is None else max(min([latest, *unread]), by_clock)
