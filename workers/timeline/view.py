"""A query, perhaps with one key picked, over one snapshot: what the timeline and the state panel read from."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from retroscope.blockstore import coverage
from retroscope.blockstore.lives import births_of
from retroscope.blockstore.reader import Reader
from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.states import state_before
from retroscope.blockstore.store import Store
from retroscope.blockstore.values import labels_of
from retroscope.blockstore.writes import EARLIEST, FOREVER, Series, column_of, times_of, with_labels
from retroscope.rql.physical import Purpose
from retroscope.rql.shards import shard_borders
from retroscope.rql.syntax.clauses import split
from retroscope.rql.tree import NodeChoice, Var, walk
from retroscope.workers import completeness
from retroscope.workers.causal.window import Times, joined
from retroscope.workers.control import Control
from retroscope.workers.gaps import warnings_of
from retroscope.workers.scan.batch import Array
from retroscope.workers.schedule.cursor import Cursor, Sink
from retroscope.workers.schedule.feeding import Tables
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
        request = Request(
            stored, self.now, FOREVER - 1, "all" if purpose == "moment" else False, purpose=purpose, key=key
        )
        self.job = Job(store, self.snapshot, request)
        self.plan, query = self.job.plan, self.job.plan.query
        parts = (part for root in (*(item.expr for item in query.items), query.when) for part in walk(root))
        # As the query first names them.
        self.named = list(dict.fromkeys(Series(part.log, part.name) for part in parts if isinstance(part, Var)))
        self.text = text
        self.is_one_key = key is not None or not query.per_key
        self.undecided: Times | None = None
        self.known_until = self.job.horizon_in(self.snapshot)
        self.watermark = coverage.watermark(self.snapshot.ledger, now=self.now)
        self.searched_until = FOREVER - 1
        expires = any("ttl" in self.snapshot.histories[series].columns for series in self.job.series)
        self.is_timed = self.plan.is_timed or expires
        if self.is_timed:  # time goes on after the last write, as far as it would for a WATCH
            settled = coverage.settled(self.snapshot.ledger, [self.known_until], now=self.now)
            self.searched_until = max(self.known_until, settled or EARLIEST)

    def explaining(self) -> View:
        """Return the same view, with a plan that tells why a cut matches."""
        return View(self.job.store, lambda: self.snapshot, self.text, self.key, self.control, "moment")

    def name_of(self, series: Series) -> str:
        """A name that several of the query's logs have is given with its log."""
        is_shared = sum(Series(log, series.variable) in self.snapshot.histories for log in self.plan.query.logs) > 1
        return f"{series.log}.{series.variable}" if is_shared else series.variable

    def search(self, start: int, end: int, sinks: Sequence[Sink], observe: Callable[[Tables], object] = bool) -> None:
        """Open at the write that stands at `start`, so that where a view begins does not change what PREV sees."""
        standing = self.write_until(start)
        opening = start if standing is None else standing
        # An opening makes a cut for every key, which would be new to most of them.
        is_disturbed = not self.is_one_key and self.plan.counts_cuts
        if is_disturbed:
            states = (self.standing(series, opening + 1) for series in self.job.series)
            opening = min((int(times_of(state)[0]) for state in states if state is not None), default=opening)
        job = self.job.opened_at(opening)
        cursor = Cursor(self.job if is_disturbed else job, job.whole.start, self.control, sinks, observe)
        self._follow(cursor, min(end, self.searched_until))

    def on_time(self, time: int, sink: Sink) -> None:
        """Give a sink the cuts of `ON TIME time`."""
        job = self.job.opened_at(time)
        self._follow(Cursor(job, job.whole.start, self.control, [sink]), time)

    def _follow(self, cursor: Cursor, end: int) -> None:
        for page in cursor.pages(self.snapshot, end):
            self.reader.damage.update((damage.path, damage) for damage in page.damage)
            self.undecided = joined(self.undecided, page.undecided)
            if page.failure:
                raise error_of(page.failure, self.plan.query)

    def warnings(self, start: int, end: int) -> list[str]:
        """Ask last, since a damaged block shows only when it is read."""
        job, damage = self.job.opened_at(start), self.reader.damage.values()
        return warnings_of(
            completeness.gaps(job, damage, now=self.now, start=start, until=end, undecided=self.undecided)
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

    def write_until(self, time: int, *, has_key: bool = False) -> int | None:
        """Return the time of the last write that the query sees by `time`. With `has_key`, it must have a key."""
        latest = EARLIEST
        for series in self._written(has_key):
            chunks = self.snapshot.histories[series].between(EARLIEST, time)
            for at in sorted(chunks, key=lambda at: at.chunk.last, reverse=True):
                if min(at.chunk.last, time) > latest:
                    self.control.pause()
                    for tables in self.reader.scan([series], at.chunk.first, min(at.chunk.last, time)):
                        latest = max([latest, *(int(times_of(each)[-1]) for each in self._read(tables, has_key))])
        horizon = self.snapshot.ledger.horizon
        if latest == EARLIEST or (horizon is not None and time < horizon):
            return None
        return latest if horizon is None else max(latest, horizon)

    def write_after(self, time: int, *, has_key: bool = False) -> int | None:
        horizon = self.snapshot.ledger.horizon
        if horizon is not None and time < horizon:
            return self.write_until(horizon, has_key=has_key) or self.write_after(horizon, has_key=has_key)
        for tables in self.reader.scan(self._written(has_key), time + 1):
            self.control.pause()
            if found := self._read(tables, has_key):
                return min(int(times_of(table)[0]) for table in found)
        return None

    def of_nodes(self, table: pa.Table) -> pa.Table:
        """Leave out the nodes that the query hides."""
        return table if self.plan.query.nodes == NodeChoice() else with_labels(table, "node", self.plan.nodes)

    def of_key(self, series: Series, table: pa.Table) -> pa.Table:
        """Keep the writes that the picked key sees, in the order in which they take effect."""
        if self.key is None or not self.snapshot.histories[series].keys:
            return table
        table = with_labels(table, "key", [self.key])
        if not self.plan.query.per_key:  # there, a write with no key is a value of its own
            return table.filter(_has_key(table))
        # At one time, a write with the key outranks one without.
        return table.take(np.lexsort((_has_key(table), times_of(table))))

    def _written(self, has_key: bool) -> list[Series]:
        return [series for series in self.job.series if not has_key or self.snapshot.histories[series].keys]

    def _read(self, tables: Tables, has_key: bool) -> list[pa.Table]:
        seen = [self.of_nodes(table) for table in tables.values()]
        if self.key is not None and self.plan.query.per_key:
            seen = [with_labels(table, "key", [self.key]) for table in seen]
        kept = (table.filter(_has_key(table)) if has_key else table for table in seen)
        return [table for table in kept if len(table)]


def _has_key(table: pa.Table) -> Array:
    if "key" not in table.column_names:
        return np.zeros(len(table), np.bool_)
    found: Array = column_of(table, "key").is_valid().to_numpy(zero_copy_only=False)
    return found
