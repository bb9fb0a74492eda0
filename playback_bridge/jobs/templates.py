"""A logged statement without its literals, so that a thousand runs of it are one job."""

from __future__ import annotations

import re
from collections.abc import Iterator

from playback_bridge.drivers.statements import outermost, quotations, split

# In other statements, such as SET and CREATE FUNCTION, a literal says what the statement does.
_FOLDED = re.compile(
    r"\(|(?:SELECT|WITH|FROM|VALUES|INSERT|UPDATE|DELETE|MERGE|EXPLAIN|CALL|EXECUTE|DECLARE|COPY)\b"
    r"|CREATE\s+(?:\w+\s+){0,3}TABLE\b|SET\s+(?:\w+\s+)?(?:application_name\b|\w+\.)",
    re.I,
)
# Places in ORDER BY and GROUP BY, and a type's length, are numbers but no literals.
_NUMBER = re.compile(
    r"(\b(?:ORDER|GROUP)\s+BY\s+(?:[\w.\s]++,)*+[\w.\s]*?(?=\b(?:LIMIT|OFFSET|FETCH|HAVING|UNION)\b|[^\w.\s]|\Z)"
    r"|\b(?:NUMERIC|DECIMAL|(?:VAR)?CHAR)\s*\([\d,\s]*\))"
    r"|(?:(?<=[-+*/=<>(,\[ ])-)?(?<![\w$.])(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?",
    re.I,
)
# Some texts are no data. They name a file, a table, a unit or a format, which a release may treat in a new way.
_NAME = re.compile(
    r"\b(?:DISTINCT\s+FROM|(?:FROM|JOIN|AT\s+TIME\s+ZONE"
    r"|(?:date_?(?:trunc|part|diff|sub)|extract|timezone|read_\w+|\w+_scan|query_table|nextval)\s*\(\s*+\[?)\s*+('))"
    r"|(?<!')(')'++\s*::\s*reg",
    re.I,
)
_FORMATTER = re.compile(r"\b(?:to_(?:char|date|timestamp|number)|(?:try_)?str[fp]time)\s*\(", re.I)
_NEXT_TEXT = re.compile(r",\s*'")
_LONGEST_ARGUMENT = 500
_LIST = re.compile(r"(\b(?:IN\s*\(|ARRAY\s*\[))\s*\?(?:\s*,\s*\?)*+", re.I)
_REPEATED_ROW = re.compile(r"(\([^()]*+\))(?:\s*,\s*\1)++")


def template(script: str) -> str:
    """`SELECT * FROM t WHERE a IN (1, 2) /* id=7 */` gives `SELECT * FROM t WHERE a IN (?)`."""
    return "; ".join(_fold(sql, masked) if _FOLDED.match(masked) else sql for sql, masked in split(script))


def _names(masked: str) -> Iterator[int]:
    """Give the start of each text that is no data. A format is a later argument, as in `to_char(max(d), 'YYYY')`."""
    yield from (found.start(found.lastindex) for found in _NAME.finditer(masked) if found.lastindex)
    for call in _FORMATTER.finditer(masked):
        inside = masked[call.end() : call.end() + _LONGEST_ARGUMENT]
        end = outermost(f"({inside})").find(")") - 1
        yield from (call.end() + text.end() - 1 for text in _NEXT_TEXT.finditer(inside[:end]))


def _fold(sql: str, masked: str) -> str:
    parts, done, names = [], 0, set(_names(masked))
    for start, end in [*quotations(sql), (len(sql), len(sql))]:
        parts.append(_NUMBER.sub(lambda found: found[1] or "?", sql[done:start]))
        mark = sql[start : start + 1]
        is_kept = mark == '"' or start in names
        parts.append(sql[start:end] if is_kept else {"'": "?", "$": "?"}.get(mark, " "))
        done = end
    return _REPEATED_ROW.sub(r"\1", _LIST.sub(r"\1?", " ".join("".join(parts).split())))
