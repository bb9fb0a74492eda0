"""Spellings that mean the same, and the order of binding."""

from dataclasses import replace

import pytest

from retroscope.rql.tree import Const, Var
from tests.support.catalog import WORDS, checked, condition

STALE = 'SELECT vr1 FROM setd WHEN EXISTS v1, v2 IN vr1 : (v1 - v2 >= 2) AND vr1["n1"] > 1e-3'


@pytest.mark.parametrize(
    "text",
    [
        STALE + " ;\n",
        STALE.lower(),
        STALE.replace("-", "–"),
        STALE.replace("-", "−"),
        STALE.replace('"n1"', "“n1”"),
        STALE.replace('"n1"', "‘n1’"),
        STALE.replace('"n1"', "'n1'"),
        STALE.replace(" ", "\xa0"),
        STALE.replace(" ", "\u200b\t"),
        "\ufeff" + STALE.replace(" ", "\r\n"),
        STALE.replace(" ", " # it's a comment\n"),
        STALE.replace(" ", "/* WHEN\n* # */"),
        STALE.replace(" : ", ":").replace(" - ", "-").replace(" >= ", ">="),
        STALE.replace("AND", "&&"),
        STALE.replace("vr1", "`vr1`").replace("setd", '"setd"'),
    ],
)
def test_pasted_and_retyped_text_is_the_same_query(text):
    assert replace(checked(text), text=STALE) == checked(STALE)


@pytest.mark.parametrize(
    ("text", "grouped"),
    [
        ("1 + 2 * 3 = 7", "(1 + (2 * 3)) = 7"),
        ("1 - 2 - 3 = 0", "((1 - 2) - 3) = 0"),
        ("8 / 4 % 3 * 2 = 0", "(((8 / 4) % 3) * 2) = 0"),
        ("-vr1[4] * 2 = 0", "((-(vr1[4])) * 2) = 0"),
        ("NOT 1 > 2", "NOT (1 > 2)"),
        ("! TRUE && FALSE || TRUE", "((NOT TRUE) AND FALSE) OR TRUE"),
        ("TRUE OR FALSE AND NULL", "TRUE OR (FALSE AND NULL)"),
        ("TRUE OR FALSE ? 1 : TRUE ? 2 : 3", "(TRUE OR FALSE) ? 1 : (TRUE ? 2 : 3)"),
        ("1 IN {1} UNION {2} INTERSECT {3} \\ {4}", "1 IN (({1} UNION ({2} INTERSECT {3})) \\ {4})"),
        ("EXISTS v IN vr1 : (TRUE) AND FALSE", "(EXISTS v IN vr1 : (TRUE)) AND FALSE"),
        ("1 + 1 IS NOT NULL", "NOT ((1 + 1) IS NULL)"),
        ("1 <> 2 AND 1 == 1", "1 != 2 AND 1 = 1"),
        ("1 NOTIN vr1 AND 2 NOT IN vr1", "NOT (1 IN vr1) AND NOT (2 IN vr1)"),
    ],
)
def test_order_of_binding(text, grouped):
    assert condition(text) == condition(grouped)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("007", 7),
        ("9223372036854775807", 2**63 - 1),
        ("-9223372036854775808", -(2**63)),
        ("1.", 1.0),
        (".5e1", 5.0),
        ("true", True),
        ("Null", None),
        ("'it''s'", "it's"),
        ('"a\\n # /* – ""b"""', 'a\\n # /* – "b"'),
    ],
)
def test_literals(text, value):
    assert condition(f"1 = {text}").args[1] == Const(value)


@pytest.mark.parametrize("word", [*WORDS, "größe"])
def test_an_ordinary_word_names_a_variable(word):
    query = checked(f"SELECT {word} FROM words WHEN MAX({word}) > {word}['n1'] LIMIT 1")
    assert (query.variables, query.limit) == ((Var("words", word),), 1)


def test_backticks_quote_any_other_name():
    query = checked("SELECT `a.b`, `p99 ``ms```, `null` AS `from here` FROM words")
    assert [(item.name, item.expr.name) for item in query.items] == [
        ("a.b", "a.b"),
        ("p99 `ms`", "p99 `ms`"),
        ("from here", "null"),
    ]
