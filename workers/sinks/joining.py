"""Putting pieces together into episodes, and those into rows."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from sortedcontainers import SortedKeyList

from retroscope.rql.errors import QueryError
from retroscope.rql.physical import Plan
from retroscope.rql.times import format_time
from retroscope.rql.tree import Episodes
from retroscope.workers.sinks.episodes import lasts
from retroscope.workers.sinks.ordering import MOST_HELD_ROWS, Row
from retroscope.workers.sinks.pages import Failure, Page, Piece, Statistic


class Joiner:
    """Gives each whole piece as soon as no other can come before it, in order of start and then key."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        shape = plan.query.shape
        self._lasting_ns = shape.lasting_ns if isinstance(shape, Episodes) else 0
        self._open: dict[str | None, Piece] = {}  # by key, in order of start
        self.announced: dict[str | None, Piece] = {}  # by key: the open episodes that `turns` has told of
        self._too_short: dict[str | None, Piece] = {}  # the other open ones, oldest first
        self._whole = SortedKeyList(key=lambda piece: (piece.start, piece.key))

    @property
    def earliest_open(self) -> int | None:
        return next((piece.start for piece in self._open.values()), None)

    def closed(self, page: Page) -> Iterator[Piece]:
        """Take a page, and yield the pieces that it makes whole, in any order of keys."""
        for piece in page.pieces:
            if (earlier := self._open.get(piece.key)) is not None:
                earlier.absorb(piece)
            elif piece.cuts:
                self._open[piece.key] = piece
            else:
                continue
            if piece.end is not None:
                yield from self._long_enough(self._open.pop(piece.key), piece.end)

    def add(self, page: Page) -> Iterator[Piece]:
        self._whole.update(list(self.closed(page)))
        earliest_open = next((piece.start for piece in self._open.values()), math.inf)
        while self._whole and self._whole[0].start < earliest_open:
            yield self._whole.pop(0)
        limit = self._plan.query.limit
        if limit is not None and not self._plan.query.order:
            del self._whole[max(limit, 1) :]
        if len(self._whole) > MOST_HELD_ROWS:
            raise QueryError(
                f"more than the limit of {MOST_HELD_ROWS:,} episodes are waiting for an earlier one to end; "
                "add LASTING or LIMIT, or narrow the range"
            )

    def turns(self, page: Page, horizon: int) -> Iterator[tuple[Piece, bool]]:
        """In place of `add`, yield each episode once it is long enough, and again with True once it is whole."""
        for piece in self.closed(page):
            if self.announced.pop(piece.key, None) is None:
                yield piece, False
            yield piece, True
        for piece in page.pieces:
            if piece.end is not None:
                self._too_short.pop(piece.key, None)
            elif self._open.get(piece.key) is piece:
                self._too_short[piece.key] = piece
        for piece in list(takewhile(lambda piece: self._long_enough(piece, horizon), self._too_short.values())):
            self.announced[piece.key] = self._too_short.pop(piece.key)
            yield piece, False

    def finish(self, horizon: int) -> Iterator[Piece]:
        """An episode that is still open lasts to `horizon`."""
        for piece in self._open.values():
            self._whole.update(self._long_enough(piece, horizon))
        yield from self._whole

    def _long_enough(self, piece: Piece, end: int) -> list[Piece]:
        return [piece] if lasts(piece.start, end, self._lasting_ns) else []


def row_of(piece: Piece, plan: Plan, horizon: int) -> Row:
    """An episode that is still open lasts to `horizon`."""
    cells: dict[str, Any] = {"start": format_time(piece.start)}
    cells["end"] = None if piece.end is None else format_time(piece.end)
    cells["duration_ns"] = max(horizon - piece.start, 0) if piece.end is None else piece.end - piece.start
    if plan.query.per_key:
        cells["key"] = piece.key
    row = Row(cells, piece.start, piece.key, {})
    cells["cuts"], first, measures = piece.cuts, piece.first, iter(piece.statistics)
    for item, kind in zip(plan.query.items, plan.kinds, strict=True):
        measure = Statistic() if kind == "never" else next(measures, Statistic())
        failure: Failure | None = measure.failure
        names = [f"{item.name}_{end}" for end in ("min", "max")]
        if kind == "always" or (measure.numbers and not measure.has_others):
            cells.update(zip(names, (measure.low, measure.high), strict=True))
        elif first:
            cells[item.name] = first.values[item.name]
            failure = failure or (first.failures or {}).get(item.name)
        if failure:
            row.failures.update(dict.fromkeys([item.name, *names], failure))
    if first and plan.why:
        cells["why"] = first.values["why"]
    return row
