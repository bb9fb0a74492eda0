"""The comments that travel with a query: pg_hint_plan's hints, and the job and account that it runs for.

They never hold a percent sign, which psycopg takes for a placeholder in a query that has parameters.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Literal, get_args
from urllib.parse import quote, unquote

import msgspec

from learner_bridge.plans.predicates import unquoted

JoinMethod = Literal["nestloop", "hashjoin", "mergejoin"]
JOIN_METHODS: tuple[JoinMethod, ...] = get_args(JoinMethod)

_ALIAS = r'"(?:[^"]|"")*+"'
_ROWS = re.compile(rf"Rows\(((?:{_ALIAS} )++)#\d+\)")
_OURS = re.compile(r"/\*\+ ([^*]*+)\*/ /\* learner \*/")
_COMMENT = re.compile(r"/\*([^*]*+)\*/")
_TAG = re.compile(r"\b(job|account)='([^']*+)'")
_ESCAPE = re.compile(r"\\x(?=[0-9A-F]{2})")
_MOST_ROWS = 1e18


class Hint(msgspec.Struct, frozen=True, omit_defaults=True):
    """The size of one join."""

    signature: str  # of the model that gave it
    aliases: tuple[str, ...]
    rows: float
    span: tuple[float, float] | None = None  # the least and the greatest size among a trial's samples

    def __post_init__(self) -> None:
        if not can_name(self.aliases):
            raise ValueError("a hint cannot name these aliases")


class Steering(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """All that is said to the optimizer about one query. It is false if that is nothing."""

    sizes: tuple[Hint, ...] = ()
    off: tuple[JoinMethod, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.sizes or self.off)


def can_name(aliases: Sequence[str]) -> bool:
    """No quoting hides the marks of a comment or a percent sign, so an alias that has one gets no hint."""
    return len(aliases) > 1 and all(alias.isprintable() and not {"*", "%"} & set(alias) for alias in aliases)


def has_hints(sql: str) -> bool:
    return "/*+" in sql


def has_own_hints(sql: str) -> bool:
    """Whether the hints are its author's, and not those of `with_hints`."""
    return has_hints(sql) and hinted_joins(sql) is None


def with_hints(sql: str, steering: Steering) -> str:
    hints = [f"Set(enable_{method} off)" for method in steering.off]
    hints += [f"Rows({_names(hint.aliases)} #{round(min(max(hint.rows, 1), _MOST_ROWS))})" for hint in steering.sizes]
    return _marked(hints, sql) if hints else sql


def with_join_order(sql: str, aliases: Sequence[str]) -> str:
    """Have these relations joined first. Without nested loops, no join's size depends on a row from outside."""
    return _marked([f"Leading({_names(aliases)})", "Set(enable_nestloop off)"], sql)


def hinted_joins(sql: str) -> list[frozenset[str]] | None:
    """Return the aliases of each join whose size `with_hints` gave, or None if the text has no hints of ours."""
    if not (found := _OURS.search(sql)):
        return None
    return [frozenset(map(unquoted, re.findall(_ALIAS, names))) for names in _ROWS.findall(found[1])]


def with_tags(sql: str, job: str, account: str) -> str:
    tags = [f"{name}='{_escaped(value)}'" for name, value in (("account", account), ("job", job)) if value]
    return f"/* {','.join(tags)} */ {sql}" if tags else sql


def tags(sql: str) -> dict[str, str]:
    """Read `job` and `account` from comments in sqlcommenter's form. The first of each counts."""
    found = [tag for comment in _COMMENT.findall(sql) for tag in _TAG.findall(comment)]
    return {name: unquote(_ESCAPE.sub("%", value)) for name, value in reversed(found)}


def _marked(hints: Sequence[str], sql: str) -> str:
    return f"/*+ {' '.join(hints)} */ /* learner */ {sql}"


def _escaped(value: str) -> str:
    r"""Percent-encode, with `\x` for the percent sign: `100% done` becomes `100\x25 done`."""
    return quote(value, safe=" ", errors="replace").replace("%", "\\x")


def _names(aliases: Sequence[str]) -> str:
    return " ".join('"' + alias.replace('"', '""') + '"' for alias in aliases)
