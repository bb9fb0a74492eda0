"""The one judge of whether an answer can be trusted, for stored queries, WATCH, monitors and the timeline.

A stretch of a query is complete only where the store's files, its runs and its partitions all vouch for what the
query reads. `blockstore.vouching` has the times for which a ledger's sources do not. Here each is followed to the point
from which it can no longer change this query's answer.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from msgspec.structs import replace

from retroscope.blockstore import vouching
from retroscope.blockstore.ledger import Gap
from retroscope.blockstore.lives import ALIVE
from retroscope.blockstore.reader import Damage, Reader
from retroscope.blockstore.sharing import shared_gaps
from retroscope.blockstore.states import whole_writes
from retroscope.blockstore.vouching import SILENCE_IN_DOUBT_NS, Doubt
from retroscope.blockstore.writes import EARLIEST, Series
from retroscope.workers.causal.feeding import standing_cuts
from retroscope.workers.causal.order import Order
from retroscope.workers.causal.window import Times
from retroscope.workers.gaps import (
    Missing,
    described,
    lost_block,
    lost_history,
    lost_manifest,
    lost_opening,
    undecided_cuts,
)
from retroscope.workers.schedule.job import Job

PATIENCE_NS = 3 * 10**9  # how far behind the present running nodes and partitions may be, before that is a gap

# The node of such a gap only reports it. One that refuses a clock also breaks the order between those that it relays.
OF_ANY_NODE = ("clock", "unheard")
AWAITED = ("pending", "unread")  # these close by themselves, and begin later with each report
_WITHIN_A_LIFE = ("frames", "overflow", "value", "misplaced", "late", "retired")


def awaited(job: Job, *, now: int) -> list[Gap]:
    """Return the gaps in a job's range that should close by themselves within moments."""
    return [
        doubt.gap
        for doubt in _read_by(job, job.whole.end, now)
        if doubt.gap.cause in AWAITED
        or (doubt.gap.cause == "unheard" and doubt.lost_until - SILENCE_IN_DOUBT_NS > now - PATIENCE_NS)
    ]


def relevant(job: Job, until: int, now: int) -> list[Gap]:
    """Return the gaps that begin by `until` in what the job's query reads."""
    return list(_standing(job, EARLIEST, until, now))


def unvouched(job: Job, writers: Reader, since: int, until: int, now: int) -> list[Gap]:
    """Return the gaps of runs and partitions that bear on these times. The reader must have the view "writers"."""
    found = list(_standing(job, since, until, now))
    for series in job.series:
        shared = shared_gaps(writers, series, since, until, job.borders, now=now)
        found += (gap for gap in shared if gap.node and gap.node in job.plan.query.nodes)
    if job.plan.query.skew_ns:
        found += (gap for gap in _order(job).overlaps() if gap.start <= until and gap.end >= since)
    return sorted(found, key=lambda gap: gap.start)


def gaps(
    job: Job, damage: Iterable[Damage], *, now: int, start: int | None, until: int, undecided: Times | None = None
) -> list[Missing]:
    """Return all the reasons why a job's answer for these times may be wrong. With none, it is complete."""
    snapshot, reach = job.snapshot, job.plan.reach_ns
    since = EARLIEST if start is None or reach is None else max(start - reach, EARLIEST)
    writers = Reader(job.store, snapshot, "writers")
    of_sources = unvouched(job, writers, since, until, now)
    is_opened = start is not None and job.opening is not None and start <= job.opening
    if is_opened and job.plan.query.skew_ns:
        of_sources = [*_behind_opening(job, writers, since, now), *of_sources]
    found = [
        lost_manifest(name, is_there=name in snapshot.damaged)
        for name in (*snapshot.damaged, *snapshot.missing)
        if since < vouching.retired_at(snapshot.ledger, name)
    ]
    if snapshot.ledger.horizon is not None and since < snapshot.ledger.horizon:
        found.append(lost_history(snapshot.ledger.horizon, job.plan))
    elif is_opened and not job.plan.is_standing:  # a watcher may have read that cut before it was dropped
        found += dropped_opening(job, writers)
    found += [lost_block(block) for block in sorted([*damage, *writers.damage.values()]) if block.first <= until]
    found += map(described, of_sources)
    if undecided and undecided[0] <= until:
        found.append(undecided_cuts(undecided[0], min(undecided[1], until), job.plan))
    return list(dict.fromkeys(found))


def dropped_opening(job: Job, reader: Reader) -> list[Missing]:
    """Under POSSIBLY, return a gap if retention has dropped writes on which the verdict of the opening cut rests."""
    skew_ns, horizon = job.plan.query.skew_ns, job.snapshot.ledger.horizon
    if not skew_ns or horizon is None:
        return []
    cuts = _opening_cuts(job, reader)
    # A write that was dropped is followed by one that was kept, before the horizon.
    start = cuts[0] - skew_ns + 1 if cuts else horizon
    return [lost_opening(horizon)] if start < horizon and any(reader.scan(job.series, start, horizon - 1)) else []


def _read_by(job: Job, until: int, now: int) -> Iterator[Doubt]:
    query = job.plan.query
    names = {variable.name for variable in query.variables}
    # A stored query searches on to the stamps of the fastest clock, but the others owe only what came before it.
    owed_until = min(until, job.request.now) if job.plan.purpose == "answer" else until
    order = _order(job) if query.skew_ns else None
    for doubt in vouching.doubts(job.snapshot.ledger, now=now):
        gap = doubt.gap
        if gap.start > until or (gap.start > owed_until and doubt.reported_until >= owed_until):
            continue
        if (
            gap.cause != "edges"  # the clocks crossed such an edge all the same, so the cuts are consistent
            and (gap.cause in OF_ANY_NODE or gap.node is None or gap.node in query.nodes)
            and (gap.cause == "clock" or gap.logs is None or not gap.logs.isdisjoint(query.logs))
            and (gap.variable is None or query.selects_all or gap.variable in names)
        ):
            yield doubt
        elif order and (lost := order.lost_receipts(doubt)):
            yield lost


