"""What led up to a row: the last writes of the query's variables, and the last message receipts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from retroscope.blockstore.reader import Reader
from retroscope.blockstore.store import Store
from retroscope.blockstore.values import changes_of, labels_of, values_of
from retroscope.blockstore.writes import RECEIPTS, Change, Series, times_of
from retroscope.rql.times import format_time
from retroscope.workers.schedule.job import Job
from retroscope.workers.values import shown

MOST_EVENTS = 10_000
_CACHE_BYTES = 128 << 20


class Context:
    def __init__(self, job: Job, count: int) -> None:
        self._count = count
        self._nodes = pa.array(job.plan.nodes, pa.string())
        self._runs = job.snapshot.ledger.runs
        self._series = [series for series in (RECEIPTS, *job.series) if series in job.snapshot.histories]
        # Neighbouring rows read the same chunks.
        self._reader = Reader(Store.open(job.store.files.url, cache_bytes=_CACHE_BYTES), job.snapshot)

    def before(self, time: int, key: str | None) -> list[dict[str, Any]]:
        """Return the events up to `time`, oldest first. With a key, the writes to other keys are left out."""
        events = [event for series in self._series for event in self._latest(series, time, key)]
        events.sort(key=lambda event: event["time"])
        return events[-self._count :]

    def _latest(self, series: Series, end: int, key: str | None) -> list[dict[str, Any]]:
        events: list[dict[str, Any]] = []
        history = self._reader.snapshot.histories[series]
        for at in reversed(history.between(history.first, end)):
            if len(events) < self._count and at.chunk.first <= end:
                tables = [found[series] for found in self._reader.scan([series], at.chunk.first, end)]
                for table in reversed(tables):
                    events[:0] = self._described(series, self._last_seen(table, key, self._count - len(events)))
                end = at.chunk.first - 1
        return events

    def _last_seen(self, table: pa.Table, key: str | None, count: int) -> pa.Table:
        reach = count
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
