"""Words for text that the grammar refuses, with advice for habits from other languages."""

from __future__ import annotations

import re
from collections.abc import Sequence

from lark import Token, UnexpectedInput

from retroscope.rql.errors import QueryError, nearest, quote
from retroscope.rql.tree import Span

_FROM_THE_PROTOTYPE = (
    "name a value with AS, and compute over nodes with a generator, as in "
    "SELECT SUM(x[n] * 2 FOR n IN NODES) AS total FROM log WHEN total > 5"
)
_TWO_BOUNDS = "write x >= a AND x <= b"
_SEVERAL_LOGS = "list the logs, as in FROM a, b"
HABITS = {
    "COMPUTE": _FROM_THE_PROTOTYPE,
    "GLOBAL": _FROM_THE_PROTOTYPE,
    "FOREACH": _FROM_THE_PROTOTYPE,
    ":=": _FROM_THE_PROTOTYPE,
    "WHERE": "write WHEN for a query's condition, and IF for a generator's",
    "HAVING": "write WHEN, which may use aggregates and names given by AS",
    "GROUP": "write PER KEY, EPISODES or SUMMARY EVERY 1m",
    "JOIN": _SEVERAL_LOGS,
    "INNER": _SEVERAL_LOGS,
    "LEFT": _SEVERAL_LOGS,
    "BETWEEN": _TWO_BOUNDS,
    "DISTINCT": "write CARDINALITY(x) for the number of distinct values, or {v FOR v IN x} for the values",
    "CASE": "write condition ? a : b",
    "COALESCE": "write a IS NULL ? b : a",
    "LIKE": "compare whole texts with = or IN",
    "EXCEPT": "write a \\ b for sets, and AT NODES EXCEPT name to hide a node",
    "--": "a comment starts with #",
    "//": "a comment starts with #, and FLOOR(a / b) divides to a whole number",
    "≥": "write >=",
    "≤": "write <=",
    "≠": "write !=",
    "—": "write - for minus",
}

_CLAUSES = ("SELECT", "FROM", "PER", "WHEN", "AT", "ON", "LAST", "EPISODES", "SUMMARY", "ORDER", "LIMIT")
_CLAUSE_ORDER = "SELECT, FROM, PER KEY, WHEN, AT NODES, ON TIME or LAST, EPISODES, SUMMARY, ORDER BY, LIMIT"
_OPERATORS = {"AND", "OR", "NOT", "IN", "NOTIN", "IS", "UNION", "INTERSECT", "ISSUBSET", "ISPROPSUBSET"}
_SYMBOLS = {"COMPARISON", "DIFFERENCE", "PLUS", "MINUS", "STAR", "DIVISION", "QMARK", "LSQB", "DOT", "LPAR"}
_DESCRIPTIONS = {
    "NAME": "a name",
    "QUOTED_NAME": "a name",
    "LABEL": "a name",
    "PATTERN": "a name",
    "STRING": "a time in quotes",
    "NUMBER": "a whole number",
    "DURATION": "a duration such as 5m",
    "RPAR": '")"',
    "RSQB": '"]"',
    "RBRACE": '"}"',
    "LPAR": '"("',
    "COLON": '":"',
    "COMMA": '","',
    "PER": "PER KEY",
    "AT": "AT NODES",
    "ON": "ON TIME",
    "ORDER": "ORDER BY",
}
_WORD = re.compile(r"[0-9][\w.]*|\w+|:=|--|/[/*]|[<>!=]=|.", re.DOTALL)


def habit_message(word: str) -> str:
    return f"RQL has no {word.upper()}; {HABITS[word.upper()]}"


def not_a_number(word: str) -> str:
    return f"{quote(word)} is not a number; write one like 1000, 0.5 or 1e6"


