"""What may be typed at the cursor: the keywords that the grammar allows there, and the names that the store has.

The terminal and the web console both complete with this.
"""

from __future__ import annotations

import functools
import itertools
import operator
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from lark import Token

from retroscope.api.overview import Overview
from retroscope.console.lexemes import lexemes, meaningful, spans
from retroscope.output.text import natural
from retroscope.rql.catalog import Catalog, Type, VariableFacts
from retroscope.rql.check.forms import FUNCTIONS
from retroscope.rql.check.names import spell
from retroscope.rql.check.query import check
from retroscope.rql.check.types import Typer
from retroscope.rql.columns import columns_of
from retroscope.rql.errors import QueryError
from retroscope.rql.syntax.parser import MAX_CHARACTERS
from retroscope.rql.syntax.unfinished import keywords, read
from retroscope.rql.tree import Var

LABELS = ("LABEL", "PATTERN")  # the terminals for a log or a node without quotes

_MOST_OFFERED = 500
_LABEL = re.compile(r"\w[-\w.:@]*")
_PHRASES = {"PER": "PER KEY", "LIVE": "LIVE NODES", "ON": "ON TIME", "ORDER": "ORDER BY"}
_PARAMETERS = {"s": "values", "d": "duration", "w": "1s TO 5s", "n": "node"}
_QUOTES = "\"'`"


class Offer(NamedTuple):
    name: str  # what the typed part must begin
    text: str  # what stands in the query once the offer is taken
    kind: str = ""
    present: int = 0  # how many of the last characters of `text` already follow the cursor

    @property
    def insertion(self) -> str:
        """What replaces the typed part. Nothing after the cursor is ever replaced."""
        return self.text[: len(self.text) - self.present]


class Completions(NamedTuple):
    typed: str  # the part of a name or keyword that ends at the cursor
    offers: list[Offer]  # the best first


def complete(text: str, cursor: int, overview: Overview, commands: Iterable[str] = ()) -> Completions:
    """`commands` are offered where a query may begin."""
    start, end = next(span for span in reversed(spans(text)) if span[0] <= cursor)
    before, after = text[start:cursor], text[cursor:end]
    if end - start > MAX_CHARACTERS or (typed := _typed(before)) is None:
        return Completions("", [])
    before, beginning = before.removesuffix(typed), typed.lstrip(_QUOTES)
    rest = _rest(typed, after, is_label=not read(before).expected().isdisjoint(LABELS))
    offers = _offers(overview, before, typed, after.removeprefix(rest), commands)
    begun = (offer for offer in offers if offer.name.casefold().startswith(beginning.casefold()))
    fitting = [fitted for offer in begun if (fitted := _fitted(offer, beginning, rest, after))]
    # A name that is whole already must not grow into a longer one.
    fitting.sort(key=lambda offer: offer.name != beginning)
    return Completions(typed, fitting[:_MOST_OFFERED])


def _offers(overview: Overview, before: str, typed: str, after: str, commands: Iterable[str]) -> Iterator[Offer]:
    reading = read(before)
    expected = reading.expected()
    last = reading.tokens[-1].type if reading.tokens else ""
    if last == "_TO" and "NAME" in expected:  # a window's far end, which the grammar takes for any value
        yield Offer("INF", "INF")
        return
    if last == "_BY" and (columns := _columns(overview, before[: reading.tokens[-2].start_pos])):
        yield from (Offer(name, spell(name), "column") for name in columns)
        return
    if "FOR" in expected and last != "DURATION":  # the grammar also lets any argument begin a window
        expected.discard("TO")
    wants_value = "NUMBER" in expected and "NAME" in expected
    if wants_value and not typed.startswith(('"', "'")):
        yield from (Offer(name, spell(name), "in this query") for name in _given_names(reading.tokens, after))
    yield from _stored_names(overview, reading.tokens, expected, typed, before + after)
    if typed.startswith(tuple(_QUOTES)):
        return
    if wants_value:
        functions = (name for name in sorted(FUNCTIONS) if name != "POSSIBLY" or last == "_WHEN")
        yield from (Offer(name, f"{name}(", _signature(name)) for name in functions)
    yield from (Offer(word, _PHRASES.get(word, word)) for word in sorted(expected & keywords()))
    if not reading.tokens:
        yield from (Offer(command, command, "command") for command in commands)


