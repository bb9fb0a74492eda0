"""The lines of a streamed answer, and the body of an error, as the server writes them and its client reads them."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from retroscope.rql.columns import Column
from retroscope.rql.errors import QueryError
from retroscope.workers.gaps import Missing


class Head(Struct, tag="head"):
    columns: tuple[Column, ...]
    nodes: tuple[str, ...]
    is_explain: bool
    evidence: list[str]


class Rows(Struct, tag="rows"):
    rows: list[dict[str, Any]]


class Advance(Struct, tag="progress"):
    done: int
    total: int


class End(Struct, tag="end"):
    cuts_examined: int = 0
    cuts_matched: int = 0
    complete: bool = False
    warnings: list[str] = []
    matched: bool = False
    stopped_early: bool = False
    truncated: bool = False  # rows were left out; the counts cover them all the same
    row_count: int = 0  # with those left out
    gaps: list[Missing] = []


class Problem(Struct, tag="error"):
    error: str
    line: int | None = None
    column: int | None = None
    span: tuple[int, int] | None = None  # in characters from the start of the query


def problem_of(error: Exception) -> Problem:
    if isinstance(error, QueryError):
        return Problem(error.message, error.line, error.column, error.span and (error.span.start, error.span.end))
    return Problem(str(error))


def truncation_warning(rows: int) -> str:
    return f"only the first {rows:,} rows were sent, which is the limit; the counts cover them all"