def explain_syntax_error(text: str, error: UnexpectedInput, tokens: Sequence[Token], accepted: set[str]) -> QueryError:
    """Word `error`, given the tokens that were read and the terminals that could have come next."""
    at_end = getattr(getattr(error, "token", None), "type", None) == "$END"
    start = (tokens[-1].end_pos if tokens else 0) if at_end else error.pos_in_stream
    start = start or 0
    word = match[0] if not at_end and (match := _WORD.match(text, start)) else ""
    read = [token for token in tokens if (token.start_pos or 0) < start]
    expected = {name.lstrip("_") for name in accepted}

    # A keyword in the wrong place is read as a name, and the parser stumbles only on what follows it.
    for name in (token for token in read[-2:] if token.type in ("NAME", "LABEL")):
        span = Span(name.start_pos or 0, name.end_pos or 0)
        is_last = name is read[-1]
        if name.upper() in HABITS and (is_last or name.isupper()):
            return QueryError(habit_message(name), text, span)
        if is_last and name.upper() in {*_CLAUSES, *_OPERATORS} and (name.isupper() or name.upper() == "FROM"):
            wanted = "a value" if name.type == "NAME" else "a name"
            return QueryError(f"expected {wanted} before {name}", text, span)
    return QueryError(_message(word, read, expected), text, Span(start, start + len(word)))


def _message(word: str, read: Sequence[Token], expected: set[str]) -> str:
    previous = [token.upper() for token in read[-2:]]
    if word.upper() in HABITS:
        return habit_message(word)
    if word.upper() == "PERCENTILES" and "SUMMARY" in expected:
        return "PERCENTILES follows SUMMARY, as in SUMMARY PERCENTILES 50, 99"
    if previous[-1:] == [";"]:
        return "a query ends at its semicolon; run one at a time"
    if word[:1].isdigit() and {"NAME", "NUMBER"} <= expected:
        return not_a_number(word)
    if word == "/*":
        return "this comment is never closed with */"
    if word in set("\"'`“”‘’") and expected & {"STRING", "QUOTED_NAME"}:
        return "this quote is never closed" if word == "`" or "STRING" in expected else "quote a name with backticks"
    if word == "*" and previous == ["COUNT", "("]:
        return "RQL has no COUNT(*); COUNT(NODES) counts the nodes, and SUMMARY counts the matching cuts"
    if word in ("<", "<=", ">", ">=", "=", "==", "!=") and "AND" in expected:
        return f"comparisons do not chain; {_TWO_BOUNDS}"
    if previous[-1:] == [":"] and expected == {"LPAR"}:
        return "a quantifier's condition needs parentheses, as in EXISTS v IN x : (v > 0)"
    if word == "-" and "TO" in expected and "FOR" not in expected:
        return 'a date needs quotes, as in ON TIME "2026-01-31T12:00:00Z"'
    if word.upper() in _CLAUSES and "$END" in expected and word.upper() not in expected:
        return f"{word.upper()} is out of place; the clauses come once each, in the order {_CLAUSE_ORDER}"
    problem = f"unexpected {quote(word)}" if word else "the query ends too soon"
    if expected == {"NUMBER"} and previous[-1:] != ["LIMIT"]:
        return f"{problem}; expected a percentile from 0 to 100, such as 99 or 99.9"
    keywords = expected - _SYMBOLS - {"NAME", "QUOTED_NAME", "LABEL", "PATTERN", "STRING", "NUMBER", "DURATION"}
    keywords -= {"RPAR", "RSQB", "RBRACE", "LBRACE", "COLON", "SEMICOLON", "COMMA", "$END"}
    if (keyword := nearest(word, keywords, likeness=0.7)) is not None:
        return f"{problem}; did you mean {keyword}?"
    return f"{problem}; expected {_describe(expected)}"


def _describe(expected: set[str]) -> str:
    if {"NAME", "NUMBER"} <= expected:
        return "a value"
    if "SELECT" in expected:
        return "SELECT"
    if "LABEL" in expected and "$END" not in expected:
        return "a name"
    names = (
        expected
        - {"$END", "SEMICOLON", "FOR"}
        - {"TO" if "FOR" in expected else ""}
        - (_OPERATORS | _SYMBOLS if "PLUS" in expected else set())
    )
    names -= {"STRING"} if "LABEL" in expected else set()
    choices = ["an operator"] * ("PLUS" in expected) + sorted({_DESCRIPTIONS.get(name, name) for name in names})
    *others, last = choices + ["the end of the query"] * ("$END" in expected)
    return f"{', '.join(others)} or {last}" if others else last
