"""What the grammar makes of a query that is still being typed."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from lark import Token, UnexpectedInput

from retroscope.rql.syntax.parser import MAX_CHARACTERS, _lark


class Reading(NamedTuple):
    tokens: list[Token]  # up to the first fault
    parser: Any  # None after a fault

    def expected(self) -> set[str]:
        """Return the terminals that may come next. A keyword's is the keyword."""
        return set() if self.parser is None else {name.lstrip("_") for name in self.parser.accepts()}


def read(text: str) -> Reading:
    tokens: list[Token] = []
    if len(text) > MAX_CHARACTERS:
        return Reading(tokens, None)
    parser: Any = _lark().parse_interactive(text)
    try:
        for token in parser.iter_parse():
            tokens.append(token)
    except UnexpectedInput:
        return Reading(tokens, None)
    return Reading(tokens, parser)


@functools.cache
def keywords() -> frozenset[str]:
    names = ((terminal.name.lstrip("_"), terminal.pattern.value) for terminal in _lark().terminals)
    return frozenset(name for name, pattern in names if pattern.startswith(name.lower() + r"\b"))
