"""What the sources in a ledger vouch for. All the rest of time is in doubt.

| Source | Vouches for |
|---|---|
| A run | The intervals of its stored frames, less the gaps declared in them, and all time after its end |
| A run that is known only from others | Nothing |
| A partition | The time up to which it has been read, and all time once it is sealed |
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from retroscope.blockstore.coverage import is_silent
from retroscope.blockstore.ledger import MOST_AHEAD_NS, Gap, Ledger, Retirement, Run
from retroscope.blockstore.writes import EARLIEST, FOREVER

SILENCE_IN_DOUBT_NS = 5 * 60 * 10**9  # for this long after its last sign of life, a run may have gone on unheard
_IN_TRANSIT_NS = 10**9  # how long before it was heard a frame is taken to have been made, where its stamp is later


class Doubt(NamedTuple):
    """A gap, and what is known of how far its effects reach."""

    gap: Gap
    lost_until: int  # no event after this time is missing
    lingers_until: int = FOREVER  # for a gap that lingers: a retirement ends it after this time
    restarted_at: int = FOREVER  # from then on, a variable without keys that the node never had is known to be unset
    is_restated: bool = False  # by `restarted_at` the run had written all its values again, with their keys
    reported_until: int = EARLIEST  # for a source that is still reporting: all that it did by this true time is stored
    run_id: str | None = None  # the run that it is derived from; a declared gap has none


def gaps(ledger: Ledger, *, now: int) -> list[Gap]:
    return [doubt.gap for doubt in doubts(ledger, now=now)]


def doubts(ledger: Ledger, *, now: int) -> Iterator[Doubt]:
    sources = _Sources(ledger)
    for gap in ledger.gaps:
        yield sources.declared(gap)
    for run_id, run in ledger.runs.items():
        if not run.has_ended or len(run.spans) > 1 or run.spans[0].first:
            yield from sources.of_run(run_id, run, now)
        if run.heard_at > now + MOST_AHEAD_NS:
            # The clock that stored it was as far ahead as its own, so nothing tells when its events truly were.
            gap = Gap("ahead", run.started if run.started <= now else EARLIEST, FOREVER, run.node, run.logs)
            yield sources.written_off(Doubt(gap, FOREVER), run_id)
    for run_id, gap in ledger.expected.items():
        if run_id not in ledger.runs:
            doubt = Doubt(replace(gap, end=FOREVER), min(gap.end + SILENCE_IN_DOUBT_NS, FOREVER))
            yield sources.written_off(doubt, run_id)
    for name, feed in ledger.feeds.items():
        if not feed.sealed:
            gap = Gap("stopped" if feed.stopped else "unread", feed.drained_at + 1, FOREVER, source=name)
            yield Doubt(gap, FOREVER, reported_until=feed.drained_at)
    yield from sources.outlived_retirements()
    yield from _overlaps_of_unnamed_writers(ledger)
    for run_id, (first, last) in ledger.sent.items():
        # Such a sender passed on clocks, and its own receipts are not stored.
        if (sender := ledger.runs.get(run_id)) is None:
            yield Doubt(Gap("edges", first, last, source=run_id), last)
        elif sender.has_ended and last > sender.spans[-1].until and not sender.rewinds:
            yield Doubt(Gap("edges", sender.last_seen + 1, last, sender.node), last)


def retired_at(ledger: Ledger, name: str) -> int:
    """Return when a source was first retired, or FOREVER."""
    return next((each.at for each in ledger.retirements if each.name == name), FOREVER)


class _Sources:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._restarts = defaultdict[str | None, list[int]](list)
        for started, node in sorted((run.started, run.node) for run in ledger.runs.values() if not run.forked):
            self._restarts[node].append(started)
        self._retirements = defaultdict[str | None, list[Retirement]](list)
        self._retired_at: dict[tuple[str, int], int] = {}  # by a run's id and the frames that were stored of it
        for retirement in ledger.retirements:
            self._retirements[retirement.name].append(retirement)
            for entry in retirement.ended:
                self._retired_at.setdefault(entry, retirement.at)

    def declared(self, gap: Gap) -> Doubt:
        doubt = Doubt(gap, gap.end, restarted_at=self._restart(gap.node, gap.start))
        if gap.lingers or gap.end == FOREVER:
            last = gap.start if gap.end == FOREVER else gap.end
            for retirement in self._retirements.get(gap.node or gap.source, ()):
                # Retention declares the silence of runs that it forgets, and a retirement writes off all ended runs.
                if last < (retirement.at if gap.cause == "silent" else retirement.before):
                    return _until(doubt, retirement.at)
        return doubt

    def of_run(self, run_id: str, run: Run, now: int) -> Iterator[Doubt]:
        expected, known_until = 0, run.started - 1
        for span in run.spans:
            if span.first > expected:
                # The stamps around the hole tell its time only if the run's clock was always right.
                start, end = (run.started, run.last_seen) if run.lead or run.rewinds else (known_until + 1, span.since)
                gap = Gap("frames", start, end, run.node, run.logs or None, lingers=True)
                is_restated = run.restated > span.since
                restarted_at = run.restated if is_restated else self._restart(run.node, run.last_seen)
                yield self.written_off(Doubt(gap, end, FOREVER, restarted_at, is_restated), run_id)
            expected, known_until = span.last + 1, span.until
        if run.has_ended:
            return
        # A frame that is cut short, or that a client of version 1 had yet to send, may name a new log.
        logs = None if run.torn_after == run.frames or not (run.announces or run.logs) else run.logs
        if is_silent(self._ledger, run, now=now):
            restart = self._restart(run.node, run.last_seen)
            last_sign = max(run.last_seen, self._ledger.sent.get(run_id, (0, 0))[1])
            gap = Gap("silent", run.last_seen + 1, restart, run.node, logs, lingers=True)
            lost_until = min(restart - 1, last_sign + SILENCE_IN_DOUBT_NS)
            yield self.written_off(Doubt(gap, lost_until, FOREVER, restart), run_id)
        else:
            gap = Gap("pending", run.last_seen + 1, FOREVER, run.node, logs)
            yield Doubt(gap, FOREVER, reported_until=min(run.last_seen, run.heard_at - _IN_TRANSIT_NS))

    def written_off(self, doubt: Doubt, run_id: str) -> Doubt:
        run = self._ledger.runs.get(run_id)
        return _until(doubt._replace(run_id=run_id), self._retired_at.get((run_id, run.frames if run else 0), FOREVER))

    def outlived_retirements(self) -> Iterator[Doubt]:
        """A retirement unsets the values that were stored then. If more frames come, those were the wrong ones."""
        if not self._retirements:
            return
        known = {each: dict(each.ended) for each in self._ledger.retirements}
        by_node = {name: [(each, known[each]) for each in found] for name, found in self._retirements.items()}
        for run_id, run in self._ledger.runs.items():
            for retirement, ended in by_node.get(run.node, ()):
                if run.started <= retirement.at and ended.get(run_id) != run.frames and run_id not in retirement.live:
                    gap = Gap("retired", retirement.at, retirement.at, run.node, run.logs, lingers=True)
                    doubt = Doubt(gap, gap.end, restarted_at=self._restart(run.node, run.last_seen))
                    yield self.written_off(doubt, run_id)

    def _restart(self, node: str | None, after: int) -> int:
        restarts = self._restarts.get(node, [])
        at = bisect_right(restarts, after)
        return restarts[at] if at < len(restarts) else FOREVER


def _overlaps_of_unnamed_writers(ledger: Ledger) -> Iterator[Doubt]:
    """Version 1 of the store does not say which run made a write, so any two that lived at once may hide each other."""
    runs = (run for run in ledger.runs.values() if run.heard_at and not (run.untagged_until or run.forked))
    longest: dict[str, Run] = {}
    for run in sorted(runs, key=lambda run: run.started):
        if (other := longest.get(run.node)) and run.started <= other.last_seen:
            end = min(run.last_seen, other.last_seen)
            yield Doubt(Gap("shared", run.started, end, run.node, run.logs & other.logs), end)
        longest[run.node] = max(run, other or run, key=lambda each: each.last_seen)


def _until(doubt: Doubt, retired_at: int) -> Doubt:
    if retired_at == FOREVER:
        return doubt
    last = max(retired_at - 1, doubt.gap.start - 1)
    gap = replace(doubt.gap, end=min(doubt.gap.end, last), is_retired=True)
    return doubt._replace(gap=gap, lost_until=min(doubt.lost_until, last), lingers_until=last)
