"""Splits the conditions in a plan into templates and the parameters that fill them."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from retrolog.redaction import redact

Parameter = float | datetime | str

_NAME = r'(?:"(?:[^"]|"")*+"|[^\W\d][\w$]*+)'
_TOKEN = re.compile(
    rf"""(?P<text>'(?:[^']|'')*+'?)
    |(?P<cast>::{_NAME}(?:\(\d+(?:,\s?\d+)?\))?(?:\ with(?:out)?\ time\ zone|\ varying|\ precision)?(?:\[\])*)
    |(?P<slot>[$\#]\d+)
    |(?P<number>(?<![\w)])-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)
    |(?P<first>{_NAME})(?:\.(?P<second>{_NAME}))?(?P<call>\()?
    |[<>=!~]+|\S""",
    re.VERBOSE,
)
_WORDS = {"true", "false", "hashed", "SubPlan", "InitPlan"}
_MOST_NESTING = 20
_PASSWORD_COLUMN = re.compile(r"(?:password|passwd|pwd|passphrase)\Z", re.I)


@dataclass(frozen=True)
class Predicate:
    template: str
    parameters: tuple[Parameter, ...] = ()
    aliases: frozenset[str] = frozenset()  # those that it names
    equates: tuple[str, ...] = ()  # the two columns, if all it says is that they are equal


@dataclass(frozen=True)
class _Token:
    text: str
    parameters: tuple[Parameter, ...] = ()
    alias: str | None = None
    is_column: bool = False


_OPEN, _CLOSE = _Token("("), _Token(")")


def parse(condition: str, labels: Mapping[str, str], own: str | None) -> list[Predicate]:
    """Return a condition's conjuncts. `labels` renames aliases, and `own` is the relation of unqualified columns."""
    return [_predicate(tokens) for tokens in _conjuncts(list(_tokens(condition, labels, own)), _MOST_NESTING)]


def canonical(predicates: Iterable[Predicate]) -> list[Predicate]:
    """Sort them, and merge equalities, since `a = b AND b = c` is `a = c AND b = c` under another join order."""
    classes: dict[str, set[str]] = {}
    others = []
    for predicate in predicates:
        if predicate.equates:
            small, large = sorted((classes.setdefault(name, {name}) for name in predicate.equates), key=len)
            large |= small
            classes.update(dict.fromkeys(small, large))
        else:
            others.append(predicate)
    distinct = {id(members): members for members in classes.values()}
    merged = [Predicate(" = ".join(sorted(members))) for members in distinct.values()]
    return sorted(others + merged, key=lambda predicate: predicate.template)


def unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name


def _tokens(condition: str, labels: Mapping[str, str], own: str | None) -> Iterator[_Token]:
    for found in _TOKEN.finditer(condition):
        first, second = found["first"], found["second"]
        if found["text"] or found["number"]:
            yield _Token("?", (_value(found[0].strip("'")),))
        elif found["slot"]:
            yield _Token("?" if found[0][0] == "$" else found[0])
        elif found["call"]:
            yield from (_Token(found[0][:-1]), _OPEN)
        elif second:
            alias = unquoted(first)
            known = alias in labels
            yield _Token(f"{labels.get(alias, alias)}.{unquoted(second)}", (), alias if known else None, True)
        elif first and first not in _WORDS and (first[0] == '"' or not first.isupper()):
            yield _Token(f"{own}.{unquoted(first)}" if own else unquoted(first), is_column=True)
        elif not found["cast"]:  # a literal's cast changes with its value: 5, but '-5'::integer
            yield _Token(found[0])


def _value(text: str) -> Parameter:
    with contextlib.suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    with contextlib.suppress(ValueError):
        moment = datetime.fromisoformat(text)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return redact(text)


def _conjuncts(tokens: list[_Token], levels_left: int) -> Iterator[list[_Token]]:
    parts: list[list[_Token]] = [[]]
    depth, outside, is_whole = 0, 0, False
    for token in tokens:
        depth += (token == _OPEN) - (token == _CLOSE)
        outside += depth == 0
        is_whole |= depth == 0 and token.text in ("OR", "BETWEEN")
        if depth == 0 and token.text == "AND":
            parts.append([])
        else:
            parts[-1].append(token)
    if levels_left and outside == 1 and tokens[0] == _OPEN and tokens[-1] == _CLOSE:
        yield from _conjuncts(tokens[1:-1], levels_left - 1)
    elif levels_left and len(parts) > 1 and not is_whole:
        for part in parts:
            yield from _conjuncts(part, levels_left - 1)
    elif tokens:
        yield tokens


def _predicate(tokens: list[_Token]) -> Predicate:
    aliases = frozenset(token.alias for token in tokens if token.alias is not None)
    bare = [token for token in tokens if token not in (_OPEN, _CLOSE)]
    if len(bare) == 3 and bare[0].is_column and bare[1].text == "=" and bare[2].is_column:
        return Predicate("", (), aliases, (bare[0].text, bare[2].text))
    template = " ".join(token.text for token in tokens)
    parameters = tuple(value for token in tokens for value in token.parameters)
    if any(token.is_column and _PASSWORD_COLUMN.search(token.text) for token in tokens):
        parameters = ("",) * len(parameters)  # a feature gives a number away, and lets a text be guessed
    if found := re.fullmatch(r"([^?]* IN \( \?)(?: , \?)* \)", template):
        return Predicate(f"{found[1]} )", (float(len(parameters)),), aliases)  # a list counts by its length
    if template.endswith("ANY ( ? )") and len(parameters) == 1:
        return Predicate(template, (str(parameters[0]).count(",") + 1.0,), aliases)
    return Predicate(template, parameters, aliases)
