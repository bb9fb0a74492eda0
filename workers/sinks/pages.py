"""What a search of one shard gives. It holds only what JSON and Arrow can, so it crosses a network without pickle.

The structs that each episode has are in no cycle, so they are hidden from the garbage collector to save it the work.
"""

from __future__ import annotations

import math
from typing import Any

import pyarrow as pa
from msgspec import Struct

from retroscope.blockstore.reader import Damage
from retroscope.workers.rows import Rows
from retroscope.workers.scan.batch import Array
from retroscope.workers.sinks.spreads import Spread
from retroscope.workers.values import scaled

_SPREAD_VALUES_IN_ROW = 64


class Failure(Struct, frozen=True, array_like=True):
    """A type error that fails the query, if its value turns out to be needed."""

    message: str
    span: tuple[int, int] | None
    time: int


class Shown(Struct, array_like=True, gc=False):
    """Some items' values at one cut, and any `why`."""

    values: dict[str, Any]
    failures: dict[str, Failure] | None = None


class Matches(Struct, array_like=True):
    """In order of time, and then key."""

    rows: Rows
    failures: dict[int, dict[str, Failure]]  # by row and column
    examined: list[int]  # where LIMIT may stop the search: for each row, the page's cuts up to and including its time

    def times(self) -> Array:
        times: Array = self.rows.cells["time"].view(pa.int64()).to_numpy()
        return times


class Statistic(Struct, array_like=True, gc=False):
    """The values, other than NULL, that one item took over some cuts."""

    numbers: int = 0
    low: Any = None
    high: Any = None
    has_others: bool = False
    failure: Failure | None = None
    # The rest is for a summary, and only of the numbers that have a weight.
    weight: int = 0
    total: int = 0  # of the finite ones times their weights, scaled as in `workers.values`
    has_infinity: bool = False
    has_minus_infinity: bool = False
    spread: Spread | None = None

    def weigh(self, number: float, weight: int, *, with_spread: bool) -> None:
        if weight:
            self.weight += weight
            self.total += 0 if abs(number) == math.inf else scaled(number) * weight
            self.has_infinity |= number == math.inf
            self.has_minus_infinity |= number == -math.inf
            if with_spread:
                self.spread = self.spread or Spread()
                self.spread.add(number, weight)

    def absorb(self, later: Statistic) -> None:
        if later.numbers:
            self.low = min(self.low, later.low) if self.numbers else later.low
            self.high = max(self.high, later.high) if self.numbers else later.high
        self.numbers += later.numbers
        self.has_others |= later.has_others
        self.failure = self.failure or later.failure
        if later.weight:
            self.weight += later.weight
            self.total += later.total
            self.has_infinity |= later.has_infinity
            self.has_minus_infinity |= later.has_minus_infinity
            if self.spread and later.spread:
                self.spread.absorb(later.spread)
            self.spread = self.spread or later.spread


class Piece(Struct, array_like=True, gc=False):
    """The part of an episode that lies in one batch. With no cuts it just ends one."""

    start: int
    key: str | None
    end: int | None  # the first cut that does not match
    cuts: int
    statistics: tuple[Statistic, ...]  # for each item that may be a number
    first: Shown | None  # for each item that may be something else; None if the episode is known to begin earlier

    def absorb(self, later: Piece) -> None:
        self.end = later.end
        self.cuts += later.cuts
        for mine, theirs in zip(self.statistics, later.statistics, strict=bool(later.cuts)):
            mine.absorb(theirs)


class Tail(Struct, array_like=True):
    """A matching cut that has no weight yet, since it is not known how long it stands."""

    time: int
    values: tuple[Statistic, ...]
    why: Any


class Stretch(Struct, array_like=True):
    """One key's cuts in one batch and one bucket of a summary. With no match, it just ends the cut that stood."""

    head: int  # the time of its first cut
    key: str | None
    start: int  # and of its first that matches
    cuts: int
    matched_ns: int
    statistics: tuple[Statistic, ...]
    why: Any  # of its first matching cut, if asked for
    tail: Tail | None  # its last cut, if that matches


class Page(Struct):
    until: int  # this page and those before it account for every cut up to here
    examined: int = 0
    matched: int = 0
    matches: Matches | None = None
    pieces: list[Piece] = []  # in order of their first cut here
    stretches: list[Stretch] = []  # likewise
    failure: Failure | None = None  # of WHEN, at the next cut
    damage: list[Damage] = []
    undecided: tuple[int, int] | None = None  # as in `Cuts`; they may lie in the pages that follow

    @property
    def size_in_rows(self) -> int:
        spreads = (each.spread for stretch in self.stretches for each in stretch.statistics if each.spread)
        rows = len(self.matches.rows) if self.matches else len(self.pieces) + len(self.stretches)
        return rows + sum(spread.size for spread in spreads) // _SPREAD_VALUES_IN_ROW
