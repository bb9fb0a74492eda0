"""A script as steps that compile it without running it. What is not known to be harmless is only parsed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text.replace(" ", r"\s+"), re.I | re.S)


_OPENING = re.compile(r"""--|/\*|['"$]""")
_CLOSED = re.compile(r"""--[^\n\r]*|(?:'[^']*'?)+|(?:"[^"]*"?)+|(?<![\w$])(\$(?:[^\W\d]\w*)?\$).*?(?:\1|\Z)""", re.S)
_ESCAPED = re.compile(r"(?<=(?<!\w)[eE])'(?:[^'\\]|\\.|'')*'?", re.S)
_COMMENT_MARK = re.compile(r"/\*|\*/")

_QUERIES = "SELECT|WITH|FROM|VALUES|TABLE|INSERT|UPDATE|DELETE|MERGE|PIVOT|UNPIVOT"
_LIFETIME = "(?:(?:GLOBAL|LOCAL|TEMP|TEMPORARY|UNLOGGED) )*"
_QUERY = _pattern(rf"\(|(?:{_QUERIES})\b")
_EXPLAIN = _pattern(rf"EXPLAIN\b\s*(?:\((?!\s*(?:\(|(?:{_QUERIES})\b))[^)]*\)\s*|(?:ANALY[SZ]E|VERBOSE)\b\s*)*")
_CREATE_AS = _pattern(
    rf"(CREATE (?:OR REPLACE )?{_LIFETIME}(?:TABLE|MATERIALIZED VIEW)\b.*?\bAS\b)\s*(.*?)(?: WITH (?:NO )?DATA)?$"
)
_SELECT_INTO = _pattern(rf"(?:SELECT|WITH\b.*?\bSELECT)\b.*?\b(INTO ({_LIFETIME})(?:TABLE )?(\S+))")
_COPY = _pattern(r"COPY\s*\(([^)]*)\)")
_DEFINITION = _pattern(
    rf"(?:CREATE|ALTER|DROP) (?:OR REPLACE )?{_LIFETIME}(?:(?:UNIQUE|RECURSIVE|MATERIALIZED) )?"
    r"(?:TABLE|VIEW|INDEX|SCHEMA|TYPE|DOMAIN|SEQUENCE|FUNCTION|AGGREGATE|MACRO)\b( CONCURRENTLY\b)?"
)
_SETTING = _pattern(r"(?:SET|RESET|USE)\b")
_TRANSACTION = _pattern(r"(?:BEGIN|START|COMMIT|END|ROLLBACK|ABORT|SAVEPOINT|RELEASE)\b")
_OPEN_BODY = _pattern(r"\s*CREATE\b.*\bBEGIN ATOMIC\b(?!.*;\s*END\s*$)")
_WRITE = _pattern(r"\b(?:INSERT (?:OR \w+ )?INTO|DELETE FROM|MERGE INTO|UPDATE\b[^;]*?\bSET)\b")
_WRITING_WORD = _pattern("INSERT|DELETE|MERGE|UPDATE")  # most queries have none, and need no mask
_NAME = r"(?:IF (?:NOT )?EXISTS )?(?:ONLY )?(?:(?:pg_)?temp\.)?(\w+|'+)(?![\w.'])"
_CREATE_TEMPORARY = _pattern(rf"CREATE (?:OR REPLACE )?(?:GLOBAL |LOCAL )?TEMP(?:ORARY)? (?:TABLE|VIEW) {_NAME}")
_INTO_TEMPORARY = _pattern(rf"(?:SELECT|WITH)\b.*?\bINTO (?:GLOBAL |LOCAL )?TEMP(?:ORARY)? (?:TABLE )?{_NAME}")
_CHANGE = _pattern(
    r"(?:(?:WITH\b.*?\b)?(?:INSERT INTO|UPDATE|DELETE FROM|MERGE INTO)|(?:ALTER|DROP) (?:TABLE|VIEW)"
    rf"|TRUNCATE(?: TABLE)?|ANALY[SZ]E|CREATE (?:UNIQUE )?INDEX\b.*?\bON) {_NAME}"
)


class Target(NamedTuple):
    name: str
    is_created: bool


class Step(NamedTuple):
    action: Literal["explain", "create_empty", "define", "set", "parse", "skip"]  # the last two both only parse
    sql: str
    head: str = ""  # of `create_empty`, whose `sql` is the query: CREATE TABLE name AS


def quotations(sql: str) -> Iterator[tuple[int, int]]:
    """Give the start and end of each comment, literal and quoted name."""
    at = 0
    while opening := _OPENING.search(sql, at):
        start = opening.start()
        if opening[0] == "/*":
            at = _end_of_comment(sql, start)
        elif closed := _ESCAPED.match(sql, start) or _CLOSED.match(sql, start):
            at = closed.end()
        else:
            at = start + 1
            continue
        yield start, at


def mask(sql: str) -> str:
    """Return text of the same length, with comments blanked and the inside of quotes filled."""
    parts, done = [], 0
    for start, end in quotations(sql):
        parts += [sql[done:start], (" " if sql[start] in "-/" else "'") * (end - start)]
        done = end
    return "".join([*parts, sql[done:]])


def _end_of_comment(sql: str, start: int) -> int:
    depth = 0
    for mark in _COMMENT_MARK.finditer(sql, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    return len(sql)


def outermost(masked: str) -> str:
    """Fill the inside of parentheses too."""
    parts, depth = [], 0
    for part in re.split(r"([()])", masked):
        depth -= part == ")"
        parts.append("'" * len(part) if depth > 0 else part)
        depth += part == "("
    return "".join(parts)


def has_parameters(sql: str, parameter: re.Pattern[str]) -> bool:
    return bool(parameter.search(sql) and parameter.search(mask(sql)))


def only_reads(query: str) -> bool:
    return not (_WRITING_WORD.search(query) and _WRITE.search(mask(query)))


def temporary_target(sql: str, masked: str) -> Target | None:
    """Return the temporary table or view that a statement creates, or the one that it changes if that is temporary."""
    outer = outermost(masked)
    created = _CREATE_TEMPORARY.match(outer) or _INTO_TEMPORARY.match(outer)
    found = created or _CHANGE.match(outer)
    return Target(sql[slice(*found.span(1))].strip('"').lower(), bool(created)) if found else None


def steps(script: str) -> Iterator[Step]:
    for sql, masked in split(script):
        yield from steps_of(sql, masked)


def split(script: str) -> Iterator[tuple[str, str]]:
    """Give each statement, and its mask."""
    masked, start = mask(script) + ";", 0
    for semicolon in re.finditer(";", masked):
        piece = masked[start : semicolon.start()]
        if _OPEN_BODY.match(piece) and semicolon.end() < len(masked):
            continue
        if bare := piece.strip():
            first = start + len(piece) - len(piece.lstrip())
            yield script[first : first + len(bare)], bare
        start = semicolon.end()


def steps_of(sql: str, masked: str) -> list[Step]:
    if _QUERY.match(masked):
        if "into" in masked.lower() and (into := _SELECT_INTO.match(outermost(masked))):
            query = sql[: into.start(1)] + sql[into.end(1) :]
            head = f"CREATE {into[2]} TABLE {sql[slice(*into.span(3))]} AS"
            return [Step("explain", query), Step("create_empty", query, head)]
        return [Step("explain", sql)]
    if explain := _EXPLAIN.match(masked):
        inner = steps_of(sql[explain.end() :], masked[explain.end() :])
        return [step for step in inner if step.action == "explain"] or [Step("skip", sql)]
    outer = outermost(masked)
    if (create := _CREATE_AS.match(outer)) and _QUERY.match(create[2]):
        query = sql[slice(*create.span(2))]
        return [Step("explain", query), Step("create_empty", query, sql[: create.end(1)])]
    if (copy := _COPY.match(outer)) and _QUERY.match(masked[slice(*copy.span(1))].lstrip()):
        return [Step("parse", sql), Step("explain", sql[slice(*copy.span(1))])]
    if not create and (definition := _DEFINITION.match(outer)):
        # An index cannot be built concurrently inside the transaction that undoes it.
        return [Step("define", sql[: definition.start(1)] + sql[definition.end(1) :] if definition[1] else sql)]
    if _SETTING.match(outer):
        return [Step("set", sql)]
    return [Step("parse" if _TRANSACTION.match(outer) else "skip", sql)]


def quoted(*names: str) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
