"""A logged statement without its literals, so that a thousand runs of it are one job."""

from __future__ import annotations

import re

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
_BEFORE_A_NAME = re.compile(
    r"(?:(?<!DISTINCT )\b(?:FROM|JOIN|AT TIME ZONE)"
    r"|\b(?:date_?(?:trunc|part|diff|sub)|extract|timezone|read_\w+|\w+_scan|query_table|nextval) ?\( ?\[?)$",
    re.I,
)
_FORMATTER = re.compile(r"\b(?:to_(?:char|date|timestamp|number)|(?:try_)?str[fp]time) ?\(", re.I)
_AFTER_A_NAME = re.compile(r"\s*::\s*reg\w+", re.I)
_LOOK_BACK_CHARACTERS = 200
_LIST = re.compile(r"(\b(?:IN\s*\(|ARRAY\s*\[))\s*\?(?:\s*,\s*\?)*+", re.I)
_REPEATED_ROW = re.compile(r"(\([^()]*+\))(?:\s*,\s*\1)++")


def template(script: str) -> str:
    """`SELECT * FROM t WHERE a IN (1, 2) /* id=7 */` gives `SELECT * FROM t WHERE a IN (?)`."""
    return "; ".join(_fold(sql, masked) if _FOLDED.match(masked) else sql for sql, masked in split(script))


def _is_a_name(masked: str, start: int, end: int) -> bool:
    before = " ".join(masked[max(start - _LOOK_BACK_CHARACTERS, 0) : start].split())
    return bool(_BEFORE_A_NAME.search(before) or _AFTER_A_NAME.match(masked, end) or _is_a_format(before))


def _is_a_format(before: str) -> bool:
    """It is the argument after the first, as in `to_char(max(d), 'YYYY')`."""
    calls = _FORMATTER.finditer(before) if before.endswith(",") else ()
    return any(")" not in outermost("(" + before[call.end() :]) for call in calls)


def _fold(sql: str, masked: str) -> str:
    parts, done = [], 0
    for start, end in [*quotations(sql), (len(sql), len(sql))]:
        parts.append(_NUMBER.sub(lambda found: found[1] or "?", sql[done:start]))
        mark = sql[start : start + 1]
        is_kept = mark == '"' or (mark == "'" and _is_a_name(masked, start, end))
        parts.append(sql[start:end] if is_kept else {"'": "?", "$": "?"}.get(mark, " "))
        done = end
    return _REPEATED_ROW.sub(r"\1", _LIST.sub(r"\1?", " ".join("".join(parts).split())))
