"""The sink for EPISODES: pieces of episodes, with the statistics of their items."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from retroscope.rql.physical import Plan
from retroscope.rql.tree import Episodes
from retroscope.workers.evaluate.search import Cuts
from retroscope.workers.rows import values_in
from retroscope.workers.scan.batch import Array
from retroscope.workers.sinks.cells import shown_cells
from retroscope.workers.sinks.episodes import OPEN, EpisodeDetector
from retroscope.workers.sinks.pages import Page, Piece, Shown
from retroscope.workers.sinks.rows import VALUES_IN_FIRST_PAGE
from retroscope.workers.sinks.statistics import measured


class PieceSink:
    def __init__(self, plan: Plan, shape: Episodes) -> None:
        self._plan, self._detector = plan, EpisodeDetector(shape.lasting_ns)

    def pages(self, cuts: Cuts) -> Iterator[Page]:
        if cuts.first == len(cuts.time):
            return
        found, keys = self._detector.pieces(cuts), cuts.scan.keys.texts
        # A monitor's rows have no items. Its numbers are for its gauges.
        items = cuts.numbers(found.events) if self._plan.query.items else []
        measures = measured(self._plan, items, cuts.time, found.events, found.piece_of, len(found.first), None)
        begins = ~found.continues & (found.cuts > 0)
        firsts = self._shown(cuts, found.first[begins])
        columns = found.start, cuts.group[found.first], found.closing, cuts.time[found.closing], found.cuts, begins
        pieces = [
            Piece(start, keys[group], None if closing == OPEN else end, count, each, next(firsts) if is_first else None)
            for (start, group, closing, end, count, is_first), each in zip(
                zip(*(column.tolist() for column in columns), strict=True), measures, strict=True
            )
        ]
        yield Page(cuts.until, *cuts.counts(), pieces=pieces)

    def _shown(self, cuts: Cuts, events: Array) -> Iterator[Shown]:
        if not (self._plan.shown or self._plan.why):
            yield from itertools.repeat(Shown({}), len(events))
            return
        most = VALUES_IN_FIRST_PAGE // self._plan.values_in_row + 1
        for some in (events[start : start + most] for start in range(0, len(events), most)):
            cells, failures = shown_cells(self._plan, cuts, some)
            columns = {name: values_in(each) for name, each in cells.items()}
            for row in range(len(some)):
                yield Shown({name: column[row] for name, column in columns.items()}, failures.get(row))
