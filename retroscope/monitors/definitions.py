"""The monitors file."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from retroscope.rql.catalog import Catalog
from retroscope.rql.check.forms import FUNCTIONS
from retroscope.rql.check.names import Names
from retroscope.rql.check.query import check
from retroscope.rql.errors import QueryError, UnknownName, unknown
from retroscope.rql.syntax.parser import parse

MOST_MONITORS = 200
MOST_ITEMS = 20
MOST_BYTES = 1 << 20
MOST_DOTTED_NAMES = 40  # TOML's parser takes time and memory in the square of a dotted key's parts

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
_HEADER = re.compile(r"^[ \t]*\[\[[ \t]*monitor[ \t]*\]\]", re.MULTILINE)
_DOTTED = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{MOST_DOTTED_NAMES}}}""")


class BadMonitors(Exception):
    pass


class Definition(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    query: str
    description: str = ""


def load_monitors(paths: Iterable[Path]) -> list[Definition]:
    """Raises `BadMonitors`, which names the file and line."""
    found: dict[str, Definition] = {}
    for path in paths:
        for line, definition in _read(path):
            if found.setdefault(definition.name, definition) is not definition:
                raise BadMonitors(f'{path}:{line}: there is already a monitor named "{definition.name}"')
            if len(found) > MOST_MONITORS:
                raise BadMonitors(f"{path}:{line}: there are more than the limit of {MOST_MONITORS} monitors")
    return list(found.values())


def _read(path: Path) -> Iterator[tuple[int, Definition]]:
    with path.open("rb") as file:
        data = file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise BadMonitors(f"{path}: the file is longer than the limit of {MOST_BYTES:,} bytes")
    try:
        text = data.decode("utf-8-sig")
        if dotted := _DOTTED.search(text):
            number = text.count("\n", 0, dotted.start()) + 1
            raise BadMonitors(f"{path}:{number}: more names are joined by dots than the limit of {MOST_DOTTED_NAMES}")
        document = tomllib.loads(text)
    except RecursionError:
        raise BadMonitors(f"{path}: its arrays or tables are nested too deeply") from None
    except ValueError as error:
        line = re.search(r"at line (\d+)", str(error))
        raise BadMonitors(f"{path}:{line[1] if line else 1}: this is not TOML in UTF-8: {error}") from None
    tables = document.pop("monitor", None)
    if document or not tables or not isinstance(tables, list):
        line_number = _line_of(text, re.escape(next(iter(document), "monitor")), 0)
        raise BadMonitors(f"{path}:{line_number}: the file must hold [[monitor]] tables, and nothing else")
    starts = [header.start() for header in _HEADER.finditer(text)]
    for table, start in zip(tables, [*starts, *[0] * len(tables)], strict=False):
        try:
            definition = msgspec.convert(table, Definition)
        except msgspec.ValidationError as error:
            raise BadMonitors(f"{path}:{_line_of(text, '', start)}: in this monitor: {error!s:.200}") from None
        name_line = _line_of(text, r"name\s*=", start)
        if not _NAME.fullmatch(definition.name):
            raise BadMonitors(f"{path}:{name_line}: a name is a letter, and up to 63 more letters, digits, _ or -")
        try:
            _check_query(definition.query)
        except QueryError as error:
            query_line = _line_of(text, r"query\s*=", start)
            raise BadMonitors(f'{path}:{query_line}: in the query of "{definition.name}": {error}') from None
        yield name_line, definition


def _line_of(text: str, pattern: str, start: int) -> int:
    found = re.compile(rf"^[ \t\[]*{pattern}", re.MULTILINE).search(text, start)
    return text.count("\n", 0, found.start() if found else start) + 1


def _check_query(text: str) -> None:
    _, items, _, _, _, _, time_range, shape, order, limit = parse(text).parts
    for clause in (time_range, shape.part("summary"), order, limit):
        if clause:
            raise QueryError("a monitor has no time range, SUMMARY, ORDER BY or LIMIT", text, clause.span)
    if len(items.parts) > MOST_ITEMS:
        raise QueryError(f"a monitor has at most {MOST_ITEMS} items", text, items.parts[MOST_ITEMS].span)
    try:
        check(text, Catalog({}, {}), now=0, watches=True)
    except UnknownName:
        _check_words(text)  # it will wait for its names


def _check_words(text: str) -> None:
    """Refuse the typos that are wrong in any store, which the checker would reach only after the names."""
    names, waiting = Names(text, Catalog({}, {}), ()), [parse(text)]
    while waiting:
        syntax = waiting.pop()
        waiting += reversed(syntax.parts)
        if syntax.kind == "DURATION":
            names.duration_ns(syntax)
        elif syntax.kind == "call" and (name := syntax.parts[0]).text.upper() not in FUNCTIONS:
            raise names.error(unknown("function", name.text, FUNCTIONS), name)
