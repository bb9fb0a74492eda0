"""A query, perhaps with one key picked, over one snapshot: what the timeline and the state panel read from."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import pyarrow as pa

from retroscope.blockstore.reader import Reader
from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.states import state_before
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import EARLIEST, FOREVER, Series, times_of, with_labels
from retroscope.rql.physical import Purpose
from retroscope.rql.shards import shard_borders
from retroscope.rql.syntax.clauses import split
from retroscope.rql.tree import Var, walk
from retroscope.workers import completeness
from retroscope.workers.control import Control
from retroscope.workers.gaps import warnings_of
from retroscope.workers.schedule.cursor import Cursor, Sink, Tables
from retroscope.workers.schedule.job import SHARD_ROWS, Job, Request
from retroscope.workers.sinks.ordering import error_of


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
        self.known_until = self.job.horizon_in(self.snapshot)

    def search(self, start: int, end: int, sinks: Sequence[Sink], observe: Callable[[Tables], object] = bool) -> None:
        """Open at the cut that stands at `start`, so that where a view begins does not change what PREV sees."""
        standing = self.cut_until(start)
        opening = start if standing is None else standing
        # An opening makes a cut for every key, which would be new to most of them.
        is_disturbed = not self.is_one_key and (self.plan.looks_back or self.plan.reads_lives)
        if is_disturbed:
            states = (self.standing(series, opening + 1) for series in self.job.series)
            opening = min((int(times_of(state)[0]) for state in states if state is not None), default=opening)
        job = self.job.opened_at(opening)
        cursor = Cursor(self.job if is_disturbed else job, job.whole.start, self.control, sinks, observe)
        for page in cursor.pages(self.snapshot, end):
            self.reader.damage.update((damage.path, damage) for damage in page.damage)
            if page.failure:
                raise error_of(page.failure, self.plan.query)

    def warnings(self, start: int, end: int) -> list[str]:
        """Ask last, since a damaged block shows only when it is read."""
        return warnings_of(
            completeness.gaps(self.job, self.reader.damage.values(), now=self.now, start=start, until=end)
        )

    def standing(self, series: Series, time: int) -> pa.Table | None:
        """Return the writes that stand just before `time`."""
        chunks = ((at.chunk.first, at.chunk.rows) for at in self.snapshot.histories[series].chunks)
        borders = self.job.borders if series in self.job.series else shard_borders(chunks, SHARD_ROWS)
        return state_before(self.reader, series, time, borders, self.control.pause)

    def cut_until(self, time: int) -> int | None:
        """Return the last cut at or before `time`."""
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

    def cut_after(self, time: int) -> int | None:
        horizon = self.snapshot.ledger.horizon
        if horizon is not None and time < horizon:
            return self.cut_until(horizon) or self.cut_after(horizon)
        for tables in self.reader.scan(self.job.series, time + 1):
            self.control.pause()
            if found := self._making_cuts(tables):
                return min(int(times_of(table)[0]) for table in found.values())
        return None

    def seen(self, table: pa.Table, *, by_key: bool) -> pa.Table:
        """Leave out the nodes that the query hides and, with `by_key`, the keys that were not picked."""
        if self.plan.query.nodes is not None:
            table = with_labels(table, "node", self.plan.nodes)
        return self.of_key(table) if by_key else table

    def of_key(self, table: pa.Table) -> pa.Table:
        return table if self.key is None else with_labels(table, "key", [self.key])

    def _making_cuts(self, tables: Tables) -> Tables:
        seen = {series: self.seen(table, by_key=self.plan.query.per_key) for series, table in tables.items()}
        return {series: table for series, table in seen.items() if len(table)}
