"""Running a job that only reads, and finding out which of its rows are tied in its order.

A query with ORDER BY or LIMIT is run three times: as written, and with its ties broken by all of its columns, once
ascending and once descending. Where the last two have given the same rows so far, a run of tied rows has ended. If
they give other rows altogether, the LIMIT cuts through tied rows, and the query has more than one right answer.
"""

from __future__ import annotations

import contextlib
import operator
import re
from collections.abc import Iterator
from itertools import accumulate

from .engine import Column, Engine, Forbidden, Message, Rejected, Row
from .statements import has_parameters, mask, only_reads, outermost, split, steps_of, temporary_target

MOST_ROWS = 200_000
MOST_CHARACTERS = 8 << 20
# The digits that do not depend on the order of a sum, and those that do not depend on the maths library.
_SUMMED_DIGITS = {"DOUBLE": 9, "double precision": 9, "FLOAT": 4, "real": 4}
_PLAIN_DIGITS = {"DOUBLE": 13, "double precision": 13, "FLOAT": 6, "real": 6}

_ORDER = re.compile(r"\bORDER\s+BY\b(\s+ALL\b)?", re.I)
_LIMIT = re.compile(r"(?<![\w.])(?<!AS )(?:LIMIT|OFFSET|FETCH)\b", re.I)
_OFFSET = re.compile(r"\bOFFSET\b", re.I)
_WITH_TIES = re.compile(r"\bWITH\s+TIES\b", re.I)
_UNREAD = re.compile(r"(?:SUMMARIZE|DECLARE|EXECUTE|COPY\s+[^\s(][^;]*?\sTO)\b", re.I)  # no queries, but they give rows
_FIRST_WORD = re.compile(r"\w+|\S")
_ENCLOSED = re.compile(r"\s*\(('*)\)\s*")


class TooLarge(Exception):
    def __str__(self) -> str:
        return f"its results are over the limit of {MOST_ROWS:,} rows or {MOST_CHARACTERS:,} characters"


class NotReadOnly(Exception):
    """The engine found that a query writes, as through a function."""


def float_digits(columns: list[Column], *, is_summed: bool = True) -> dict[int, int]:
    """For each column of floats, by its place, how many digits are compared."""
    digits = _SUMMED_DIGITS if is_summed else _PLAIN_DIGITS
    return {at: digits[kind] for at, (_, kind) in enumerate(columns) if kind in digits}


def rounded(row: Row, digits: dict[int, int]) -> Row:
    """Adding zero makes -0 into 0."""
    return [cell and (f"{float(cell) + 0:.{digits[at]}e}" if at in digits else cell) for at, cell in enumerate(row)]


def run_job(engine: Engine, script: str) -> Message:
    """The answer is empty if the job has no query that only reads."""
    try:
        actions = list(_actions(script))
        if unread := next((sql for action, sql in actions if action == "unread"), None):
            return {"doubt": f"playback does not read the rows of {_FIRST_WORD.findall(unread)[0]}"}
        if all(action != "query" for action, _ in actions):
            return {}
        if other := next((sql for action, sql in actions if action == "other"), None):
            return {"doubt": f"beside its query it has a statement that is not run: {_FIRST_WORD.findall(other)[0]}"}
        if has_parameters(script, engine.parameter):
            return {"doubt": "it has parameters, whose values were not recorded"}
        answer: Message = {"results": [], "run_ms": 0.0}
        rows = characters = 0
        with engine.undoing():
            for action, sql in actions:
                if action == "set":
                    with contextlib.suppress(Forbidden):
                        engine.set(sql)
                elif action == "define":
                    engine.define(sql)
                elif action == "temporary":
                    engine.execute(sql)
                else:
                    answer["results"].append(result := _result(engine, sql, answer))
                    rows, characters = rows + len(result["rows"]), characters + sum(map(length, result["rows"]))
                    if rows > MOST_ROWS or characters > MOST_CHARACTERS:
                        raise TooLarge
        return answer
    except NotReadOnly:
        return {}
    except TooLarge as error:
        return {"doubt": str(error)}
    except Forbidden:
        return {"doubt": "it could reach outside the scratch database"}


def length(row: Row) -> int:
    return sum(len(cell or "") + 1 for cell in row)


def _actions(script: str) -> Iterator[tuple[str, str]]:
    """A job may write to temporary tables of its own. Its definitions are made and undone, as when it is compiled."""
    temporary = set()
    for sql, masked in split(script):
        steps, target = steps_of(sql, masked), temporary_target(sql, masked)
        if target and (target.is_created or target.name in temporary):
            temporary.add(target.name)
            yield "temporary", sql
        elif _UNREAD.match(masked):
            yield "unread", sql
        elif any(step.action == "create_empty" for step in steps):
            yield "other", sql
        elif not masked.upper().startswith("EXPLAIN"):
            for step in steps:
                if step.action in ("set", "define"):
                    yield step.action, step.sql
                elif step.action == "explain" and only_reads(step.sql):
                    yield "query", step.sql
                elif step.action != "parse":
                    yield "other", sql


def _result(engine: Engine, sql: str, answer: Message) -> Message:
    while enclosed := _ENCLOSED.fullmatch(outermost(mask(sql))):
        sql = sql[slice(*enclosed.span(1))]
    columns, outer = list(engine.explain(sql).columns), outermost(mask(sql))
    rows, elapsed_ms = engine.fetch(sql, len(columns))
    answer["run_ms"] += elapsed_ms
    result = {"columns": columns, "rows": rows}
    order = _ORDER.search(outer)
    limit = _LIMIT.search(outer, order.end() if order else 0)
    if not (order or limit) or len(rows) <= (not limit):
        return result
    strict = {**result, "ties_end": list(range(1, len(rows)))} if order else result
    if order and order[1]:
        return strict
    orders = _with_ties_broken(engine, sql, columns, limit.start() if limit else len(sql), is_ordered=bool(order))
    if not orders or _WITH_TIES.search(outer):
        return {**strict, "may_vary": "playback could not tell which of its rows are tied"}
    up, down, written = (_marks(each, columns) for each in (*orders, rows))
    ends = [number for number, gap in enumerate(accumulate(map(operator.sub, up, down)), 1) if not gap]
    # The middle of a run of ties is the same from both ends, so after an OFFSET the rows as written must agree too.
    if sum(up) != sum(down) or (_OFFSET.search(outer) and sum(written) != sum(up)):
        answer["doubt"] = "it is not deterministic: it keeps some of several rows that its order does not tell apart"
    return {**result, "ties_end": ends[:-1] if order else []}


def _with_ties_broken(engine: Engine, sql: str, columns: list[Column], at: int, *, is_ordered: bool) -> list[list[Row]]:
    """Return the rows sorted further by all columns, up and then down, or nothing if a column cannot be sorted."""
    orders = []
    for way in "ASC NULLS LAST", "DESC NULLS FIRST":
        keys = ", ".join(f"{number} {way}" for number in range(1, len(columns) + 1))
        try:
            rows, _ = engine.fetch(f"{sql[:at]}\n{',' if is_ordered else 'ORDER BY'} {keys} {sql[at:]}", len(columns))
        except Rejected as rejected:
            if rejected.answer["status"] != "error":
                raise
            return []
        orders.append(rows)
    return orders


def _marks(rows: list[Row], columns: list[Column]) -> list[int]:
    """Return a number for each row. Two lists of them have the same sum if they hold the same rows, in any order."""
    digits = float_digits(columns)
    return [hash(repr(rounded(row, digits))) for row in rows]
