"""Pages of matching cuts, for a query that has neither EPISODES nor SUMMARY."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from retroscope.rql.types import NUMBER
from retroscope.workers.batch import Array
from retroscope.workers.frame import Frame
from retroscope.workers.items import Engine, Items
from retroscope.workers.kernels.ranking import in_float_order
from retroscope.workers.kernels.vectors import Vector, encode
from retroscope.workers.pages import Match, Page

_VALUES_IN_PAGE = 1 << 13


class Matches:
    def __init__(self, engine: Engine, *, explains: bool, wants_rows: Callable[[], bool]) -> None:
        """Once `wants_rows` has said no, it must keep to that."""
        plan, order = engine.plan, engine.plan.query.order
        self._query = plan.query
        self._keys = engine.feeder.keys.texts
        self._wants_rows = wants_rows
        self._items = Items(engine, plan.items, explains=explains)
        self._page_rows = max(_VALUES_IN_PAGE // plan.values_in_row, 1)
        self._sort_column = None
        for item, expr in zip(plan.query.items, plan.items, strict=True):
            if order and order.column == item.name:
                self._sort_column = engine.column(expr, NUMBER)

    def pages(self, frame: Frame, columns: Sequence[Vector], first: int, matched: Array) -> Iterator[Page]:
        """`matched` tells of the cuts from number `first` on."""
        examined, until = first, None
        if self._wants_rows():
            cuts = self._contenders(frame, columns, np.flatnonzero(matched) + first)
            times = frame.times[cuts]
            marks = np.searchsorted(frame.times, times, "right").tolist()
            keys = map(self._keys.__getitem__, frame.groups[cuts].tolist())
            rows = zip(self._items.show(frame, columns, cuts), times.tolist(), keys, marks, strict=True)
            matches: list[Match] = []
            for shown, time, key, mark in rows:
                if len(matches) >= self._page_rows and time != until:
                    page = self._page(matches, matched[examined - first :][: matches[-1].examined], matches[-1].time)
                    yield page
                    matches, examined = [], examined + page.examined
                    if not self._wants_rows():
                        break
                matches.append(Match(time, key, mark - examined, shown))
                until = time
        else:
            matches = []
        if len(matched):
            yield self._page(matches, matched[examined - first :], int(frame.times[first + len(matched) - 1]))

    def _page(self, matches: list[Match], matched: Array, until: int) -> Page:
        if self._query.per_key:
            matches.sort(key=lambda match: (match.time, match.key))
        return Page(until, len(matched), int(np.count_nonzero(matched)), matches)

    def _contenders(self, frame: Frame, columns: Sequence[Vector], cuts: Array) -> Array:
        """Leave out the cuts that enough others of this frame would come before."""
        order, limit = self._query.order, self._query.limit
        if limit is None or len(cuts) <= limit:
            return cuts
        if limit == 0:
            return cuts[:0]
        times = frame.times[cuts]
        if order is None or order.column == "time":
            ranks = ~times if order and order.descending else times
        elif self._sort_column is None:
            return cuts
        else:
            values = columns[self._sort_column].take(cuts)
            codes = encode(Vector(values.data), len(cuts))
            codes = in_float_order(codes) if values.data.dtype == np.float64 else codes
            ranks = np.where(values.is_valid(), ~codes if order.descending else codes, np.iinfo(np.int64).max)
        worst = np.partition(ranks, limit - 1)[limit - 1]
        better, tied = ranks < worst, ranks == worst
        last_time = times[tied][limit - np.count_nonzero(better) - 1]
        kept: Array = cuts[better | tied & (times <= last_time)]
        return kept
