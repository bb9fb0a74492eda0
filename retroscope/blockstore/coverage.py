"""How far a ledger can be trusted: the watermark, and every interval in which events may be missing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal

from retroscope.blockstore.ledger import Gap, Ledger, Run
from retroscope.blockstore.writes import FOREVER

State = Literal["live", "closed", "silent"]

PATIENCE_NS = 10_000_000_000
IDLE_LAG_NS = 3_000_000_000  # how far time stays behind the clock while no run is live, for a new one to be heard


def is_silent(ledger: Ledger, run: Run, *, now: int) -> bool:
    """Tell whether a run has stopped without a goodbye."""
    # Only time for which its partition has been read counts against a run.
    feed = ledger.feeds.get(run.feed) if run.feed else None
    return not run.closed and (now if feed is None else feed.drained_at) - run.heard_at > PATIENCE_NS


def state_of(ledger: Ledger, run: Run, *, now: int) -> State:
    return "closed" if run.closed else "silent" if is_silent(ledger, run, now=now) else "live"


def watermark(ledger: Ledger, *, now: int) -> int | None:
    """Return the time up to which no live run can still add an event. With no live run there is no evidence."""
    live = [run.last_seen for run in ledger.runs.values() if state_of(ledger, run, now=now) == "live"]
    unread = [feed.drained_at for feed in ledger.feeds.values() if not feed.stopped]
    return min(live + unread) if live else None


def settled(ledger: Ledger, stored_times: Iterable[int], *, now: int) -> int | None:
    """Return how far a live query may go: to the watermark or, with no live run, by the clock as far as is read."""
    if (mark := watermark(ledger, now=now)) is not None:
        return mark
    newest = max([*stored_times, *(run.last_seen for run in ledger.runs.values())], default=None)
    unread = [feed.drained_at for feed in ledger.feeds.values() if not feed.stopped]
    by_clock = min([now - IDLE_LAG_NS, *(feed.drained_at for feed in ledger.feeds.values())])
    return None if newest is None else max(min([newest, *unread]), by_clock)


def gaps(ledger: Ledger, *, now: int) -> Iterator[Gap]:
    """Yield the gaps that were declared, and those that show in the runs and feeds."""
    yield from ledger.gaps
    by_node = defaultdict(list)
    for run in ledger.runs.values():
        by_node[run.node].append(run)
    for runs in by_node.values():
        for run in runs:
            if not run.closed or len(run.spans) > 1 or run.spans[0].first:
                yield from _gaps_of(run, runs, silent=is_silent(ledger, run, now=now))
    for name, feed in ledger.feeds.items():
        yield Gap("stopped" if feed.stopped else "unread", feed.drained_at + 1, FOREVER, source=name)


def _gaps_of(run: Run, runs_of_node: list[Run], *, silent: bool) -> Iterator[Gap]:
    logs = frozenset().union(*(other.logs for other in runs_of_node)) or None
    restarts = (other.started for other in runs_of_node if not other.forked and other.started > run.last_seen)
    restart = min(restarts, default=FOREVER)
    # A lost write may stand for any length of time, so a loss lasts until the node states its values anew.
    expected, known_until = 0, run.started - 1
    for span in run.spans:
        if span.first > expected:
            yield Gap("frames", known_until + 1, run.restated if run.restated > span.since else restart, run.node, logs)
        expected, known_until = span.last + 1, span.until
    if silent:
        yield Gap("silent", run.last_seen + 1, restart, run.node, logs)
    elif not run.closed:
        yield Gap("pending", run.last_seen + 1, FOREVER, run.node, logs)
