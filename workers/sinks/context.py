"""What led up to a row: the last changes to the query's variables, and the last message receipts."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from retroscope.blockstore.block import BLOCK_BYTES, CHUNK_ROWS
from retroscope.blockstore.reader import Reader
from retroscope.blockstore.snapshot import History
from retroscope.blockstore.states import state_before
from retroscope.blockstore.store import Store
from retroscope.blockstore.values import changes_of, labels_of, values_of
from retroscope.blockstore.writes import FOREVER, RECEIPTS, Change, Series, concat_writes, times_of
from retroscope.rql.shards import shard_borders
from retroscope.rql.times import format_time
from retroscope.rql.tree import Op, walk
from retroscope.workers.schedule.job import Job
from retroscope.workers.sinks.repeats import has_plain_writes, without_repeats
from retroscope.workers.values import shown

MOST_EVENTS = 10_000
_CACHE_BYTES = 128 << 20


class Context:
    """`pause` is called between pieces of work, and may raise to end it."""

    def __init__(self, job: Job, count: int, pause: Callable[[], object]) -> None:
        self._job, self._count, self._pause = job, count, pause
        self._nodes = pa.array(job.plan.nodes, pa.string())
        self._runs = job.snapshot.ledger.runs
        histories = job.snapshot.histories
        self._starts = {
            series: _stretch_starts(histories[series], job.store.block_rows)
            for series in (RECEIPTS, *job.series)
            if series in histories
        }
        # A repeated value is news to a query that asks how old it is.
        asks_age = any(
            isinstance(part, Op) and part.name == "age" for expr in job.plan.query.exprs for part in walk(expr)
        )
        self._only_changes = {series for series in job.series if not asks_age and has_plain_writes(histories[series])}
        # Neighbouring rows read the same stretches.
        self._reader = Reader(Store.open(job.store.files.url, cache_bytes=_CACHE_BYTES), job.snapshot)

    def before(self, time: int, key: str | None) -> list[dict[str, Any]]:
        """Return the events up to `time`, oldest first. With a key, the writes to other keys are left out."""
        found: dict[Series, list[pa.Table]] = {series: [] for series in self._starts}
        unread = {series: bisect_right(starts, time) for series, starts in self._starts.items()}
        times: list[int] = []
        # Reading the latest stretch first spares a variable that never changes from being read to its beginning.
        while ends := {series: self._starts[series][count] for series, count in unread.items() if count}:
            series = max(ends, key=ends.__getitem__)
            if len(times) == self._count and ends[series] <= times[0]:
                break
            unread[series] -= 1
            if events := self._stretch(series, unread[series]):  # one that has only repeats is empty
                events = self._last_seen(events[: np.searchsorted(times_of(events), time, "right")], key)
                found[series].insert(0, events)
                times = sorted(times + times_of(events).tolist())[-self._count :]
        described = [event for series in found for table in found[series] for event in self._described(series, table)]
        return sorted(described, key=lambda event: event["time"])[-self._count :]

    def _stretch(self, series: Series, number: int) -> pa.Table | None:
        reader, (start, following) = self._reader, self._starts[series][number : number + 2]

        def read() -> pa.Table | None:
            self._pause()
            if not (tables := [found[series] for found in reader.scan([series], start, following - 1)]):
                return None
            if series not in self._only_changes:
                return concat_writes(tables)
            is_lean = self._job.plan.starts_lean
            state = state_before(reader, series, start, self._job.borders, self._pause, is_lean=is_lean)
            return without_repeats(state, concat_writes(tables), self._runs.values())

        return reader.store.tables.get(
            (series, start), read, lambda table: table.get_total_buffer_size() if table else 0
        )

    def _last_seen(self, table: pa.Table, key: str | None) -> pa.Table:
        reach = count = self._count
        while True:
            tail = table[max(len(table) - reach, 0) :]
            seen = pc.is_in(tail["node"].cast(pa.string()), self._nodes)
            if key is not None and "key" in tail.column_names:
                seen = pc.and_(seen, pc.equal(tail["key"].cast(pa.string()), key).fill_null(True))
            tail = tail.filter(seen)
            if len(tail) >= count or reach >= len(table):
                return tail[max(len(tail) - count, 0) :]
            reach *= 16

    def _described(self, series: Series, table: pa.Table) -> Iterator[dict[str, Any]]:
        if not len(table):
            return
        places = zip(times_of(table).tolist(), labels_of(table, "node"), strict=True)
        events = [{"time": format_time(time), "node": node} for time, node in places]
        if series == RECEIPTS:
            for event, run, sent in zip(events, labels_of(table, "text"), table["int"].to_pylist(), strict=True):
                yield {**event, "from": self._runs[run].node if run in self._runs else None, "sent": format_time(sent)}
            return
        changes = changes_of(table)
        for event, key, value, change in zip(events, labels_of(table, "key"), values_of(table), changes, strict=True):
            event |= {"variable": series.variable, "key": key, "value": shown(value)}
            yield event if change is None else {**event, "change": Change(change).name.lower()}


def _stretch_starts(history: History, block_rows: int) -> list[int]:
    """Cut a history into stretches of about a chunk, or less where it has long texts. FOREVER ends the last."""
    sizes = (
        (at.chunk.first, max(at.chunk.rows, CHUNK_ROWS * at.block.text_bytes // BLOCK_BYTES)) for at in history.chunks
    )
    return [history.first, *shard_borders(sizes, min(CHUNK_ROWS, block_rows) // 2), FOREVER]
