"""A query, perhaps with one key picked, over one snapshot: what every view reads from."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from retroscope import completeness
from retroscope.blockstore.reader import Reader
from retroscope.blockstore.states import state_before
from retroscope.blockstore.writes import EARLIEST, FOREVER, Series, times_of
from retroscope.database import Database
from retroscope.rql.shards import shard_borders
from retroscope.rql.tree import Var, walk
from retroscope.server.views.clauses import split
from retroscope.workers.job import SHARD_ROWS, Job, Request
from retroscope.workers.search import Control

Tables = dict[Series, pa.Table]


class Subject:
    def __init__(self, database: Database, text: str, key: str | None, control: Control) -> None:
        """Raise `QueryError` for a bad query. It waits for no node: what has not been reported shows as a gap."""
        self.key = key
        self.control = control
        self.clauses = split(text)
        self.now = database.store.clock()
        self.snapshot = database.snapshot()
        self.reader = Reader(database.store, self.snapshot)
        request = partial(Request, now=self.now, until=FOREVER - 1)
        self.as_typed = query = Job(database.store, self.snapshot, request(self.clauses.stored)).plan.query
        # With no range or shape. Like a WATCH, a view may reach past what a stopped ingest has read.
        self.job = Job(database.store, self.snapshot, request(self.clauses.head, watches=True))
        self.plan = self.job.plan
        parts = (part for root in (*(item.expr for item in query.items), query.when) for part in walk(root))
        # As the query first names them.
        self.named = list(dict.fromkeys(Series(part.log, part.name) for part in parts if isinstance(part, Var)))
        self.is_one_key = key is not None or not query.per_key
        self.known_until = self.job.horizon_in(self.snapshot)

    def warnings(self, start: int, end: int) -> list[str]:
        """Ask last, since a damaged block shows only when it is read."""
        return completeness.warnings(self.job, self.reader.damage.values(), now=self.now, start=start, until=end)

    def standing(self, series: Series, time: int) -> pa.Table | None:
        """Return the writes that stand just before `time`."""
        chunks = ((at.chunk.first, at.chunk.rows) for at in self.snapshot.histories[series].chunks)
        borders = self.job.borders if series in self.job.series else shard_borders(chunks, SHARD_ROWS)
        return state_before(self.reader, series, time, borders, self.control.pause)

    def writes(self, start: int, end: int) -> Iterator[tuple[Tables, int]]:
        """Yield the state before `start` and then the writes to `end`, each with the time up to which they reach."""
        states = {series: self.standing(series, start) for series in self.job.series}
        yield self._making_cuts({series: state for series, state in states.items() if state is not None}), start - 1
        for tables in self.reader.scan(self.job.series, start, end):
            self.control.pause()
            yield self._making_cuts(tables), max(int(times_of(table)[-1]) for table in tables.values())
        yield {}, end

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
            table = _having(table, "node", self.plan.nodes)
        return self.of_key(table) if by_key else table

    def of_key(self, table: pa.Table) -> pa.Table:
        return table if self.key is None or "key" not in table.column_names else _having(table, "key", (self.key,))

    def _making_cuts(self, tables: Tables) -> Tables:
        seen = {series: self.seen(table, by_key=self.plan.query.per_key) for series, table in tables.items()}
        return {series: table for series, table in seen.items() if len(table)}


def _having(table: pa.Table, name: str, labels: tuple[str, ...]) -> pa.Table:
    """Keep the rows with one of these labels, or with none."""
    column = table[name].combine_chunks()
    wanted = pc.is_in(column.dictionary, pa.array(labels, pa.string())).to_numpy(zero_copy_only=False)
    return table.filter(np.append(wanted, True)[column.indices.fill_null(-1).to_numpy()])
