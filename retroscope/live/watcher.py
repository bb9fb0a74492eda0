"""A standing query. It is handed snapshots and the time, and says what is new, and what has turned out wrong."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from retroscope import completeness
from retroscope.blockstore import coverage
from retroscope.blockstore.reader import Damage
from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import EARLIEST, FOREVER
from retroscope.live.follower import Follower, Report
from retroscope.live.lateness import earliest_change
from retroscope.live.updates import MOST_REVISED_ROWS, Revision, Update
from retroscope.rql.catalog import Catalog
from retroscope.rql.errors import UnknownName
from retroscope.rql.times import format_time
from retroscope.rql.tree import Episodes, Summary
from retroscope.workers.catalog import catalog_of
from retroscope.workers.job import Job, Request
from retroscope.workers.rows import error_of
from retroscope.workers.search import Control

_STATUS_EVERY_NS = 10**9
_REMEMBERED_EPISODES = 10_000
_MOST_DIFFERENCES = 100_000


class Position(NamedTuple):
    """Enough to go on from where a watcher was."""

    opening: int | None
    reread_from: int
    reported_until: int


class Watcher:
    def __init__(
        self, store: Store, text: str, control: Control, *, now: int, position: Position | None = None
    ) -> None:
        self._store = store
        self._request = Request(text, now, FOREVER, watches=True)
        self._control = control
        self._resumed = position
        self._begun_at: int | None = None  # what was settled when it first looked
        self._job: Job | None = None
        self._follower: Follower | None = None
        self._snapshot: Snapshot | None = None
        self._until = EARLIEST - 1
        self._episodes: deque[tuple[int, int]] = deque(maxlen=_REMEMBERED_EPISODES)  # (start, end), as they closed
        self._is_overtaken = False  # retention has dropped history that the answer still needed
        self._past_damage: dict[str, Damage] = {}  # what earlier followers could not read
        self._waiting: str | None = None
        self._warnings: list[str] = []
        self._told_at = self._looked_at = EARLIEST
        self._rows = self._examined = self._matched = 0
        self._limit: int | None = None
        self.finished = False

    @property
    def position(self) -> Position | None:
        if self._job is None:
            return self._resumed or (None if self._begun_at is None else self._fresh_position(None))
        return Position(self._job.opening, self._reread_from(self._job, self._until + 1), self._until)

    def advance(self, snapshot: Snapshot, now: int) -> Iterator[Update]:
        """Yield what is new, and in any case an update each second. Raises `QueryError`."""
        settled = coverage.settled(snapshot.ledger, (block.last for block in snapshot.blocks), now=now)
        if self._begun_at is None:
            self._begun_at = EARLIEST if settled is None else settled
        before = self._job
        revision = None if snapshot is self._snapshot else self._take_in(snapshot)
        self._snapshot, self._looked_at = snapshot, now
        is_due = now - self._told_at >= _STATUS_EVERY_NS
        job, follower = self._job, self._follower
        if job and follower:
            target = max(_target(job, snapshot, self._until if settled is None else settled, now), self._until)
            if is_due or job is not before or target == job.plan.query.end:
                self._judge(job, snapshot, target, now)
            if revision:
                yield self._update([], revision)
            yield from self._follow(job, follower, snapshot, target)
        if is_due and not self.finished:
            self._told_at = now
            yield self._update([])

    def _follow(self, job: Job, follower: Follower, snapshot: Snapshot, target: int) -> Iterator[Update]:
        told_at = self._store.clock()
        for page, reports in follower.pages(snapshot, target) if target > self._until else ():
            self._until = max(self._until, page.until)
            self._examined, self._matched = self._examined + page.examined, self._matched + page.matched
            rows, now = self._within_limit(job, reports), self._store.clock()
            if page.damage or self.finished:
                self._judge(job, snapshot, target, self._looked_at)
            if rows or self.finished or now - told_at >= _STATUS_EVERY_NS:
                told_at = now
                yield self._update(rows)
            if self.finished:
                return
        if self._until >= job.whole.end:
            self.finished = True
            yield self._update(self._within_limit(job, follower.finish()))

    def _within_limit(self, job: Job, reports: list[Report]) -> list[dict[str, Any]]:
        rows = []
        for report in reports:
            if self._limit is None or self._rows < self._limit:
                rows.append(self._shown(job, report))
                self._rows += not report.opens
        self.finished |= bool(self._limit) and self._rows == self._limit
        return rows

    def _shown(self, job: Job, report: Report) -> dict[str, Any]:
        for failure in report.row.failures.values():
            raise error_of(failure, job.plan.query)
        if report.end is not None and report.row.time is not None:
            self._episodes.append((report.row.time, report.end))
        return report.row.cells

    def _update(self, rows: list[dict[str, Any]], revision: Revision | None = None) -> Update:
        plan = self._job.plan if self._job else None
        warnings = [self._waiting] if self._waiting else self._warnings
        watermark = format_time(self._until) if self._until > EARLIEST else None
        columns, nodes = (plan.columns, plan.nodes) if plan else ((), ())
        counts = self._examined, self._matched
        return Update(rows, revision, watermark, not warnings, warnings, *counts, columns, nodes, self.finished)

    def _judge(self, job: Job, snapshot: Snapshot, target: int, now: int) -> None:
        # A watermark that has stalled must not pass for a quiet system.
        until = min(max(target, now - completeness.PATIENCE_NS), job.whole.end)
        since = self._judged_from(job, snapshot, target)
        damage = [each for each in self._past_damage.values() if since is None or each.last >= since]
        damage += self._follower.damage.values() if self._follower else ()
        self._warnings = completeness.warnings(job.on(snapshot), damage, now=now, start=since, until=until)
        if target < until and not self._warnings:  # a node that the query does not read holds it back all the same
            holding = (gap for gap in coverage.gaps(snapshot.ledger, now=now) if gap.cause == "pending")
            self._warnings = [completeness.describe(gap) for gap in holding if gap.start <= until][:1]

    def _judged_from(self, job: Job, snapshot: Snapshot, target: int) -> int | None:
        """History that retention dropped after it was read leaves the answer whole."""
        horizon = snapshot.ledger.horizon
        if horizon is None:
            return job.opening
        return None if self._is_overtaken else max(job.whole.start, horizon + (completeness.reach_ns(job) or 0))

    def _take_in(self, snapshot: Snapshot) -> Revision | None:
        """Plan again if the catalog has changed, and read again if the past has."""
        before, old = self._job, self._snapshot
        job = before
        catalog = self._store.notes.get(snapshot.manifests, lambda: catalog_of(snapshot), _size_bytes)
        if job is None or _essence(job, job.plan.typer.catalog) != _essence(job, catalog):
            try:
                job = self._plan(snapshot)
            except UnknownName as error:
                self._resumed = self.position if before else self._resumed
                self._job = self._follower = None
                self._waiting = f"waiting: {error.message}"
                return None
            self._waiting = None
        if before is None or old is None:
            position = self._resumed or self._fresh_position(job.plan.query.start)
            self._job, self._until = job.opened_at(position.opening), position.reported_until
            deque(self._reread(self._job, snapshot, position.reread_from), 0)
            return None
        if (horizon := snapshot.ledger.horizon) is not None:
            # What fills a gap before the horizon is folded into the state there, where no revision can find it.
            gaps = completeness.relevant(before.on(old), horizon - 1, self._looked_at)
            self._is_overtaken |= self._until + 1 < horizon or any(gap.end >= before.whole.start for gap in gaps)
        changed = earliest_change(before, old, snapshot, self._until)
        if changed is None and job is before:
            return None
        start = self._reread_from(before, self._until + 1 if changed is None else changed)
        self._job = job.on(snapshot).opened_at(before.opening)
        if changed is None:
            deque(self._reread(self._job, snapshot, start), 0)
            return None
        reported = self._replay(Follower(before, start, self._control), old, -1)
        return _revision(reported, self._reread(self._job, snapshot, start, +1), max(changed, start), self._until)

    def _plan(self, snapshot: Snapshot) -> Job:
        job = Job(self._store, snapshot, self._request)
        # LIMIT counts the rows that are reported, and must not cut short a search that reads the past again.
        self._limit, job.plan = job.plan.query.limit, replace(job.plan, query=replace(job.plan.query, limit=None))
        return job

    def _new_follower(self, job: Job, start: int) -> Follower:
        return Follower(job, start, self._control)

    def _fresh_position(self, start: int | None) -> Position:
        assert self._begun_at is not None
        start = self._begun_at if start is None else start
        return Position(None if start == EARLIEST else start, start, start - 1)

    def _reread_from(self, job: Job, changed: int) -> int:
        """Return a time at or before the start of every row that a change at this time can touch."""
        starts, shape = [changed], job.plan.query.shape
        if self._follower and (earliest := self._follower.earliest_open) is not None:
            starts.append(earliest)
        if isinstance(shape, Summary) and shape.every_ns:
            starts.append(changed // shape.every_ns * shape.every_ns)
        if isinstance(shape, Episodes) and changed <= self._until:
            is_forgotten = len(self._episodes) == _REMEMBERED_EPISODES and self._episodes[0][1] >= changed
            starts += [EARLIEST if is_forgotten else changed - shape.lasting_ns]
            starts += [start for start, end in self._episodes if end >= changed]
        return max(min(starts), job.whole.start)

    def _reread(self, job: Job, snapshot: Snapshot, start: int, weight: int = 0) -> Iterator[Report]:
        """Bring a new follower to where the last one was."""
        horizon, reach = snapshot.ledger.horizon, completeness.reach_ns(job)
        self._is_overtaken |= horizon is not None and (reach is None or start - reach <= horizon)
        if self._follower:
            self._past_damage.update(self._follower.damage)
        self._follower = self._new_follower(job, max(start, job.whole.start))
        return self._replay(self._follower, snapshot, weight)

    def _replay(self, follower: Follower, snapshot: Snapshot, weight: int) -> Iterator[Report]:
        for page, reports in follower.pages(snapshot, self._until):
            self._examined += weight * page.examined
            self._matched += weight * page.matched
            for report in reports:
                if weight > 0 and self._job:
                    self._shown(self._job, report)
                if not report.opens:
                    yield report
        yield from (follower.opening(piece, self._until) for piece in follower.announced.values())


def _target(job: Job, snapshot: Snapshot, settled: int, now: int) -> int:
    """Return how far to go. With no live run no watermark will reach the ends of the range, so the clock must do."""
    start, end = job.plan.query.start, job.plan.query.end
    if start is not None and coverage.watermark(snapshot.ledger, now=now) is None:
        unread = [feed.drained_at for feed in snapshot.ledger.feeds.values() if not feed.stopped]
        is_past = end is not None and end <= min([now - completeness.PATIENCE_NS, *unread])
        settled = job.whole.end if is_past else max(settled, min(start, now))
    return min(settled, job.whole.end)


def _size_bytes(catalog: Catalog) -> int:
    return 100_000 + 300 * len(catalog.variables)  # with room for its name, which lists manifests


def _essence(job: Job, catalog: Catalog) -> object:
    """Return the part of a catalog that the job's plan rests on."""
    query = job.plan.query
    variables = {
        variable: replace(facts, keys=min(facts.keys, 1)) if variable in query.variables else None
        for variable, facts in catalog.variables.items()
        if variable.log in query.logs
    }
    return variables, [catalog.nodes.get(log) for log in query.logs]


def _revision(reported: Iterable[Report], correct: Iterable[Report], start: int, end: int) -> Revision | None:
    differences: dict[bytes, tuple[int, dict[str, Any]]] = {}
    for pair in itertools.zip_longest(reported, correct):
        for sign, report in zip((-1, 1), pair, strict=True):
            if report is not None:
                row = report.row
                # An episode that is still open has promised no more than its start.
                name = msgspec.json.encode([row.time, row.key] if report.opens else row.cells, order="sorted")
                if differences.pop(name, None) is None and len(differences) < _MOST_DIFFERENCES:
                    differences[name] = sign, row.cells
    if not differences:
        return None
    added, retracted = ([cells for sign, cells in differences.values() if sign == side] for side in (1, -1))
    some = slice(MOST_REVISED_ROWS)
    return Revision(format_time(start), format_time(end), added[some], retracted[some], len(added), len(retracted))
