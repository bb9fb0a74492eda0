"""Putting pieces together into episodes, and those into rows."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

import pyarrow as pa
from sortedcontainers import SortedKeyList

from retroscope.rql.errors import QueryError
from retroscope.rql.physical import Plan
from retroscope.rql.times import format_time
from retroscope.rql.tree import Episodes
from retroscope.workers.rows import ABSENT, TIME, Rows
from retroscope.workers.sinks.episodes import lasts
from retroscope.workers.sinks.ordering import MOST_HELD_ROWS, Row
from retroscope.workers.sinks.pages import Failure, Matches, Page, Piece, Statistic

_Failures = dict[int, dict[str, Failure]]  # by row and column


class Joiner:
    """Gives each whole piece as soon as no other can come before it, in order of start and then key."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        shape = plan.query.shape
        self._lasting_ns = shape.lasting_ns if isinstance(shape, Episodes) else 0
        self._open: dict[str | None, Piece] = {}  # by key, in order of start
        self.announced: dict[str | None, Piece] = {}  # by key: the open episodes that `turns` has told of
        self._too_short: dict[str | None, Piece] = {}  # the other open ones, oldest first
        self._whole = SortedKeyList(key=attrgetter("start", "key"))

    @property
    def earliest_open(self) -> int | None:
        return next((piece.start for piece in self._open.values()), None)

    def closed(self, page: Page) -> Iterator[Piece]:
        """Take a page, and yield the pieces that it makes whole, in any order of keys."""
        for piece in page.pieces:
            if (episode := self._open.get(piece.key)) is not None:
                episode.absorb(piece)
            elif piece.cuts:
                episode = self._open[piece.key] = piece
            else:
                continue
            if piece.end is not None:
                del self._open[piece.key]
                if lasts(episode.start, piece.end, self._lasting_ns):
                    yield episode

    def add(self, page: Page) -> list[Piece]:
        self._whole.update(list(self.closed(page)))
        earliest = self.earliest_open
        count = len(self._whole) if earliest is None else self._whole.bisect_key_left((earliest,))
        ready: list[Piece] = self._whole[:count]
        del self._whole[:count]
        limit = self._plan.query.limit
        if limit is not None and not self._plan.query.order:
            del self._whole[max(limit, 1) :]
        if len(self._whole) > MOST_HELD_ROWS:
            raise QueryError(
                f"more than the limit of {MOST_HELD_ROWS:,} episodes are waiting for an earlier one to end; "
                "add LASTING or LIMIT, or narrow the range"
            )
        return ready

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
        waiting = self._too_short.values()
        for piece in list(itertools.takewhile(lambda piece: self._is_long_enough(piece, horizon), waiting)):
            self.announced[piece.key] = self._too_short.pop(piece.key)
            yield piece, False

    def finish(self, horizon: int) -> list[Piece]:
        """An episode that is still open lasts to `horizon`."""
        self._whole.update([piece for piece in self._open.values() if self._is_long_enough(piece, horizon)])
        return list(self._whole)

    def _is_long_enough(self, piece: Piece, end: int) -> bool:
        return bool(lasts(piece.start, end, self._lasting_ns))


def batch_of(pieces: Sequence[Piece], plan: Plan, horizon: int) -> Matches:
    """An episode that is still open lasts to `horizon`."""
    cells, failures = _columns(pieces, plan, horizon)
    cells |= {name: pa.array(cells[name], pa.int64()).view(TIME) for name in ("start", "end")}
    return Matches(Rows(cells), failures, [])


def row_of(piece: Piece, plan: Plan, horizon: int) -> Row:
    """The same for one episode."""
    columns, failures = _columns([piece], plan, horizon)
    cells = {name: value for name, (value,) in columns.items() if value is not ABSENT}
    cells |= {"start": format_time(piece.start), "end": None if piece.end is None else format_time(piece.end)}
    return Row(cells, piece.start, piece.key, failures.get(0, {}))


def _columns(pieces: Sequence[Piece], plan: Plan, horizon: int) -> tuple[dict[str, list[Any]], _Failures]:
    cells: dict[str, list[Any]] = {"start": [piece.start for piece in pieces], "end": [piece.end for piece in pieces]}
    cells["duration_ns"] = [
        max(horizon - piece.start, 0) if piece.end is None else piece.end - piece.start for piece in pieces
    ]
    if plan.query.per_key:
        cells["key"] = [piece.key for piece in pieces]
    cells["cuts"] = [piece.cuts for piece in pieces]
    failures: _Failures = {}
    places, blank = itertools.count(), Statistic()
    for item, kind in zip(plan.query.items, plan.kinds, strict=True):
        measures = [blank] * len(pieces)
        if kind != "never":
            at = next(places)
            measures = [piece.statistics[at] if at < len(piece.statistics) else blank for piece in pieces]
        failed = {row: measure.failure for row, measure in enumerate(measures) if measure.failure}
        lows, highs = [measure.low for measure in measures], [measure.high for measure in measures]
        if kind != "always":
            values = cells[item.name] = [ABSENT] * len(pieces)
            for row, (piece, measure) in enumerate(zip(pieces, measures, strict=True)):
                if measure.has_others or not measure.numbers:
                    lows[row] = highs[row] = ABSENT
                    if piece.first:
                        values[row] = piece.first.values[item.name]
                        if piece.first.failures and item.name in piece.first.failures:
                            failed.setdefault(row, piece.first.failures[item.name])
        names = f"{item.name}_min", f"{item.name}_max"
        if kind != "never":
            cells.update(zip(names, (lows, highs), strict=True))
        for row, failure in failed.items():
            failures.setdefault(row, {}).update(dict.fromkeys([item.name, *names], failure))
    if plan.why:
        cells["why"] = [piece.first.values["why"] if piece.first else ABSENT for piece in pieces]
    return cells, failures
