"""What may be typed at the cursor: the keywords that the grammar allows there, and the names that the store has."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from lark import Token
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from retroscope.api.overview import Overview
from retroscope.console.lexemes import lexemes, meaningful, spans
from retroscope.output.text import natural, printable, shorten
from retroscope.rql.check.forms import FUNCTIONS
from retroscope.rql.check.names import spell
from retroscope.rql.syntax.unfinished import keywords, read

LABELS = ("LABEL", "PATTERN")  # the terminals for a log or a node without quotes

_MOST_OFFERED = 500
_WIDEST_CELLS = 50
_LABEL = re.compile(r"\w[-\w.:@]*")
_PHRASES = {"PER": "PER KEY", "LIVE": "LIVE NODES", "ON": "ON TIME", "ORDER": "ORDER BY"}
_QUOTES = "\"'`"


class Offer(NamedTuple):
    name: str  # what the typed part must begin
    text: str  # what replaces the typed part
    kind: str = ""


class RqlCompleter(Completer):
    def __init__(self, overview: Callable[[], Overview], commands: Iterable[str] = ()) -> None:
        self._overview = overview
        self._commands = [Offer(command, command, "command") for command in commands]

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        cursor = document.cursor_position
        start, end = next(span for span in reversed(spans(document.text)) if span[0] <= cursor)
        before = document.text[start:cursor]
        typed = _typed(before)
        if typed is None or not (typed or complete_event.completion_requested):
            return
        before = before.removesuffix(typed)
        offers = self._offers(before, typed, before + document.text[cursor:end])
        beginning = typed.lstrip(_QUOTES).casefold()
        fitting = (offer for offer in offers if offer.name.casefold().startswith(beginning))
        for offer in itertools.islice(fitting, _MOST_OFFERED):
            shown, kind = (shorten(printable(text), _WIDEST_CELLS) for text in (offer.text, offer.kind))
            yield Completion(offer.text, -len(typed), shown, kind)

    def _offers(self, before: str, typed: str, query: str) -> Iterator[Offer]:
        reading = read(before)
        expected = reading.expected()
        last = reading.tokens[-1].type if reading.tokens else ""
        if last == "_TO" and "NAME" in expected:  # a window's far end, which the grammar takes for any value
            yield Offer("INF", "INF")
            return
        if "FOR" in expected and last != "DURATION":  # the grammar also lets any argument begin a window
            expected.discard("TO")
        yield from _stored_names(self._overview(), reading.tokens, expected, typed, query)
        if typed.startswith(tuple(_QUOTES)):
            return
        if "NUMBER" in expected and "NAME" in expected:
            yield from (Offer(name, spell(name), "in this query") for name in _given_names(reading.tokens))
            functions = (name for name in sorted(FUNCTIONS) if name != "POSSIBLY" or last == "_WHEN")
            yield from (Offer(name, f"{name}(", "function") for name in functions)
        yield from (Offer(word, _PHRASES.get(word, word)) for word in sorted(expected & keywords()))
        if not reading.tokens:
            yield from self._commands


def _typed(before: str) -> str | None:
    """Return the part of a name or keyword that ends at the cursor, or None where nothing is to be offered."""
    if not before:
        return ""
    *_, last = lexemes(before)
    if last.kind == "comment":
        return None
    if last.kind in ("string", "quoted"):
        return last.text if last.text.count(last.text[0]) % 2 else None
    if (tokens := read(before).tokens) and tokens[-1].type in LABELS and tokens[-1].end_pos == len(before):
        return str(tokens[-1])
    return last.text if last.kind in ("word", "number") else ""


def _stored_names(
    overview: Overview, tokens: Sequence[Token], expected: set[str], typed: str, query: str
) -> Iterator[Offer]:
    kinds = [token.type for token in tokens]
    nodes = sorted((node.name for node in overview.nodes), key=natural)
    if "PATTERN" in expected:
        yield from (Offer(name, _spell_node(name), "node") for name in nodes)
    elif "LABEL" in expected:
        yield from (Offer(log.name, spell_label(log.name), "log") for log in overview.logs)
    elif kinds[-1:] == ["LSQB"]:
        yield from (Offer(name, _string(name), "node") for name in nodes)
    elif typed.startswith(('"', "'")):
        return
    elif kinds[-1:] == ["DOT"]:
        for log in (log for log in overview.logs if spell(log.name) == tokens[-2]):
            yield from (Offer(each.name, spell(each.name), ", ".join(each.types)) for each in log.variables)
    elif "NUMBER" in expected and "NAME" in expected:
        yield from _variables(overview, query)


def _variables(overview: Overview, query: str) -> Iterator[Offer]:
    """Offer those of the logs in FROM, which may come after the cursor, or of all logs until it names one."""
    named = _labels_in_from(query)
    logs = [log for log in overview.logs if log.name in named]
    holders: dict[str, dict[str, list[str]]] = {}
    for log in logs or overview.logs:
        for variable in log.variables:
            holders.setdefault(variable.name, {})[log.name] = variable.types
    for name in sorted(holders, key=natural):
        for holder, types in holders[name].items():
            qualifier = f"{spell(holder)}." if len(holders[name]) > 1 else ""
            yield Offer(name, qualifier + spell(name), f"{', '.join(types)} in {holder}")


def _labels_in_from(query: str) -> set[str]:
    start = next((lexeme.start for lexeme in meaningful(query) if lexeme.text.upper() == "FROM"), len(query))
    tokens = read(f"SELECT * {query[start:]}").tokens[3:]
    labels = itertools.takewhile(lambda token: token.type in ("LABEL", "STRING", "QUOTED_NAME", "COMMA"), tokens)
    return {str(token) if token.type == "LABEL" else token[1:-1].replace(token[0] * 2, token[0]) for token in labels}


def _given_names(tokens: Sequence[Token]) -> list[str]:
    """Return the names that AS, FOR and the quantifiers have given."""
    names, giver = set(), ""
    for token in tokens:
        if token.type == "NAME" and giver in ("_AS", "_FOR", "EXISTS", "FORALL"):
            names.add(str(token))
        elif token.type != "COMMA" or giver == "_AS":
            giver = token.type
    return sorted(names)


def spell_label(name: str) -> str:
    """Write a log's name as FROM takes it."""
    return name if _LABEL.fullmatch(name) else _string(name)


def _spell_node(name: str) -> str:
    """A list of nodes may be empty, so a bare keyword there would begin the next clause."""
    return _string(name) if name.upper() in keywords() else spell_label(name)


def _string(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
