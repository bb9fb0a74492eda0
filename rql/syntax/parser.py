"""Query text to a syntax tree, in which no name has a meaning yet."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from importlib.util import cache_from_source
from typing import Any

from lark import Lark, Token, Tree, UnexpectedInput

from retroscope.rql.errors import QueryError
from retroscope.rql.syntax.errors import explain_syntax_error
from retroscope.rql.tree import Span

MAX_CHARACTERS = 50_000
MAX_NESTING = 128
TOO_NESTED = f"the query is nested deeper than the limit of {MAX_NESTING} levels"
PLAIN_DASHES = str.maketrans("–−", "--")


@dataclass(frozen=True, slots=True)
class Syntax:
    """A rule of the grammar (a lower-case `kind`, with `parts`) or a token (an upper-case one, with `text`).

    `text` has no quotes around it. An optional part that the query leaves out is false.
    """

    kind: str
    span: Span
    parts: tuple[Syntax, ...] = ()
    text: str = ""

    def __bool__(self) -> bool:
        return self is not _ABSENT

    def part(self, kind: str) -> Syntax:
        """Return the part of this kind, which is false if there is none."""
        return next((part for part in self.parts if part.kind == kind), _ABSENT)


_ABSENT = Syntax("absent", Span(0, 0))


@functools.lru_cache(maxsize=16)
def parse(text: str) -> Syntax:
    """Return the `query` rule of grammar.lark, or raise `QueryError`."""
    if len(text) > MAX_CHARACTERS:
        raise QueryError(f"the query is longer than the limit of {MAX_CHARACTERS:,} characters")
    if surrogate := re.search("[\ud800-\udfff]", text):
        raise QueryError("the query is not valid Unicode", text, Span(*surrogate.span()))
    parser: Any = _lark().parse_interactive(text)
    tokens: list[Token] = []
    try:
        for token in parser.iter_parse():
            tokens.append(token)
        tree = parser.feed_eof()
    except UnexpectedInput as error:
        raise explain_syntax_error(text, error, tokens, parser.accepts()) from None
    return _syntax(tree, text, 0)


def is_watch(text: str) -> bool:
    """Tell whether a query begins with WATCH. Raises `QueryError` for bad syntax."""
    return parse(text).parts[0].kind == "WATCH"


@functools.cache
def _lark() -> Lark:
    # Building the tables takes longer than a small query. They are pickled, so they lie with this module's bytecode,
    # which is trusted as far, and not in the shared temporary folder that Lark would choose.
    cache = f"{cache_from_source(__file__)}.lark"
    return Lark.open("grammar.lark", __file__, parser="lalr", start="query", propagate_positions=True, cache=cache)


def _syntax(node: Tree[Token] | Token | None, text: str, nesting: int) -> Syntax:
    if node is None or (isinstance(node, Tree) and node.meta.empty):
        return _ABSENT
    if isinstance(node, Token):
        start = node.start_pos or 0
        kind = {"QUOTED_NAME": "NAME", "PATTERN": "LABEL"}.get(node.type, node.type)
        return Syntax(kind, Span(start, start + len(node)), text=_token_text(node))
    span = Span(node.meta.start_pos, node.meta.end_pos)
    if nesting > MAX_NESTING:
        raise QueryError(TOO_NESTED, text, span)
    return Syntax(str(node.data), span, tuple(_syntax(child, text, nesting + 1) for child in node.children))


def _token_text(token: Token) -> str:
    if token.type in ("STRING", "QUOTED_NAME"):
        return token[1:-1].replace(token[0] * 2, token[0])
    return token.translate(PLAIN_DASHES)
