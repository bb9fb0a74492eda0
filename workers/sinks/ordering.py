"""A single row with its place and its type errors, and ORDER BY."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from retroscope.rql.errors import QueryError
from retroscope.rql.tree import Order, Query, Span
from retroscope.workers.sinks.pages import Failure, Matches
from retroscope.workers.values import rank

MOST_HELD_ROWS = 1_000_000


class Row(NamedTuple):
    cells: dict[str, Any]
    time: int | None
    key: str | None
    failures: dict[str, Failure]  # by column


def rows_of(matches: Matches, query: Query) -> Iterator[Row]:
    times = matches.times().tolist()
    for at, (cells, time) in enumerate(zip(matches.rows.dicts(), times, strict=True)):
        yield Row(cells, time, cells["key"] if query.per_key else None, matches.failures.get(at, {}))


class CutError(QueryError):
    """A sound query has met values of the wrong type at the cut `time`."""

    time: int


def error_of(failure: Failure, query: Query) -> CutError:
    error = CutError(failure.message, query.text, Span(*failure.span) if failure.span else None)
    error.time = failure.time
    return error


def ordered(rows: Iterable[Row], order: Order, query: Query) -> list[Row]:
    """Sort stably, with NULLs last, holding no more rows than LIMIT asks for."""

    def key(row: Row) -> tuple[bool, Any]:
        if order.column in row.failures:
            raise error_of(row.failures[order.column], query)
        value = row.cells.get(order.column)
        return (value is None) != order.descending, rank(value)

    if query.limit is not None and query.limit <= MOST_HELD_ROWS:
        return (heapq.nlargest if order.descending else heapq.nsmallest)(max(query.limit, 1), rows, key)
    held = list(itertools.islice(rows, MOST_HELD_ROWS + 1))
    if len(held) > MOST_HELD_ROWS:
        raise QueryError(f"ORDER BY has more than the limit of {MOST_HELD_ROWS:,} rows to sort; add a LIMIT")
    return sorted(held, key=key, reverse=order.descending)
