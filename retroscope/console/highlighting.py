"""Colours for a query as it is typed."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.formatted_text.utils import split_lines
from prompt_toolkit.lexers import Lexer

from retroscope.console.completion import LABELS
from retroscope.console.lexemes import lexemes, spans
from retroscope.output.text import printable
from retroscope.rql.check.forms import FUNCTIONS
from retroscope.rql.syntax.unfinished import keywords, read

# The terminal's own colours, which suit its background.
STYLES = {
    "keyword": "bold ansiblue",
    "function": "ansimagenta",
    "string": "ansigreen",
    "number": "ansicyan",
    "comment": "italic ansibrightblack",
}


class Highlighter(Lexer):
    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        text = document.text
        parts = (part for start, end in spans(text) for part in _classified(text[start:end]))
        return list(split_lines([(f"class:{kind}", _visible(part)) for kind, part in parts])).__getitem__


def _visible(text: str) -> str:
    """The editor spells out control characters, but would pass on others, such as those that reverse a line."""
    return printable(text, lambda character: character if character <= "\xa0" else "\N{REPLACEMENT CHARACTER}")


def _classified(query: str) -> Iterator[tuple[str, str]]:
    """A word such as `last` is a keyword, unless the grammar reads it as a name or as a part of one."""
    tokens = read(query).tokens
    names = (token for token in tokens if token.type in ("NAME", *LABELS))
    far_ends = {token.start_pos for before, token in itertools.pairwise(tokens) if before.type == "_TO"}
    in_names = {(token.start_pos or 0) + offset for token in names for offset in range(len(token))}
    for kind, start, text in lexemes(query):
        if text.upper() in FUNCTIONS and query.startswith("(", start + len(text)):
            yield "function", text
        elif start in far_ends and text.upper() == "INF":
            yield "keyword", text
        elif start in in_names:
            yield "word", text
        else:
            yield "keyword" if text.upper() in keywords() else kind, text
