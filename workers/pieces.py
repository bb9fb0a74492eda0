"""Pages of pieces, for EPISODES and SUMMARY. `workers.joining` puts the pieces together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from retroscope.rql.tree import Episodes, Summary
from retroscope.rql.types import NUMBER
from retroscope.workers import statistics
from retroscope.workers.batch import Array, grown
from retroscope.workers.frame import Frame
from retroscope.workers.general.faults import Fault
from retroscope.workers.items import Engine, Items, failure_of
from retroscope.workers.jit import loop
from retroscope.workers.kernels.vectors import Vector
from retroscope.workers.pages import Page, Piece, Statistic

# What a group's latest cut was. A piece's `_BEFORE` holds the same, from before the piece began.
_UNKNOWN, _MATCHED, _UNMATCHED = range(3)
_FIRST, _CLOSING, _CUTS, _BEFORE = range(4)
_NONE = -1


class Pieces:
    def __init__(self, engine: Engine, *, explains: bool) -> None:
        plan = engine.plan
        self._shape = plan.query.shape
        self._keys = engine.feeder.keys.texts
        self._measured = [expr for expr, kind in zip(plan.items, plan.kinds, strict=True) if kind != "never"]
        self._columns = [engine.column(expr, NUMBER) for expr in self._measured]
        self._general = [at for at, column in enumerate(self._columns) if column is None]
        self._numbers = Items(engine, [self._measured[at] for at in self._general]) if self._general else None
        others = [expr for expr, kind in zip(plan.items, plan.kinds, strict=True) if kind != "always"]
        self._firsts = Items(engine, others if isinstance(self._shape, Episodes) else [], explains=explains)
        self._latest = np.full(1, _UNKNOWN, np.int8)
        self._current = np.full(1, _NONE)

    def pages(self, frame: Frame, columns: Sequence[Vector], first: int, matched: Array) -> Iterator[Page]:
        """`matched` tells of the cuts from number `first` on."""
        times, groups = frame.times[first:][: len(matched)], frame.groups[first:][: len(matched)]
        table, piece_of = self._cut(frame, times, groups, matched)
        cuts = np.flatnonzero(piece_of != _NONE)
        measures = self._measure(frame, columns, cuts + first, piece_of[cuts], len(table))
        may_begin = (table[:, _BEFORE] != _MATCHED) & (table[:, _CUTS] > 0)
        firsts = iter(list(self._firsts.show(frame, columns, table[may_begin, _FIRST] + first)))
        described = times[table[:, _FIRST]], groups[table[:, _FIRST]], times[table[:, _CLOSING]], table, may_begin
        pieces = [
            Piece(
                start,
                self._keys[group],
                None if row[_CLOSING] == _NONE else end,
                row[_CUTS],
                [measure[at] for measure in measures],
                next(firsts) if begins else None,
            )
            for at, (start, group, end, row, begins) in enumerate(zip(*(c.tolist() for c in described), strict=True))
        ]
        if len(matched):
            yield Page(int(times[-1]), len(matched), int(np.count_nonzero(matched)), pieces=pieces)

    def _cut(self, frame: Frame, times: Array, groups: Array, matched: Array) -> tuple[Array, Array]:
        """Return a row for each piece, and the piece that each cut is in."""
        self._latest = grown(self._latest, frame.by_node.shape[:1], _UNKNOWN)
        self._current = grown(self._current, frame.by_node.shape[:1], _NONE)
        table, piece_of = np.empty((len(matched), 4), np.int64), np.full(len(matched), _NONE)
        if isinstance(self._shape, Summary):
            cuts = np.flatnonzero(matched)
            buckets = times[cuts] // self._shape.every_ns if self._shape.every_ns else np.zeros(len(cuts), np.int64)
            table = table[: _bucket(cuts, buckets, groups, self._current, table, piece_of)]
            self._current[groups[cuts[table[:, _FIRST]]]] = _NONE
            table[:, _FIRST] = cuts[table[:, _FIRST]]
            return table, piece_of
        assert isinstance(self._shape, Episodes)
        table = table[: _follow(matched, groups, self._latest, self._current, table, piece_of)]
        self._current[groups[table[:, _FIRST]]] = _NONE
        is_whole = (table[:, _BEFORE] == _UNMATCHED) & (table[:, _CLOSING] != _NONE)
        kept = ~is_whole | (times[table[:, _CLOSING]] - self._shape.lasting_ns >= times[table[:, _FIRST]])
        if kept.all():
            return table, piece_of
        return table[kept], np.append(np.where(kept, np.cumsum(kept) - 1, _NONE), _NONE)[piece_of]

    def _measure(
        self, frame: Frame, columns: Sequence[Vector], cuts: Array, pieces: Array, count: int
    ) -> list[list[Statistic]]:
        with_totals = isinstance(self._shape, Summary)
        measures = [
            [Statistic() for _ in range(count)]
            if column is None
            else statistics.of_column(columns[column].take(cuts), pieces, count, with_totals=with_totals)
            for column in self._columns
        ]
        if self._numbers:
            outcomes = self._numbers.outcomes(frame, columns, cuts)
            for values, piece, time in zip(outcomes, pieces.tolist(), frame.times[cuts].tolist(), strict=True):
                for at, value in zip(self._general, values, strict=True):
                    found = failure_of(value, self._measured[at], time) if type(value) is Fault else value
                    statistics.add_value(measures[at][piece], found)
        return measures


@loop
def _follow(matched: Array, groups: Array, latest: Array, current: Array, table: Array, piece_of: Array) -> int:
    count = 0
    for at in range(len(matched)):
        g = np.uint32(groups[at])
        if matched[at] or latest[g] != _UNMATCHED:
            piece = current[g]
            if piece == _NONE:
                piece = current[g] = count
                table[piece, _FIRST], table[piece, _CLOSING] = at, _NONE
                table[piece, _CUTS], table[piece, _BEFORE] = 0, latest[g]
                count += 1
            if matched[at]:
                table[piece, _CUTS] += 1
                piece_of[at], latest[g] = piece, _MATCHED
            else:
                table[piece, _CLOSING], current[g], latest[g] = at, _NONE, _UNMATCHED
    return count


@loop
def _bucket(cuts: Array, buckets: Array, groups: Array, current: Array, table: Array, piece_of: Array) -> int:
    """Here a piece's `_FIRST` is a place in `cuts`."""
    count = 0
    for at in range(len(cuts)):
        g = np.uint32(groups[cuts[at]])
        piece = current[g]
        if piece == _NONE or buckets[table[piece, _FIRST]] != buckets[at]:
            piece = current[g] = count
            table[piece, _FIRST], table[piece, _CLOSING] = at, _NONE
            table[piece, _CUTS], table[piece, _BEFORE] = 0, _UNKNOWN
            count += 1
        table[piece, _CUTS] += 1
        piece_of[cuts[at]] = piece
    return count
