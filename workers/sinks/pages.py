"""What a search of one shard gives. It holds only what JSON and Arrow can, so it crosses a network without pickle."""

from __future__ import annotations

from typing import Any

import pyarrow as pa
from msgspec import Struct

from retroscope.blockstore.reader import Damage
from retroscope.workers.rows import Rows
from retroscope.workers.scan.batch import Array


class Failure(Struct, frozen=True, array_like=True):
    """A type error that fails the query, if its value turns out to be needed."""

    message: str
    span: tuple[int, int] | None


class Shown(Struct, array_like=True):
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


class Statistic(Struct, array_like=True):
    """The values, other than NULL, that one item took over some cuts."""

    numbers: int = 0
    low: Any = None
    high: Any = None
    total: int = 0  # of the finite numbers, scaled as in `workers.values`
    has_others: bool = False
    failure: Failure | None = None

    def absorb(self, later: Statistic) -> None:
        if later.numbers:
            self.low = min(self.low, later.low) if self.numbers else later.low
            self.high = max(self.high, later.high) if self.numbers else later.high
        self.numbers += later.numbers
        self.total += later.total
        self.has_others |= later.has_others
        self.failure = self.failure or later.failure


class Piece(Struct, array_like=True):
    """The part of an episode, or of a summary's bucket, that lies in one batch. With no cuts it just ends one."""

    start: int
    key: str | None
    end: int | None  # of an episode: the first cut that does not match
    cuts: int
    statistics: list[Statistic]  # for each item that may be a number
    first: Shown | None  # for each item that may be something else; None if the episode is known to begin earlier

    def absorb(self, later: Piece) -> None:
        self.end = later.end
        self.cuts += later.cuts
        for mine, theirs in zip(self.statistics, later.statistics, strict=bool(later.cuts)):
            mine.absorb(theirs)


class Page(Struct):
    until: int  # this page and those before it account for every cut up to here
    examined: int = 0
    matched: int = 0
    matches: Matches | None = None
    pieces: list[Piece] = []  # in order of their first cut here
    failure: Failure | None = None  # of WHEN, at the next cut
    damage: list[Damage] = []
