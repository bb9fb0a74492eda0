"""One query over one snapshot: its shards, and the search of any one of them."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from functools import cached_property

import pyarrow as pa
from msgspec import Struct

from retroscope.blockstore.reader import Reader
from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.states import state_before
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import EARLIEST, Series, times_of
from retroscope.rql.plan import make_plan
from retroscope.rql.shards import Shard, cut_range, shard_borders
from retroscope.rql.tree import Expr
from retroscope.workers.batch import capacity
from retroscope.workers.catalog import catalog_of, lives_of
from retroscope.workers.pages import Page
from retroscope.workers.search import Control, Search

Tables = dict[Series, pa.Table]

SHARD_ROWS = 1 << 21
_ROWS_FOR_EACH_STANDING_WRITE = 16


class Request(Struct, frozen=True):
    """With the same snapshot, this makes the same job in any process."""

    text: str
    now: int
    until: int  # no cut after this is looked at
    explains: bool = False
    shard_rows: int | None = None
    watches: bool = False
    ahead_ns: int = 0  # how far the nodes' clocks have got past `now`


class Job:
    def __init__(self, store: Store, snapshot: Snapshot, request: Request) -> None:
        self.store = store
        self.snapshot = snapshot
        self.request = request
        self.plan = make_plan(
            request.text, catalog_of(snapshot), now=request.now, ahead_ns=request.ahead_ns, watches=request.watches
        )
        query = self.plan.query
        self.series = [Series(variable.log, variable.name) for variable in query.variables]
        self.opening: int | None = self.opened_at(query.start).opening

    @cached_property
    def borders(self) -> list[int]:
        histories = [self.snapshot.histories[series] for series in self.series]
        standing = sum(history.keys * len(history.nodes) for history in histories)
        rows = self.request.shard_rows or max(SHARD_ROWS, capacity(_ROWS_FOR_EACH_STANDING_WRITE * standing))
        return shard_borders(((at.chunk.first, at.chunk.rows) for each in histories for at in each.chunks), rows)

    @property
    def extent(self) -> tuple[int, int]:
        """The times of the first and the last write of the query's variables."""
        histories = [self.snapshot.histories[series] for series in self.series]
        return min(history.first for history in histories), max(history.last for history in histories)

    def on(self, snapshot: Snapshot) -> Job:
        """Return this job over a later snapshot, for which its plan still holds."""
        job = copy.copy(self)
        job.snapshot = snapshot
        vars(job).pop("borders", None)
        return job

    def opened_at(self, start: int | None) -> Job:
        """Return this job with another start. The state that stands there makes a cut."""
        job = copy.copy(self)
        # Retention has left only the state at the horizon, and not the cuts that led to it.
        job.opening = max((time for time in (start, self.snapshot.ledger.horizon) if time is not None), default=None)
        return job

    @property
    def whole(self) -> Shard:
        query, until = self.plan.query, self.request.until
        end = until if query.end is None else min(query.end, max(until, query.start or 0))
        return Shard(EARLIEST if self.opening is None else self.opening, end)

    def horizon_in(self, snapshot: Snapshot) -> int:
        """Return the time to which an open episode lasts."""
        query = self.plan.query
        written = [history.last for series, history in snapshot.histories.items() if series.log in query.logs]
        heard = [run.last_seen for run in snapshot.ledger.runs.values() if not run.logs.isdisjoint(query.logs)]
        return min(max(written + heard), self.whole.end) if query.end is None else query.end

    def shards(self) -> list[Shard]:
        return cut_range(self.whole, self.borders, self.plan.lookback_ns)

    def search(self, shard: Shard, control: Control) -> Iterator[Page]:
        yield from Cursor(self, shard.start, control).pages(self.snapshot, shard.end)


class Cursor:
    """A search that has read a store up to some time, and can go on from there."""

    def __init__(self, job: Job, start: int, control: Control, gauged: Sequence[Expr] = ()) -> None:
        self._job = job
        self._control = control
        self._lives: dict[str, Sequence[int]] = {}
        self._search = Search(
            job.plan,
            control,
            self._lives,
            start=start,
            opening=job.opening,
            explains=job.request.explains,
            gauged=gauged,
        )
        self._next = EARLIEST if job.plan.lookback_ns is None else max(start - job.plan.lookback_ns, EARLIEST)
        self._has_state = False
        self.gauges = self._search.gauges

    def pages(self, snapshot: Snapshot, end: int) -> Iterator[Page]:
        reader, told = Reader(self._job.store, snapshot), 0
        self._lives.update(lives_of(snapshot.ledger, self._job.plan.query.nodes))
        for tables, until in self._writes(reader, end) if end >= self._next else ():
            for page in self._search.feed(tables, until):
                page.damage, told = list(reader.damage.values())[told:], len(reader.damage)
                yield page
            if self._search.is_over:
                return
        yield Page(end, damage=list(reader.damage.values())[told:])

    def _writes(self, reader: Reader, end: int) -> Iterator[tuple[Tables, int]]:
        """Yield the start state and then the writes, each with the time up to which they reach."""
        job, begin = self._job, self._next
        scan = reader.scan_shared if self._has_state else reader.scan
        if not self._has_state:
            states = {each: state_before(reader, each, begin, job.borders, self._control.pause) for each in job.series}
            yield {each: state for each, state in states.items() if state is not None}, begin - 1
        self._has_state, self._next = True, end + 1
        for tables in scan(job.series, begin, end):
            yield tables, max(int(times_of(table)[-1]) for table in tables.values())
        yield {}, end
