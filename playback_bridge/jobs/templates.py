"""A logged statement without its literals, so that a thousand runs of it are one job."""

from __future__ import annotations

import re

from playback_bridge.drivers.statements import quotations, split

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
_LIST = re.compile(r"(\b(?:IN\s*\(|ARRAY\s*\[))\s*\?(?:\s*,\s*\?)*+", re.I)
_REPEATED_ROW = re.compile(r"(\([^()]*+\))(?:\s*,\s*\1)++")


def template(script: str) -> str:
    """`SELECT * FROM t WHERE a IN (1, 2) /* id=7 */` gives `SELECT * FROM t WHERE a IN (?)`."""
    return "; ".join(_fold(sql) if _FOLDED.match(masked) else sql for sql, masked in split(script))


def _fold(sql: str) -> str:
    parts, done = [], 0
    for start, end in [*quotations(sql), (len(sql), len(sql))]:
        parts.append(_NUMBER.sub(lambda found: found[1] or "?", sql[done:start]))
        parts.append({'"': sql[start:end], "'": "?", "$": "?"}.get(sql[start : start + 1], " "))
        done = end
    return _REPEATED_ROW.sub(r"\1", _LIST.sub(r"\1?", " ".join("".join(parts).split())))
