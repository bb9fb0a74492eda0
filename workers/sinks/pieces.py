"""The sink for EPISODES and SUMMARY: pieces of episodes or of buckets, with the statistics of their items."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from retroscope.rql.physical import Plan
from retroscope.rql.tree import Episodes, Summary
from retroscope.workers.evaluate.evaluator import Codes
from retroscope.workers.evaluate.objects import Fault
from retroscope.workers.evaluate.search import Cuts, failure_of
from retroscope.workers.jit import Loop
from retroscope.workers.rows import values_in
from retroscope.workers.scan.batch import Array, capacity, grown
from retroscope.workers.sinks import statistics
from retroscope.workers.sinks.cells import shown_cells
from retroscope.workers.sinks.episodes import OPEN, EpisodeDetector, Pieces
from retroscope.workers.sinks.pages import Page, Piece, Shown, Statistic
from retroscope.workers.sinks.rows import VALUES_IN_FIRST_PAGE


class PieceSink:
    def __init__(self, plan: Plan) -> None:
        self._plan, shape = plan, plan.query.shape
        self._every_ns = shape.every_ns if isinstance(shape, Summary) else None
        self._detector = EpisodeDetector(shape.lasting_ns) if isinstance(shape, Episodes) else None
        self._current = np.full(1, OPEN)  # by group: its bucket's piece in this batch

    def pages(self, cuts: Cuts) -> Iterator[Page]:
        if cuts.first == len(cuts.time):
            return
        found = self._detector.pieces(cuts) if self._detector else self._buckets(cuts)
        measures, keys = self._measure(cuts, found), cuts.scan.keys.texts
        begins = ~found.continues & (found.cuts > 0)
        firsts = self._shown(cuts, found.first[begins])
        columns = found.start, cuts.group[found.first], found.closing, cuts.time[found.closing], found.cuts, begins
        pieces = [
            Piece(
                start,
                keys[group],
                None if closing == OPEN else end,
                count,
                [each[at] for each in measures],
                next(firsts) if is_first else None,
            )
            for at, (start, group, closing, end, count, is_first) in enumerate(
                zip(*(each.tolist() for each in columns), strict=True)
            )
        ]
        yield Page(cuts.until, *cuts.counts(), pieces=pieces)

    def _buckets(self, cuts: Cuts) -> Pieces:
        events, self._current = cuts.matching(), grown(self._current, (capacity(cuts.scan.groups),), OPEN)
        buckets = cuts.time[events] // self._every_ns if self._every_ns else np.zeros(len(events), np.int64)
        firsts, piece_of = np.empty((2, len(events)), np.int64)
        count = _bucket(0, len(events), events, buckets, cuts.group, self._current, firsts, piece_of)
        first, sizes = events[firsts[:count]], np.bincount(piece_of, minlength=count)
        self._current[cuts.group[first]] = OPEN
        return Pieces(first, np.full(count, OPEN), sizes, np.zeros(count, bool), cuts.time[first], events, piece_of)

    def _measure(self, cuts: Cuts, pieces: Pieces) -> list[list[Statistic]]:
        """A monitor's rows have no items. Its numbers are for its gauges."""
        count, measures = len(pieces.first), []
        for output, values in (
            zip(self._plan.numbers, cuts.numbers(pieces.events), strict=True) if self._plan.query.items else ()
        ):
            if isinstance(values, Codes):
                vector = statistics.vector_of(values)
                measures.append(statistics.of_column(vector, pieces.piece_of, count, with_totals=not self._detector))
                continue
            measures.append([Statistic() for _ in range(count)])
            for value, piece, time in zip(
                values, pieces.piece_of.tolist(), cuts.time[pieces.events].tolist(), strict=True
            ):
                found = failure_of(value, output.expr, time) if type(value) is Fault else value
                statistics.add_value(measures[-1][piece], found)
        return measures

    def _shown(self, cuts: Cuts, events: Array) -> Iterator[Shown]:
        most = VALUES_IN_FIRST_PAGE // self._plan.values_in_row + 1
        for some in (events[start : start + most] for start in range(0, len(events), most)):
            cells, failures = shown_cells(self._plan, cuts, some)
            columns = {name: values_in(each) for name, each in cells.items()}
            for row in range(len(some)):
                yield Shown({name: column[row] for name, column in columns.items()}, failures.get(row))


@Loop
def _bucket(
    begin: int, end: int, events: Array, buckets: Array, groups: Array, current: Array, firsts: Array, piece_of: Array
) -> int:
    count = 0
    for at in range(begin, end):
        g = groups[events[at]]
        if current[g] == OPEN or buckets[firsts[current[g]]] != buckets[at]:
            current[g], firsts[count] = count, at
            count += 1
        piece_of[at] = current[g]
    return count
