"""The one sweep: a search that has read a store up to some time, and can go on from there.

A stored query, a WATCH, a monitor and the timeline differ only in their sinks, and in how far they tell it to go.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

import pyarrow as pa

from retroscope.blockstore.reader import Reader
from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.states import state_before
from retroscope.blockstore.writes import EARLIEST, Series, times_of, with_labels
from retroscope.rql.physical import Plan
from retroscope.rql.shards import Shard
from retroscope.workers.control import Control
from retroscope.workers.evaluate.search import Cuts, Programs, Search
from retroscope.workers.jit import Overflow
from retroscope.workers.scan.catalog import lives_of
from retroscope.workers.scan.labels import Labels
from retroscope.workers.scan.merging import Scan
from retroscope.workers.schedule.job import Job
from retroscope.workers.sinks.pages import Page
from retroscope.workers.sinks.pieces import PieceSink
from retroscope.workers.sinks.rows import RowSink

Tables = dict[Series, pa.Table]


class Sink(Protocol):
    def pages(self, cuts: Cuts) -> Iterable[Page]:
        """Take the next cuts, and give any pages that they make."""


def answer_sink(plan: Plan, control: Control) -> Sink:
    return PieceSink(plan) if plan.query.shape else RowSink(plan, control)


def search_shard(job: Job, shard: Shard, control: Control) -> Iterator[Page]:
    yield from Cursor(job, shard.start, control, [answer_sink(job.plan, control)]).pages(job.snapshot, shard.end)


class Cursor:
    def __init__(
        self, job: Job, start: int, control: Control, sinks: Sequence[Sink], observe: Callable[[Tables], object] = bool
    ) -> None:
        """`observe` is shown the writes as they are read."""
        self._job, self._start, self._control, self._sinks, self._observe = job, start, control, sinks, observe
        self._keys = Labels([None])
        self._begin(job.programs())

    def pages(self, snapshot: Snapshot, end: int) -> Iterator[Page]:
        """Go on to `end`, in a snapshot that agrees with the earlier ones about all that was read."""
        reader, told = Reader(self._job.store, snapshot), 0
        for page in self._exact_pages(reader, end):
            page.damage, told = list(reader.damage.values())[told:], len(reader.damage)
            yield page

    def _begin(self, programs: Programs) -> None:
        plan = programs.plan
        self._scan = Scan(plan, self._keys, self._job.opening)
        self._search = Search(programs, self._scan, self._control, self._start)
        self._next = EARLIEST if plan.lookback_ns is None else max(self._start - plan.lookback_ns, EARLIEST)
        self._has_state = False

    def _exact_pages(self, reader: Reader, end: int) -> Iterator[Page]:
        try:
            yield from self._pages(reader, end)
        except Overflow:
            # The sinks have seen nothing of the batch that overflowed, so a new search takes over where they are.
            self._begin(self._job.programs(exact=True))
            yield from self._pages(reader, end)

    def _pages(self, reader: Reader, end: int) -> Iterator[Page]:
        query, key = self._job.plan.query, self._job.request.key
        if self._job.plan.reads_lives:
            self._scan.set_lives(lives_of(reader.snapshot.ledger, query.nodes))
        for tables, until in self._writes(reader, end) if end >= self._next else ():
            self._control.pause()
            self._observe(tables)
            if key is not None and query.per_key:
                tables = {series: with_labels(table, "key", [key]) for series, table in tables.items()}
            for cuts in self._search.feed(tables, until):
                self._start = max(self._start, cuts.until + 1)
                for sink in self._sinks:
                    yield from sink.pages(cuts)
                if cuts.failure:
                    yield Page(cuts.until, failure=cuts.failure)
                    return
        yield Page(end)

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
