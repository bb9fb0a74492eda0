"""The error that a bad query raises, and the wording that its messages share."""

from __future__ import annotations

import difflib
import unicodedata
from collections.abc import Iterable

from retrolog.redaction import redact
from retroscope.rql.tree import Span

_CHARACTERS_AROUND_CARET = 80
_LONGEST_QUOTE = 80
_MOST_NAMES_LISTED = 8


class QueryError(Exception):
    """A query that cannot be answered. `line` and `column` count from 1, and are None when no place is to blame.

    Neither `message` nor `str()` holds a control character from the query or the store, or a URL's password.
    """

    def __init__(self, message: str, text: str = "", span: Span | None = None) -> None:
        super().__init__(redact(message), redact(text), span)
        self.message = _harmless(redact(message))
        self.text = text
        self.span = span
        self.line = None if span is None else text.count("\n", 0, span.start) + 1
        self.column = None if span is None else span.start - text.rfind("\n", 0, span.start)

    def __str__(self) -> str:
        if self.span is None:
            return self.message
        before = self.text[: self.span.start].rpartition("\n")[2]
        after = self.text[self.span.start :].partition("\n")[0].rstrip()
        if (line := redact(before + after)) != before + after:  # such as a store's URL, given in the query's place
            return f"{self.line}:{self.column} {self.message}\n{_harmless(shorten(line))}"
        if len(before) > _CHARACTERS_AROUND_CARET:
            before = "..." + before[-_CHARACTERS_AROUND_CARET:]
        if len(after) > _CHARACTERS_AROUND_CARET:
            after = after[:_CHARACTERS_AROUND_CARET] + "..."
        before, after = _harmless(before), _harmless(after)
        return f"{self.line}:{self.column} {self.message}\n{before}{after}\n{' ' * _width(before)}^"


class UnknownName(QueryError):
    """The query needs a log, variable, node or key that the store does not have, and may yet get."""


def _harmless(text: str) -> str:
    return "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in text)


def _width(text: str) -> int:
    """Count the cells that a terminal gives to printable text."""
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text if not unicodedata.combining(c))


def shorten(text: str) -> str:
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."


def quote(text: str) -> str:
    return f'"{shorten(redact(text))}"'


def nearest(name: str, known: Iterable[str], *, likeness: float = 0.5) -> str | None:
    """Return the known name most like `name`, letter case aside, if any is alike enough."""
    by_folded = {shorten(each).casefold(): each for each in sorted(known)}
    found = difflib.get_close_matches(shorten(name).casefold(), by_folded, n=1, cutoff=likeness)
    return by_folded[found[0]] if found else None


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Word the message for a name that does not exist: the nearest one, or else some that do."""
    names = sorted(set(known))
    problem = f"unknown {kind} {quote(name)}"
    if (near := nearest(name, names)) is not None:
        return f"{problem}; did you mean {quote(near)}?"
    if not names:
        return f"{problem}; there are no {kind}s yet"
    more = ", ..." if len(names) > _MOST_NAMES_LISTED else ""
    return f"{problem}; the {kind}s are {', '.join(map(quote, names[:_MOST_NAMES_LISTED]))}{more}"
