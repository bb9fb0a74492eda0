"""Reading a store into one search: a start state, and then the writes."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from retroscope.blockstore.expiry import Expirer
from retroscope.blockstore.lives import ALIVE, Edge, births_of
from retroscope.blockstore.reader import Reader
from retroscope.blockstore.states import state_before
from retroscope.blockstore.writes import Series, times_of, with_labels
from retroscope.workers.control import Control
from retroscope.workers.evaluate.search import Cuts, Programs, Search
from retroscope.workers.scan.batch import Array
from retroscope.workers.scan.labels import Labels
from retroscope.workers.scan.lives import with_expired_writes
from retroscope.workers.scan.merging import Scan
from retroscope.workers.schedule.job import Job

Tables = dict[Series, pa.Table]


class Feeder:
    def __init__(self, job: Job, programs: Programs, keys: Labels, control: Control, *, begin: int, start: int) -> None:
        """It reads from `begin`. The cuts before `start` only prepare the state."""
        self._job, self._control, self._next = job, control, begin
        self._scan, self.search = self._pipeline(programs, keys, begin, start)
        self._has_state, self._is_lean = False, job.plan.starts_lean
        self._expirers = {series: Expirer() for series in job.series}

    def _pipeline(self, programs: Programs, keys: Labels, begin: int, start: int) -> tuple[Scan, Search]:
        scan = Scan(programs.plan, keys, self._job.opening, begin)
        return scan, Search(programs, scan, self._control, start)

    def cuts(self, reader: Reader, end: int, observe: Callable[[Tables], object] = bool) -> Iterator[Cuts]:
        """Go on to `end`. `observe` is shown the writes as they are read."""
        job = self._job
        edges = job.edges_in(reader.snapshot)
        self._scan.set_edges(edges)
        births = births_of(edges) if job.plan.query.live else {}
        unkeyed = None if self._keys_may_finish(reader, edges, end) else self._unkeyed_chunks(reader, end)
        for stored, until in self._writes(reader, end, births) if end >= self._next else ():
            self._control.pause()
            expired = (
                (each, expirer.apply(stored.get(each), until, births)) for each, expirer in self._expirers.items()
            )
            read = {each: table for each, table in expired if table is not None}
            observe(read)
            key = job.request.key if job.plan.query.per_key else None
            tables = read if key is None else {each: with_labels(read[each], "key", [key]) for each in read}
            self._scan.unkeyed_later = None if unkeyed is None else int(unkeyed[unkeyed[:, 0] > until, 1].sum())
            yield from self.search.feed(tables, until)

    def _keys_may_finish(self, reader: Reader, edges: list[Edge], end: int) -> bool:
        plan, histories = self._job.plan, reader.snapshot.histories
        if plan.finishing is None:
            return False
        read = [histories[each] for each in self._job.series if each in histories]
        last, keyed = max((each.last for each in read), default=end), [each for each in read if each.keys]
        return (
            any("ttl" in history.columns for history in keyed)
            or any(at.part.ended_keys for history in keyed for at in history.between(self._next, end))
            or (plan.query.live and any(self._next <= time <= last for time, _, state in edges if not state & ALIVE))
        )

    def _unkeyed_chunks(self, reader: Reader, end: int) -> Array:
        """Return the first time and the rows of each chunk to come of which every write goes to every key."""
        plan, histories = self._job.plan, reader.snapshot.histories
        unkeyed = [histories[each] for each in self._job.series if each in histories and not histories[each].keys]
        chunks = (at for history in unkeyed if plan.query.per_key for at in history.between(self._next, end))
        nodes = set(plan.nodes)
        whole = [at.chunk for at in chunks if at.chunk.last <= end and nodes.issuperset(at.part.nodes)]
        return np.array([(chunk.first, chunk.rows) for chunk in whole], np.int64).reshape(-1, 2)

    def _writes(self, reader: Reader, end: int, births: dict[str, list[int]]) -> Iterator[tuple[Tables, int]]:
        """Yield the start state and then the writes, each with the time up to which they reach."""
        job, begin, pause = self._job, self._next, self._control.pause
        scan = reader.scan_shared if self._has_state else reader.scan
        if not self._has_state:
            states = {
                each: state_before(reader, each, begin, job.borders, pause, births, is_lean=self._is_lean)
                for each in job.series
            }
            found = {each: state for each, state in states.items() if state is not None}
            yield {each: with_expired_writes(found[each], births) for each in found} if births else found, begin - 1
        self._has_state, self._next = True, end + 1
        for tables in scan(job.series, begin, end):
            yield tables, max(int(times_of(table)[-1]) for table in tables.values())
        yield {}, end
