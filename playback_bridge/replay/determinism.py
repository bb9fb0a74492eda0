"""What in a job's text lets it give other rows each time, or other rows under another plan."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from playback_bridge.drivers.statements import mask, only_reads, outermost, split, steps_of


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text.replace(" ", r"\s+"), re.I | re.S)


# Chance, the clock, and what describes the build or the scratch database.
_CHANGING = _pattern(
    r"\b(?:(random(?:_normal)?|setseed|gen_random_\w+|uuid(?:v[47]|_generate_v[14]\w*)?|nextval|currval|lastval|now|today"
    r"|(?:clock|statement|transaction)_timestamp|timeofday|get_current_time\w*|version|txid_\w+|inet_(?:client|server)_\w+"
    r"|current_(?:database|setting|query|local\w+)|(?:duckdb|pragma)_\w+|array_(?:sample|shuffle)|reservoir_quantile"
    r"|approx_\w+)\s*\(|(age)\s*\([^(),]*\)"
    r"|(current_(?:date|time|timestamp|catalog)|localtime(?:stamp)?|session_user|TABLESAMPLE|USING SAMPLE"
    r"|information_schema|pg_(?!catalog\b|temp\b|typeof\b|size_pretty\b)\w+)\b)"
)
_CLOCK_LITERAL = _pattern(r"'(now|today|tomorrow|yesterday)'")
_BODY_MARK = re.compile(r"\$\w*\$")
# Each of these takes rows in some order. Without ORDER BY that order is the plan's, and with it there may be ties.
_AGGREGATE = _pattern(
    r"\b(string_agg|group_concat|listagg|array_agg|list|jsonb?_agg|json_(?:arrayagg|object_agg|group_\w+)|xmlagg"
    r"|first|last|any_value|arbitrary)\s*\("
)
_WINDOW = _pattern(r"\b(row_number|ntile|lag|lead|(?:first|last|nth)_value)\s*\(")
_MAY_TIE = _pattern(
    r"\b(?:(arg_?m(?:in|ax)\w*|m(?:in|ax)_by|mode)\s*\("
    r"|(DISTINCT ON|(?<=REPLACE\s)AGGREGATE|ROWS (?:BETWEEN|\w+ PRECEDING))\b)"
)
_LIMIT = _pattern(r"(?<![\w.])(LIMIT|OFFSET(?! 0\b)|FETCH (?:FIRST|NEXT))\b")
_ORDER = _pattern(r"\bORDER BY\b")
_ORDER_AFTER = _pattern(r"\s*(?:(?:IGNORE|RESPECT) NULLS\s*|FILTER\s*\('*\)\s*)*(?:OVER|WITHIN GROUP)\s*(\(|\w)")
_SUM = _pattern(
    r"(?:(?:sum|avg|mean|product|stddev|var_|variance|regr_|kurtosis|skewness|aggr)\w{0,20}|\b(?:corr|sem|entropy))"
    r"\W?\s*\(|\bAGGREGATE\b"
)
_IN_EXISTS = _pattern(r"\bEXISTS\s*\($")
_MOST_EXAMINED = 200


def why_it_varies(script: str, definitions: Iterable[str]) -> tuple[str, str]:
    """Return why the job is not deterministic, and why it may not be. `definitions` are its views and functions.

    The ORDER BY and LIMIT of a query itself are left to the driver, which finds their ties by running it.
    """
    texts = [(sql, _is_query(sql, masked)) for sql, masked in split(script)] + [(sql, False) for sql in definitions]
    possible = ""
    for text, is_query in texts:
        sql = text if is_query else _BODY_MARK.sub(" ", text)
        masked = mask(sql)
        if found := _CHANGING.search(masked) or _CLOCK_LITERAL.search(sql):
            return f"it is not deterministic: it uses {_name(found)}", ""
        for number, (name, is_ordered) in enumerate(_takers_of_order(masked, is_query=is_query)):
            if not is_ordered:
                return f"it is not deterministic: it uses {name} without ORDER BY", ""
            possible = possible or f"its rows differ, but ties in the order of its {name} may be the cause"
            if number == _MOST_EXAMINED:
                break
    return "", possible


def has_sums(texts: Iterable[str]) -> bool:
    """Whether a job's script or definitions add up rows, so that its floats depend on the order of those rows."""
    return any(map(_SUM.search, texts))


def _is_query(sql: str, masked: str) -> bool:
    steps = [step for step in steps_of(sql, masked) if step.action != "parse"]
    return all(step.action == "explain" and only_reads(step.sql) for step in steps)


def _name(found: re.Match[str]) -> str:
    return " ".join(found[found.lastindex or 0].lower().split())


def _takers_of_order(masked: str, *, is_query: bool) -> Iterator[tuple[str, bool]]:
    for found in [*_AGGREGATE.finditer(masked), *_WINDOW.finditer(masked)]:
        arguments = _inside(masked, found.end())
        rest = found.end() + len(arguments) + 1
        after = _ORDER_AFTER.match(outermost(masked[rest:]))
        is_named_window = bool(after and after[1] != "(")
        window = _inside(masked, rest + after.end()) if after and not is_named_window else ""
        yield _name(found), is_named_window or bool(_ORDER.search(f"{arguments} {window}"))
    for found in _LIMIT.finditer(masked):
        before = _inside(masked[: found.start()][::-1].translate({40: 41, 41: 40}), 0)[::-1]
        opened = found.start() - len(before)
        # Which rows a subquery keeps is all the same to EXISTS.
        if (opened or not is_query) and not _IN_EXISTS.search(masked, max(opened - 100, 0), opened):
            yield _name(found), bool(_ORDER.search(before))
    for found in _MAY_TIE.finditer(masked):
        yield _name(found), True


def _inside(masked: str, start: int) -> str:
    """Return the text up to the parenthesis that closes at this level, with deeper levels filled."""
    outer = outermost("(" + masked[start:])
    closed = outer.find(")")
    return outermost(masked[start : start + closed - 1 if closed > 0 else None])
