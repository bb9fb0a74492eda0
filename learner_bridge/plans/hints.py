"""The comments that travel with a query: pg_hint_plan's hints, and the job and account that it runs for.

They never hold a percent sign, which psycopg takes for a placeholder in a query that has parameters.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote, unquote

from learner_bridge.plans.predicates import unquoted

_ALIAS = r'"(?:[^"]|"")*+"'
_ROWS = re.compile(rf"Rows\(((?:{_ALIAS} )++)#\d+\)")
_OURS = re.compile(r"/\*\+ ([^*]*+)\*/ /\* engine_rows=(\d{1,30}(?:,\d{1,30})*+) \*/")
_COMMENT = re.compile(r"/\*([^*]*+)\*/")
_TAG = re.compile(r"\b(job|account)='([^']*+)'")
_ESCAPE = re.compile(r"\\x(?=[0-9A-F]{2})")
_MOST_ROWS = 1e18


@dataclass(frozen=True)
class Hint:
    signature: str  # of the model that gave it
    aliases: tuple[str, ...]
    rows: float
    engine_rows: float


def can_name(aliases: Sequence[str]) -> bool:
    """No quoting hides the marks of a comment or a percent sign, so an alias that has one gets no hint."""
    return len(aliases) > 1 and all(alias.isprintable() and not {"*", "%"} & set(alias) for alias in aliases)


def has_hints(sql: str) -> bool:
    return "/*+" in sql


def with_hints(sql: str, hints: Sequence[Hint]) -> str:
    """The engine's own estimates go along, since the hinted plan, and so the telemetry, will show only ours."""
    if not hints:
        return sql
    rows = " ".join(f"Rows({' '.join(map(_quoted, hint.aliases))} #{_whole(hint.rows)})" for hint in hints)
    return f"/*+ {rows} */ /* engine_rows={','.join(_whole(hint.engine_rows) for hint in hints)} */ {sql}"


def replaced_estimates(sql: str) -> dict[frozenset[str], float]:
    """Return the engine's own estimate of each join that `with_hints` hinted, by its aliases."""
    if not (found := _OURS.search(sql)):
        return {}
    joins = [frozenset(map(unquoted, re.findall(_ALIAS, names))) for names in _ROWS.findall(found[1])]
    return dict(zip(joins, map(float, found[2].split(",")), strict=False))


def with_tags(sql: str, job: str, account: str) -> str:
    tags = [f"{name}='{_escaped(value)}'" for name, value in (("account", account), ("job", job)) if value]
    return f"/* {','.join(tags)} */ {sql}" if tags else sql


def tags(sql: str) -> dict[str, str]:
    """Read `job` and `account` from comments in sqlcommenter's form. The first of each counts."""
    found = [tag for comment in _COMMENT.findall(sql) for tag in _TAG.findall(comment)]
    return {name: unquote(_ESCAPE.sub("%", value)) for name, value in reversed(found)}


def _escaped(value: str) -> str:
    r"""Percent-encode, with `\x` for the percent sign: `100% done` becomes `100\x25 done`."""
    return quote(value, safe=" ").replace("%", "\\x")


def _quoted(alias: str) -> str:
    return '"' + alias.replace('"', '""') + '"'


def _whole(rows: float) -> str:
    return str(round(min(max(rows, 1), _MOST_ROWS)))