def _rest(typed: str, after: str, *, is_label: bool) -> str:
    """Return the part of the word or the quotation that lies after the cursor."""
    if not typed.startswith(tuple(_QUOTES)):
        found = re.match(r"[-\w.:@*]+" if is_label else r"\w+", after)
        return found[0] if found else ""
    quotation, *others = lexemes(typed + after)
    # In x["n|] > x["n3"], the next quote only seems to close this one: it leaves the last one open.
    is_closed = not any(_is_open(lexeme.kind, lexeme.text) for lexeme in (quotation, *others))
    return quotation.text.removeprefix(typed) if is_closed else ""


def _is_open(kind: str, text: str) -> bool:
    return kind in ("string", "quoted") and text.count(text[0]) % 2 == 1


def _fitted(offer: Offer, beginning: str, rest: str, after: str) -> Offer | None:
    """Make use of what follows the cursor, as the bracket in MA|(x). Refuse an offer that would split a word."""
    for present in range(len(offer.text) - len(beginning), max(len(rest), 1) - 1, -1):
        ending, following = offer.text[-present:], after[:present]
        is_same = ending == following or (offer.text.isupper() and ending == following.upper())
        if is_same and not re.fullmatch(r"\w\w", after[present - 1 : present + 1]):
            return offer._replace(present=present)
    return None if rest else offer


def _typed(before: str) -> str | None:
    """Return the part of a name or keyword that ends at the cursor, or None where nothing is to be offered."""
    if not before:
        return ""
    *_, last = lexemes(before)
    if last.kind == "comment":
        return None
    if last.kind in ("string", "quoted"):
        return last.text if _is_open(last.kind, last.text) else None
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
    return {str(token) if token.type == "LABEL" else _unquoted(token) for token in labels}


def _given_names(tokens: Sequence[Token], after: str) -> list[str]:
    """Return the names that AS, FOR and the quantifiers have given. A FOR follows the place where its name is used."""
    following = itertools.pairwise(meaningful(after))
    names, giver = {name.text for word, name in following if word.text.upper() == "FOR" and name.kind == "word"}, ""
    for token in tokens:
        if token.type in ("NAME", "QUOTED_NAME") and giver in ("_AS", "_FOR", "EXISTS", "FORALL"):
            names.add(str(token) if token.type == "NAME" else _unquoted(token))
        elif token.type != "COMMA" or giver == "_AS":
            giver = token.type
    return sorted(names, key=natural)


def _columns(overview: Overview, query: str) -> list[str]:
    """Return the columns of a query's rows, or none if it has a fault."""
    variables = {
        Var(log.name, each.name): VariableFacts(
            functools.reduce(operator.or_, (Type[name.upper()] for name in each.types), Type(0)), keys=int(each.keyed)
        )
        for log in overview.logs
        for each in log.variables
    }
    nodes = frozenset(node.name for node in overview.nodes)
    catalog = Catalog(variables, {log.name: nodes for log in overview.logs})
    try:
        checked = check(query, catalog, now=0)
        return [column.name for column in columns_of(checked, Typer(catalog, per_key=checked.per_key))]
    except QueryError:
        return []


def _signature(function: str) -> str:
    return f"{function}({', '.join(_PARAMETERS.get(letter, letter) for letter in FUNCTIONS[function][-1])})"


def _unquoted(token: Token) -> str:
    return token[1:-1].replace(token[0] * 2, token[0])


def spell_label(name: str) -> str:
    """Write a log's name as FROM takes it."""
    return name if _LABEL.fullmatch(name) else _string(name)


def _spell_node(name: str) -> str:
    """A list of nodes may be empty, so a bare keyword there would begin the next clause."""
    return _string(name) if name.upper() in keywords() else spell_label(name)


def _string(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
