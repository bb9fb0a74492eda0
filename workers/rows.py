"""A row on its way out, and ORDER BY."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

from retroscope.rql.errors import QueryError
from retroscope.rql.plan import Plan
from retroscope.rql.times import format_time
from retroscope.rql.tree import Order, Query, Span
from retroscope.workers.pages import Failure, Match
from retroscope.workers.values import rank

MOST_HELD_ROWS = 1_000_000


class Row(NamedTuple):
    cells: dict[str, Any]
    time: int | None
    key: str | None
    failures: dict[str, Failure]  # by column


def start_row(cells: dict[str, Any], plan: Plan, time: int | None, key: str | None) -> Row:
    if plan.query.per_key:
        cells["key"] = key
    return Row(cells, time, key, {})


def row_of(match: Match, plan: Plan) -> Row:
    row, items, shown = (
        start_row({"time": format_time(match.time)}, plan, match.time, match.key),
        plan.query.items,
        match.shown,
    )
    for item, value in zip(items, shown.values, strict=True):
        row.cells[item.name] = value
    if shown.failures:
        row.failures.update((items[place].name, failure) for place, failure in shown.failures.items())
    if shown.why is not None:
        row.cells["why"] = shown.why
    return row


def error_of(failure: Failure, query: Query) -> QueryError:
    return QueryError(failure.message, query.text, Span(*failure.span) if failure.span else None)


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
