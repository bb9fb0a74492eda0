"""A standing query. It is handed snapshots and the time, and says what is new, and what has turned out wrong."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

from retroscope.blockstore import coverage, vouching
from retroscope.blockstore.ledger import MOST_AHEAD_NS
from retroscope.blockstore.reader import Damage, Reader
from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import EARLIEST, FOREVER
from retroscope.rql.errors import UnknownName
from retroscope.rql.times import format_time
from retroscope.rql.tree import Episodes
from retroscope.workers import completeness
from retroscope.workers.causal.window import Times, joined
from retroscope.workers.control import Control
from retroscope.workers.gaps import Missing, describe, warnings_of
from retroscope.workers.live.follower import Follower, Report, Swept
from retroscope.workers.live.lateness import earliest_change, hides_new_runs
from retroscope.workers.live.planning import plan_holds
from retroscope.workers.live.position import Position, Reading, marks_of, unchanged_before
from retroscope.workers.live.reported import KEPT_ROWS, Audit, Reported
from retroscope.workers.live.revisions import revision_of
from retroscope.workers.live.updates import MOST_REVISED_ROWS, Revision, Update
from retroscope.workers.schedule.job import Job, Request
from retroscope.workers.sinks.gauges import Gauges
from retroscope.workers.sinks.ordering import error_of

_STATUS_EVERY_NS = 10**9
GAP_WINDOW_NS = 15 * 10**9  # for a monitor a gap counts for once to twice this long after it ends, so a scrape sees it


class Watcher:
    def __init__(
        self,
        store: Store,
        text: str,
        control: Control,
        *,
        now: int,
        position: Position | None = None,
        monitors: bool = False,
    ) -> None:
        """For a monitor it reports bare episodes, gauges the items, and forgets a gap soon after its end."""
        self._store = store
        self._request = Request(text, now, FOREVER, purpose="monitor" if monitors else "watch")
        self._control = control
        self._resumed = position
        self._begun_at: int | None = None  # what was settled when it first looked
        self._job: Job | None = None
        self._follower: Follower | None = None
        self._snapshot: Snapshot | None = None
        self._until = EARLIEST - 1
        self.reported = Reported(
            bare=monitors, saved=position.reading.reported if position and position.reading else None
        )
        self._doubts: dict[str, int] = {}  # why what was reported cannot be vouched for, and since when
        self._is_swept = False  # the follower has lost its snapshot, and must be made anew
        self._is_overtaken = False  # retention has dropped history that the answer still needed
        self._past_damage: dict[str, Damage] = {}  # what earlier followers could not read
        self._past_undecided: Times | None = None  # or could not decide
        self._dropped_opening: list[Missing] = []  # what retention had taken from its first cut when that was read
        self._waiting: str | None = None
        self._warnings: list[str] = []
        self._told_at = self._looked_at = EARLIEST
        self._rows = self._examined = self._matched = 0
        self._leapt_from = self._leapt_at = EARLIEST  # where it was, and when, as it last had to catch up
        self.finished = False
        self.judged_ns: int | None = None  # if set, each advance is judged, and only this far back from the watermark

    @property
    def position(self) -> Position | None:
        if self._job is None:
            return self._resumed or (None if self._begun_at is None else self._fresh_position(None))
        assert self._snapshot
        job, saved = self._job.on(self._snapshot), self.reported.saved() if self.reported.is_bare else None
        reading = Reading(marks_of(job, self._until), job.snapshot.ledger.horizon, saved)
        return Position(job.opening, self._reread_from(job, self._until + 1), self._until, reading)

    @property
    def opening(self) -> int | None:
        """Where its range begins, if anywhere."""
        return self._job.opening if self._job else self._resumed.opening if self._resumed else None

    @property
    def gauges(self) -> Gauges | None:
        return self._follower.gauges if self._follower else None

    def open_episodes(self) -> tuple[int, int]:
        """Return how many there are, and how long they have lasted in all."""
        pieces = list(self._follower.announced.values()) if self._follower else []
        return len(pieces), sum(max(self._until - piece.start, 0) for piece in pieces)

    def open_rows(self, most: int) -> list[dict[str, Any]]:
        """Return the rows of the latest episodes to have opened and not closed, as they now stand."""
        if not (self._job and self._follower):
            return []
        pieces = islice(reversed(self._follower.announced.values()), most)
        return [self._shown(self._job, self._follower.opening(piece, self._until)) for piece in pieces]

    def advance(self, snapshot: Snapshot, now: int) -> Iterator[Update]:
        """Yield what is new, and in any case an update each second. Raises `QueryError`."""
        settled = coverage.settled(snapshot.ledger, (block.last for block in snapshot.blocks), now=now)
        if self._begun_at is None:
            self._begun_at = EARLIEST if settled is None else min(settled, now)
        before, follower, counts = self._job, self._follower, (self._examined, self._matched)
        try:
            revision = None if snapshot is self._snapshot and not self._is_swept else self._take_in(snapshot, now)
        except Swept:  # the next snapshot will have the blocks that replaced them
            self._job, self._follower, (self._examined, self._matched) = before, follower, counts
            return
        self._snapshot, self._looked_at, self._is_swept = snapshot, now, False
        is_due = self.judged_ns is not None or now - self._told_at >= _STATUS_EVERY_NS
        job, follower = self._job, self._follower
        if job and follower:
            target = max(_target(job, snapshot, self._until if settled is None else settled, now), self._until)
            if is_due or job is not before or now in self._doubts.values() or target == job.plan.query.end:
                self._judge(job, snapshot, target, now)
            if revision:
                yield self._update([], revision)
            try:
                yield from self._follow(job, follower, snapshot, target)
            except Swept:
                self._is_swept = True
        if is_due and not self.finished:
            self._told_at = now
            yield self._update([])

    def _follow(self, job: Job, follower: Follower, snapshot: Snapshot, target: int) -> Iterator[Update]:
        told_at = self._store.clock()
        for page, reports in follower.pages(snapshot, target) if target > self._until else ():
            self._until = max(self._until, page.until)
            self._examined, self._matched = self._examined + page.examined, self._matched + page.matched
            self.reported.add(map(self.reported.entry_of, reports))
            rows, now = self._within_limit(job, reports), self._store.clock()
            if page.damage or page.undecided or self.finished:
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
        rows, limit = [], job.plan.typed.limit
        for report in reports:
            if limit is None or self._rows < limit:
                rows.append(self._shown(job, report))
                self._rows += not report.opens
        self.finished |= bool(limit) and self._rows == limit
        return rows

    def _shown(self, job: Job, report: Report) -> dict[str, Any]:
        for failure in report.row.failures.values():
            raise error_of(failure, job.plan.query)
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
        since = self._recent(target) if job.plan.purpose == "monitor" else self._judged_from(job, snapshot)
        if self.judged_ns is not None:
            since = max(target - self.judged_ns, EARLIEST if since is None else since)
        damage = [each for each in self._past_damage.values() if since is None or each.last >= since]
        damage += self._follower.damage.values() if self._follower else ()
        undecided = joined(self._past_undecided, self._follower.undecided if self._follower else None)
        forgets = job.plan.purpose == "monitor" or self.judged_ns is not None
        stands = self._follower is not None and self._follower.is_undecided
        if undecided and forgets and not stands and undecided[1] < (since or EARLIEST):
            undecided = None
        found = completeness.gaps(job.on(snapshot), damage, now=now, start=since, until=until, undecided=undecided)
        if not forgets or since is None or since <= job.whole.start:
            found += self._dropped_opening
        self._warnings = warnings_of(found)
        if target < until and not self._warnings:  # a node that the query does not read holds it back all the same
            holding = (gap for gap in vouching.gaps(snapshot.ledger, now=now) if gap.cause == "pending")
            self._warnings = [describe(gap) for gap in holding if gap.start <= until][:1]
        if job.plan.purpose == "monitor":
            self._doubts = {doubt: at for doubt, at in self._doubts.items() if now - at < 2 * GAP_WINDOW_NS}
        self._warnings = [*self._warnings, *self._doubts]

    def _recent(self, target: int) -> int:
        since = max((target // GAP_WINDOW_NS - 1) * GAP_WINDOW_NS, EARLIEST)
        # After a stop or a stall, no scrape has yet seen the gaps in what it catches up on.
        if EARLIEST <= self._until < since:
            self._leapt_from, self._leapt_at = self._until, self._looked_at
        return min(since, self._leapt_from) if self._looked_at - self._leapt_at < 2 * GAP_WINDOW_NS else since

    def _judged_from(self, job: Job, snapshot: Snapshot) -> int | None:
        """History that retention dropped after it was read leaves the answer whole."""
        horizon = snapshot.ledger.horizon
        if horizon is None:
            return job.opening
        return None if self._is_overtaken else max(job.whole.start, horizon + (job.plan.reach_ns or 0))

    def _take_in(self, snapshot: Snapshot, now: int) -> Revision | None:
        """Plan again if the catalog has changed, and read again if the past has."""
        before, old = self._job, self._snapshot
        job = before
        if job is None or old is None or not plan_holds(job, old, snapshot):
            try:
                job = Job(self._store, snapshot, self._request)
            except UnknownName as error:
                self._resumed = self.position if before else self._resumed
                self._job = self._follower = None
                self._waiting = f"waiting: {error.message}"
                return None
            self._waiting = None
        if before is None or old is None:
            return self._resume(job.on(snapshot), self._resumed or self._fresh_position(job.plan.query.start), now)
        if (horizon := snapshot.ledger.horizon) is not None:
            # What fills a gap before the horizon is folded into the state there, where no revision can find it.
            gaps = completeness.relevant(before.on(old), horizon - 1, self._looked_at)
            self._is_overtaken |= self._until + 1 < horizon or any(gap.end >= before.whole.start for gap in gaps)
            self._is_overtaken |= hides_new_runs(job, old, snapshot)
        changed = earliest_change(before, old, snapshot, self._until)
        if changed is None and job is before and not self._is_swept:
            return None
        self._job = job = job.on(snapshot).opened_at(before.opening)
        if changed is None:
            deque(self._reread(job, self._reread_from(before, self._until + 1)), 0)
            return None
        audit, counts = self._audit(job, changed), (self._examined, self._matched)
        start = self._reread_from(before, min(changed, audit.since))
        reported = self._replay(self._follower_of(before, start), old, -1)
        try:
            revision = revision_of(
                reported, audit.passing(self._reread(job, start, +1)), max(changed, start), self._until
            )
        except Swept:
            self._examined, self._matched = counts
            return self._check_reported(job, changed, start, now)
        self.reported = audit.record
        return revision

    def _resume(self, job: Job, position: Position, now: int) -> Revision | None:
        """Go on from a position, and tell what has changed before it."""
        if position.reading is None and position is self._resumed and position.reported_until > now + MOST_AHEAD_NS:
            position = self._fresh_position(job.plan.query.start)  # it had followed a clock that was wrong
        self._job = job = job.opened_at(position.opening)
        self._until, reading = position.reported_until, position.reading
        if reading is None:  # what was reported is taken to be what the store now gives
            audit = Audit(Reported(bare=self.reported.is_bare), EARLIEST, None)
            deque(audit.passing(self._reread(job, job.whole.start)), 0)
            self.reported = audit.record
            self._forget_peaks()
            return None
        changed = unchanged_before(job, reading.marks)
        horizon = job.snapshot.ledger.horizon
        if horizon is not None and horizon != reading.horizon and _floor(job) is not None:
            words = f"retention has dropped the history before {format_time(horizon)} while the query was stopped"
            self._doubts[f"{words}, so events that came late there cannot be counted"] = now
        start = self._reread_from(job, min(changed, self._audit(job, changed).since))
        return self._check_reported(job, changed, max(min(start, position.reread_from), job.whole.start), now)

    def _audit(self, job: Job, changed: int) -> Audit:
        """Cover every row that a change at this time can touch."""
        shape, floor = job.plan.query.shape, _floor(job)
        lasting_ns = shape.lasting_ns if isinstance(shape, Episodes) else 0
        since = changed - lasting_ns if changed <= self._until else changed
        return Audit(self.reported, since, None if floor is None else min(floor + lasting_ns, self._until))

    def _check_reported(self, job: Job, changed: int, start: int, now: int) -> Revision | None:
        """Find the revision from the record of what was reported, when the snapshot that it came from is gone."""
        audit, is_monitor = self._audit(job, changed), job.plan.purpose == "monitor"
        deque(audit.passing(self._reread(job, start)), 0)
        if self._follower and self._follower.damage:  # that is a warning already, and the rows prove nothing
            self.reported.open = audit.record.open
            self.reported.batches = [batch for batch in self.reported.batches if batch.last < FOREVER]
            return None
        self.reported, added, retracted = audit.record, audit.added, audit.retracted
        interval = format_time(max(changed, start, EARLIEST + 1)), format_time(max(self._until, EARLIEST + 1))
        if not audit.is_exact:
            reason = "retention has cut into them" if audit.has_skipped else f"only the last {KEPT_ROWS} are kept"
            cure = "only the change in their number was counted" if is_monitor else "run the query again"
            words = f"late events may have changed rows that were reported by {interval[1]}, and {reason}; {cure}"
            self._doubts[words] = now
            added, retracted = [], []
        if not (added or retracted or audit.growth) or not (is_monitor or (audit.is_exact and not self._is_overtaken)):
            self._forget_peaks()
            return None
        retracted_count = max(len(retracted), -audit.growth)
        return Revision(
            *interval, added, retracted[:MOST_REVISED_ROWS], retracted_count + audit.growth, retracted_count
        )

    def _forget_peaks(self) -> None:
        """History that was only read again is no news."""
        if self.gauges:
            self.gauges.take_peaks()

    def _fresh_position(self, start: int | None) -> Position:
        assert self._begun_at is not None
        start = self._begun_at if start is None else start
        return Position(None if start == EARLIEST else start, start, start - 1)

    def _reread_from(self, job: Job, changed: int) -> int:
        """Return a time at or before the start of every row that a change at this time can touch."""
        starts, shape, summary = [changed], job.plan.query.shape, job.plan.query.summary
        if self._follower and (earliest := self._follower.earliest_open) is not None:
            starts.append(earliest)
        if isinstance(shape, Episodes) and changed <= self._until:
            starts += changed - shape.lasting_ns, self.reported.earliest_across(changed)
        start = min(starts)
        if summary and summary.every_ns:
            start = self.reported.earliest_across(start - start % summary.every_ns)
        return max(start, job.whole.start)

    def _reread(self, job: Job, start: int, weight: int = 0) -> Iterator[Report]:
        """Bring a new follower to where the last one was."""
        horizon, reach = job.snapshot.ledger.horizon, job.plan.reach_ns
        self._is_overtaken |= horizon is not None and (reach is None or start - reach <= horizon)
        if start <= job.whole.start:
            self._dropped_opening = completeness.dropped_opening(job, Reader(job.store, job.snapshot, "writers"))
        if self._follower:
            self._past_damage.update(self._follower.damage)
            past = joined(self._past_undecided, self._follower.undecided)
            self._past_undecided = (past[0], min(past[1], start - 1)) if past and past[0] < start else None
        self._follower = self._follower_of(job, max(start, job.whole.start))
        return self._replay(self._follower, job.snapshot, weight)

    def _follower_of(self, job: Job, start: int) -> Follower:
        """A monitor's episodes have no items, so one that outlasts retention can keep its start."""
        reported = [*self.reported.recent, *self.reported.open.values()] if self.reported.is_bare else []
        starts = {entry.key: entry.since for entry in reported if entry.since < job.whole.start < entry.end}
        return Follower(job, start, self._control, starts)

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


def _floor(job: Job) -> int | None:
    """Return the time up to which retention has left too little to search the job's range again, if it has."""
    horizon, reach = job.snapshot.ledger.horizon, job.plan.reach_ns
    if horizon is None or (reach is not None and job.whole.start - reach > horizon):
        return None
    return FOREVER if reach is None else horizon + reach
