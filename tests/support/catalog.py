"""A small catalog to check queries against."""

import pytest

from retroscope.rql.catalog import Catalog, Type, VariableFacts
from retroscope.rql.check.query import check
from retroscope.rql.errors import QueryError
from retroscope.rql.tree import Var

NOW = 1_767_225_600 * 10**9  # 2026-01-01T00:00:00Z
WORDS = ["count", "last", "min", "commit", "term", "key", "order", "at", "on", "when", "end", "limit", "select"]
_INT, _OTHER = VariableFacts(Type.INT, 9), VariableFacts(Type.OTHER)
CATALOG = Catalog(
    {
        **{Var("setd", name): _INT for name in ("vr1", "x")},
        Var("raft", "x"): _INT,
        **{Var("raft", name): _OTHER for name in ("head", "peers")},
        **{Var("words", name): _INT for name in [*WORDS, "time", "a.b", "p99 `ms`", "null", "größe"]},
        Var("znodes", "version"): VariableFacts(Type.INT, 9, keys=3),
    },
    {
        "setd": frozenset({"n1", "n2", "4", "web-1.example.org:2181"}),
        **{log: frozenset({"n1"}) for log in ("raft", "words", "znodes")},
    },
)


def checked(text):
    return check(text, CATALOG, now=NOW)


def condition(text):
    return checked(f"SELECT vr1 FROM setd WHEN {text}").when


def refusal(text):
    with pytest.raises(QueryError) as refused:
        checked(text)
    return refused.value
