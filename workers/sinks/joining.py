"""Putting pieces together into episodes and summaries, and those into rows."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from sortedcontainers import SortedKeyList

from retroscope.rql.errors import QueryError
from retroscope.rql.physical import Plan
from retroscope.rql.times import format_time
from retroscope.rql.tree import Episodes, Summary
from retroscope.workers.sinks.episodes import lasts
from retroscope.workers.sinks.ordering import MOST_HELD_ROWS, Row
from retroscope.workers.sinks.pages import Failure, Page, Piece, Statistic
from retroscope.workers.values import unscaled


class Joiner:
    """Gives each whole piece as soon as no other can come before it, in order of start and then key."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        shape = plan.query.shape
        self._every_ns = shape.every_ns if isinstance(shape, Summary) else None
        self._lasting_ns = shape.lasting_ns if isinstance(shape, Episodes) else 0
        self.open: dict[tuple[str | None, int], Piece] = {}  # by key and bucket, in order of start
        self.announced: dict[str | None, Piece] = {}  # by key: the open episodes that `turns` has told of
        self._too_short: dict[str | None, Piece] = {}  # the other open ones, oldest first
        self._whole = SortedKeyList(key=lambda piece: (piece.start, piece.key))

    def closed(self, page: Page) -> Iterator[Piece]:
        """Take a page, and yield the pieces that it makes whole, in any order of keys."""
        for piece in page.pieces:
            bucket = piece.start // self._every_ns if self._every_ns else 0
            if (earlier := self.open.get((piece.key, bucket))) is not None:
                earlier.absorb(piece)
                piece = earlier
            elif not piece.cuts:
                continue
            elif self._every_ns:
                piece.start = bucket * self._every_ns
            self.open[piece.key, bucket] = piece
            if piece.end is not None:
                yield from self._long_enough(self.open.pop((piece.key, bucket)), piece.end)
        if self._every_ns and self.open and next(iter(self.open))[1] < (page.until + 1) // self._every_ns:
            for name in [name for name in self.open if name[1] < (page.until + 1) // self._every_ns]:
                yield self.open.pop(name)

    def add(self, page: Page) -> Iterator[Piece]:
        self._whole.update(list(self.closed(page)))
        earliest_open = next(iter(self.open.values())).start if self.open else math.inf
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
            elif self.open.get((piece.key, 0)) is piece:
                self._too_short[piece.key] = piece
        for piece in list(takewhile(lambda piece: self._long_enough(piece, horizon), self._too_short.values())):
            self.announced[piece.key] = self._too_short.pop(piece.key)
            yield piece, False

    def finish(self, horizon: int) -> Iterator[Piece]:
        """An episode that is still open lasts to `horizon`."""
        for piece in self.open.values():
            self._whole.update(self._long_enough(piece, horizon))
        yield from self._whole

    def _long_enough(self, piece: Piece, end: int) -> list[Piece]:
        return [piece] if lasts(piece.start, end, self._lasting_ns) else []


def row_of(piece: Piece | None, plan: Plan, horizon: int) -> Row:
    """With no piece, give the summary of no cuts."""
    is_episode = isinstance(plan.query.shape, Episodes)
    cells: dict[str, Any] = {"start": format_time(piece.start) if piece else None}
    if piece and is_episode:
        cells["end"] = None if piece.end is None else format_time(piece.end)
        cells["duration_ns"] = max(horizon - piece.start, 0) if piece.end is None else piece.end - piece.start
    if piece and plan.query.per_key:
        cells["key"] = piece.key
    row = Row(cells, piece.start if piece else None, piece.key if piece else None, {})
    cells["cuts"] = piece.cuts if piece else 0
    first = piece.first if piece else None
    measures = iter(piece.statistics if piece else ())
    for item, kind in zip(plan.query.items, plan.kinds, strict=True):
        measure = Statistic() if kind == "never" else next(measures, Statistic())
        failure: Failure | None = measure.failure
        names = [f"{item.name}_{end}" for end in ("min", "max", "mean")]
        if kind == "always" or (measure.numbers and not measure.has_others):
            cells.update(zip(names, (measure.low, measure.high) if is_episode else _summary(measure), strict=False))
        elif first and is_episode:
            cells[item.name] = first.values[item.name]
            failure = failure or (first.failures or {}).get(item.name)
        if failure:
            row.failures.update(dict.fromkeys([item.name, *names], failure))
    if first and plan.why:
        cells["why"] = first.values["why"]
    return row


def _summary(measure: Statistic) -> tuple[Any, Any, Any]:
    if not measure.numbers:
        return None, None, None
    infinities = {"has_infinity": measure.high == math.inf, "has_minus_infinity": measure.low == -math.inf}
    return measure.low, measure.high, unscaled(measure.total, measure.numbers, **infinities)
