"""Cutting a range of time into shards of about equal work."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Shard(NamedTuple):
    start: int
    end: int  # included


def shard_borders(chunks: Iterable[tuple[int, int]], shard_rows: int) -> list[int]:
    """Return the times at which start states are kept, given the (first time, rows) of the chunks of some variables.

    They do not depend on a query's range, and later chunks move no earlier border, so queries share start states.
    """
    borders: list[int] = []
    rows, previous = 0, None
    for first, count in sorted(chunks):
        if rows >= shard_rows and first != previous:
            borders.append(first)
            rows = 0
        rows, previous = rows + count, first
    return borders


def cut_range(whole: Shard, borders: Sequence[int], lookback_ns: int) -> list[Shard]:
    """Cut a range so that each shard's look-back begins at a border, and no shard reads more before it than in it."""
    if whole.end < whole.start:
        return []
    starts = [whole.start]
    for border in borders:
        if starts[-1] <= border and starts[-1] < border + lookback_ns <= whole.end:
            starts.append(border + lookback_ns)
    ends = [*(start - 1 for start in starts[1:]), whole.end]
    return list(map(Shard, starts, ends))
