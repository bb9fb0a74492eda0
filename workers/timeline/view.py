"""A query, perhaps with one key picked, over one snapshot: what the timeline and the state panel read from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import pyarrow as pa

from retroscope.blockstore import coverage
from retroscope.blockstore.lives import births_of
from retroscope.blockstore.reader import Reader
from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.states import state_before
from retroscope.blockstore.store import Store
from retroscope.blockstore.values import labels_of
from retroscope.blockstore.writes import EARLIEST, FOREVER, Series, times_of, with_labels
from retroscope.rql.physical import Purpose
from retroscope.rql.shards import shard_borders
from retroscope.rql.syntax.clauses import split
from retroscope.rql.tree import NodeChoice, Var, walk
from retroscope.workers import completeness
from retroscope.workers.causal.window import Times, joined
from retroscope.workers.control import Control
from retroscope.workers.evaluate.generate import NO_CUT
from retroscope.workers.evaluate.search import Cuts
from retroscope.workers.gaps import warnings_of
from retroscope.workers.schedule.cursor import Cursor, Sink
from retroscope.workers.schedule.feeding import Tables
from retroscope.workers.schedule.job import SHARD_ROWS, Job, Request
from retroscope.workers.sinks.ordering import error_of
from retroscope.workers.sinks.pages import Page


class View:
    def __init__(
        self,
        store: Store,
        snapshot: Callable[[], Snapshot],
        text: str,
        key: str | None,
        control: Control,
        purpose: Purpose = "timeline",
    ) -> None:
        """Raise `QueryError` for a bad query. It waits for no node: what has not been reported shows as a gap."""
        self.key = key
        self.control = control
        stored, self.now = split(text).stored, store.clock()
        self.snapshot = snapshot()
        self.reader = Reader(store, self.snapshot)
        request = Request(stored, self.now, FOREVER - 1, explains=purpose == "moment", purpose=purpose, key=key)
        self.job = Job(store, self.snapshot, request)
        self.plan, query = self.job.plan, self.job.plan.query
        parts = (part for root in (*(item.expr for item in query.items), query.when) for part in walk(root))
        # As the query first names them.
        self.named = list(dict.fromkeys(Series(part.log, part.name) for part in parts if isinstance(part, Var)))
        self.is_one_key = key is not None or not query.per_key
        self.undecided: Times | None = None
        self.known_until = self.job.horizon_in(self.snapshot)
        self.searched_until = FOREVER - 1
        expires = any("ttl" in self.snapshot.histories[series].columns for series in self.job.series)
        self._is_timed = self.plan.is_timed or expires
        if self._is_timed:  # time goes on after the last write, as far as it would for a WATCH
            settled = coverage.settled(self.snapshot.ledger, [self.known_until], now=self.now)
            self.searched_until = max(self.known_until, settled or EARLIEST)

    def search(
        self,
        start: int,
        end: int,
        sinks: Sequence[Sink],
        observe: Callable[[Tables], object] = bool,
        *,
        opens_at_start: bool = False,
    ) -> None:
        """Open at the write that stands at `start`, so that where a view begins does not change what PREV sees."""
        standing, end = self._write_until(start), min(end, self.searched_until)
        opening = start if standing is None else max(standing, min(start, end)) if opens_at_start else standing
        # An opening makes a cut for every key, which would be new to most of them.
        is_disturbed = not self.is_one_key and self.plan.counts_cuts
        if is_disturbed:
            states = (self.standing(series, opening + 1) for series in self.job.series)
            opening = min((int(times_of(state)[0]) for state in states if state is not None), default=opening)
        job = self.job.opened_at(opening)
        cursor = Cursor(self.job if is_disturbed else job, job.whole.start, self.control, sinks, observe)
        for page in cursor.pages(self.snapshot, end):
            self.reader.damage.update((damage.path, damage) for damage in page.damage)
            self.undecided = joined(self.undecided, page.undecided)
            if page.failure:
                raise error_of(page.failure, self.plan.query)

    def warnings(self, start: int, end: int) -> list[str]:
        """Ask last, since a damaged block shows only when it is read."""
        damage = self.reader.damage.values()
        return warnings_of(
            completeness.gaps(self.job, damage, now=self.now, start=start, until=end, undecided=self.undecided)
        )

    def standing(self, series: Series, time: int) -> pa.Table | None:
        """Return the writes that stand just before `time`."""
        chunks = ((at.chunk.first, at.chunk.rows) for at in self.snapshot.histories[series].chunks)
        borders = self.job.borders if series in self.job.series else shard_borders(chunks, SHARD_ROWS)
        births = births_of(self.job.edges_in(self.snapshot)) if self.plan.query.live else None
        return state_before(self.reader, series, time, borders, self.control.pause, births)

    def alive_at(self, state: pa.Table, time: int) -> pa.Table:
        """AT LIVE NODES, leave out what was written in a life that has ended."""
        if not self.plan.query.live:
            return state
        edges = [edge for edge in self.job.edges_in(self.snapshot) if edge.time <= time]
        births, states = births_of(edges), {edge.node: edge.state for edge in edges}
        born = [births[node][-1] if states.get(node, 0) & 1 else FOREVER for node in labels_of(state, "node")]
        return state.filter(times_of(state) >= born)

    def cut_until(self, time: int) -> int | None:
        """Return the last cut at or before `time`."""
        written = self._write_until(time)
        if written is None or not self._is_timed:
            return written
        self.search(time, time, [found := _CutsAround(time)])
        return written if found.last is None else found.last

    def cut_after(self, time: int) -> int | None:
        written = self._write_after(time)
        if not self._is_timed or self._write_until(time) is None:
            return written
        self.search(time, self.searched_until if written is None else written, [found := _CutsAround(time)])
        return written if found.following is None else found.following

    def _write_until(self, time: int) -> int | None:
        latest = EARLIEST
        for series in self.job.series:
            chunks = self.snapshot.histories[series].between(EARLIEST, time)
            for at in sorted(chunks, key=lambda at: at.chunk.last, reverse=True):
                if min(at.chunk.last, time) > latest:
                    self.control.pause()
                    for tables in self.reader.scan([series], at.chunk.first, min(at.chunk.last, time)):
                        latest = max([latest, *(int(times_of(t)[-1]) for t in self._making_cuts(tables).values())])
        horizon = self.snapshot.ledger.horizon
        if latest == EARLIEST or (horizon is not None and time < horizon):
            return None
        return latest if horizon is None else max(latest, horizon)

    def _write_after(self, time: int) -> int | None:
        horizon = self.snapshot.ledger.horizon
        if horizon is not None and time < horizon:
            return self._write_until(horizon) or self._write_after(horizon)
        for tables in self.reader.scan(self.job.series, time + 1):
            self.control.pause()
            if found := self._making_cuts(tables):
                return min(int(times_of(table)[0]) for table in found.values())
        return None

    def seen(self, table: pa.Table, *, by_key: bool) -> pa.Table:
        """Leave out the nodes that the query hides and, with `by_key`, the keys that were not picked."""
        if self.plan.query.nodes != NodeChoice():
            table = with_labels(table, "node", self.plan.nodes)
        return self.of_key(table) if by_key else table

    def of_key(self, table: pa.Table) -> pa.Table:
        return table if self.key is None else with_labels(table, "key", [self.key])

    def _making_cuts(self, tables: Tables) -> Tables:
        seen = {series: self.seen(table, by_key=self.plan.query.per_key) for series, table in tables.items()}
        return {series: table for series, table in seen.items() if len(table)}


class _CutsAround:
    """The sink that finds the cuts on either side of a time."""

    def __init__(self, time: int) -> None:
        self._time = time
        self.last: int | None = None
        self.following: int | None = None

    def pages(self, cuts: Cuts) -> Iterable[Page]:
        times = cuts.time[cuts.first :][cuts.verdicts[cuts.first :] != NO_CUT]
        if len(before := times[times <= self._time]):
            self.last = int(before[-1])
        if self.following is None and len(before) < len(times):
            self.following = int(times[len(before)])
        return ()
