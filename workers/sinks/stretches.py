"""The sink for SUMMARY: each key's cuts in each bucket, weighted by the time for which they stand."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from retroscope.rql.physical import Plan
from retroscope.rql.tree import Summary
from retroscope.workers.evaluate.evaluator import Codes, Values
from retroscope.workers.evaluate.generate import MATCHED, NO_CUT, UNMATCHED
from retroscope.workers.evaluate.search import Cuts
from retroscope.workers.jit import Loop
from retroscope.workers.scan.batch import Array, capacity, grown
from retroscope.workers.sinks.cells import shown_cells
from retroscope.workers.sinks.pages import Page, Stretch, Tail
from retroscope.workers.sinks.statistics import Weights, measured

_NONE = -1
_HEAD, _BUCKET_END, _START, _CUTS, _MATCHED_NS, _LAST, _COLUMNS = range(7)


class StretchSink:
    def __init__(self, plan: Plan, summary: Summary) -> None:
        self._plan, self._summary = plan, summary
        # By group: the verdict at its latest cut, and its stretch in this batch.
        self._latest, self._current = np.full(1, NO_CUT, np.int8), np.full(1, _NONE)

    def pages(self, cuts: Cuts) -> Iterator[Page]:
        if cuts.first == len(cuts.time):
            return
        room, (examined, matched) = (capacity(cuts.scan.groups),), cuts.counts()
        self._latest, self._current = grown(self._latest, room, NO_CUT), grown(self._current, room, _NONE)
        table, found = np.empty((len(cuts.time), _COLUMNS), np.int64), np.empty((3, matched), np.int64)
        given = cuts.verdicts, cuts.group, cuts.time, self._summary.every_ns or 0, self._latest, self._current
        count = _follow(cuts.first, len(cuts.time), *given, table, *found)
        heads, _, starts, counts, matched_ns, lasts = table[:count].T
        self._current[cuts.group[heads]] = _NONE
        events, stretch_of, weights = found
        values, tails = cuts.numbers(events), lasts[lasts != _NONE]
        spent = Weights(weights, bool(self._summary.percentiles))
        measures = measured(self._plan, values, cuts.time, events, stretch_of, count, spent)
        whys = self._whys(cuts, np.union1d(starts[counts > 0], events[tails]))
        ends, keys = self._tails(cuts, values, events, tails, whys), cuts.scan.keys.texts
        columns = cuts.time[heads], cuts.group[heads], starts, cuts.time[starts], counts, matched_ns, lasts != _NONE
        stretches = [
            Stretch(head, keys[group], start, size, time_ns, each, whys.get(first), next(ends) if has_tail else None)
            for (head, group, first, start, size, time_ns, has_tail), each in zip(
                zip(*(column.tolist() for column in columns), strict=True), measures, strict=True
            )
        ]
        yield Page(cuts.until, examined, matched, stretches=stretches)

    def _whys(self, cuts: Cuts, events: Array) -> dict[int, Any]:
        if not self._plan.why:
            return {}
        return dict(zip(events.tolist(), shown_cells(self._plan, cuts, events)[0]["why"], strict=True))

    def _tails(
        self, cuts: Cuts, values: list[Values], events: Array, tails: Array, whys: dict[int, Any]
    ) -> Iterator[Tail]:
        """`tails` are places in `events`, at which `values` are."""
        values = [
            Codes(each.kind, each.codes[tails]) if isinstance(each, Codes) else [each[at] for at in tails.tolist()]
            for each in values
        ]
        events = events[tails]
        standing = measured(self._plan, values, cuts.time, events, np.arange(len(tails)), len(tails), None)
        return map(Tail, cuts.time[events].tolist(), standing, map(whys.get, events.tolist()))


@Loop
def _follow(
    begin: int,
    end: int,
    verdicts: Array,
    groups: Array,
    times: Array,
    every_ns: int,
    latest: Array,
    current: Array,
    table: Array,
    events: Array,
    stretch_of: Array,
    weights: Array,
) -> int:
    count, matched = 0, 0
    for at in range(begin, end):
        g, verdict, t = groups[at], verdicts[at], times[at]
        if verdict == MATCHED or (latest[g] != UNMATCHED and verdict != NO_CUT):
            row = current[g] * _COLUMNS
            if current[g] == _NONE or (every_ns and t >= table[row + _BUCKET_END]):
                current[g], row = count, count * _COLUMNS
                table[row + _HEAD], table[row + _BUCKET_END] = at, t - t % max(every_ns, 1) + every_ns
                table[row + _START], table[row + _CUTS], table[row + _MATCHED_NS] = at, 0, 0
                count += 1
            elif table[row + _LAST] != _NONE:
                weights[table[row + _LAST]] = t - times[events[table[row + _LAST]]]
                table[row + _MATCHED_NS] += weights[table[row + _LAST]]
            table[row + _LAST], latest[g] = _NONE, verdict
            if verdict == MATCHED:
                table[row + _START] = table[row + _START] if table[row + _CUTS] else at
                table[row + _CUTS] += 1
                table[row + _LAST] = matched
                events[matched], stretch_of[matched], weights[matched] = at, current[g], 0
                matched += 1
    return count