def _behind_opening(job: Job, reader: Reader, since: int, now: int) -> list[Gap]:
    """Under POSSIBLY, return the earlier gaps in the order of events on which the verdict of the opening cut rests."""
    edges = (doubt.gap for doubt in _read_by(job, since, now) if doubt.gap.cause == "edges")
    earlier = [gap for gap in (*edges, *_order(job).overlaps()) if gap.end < since]
    cuts, skew_ns = _opening_cuts(job, reader) if earlier else [], job.plan.query.skew_ns or 0
    return [gap for gap in earlier if bisect_left(cuts, gap.start) < bisect_right(cuts, gap.end + skew_ns)]


def _opening_cuts(job: Job, reader: Reader) -> list[int]:
    start, histories = job.whole.start, job.snapshot.histories
    edges = tuple(edge for edge in job.edges_in(job.snapshot) if edge.time <= start)
    # A live query asks again every second.
    name = job.request, start, edges, *(histories[series].digest_before(start) for series in job.series)
    return job.store.notes.get(
        name,
        lambda: standing_cuts(job, reader.viewing("values"), start),
        lambda cuts: 40 * (len(cuts) + len(edges) + 1),
    )


def _order(job: Job) -> Order:
    return Order(job.snapshot, job.plan.query, job.plan.nodes)


def _standing(job: Job, since: int, until: int, now: int) -> Iterator[Gap]:
    """Yield the gaps that lie in the range, and the earlier ones that may have left a wrong value at its start."""
    start, is_live = _Start(job, since), job.plan.query.live
    for doubt in _read_by(job, until, now):
        gap = doubt.gap
        if is_live and gap.cause in _WITHIN_A_LIFE and not start.is_alive(gap.node, max(gap.start, since), until):
            continue
        if doubt.lost_until >= since:
            yield replace(gap, end=min(gap.end, doubt.lost_until), lingers=False) if is_live else gap
        elif gap.lingers and since <= doubt.lingers_until and start.may_rest_on(doubt):
            yield gap


class _Start:
    """The state that stands where a query begins to read."""

    def __init__(self, job: Job, time: int) -> None:
        self._job, self._time = job, time
        self._histories = {series: job.snapshot.histories[series] for series in job.series}

    def is_alive(self, node: str | None, start: int, end: int) -> bool:
        """Tell whether a node is alive at any time of an interval. One that has no run in the store may be."""
        if (borders := self._lives.get(node)) is None:
            return True
        at = bisect_right(borders, start)
        return at % 2 == 1 or (at < len(borders) and borders[at] <= end)

    def may_rest_on(self, doubt: Doubt) -> bool:
        """Tell whether a write that was lost before this time may still be the true value of something."""
        gap, query = doubt.gap, self._job.plan.query
        node = None if gap.cause in OF_ANY_NODE else gap.node
        if query.live:
            # Lines that a file has lost may be any node's, and unlike lost frames they leave no hole in its run.
            losers = self._job.plan.nodes if node is None and gap.cause in ("skipped", "rotated") else [node]
            if not any(self._has_lived_since(each, doubt.lost_until) for each in losers):
                return False  # the life that lost it is over
        is_vouched = self._time >= doubt.restarted_at
        if query.selects_all and not is_vouched and gap.variable is None:
            return True
        for series, history in self._histories.items():
            if gap.variable not in (None, series.variable) or not (gap.logs is None or series.log in gap.logs):
                continue
            if history.longest_ttl_ns and self._time > doubt.lost_until + history.longest_ttl_ns:
                continue
            if node is None or (history.keys and not (doubt.is_restated and is_vouched)):
                return True  # nobody knows which keys there were
            written = self._oldest_writes(series).get(node)
            had_it = gap.variable is not None or (gap.cause == "misplaced" and node in history.nodes)
            if (had_it or not is_vouched) if written is None else written <= doubt.lost_until:
                return True
        return False

    def _has_lived_since(self, node: str | None, time: int) -> bool:
        borders = self._lives.get(node, [])
        at = bisect_right(borders, self._time)
        return at % 2 == 1 and borders[at - 1] <= time

    @cached_property
    def _lives(self) -> dict[str | None, list[int]]:
        """For each node, the times at which it comes alive and stops being so, in turn."""
        found = defaultdict[str | None, list[int]](list)
        for time, node, state in self._job.edges_in(self._job.snapshot):
            found[node] += [time] * (state & ALIVE != len(found[node]) % 2)
        return dict(found)

    def _oldest_writes(self, series: Series) -> dict[str, int]:
        """Return, for each node, the oldest whole write on which a standing value rests."""
        job, time = self._job, self._time

        def find() -> dict[str, int]:
            written = whole_writes(Reader(job.store, job.snapshot), series, time, job.borders)
            # The unsets of a retirement tell nothing of what a live run has lost.
            retired = {(each.name, each.at) for each in job.snapshot.ledger.retirements}
            written = {slot: EARLIEST if (slot[0], at) in retired else at for slot, at in written.items()}
            return {node: at for (node, _), at in sorted(written.items(), key=lambda item: -item[1])}

        # A live query asks again every second.
        name = series, time, self._histories[series].digest_before(time + 1)
        return job.store.notes.get(name, find, lambda found: 100 * (len(found) + 1))
