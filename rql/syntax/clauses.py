"""A query's text in parts, so that the same question can be asked of another range."""

from __future__ import annotations

from typing import NamedTuple

from retroscope.rql.syntax.parser import Syntax, parse


class Clauses(NamedTuple):
    """Each part is as it was typed, or empty. A position in `head` is the same position in the query."""

    stored: str  # all of it, with spaces for the mode
    mode: str  # "WATCH" or "EXPLAIN"
    head: str  # from SELECT to AT NODES
    range: str
    shape: str
    ending: str  # ORDER BY and LIMIT


def split(text: str) -> Clauses:
    """Raise `QueryError` for bad syntax."""
    mode, *head, time_range, shape, order, limit = parse(text).parts

    def typed(part: Syntax) -> str:
        return text[part.span.start : part.span.end]

    blanked = text[: mode.span.start] + " " * len(typed(mode)) + text[mode.span.end :]
    head_end = max(part.span.end for part in head)
    ending = f"{typed(order)} {typed(limit)}".strip()
    return Clauses(blanked, mode.kind if mode else "", blanked[:head_end], typed(time_range), typed(shape), ending)
