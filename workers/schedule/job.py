"""One query over one snapshot: its plan and its shards."""

from __future__ import annotations

import copy
import threading
from functools import cached_property

import pyarrow as pa
from msgspec import Struct

from retroscope.blockstore.lives import Edge, edges_of, only_retirements, with_retirements
from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import EARLIEST, RECEIPTS, Series
from retroscope.rql.catalog import Catalog
from retroscope.rql.physical import Plan, Purpose
from retroscope.rql.planner import make_plan
from retroscope.rql.shards import Shard, cut_range, shard_borders
from retroscope.rql.witnesses import Explains
from retroscope.workers.causal.generate import PossiblePrograms
from retroscope.workers.evaluate.search import Programs
from retroscope.workers.scan.batch import capacity
from retroscope.workers.scan.catalog import catalog_of

SHARD_ROWS = 1 << 21
_ROWS_FOR_EACH_STANDING_WRITE = 16


class Request(Struct, frozen=True):
    """With the same snapshot, this makes the same job in any process."""

    text: str
    now: int
    until: int  # no cut after this is looked at
    explains: Explains = False
    shard_rows: int | None = None
    purpose: Purpose = "answer"
    ahead_ns: int = 0  # how far the nodes' clocks have got past `now`
    key: str | None = None  # under PER KEY, the only one to search


class Job:
    def __init__(self, store: Store, snapshot: Snapshot, request: Request) -> None:
        self.store = store
        self.snapshot = snapshot
        self.request = request
        self.plan = self._plan(catalog_of(snapshot), exact=False)
        self._programs: dict[bool, Programs] = {}
        query = self.plan.query
        self.series = [Series(variable.log, variable.name) for variable in query.variables]
        self.sources = [*self.series, *[RECEIPTS] * bool(query.skew_ns)]  # all that the answer depends on
        self.opening: int | None = self.opened_at(query.start).opening
        self.carrying = threading.Lock()
        self.unsaved: dict[str, pa.Table] = {}  # what was carried to borders, where the store cannot be written

    def programs(self, *, exact: bool = False) -> Programs:
        """The exact ones are for going on with once a number has outgrown its machine word."""
        if exact not in self._programs:
            plan = self._plan(self.plan.typer.catalog, exact=True) if exact else self.plan
            self._programs[exact] = (PossiblePrograms if plan.method else Programs)(plan)
        return self._programs[exact]

    def _plan(self, catalog: Catalog, *, exact: bool) -> Plan:
        request = self.request
        return make_plan(
            request.text,
            catalog,
            now=request.now,
            ahead_ns=request.ahead_ns,
            purpose=request.purpose,
            explains=request.explains,
            exact=exact,
        )

    @cached_property
    def borders(self) -> list[int]:
        histories = [self.snapshot.histories[series] for series in self.series]
        standing = sum(history.standing_writes(is_lean=self.plan.starts_lean) for history in histories)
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

    def edges_in(self, snapshot: Snapshot) -> list[Edge]:
        """Return the starts and ends of runs that the plan reads."""
        plan = self.plan
        if not plan.reads_runs:
            return []
        # A watcher never passes a run that is still reporting, and must see it end if it goes silent.
        now = None if plan.is_standing else self.request.now
        edges = edges_of(snapshot.ledger, plan.query.nodes if plan.lives == "all" else set(plan.nodes), now=now)
        if not plan.drops_retired:
            return edges
        edges = with_retirements(edges, snapshot.ledger, set(plan.nodes))
        return edges if plan.lives else list(only_retirements(edges))

    @property
    def searched(self) -> Shard:
        """With no range, a stored query makes no cut in the silence after its logs."""
        whole = self.whole
        return Shard(whole.start, min(whole.end, max(self.horizon_in(self.snapshot), whole.start)))

    def shards(self) -> list[Shard]:
        return cut_range(self.searched, self.borders, self.plan.lookback_ns or 0)
