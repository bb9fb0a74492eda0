"""The sink for a query that has neither EPISODES nor SUMMARY: a row for each matching cut."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from retroscope.rql.physical import Plan
from retroscope.workers.control import Control
from retroscope.workers.evaluate.evaluator import Codes
from retroscope.workers.evaluate.search import Cuts
from retroscope.workers.rows import TIME, Rows
from retroscope.workers.scan.batch import Array
from retroscope.workers.sinks.cells import labelled, shown_cells
from retroscope.workers.sinks.pages import Matches, Page
from retroscope.workers.sinks.statistics import vector_of

# Pages begin small, since many callers want only the first rows. They grow if no Python is run for each row.
VALUES_IN_FIRST_PAGE = 1 << 13
_MOST_VALUES_IN_PAGE = 1 << 18


class RowSink:
    def __init__(self, plan: Plan, control: Control) -> None:
        self._plan, self._control = plan, control
        self._values_in_page = VALUES_IN_FIRST_PAGE

    def pages(self, cuts: Cuts) -> Iterator[Page]:
        events, start = self._contenders(cuts) if self._control.wants_rows else np.empty(0, np.int64), cuts.first
        while len(events) and self._control.wants_rows:
            until = int(cuts.time[events[: self._values_in_page // self._plan.values_in_row + 1][-1]])
            end = int(np.searchsorted(cuts.time, until, "right"))
            taken, events = np.split(events, [np.searchsorted(events, end)])
            yield Page(until, *cuts.counts(start, end), self._matches(cuts, taken, start))
            start = end
        if start < len(cuts.time):
            yield Page(cuts.until, *cuts.counts(start))

    def _matches(self, cuts: Cuts, events: Array, start: int) -> Matches:
        times, groups, keys = cuts.time[events], cuts.group[events], cuts.scan.keys.texts
        cells, failures = shown_cells(self._plan, cuts, events)
        if not any(isinstance(each, list) for each in cells.values()):
            self._values_in_page = min(2 * self._values_in_page, _MOST_VALUES_IN_PAGE)
        own = {"time": pa.array(times).view(TIME)}
        if self._plan.query.per_key:
            own["key"] = labelled(groups.astype(np.int64), keys)
        cells = own | cells
        if (times[1:] == times[:-1]).any():
            places = list(zip(times.tolist(), map(keys.__getitem__, groups.tolist()), strict=True))
            order = sorted(range(len(events)), key=places.__getitem__)
            cells = {
                name: [each[at] for at in order] if isinstance(each, list) else each.take(order)
                for name, each in cells.items()
            }
            failures = {row: failures[at] for row, at in enumerate(order) if at in failures}
        examined = []
        if self._plan.stops_at_limit:
            ends = np.flatnonzero(cuts.verdicts[start : np.searchsorted(cuts.time, times[-1], "right")]) + start
            spared = cuts.scan.spared.between(cuts.time[start], times)
            examined = (np.searchsorted(cuts.time[ends], times, "right") + spared).tolist()
        return Matches(Rows(cells), failures, examined)

    def _contenders(self, cuts: Cuts) -> Array:
        """Return the matching cuts, without those that enough others of this batch would come before."""
        events, order, limit = cuts.matching(), self._plan.query.order, self._plan.query.limit
        if limit is None or len(events) <= limit:
            return events
        if limit == 0:
            return events[:0]
        times = cuts.time[events]
        if order is None or order.column == "time":
            ranks = ~times if order and order.descending else times
        elif (columns := cuts.numbers(events)) and isinstance(columns[0], Codes):
            data, valid = vector_of(columns[0])
            last = np.inf if data.dtype == np.float64 else np.iinfo(np.int64).max
            if valid is not None and (np.abs(data[valid]) == last).any():
                return events  # a NULL could not be put after these
            ranks = np.where(True if valid is None else valid, -data if order.descending else data, last)
        else:
            return events
        worst = np.partition(ranks, limit - 1)[limit - 1]
        better, tied = ranks < worst, ranks == worst
        last_time = times[tied][limit - np.count_nonzero(better) - 1]
        kept: Array = events[better | tied & (times <= last_time)]
        return kept
