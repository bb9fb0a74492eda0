"""The naive evaluator is what the engine is compared with, so it is held to written answers, here and in *.test."""

import itertools
import math

import pytest

from retroscope.rql.check.query import check
from tests.support.naive import NaiveError, Write, catalog_of, cuts_of, evaluate
from tests.support.naive_brute_force import BruteForceCuts
from tests.support.naive_cuts import is_same
from tests.support.random_queries import random_query
from tests.support.searches import scaled
from tests.support.strategies import random_trace


def test_random_queries_pass_the_checker_and_many_tell_cuts_apart():
    telling = failing = 0
    for seed in range(300):
        trace = random_trace(seed, steps=20)
        query = check(random_query(trace, seed), catalog_of(trace.writes), now=trace.now)
        try:
            answer = evaluate(query, *trace)
        except NaiveError:
            failing += 1
        else:
            telling += 0 < answer["cuts_matched"] < answer["cuts_examined"]
    assert telling > 75
    assert 0 < failing < 45


@pytest.mark.parametrize("seed", range(scaled(12)))
def test_the_cuts_and_the_values_are_those_found_by_trying_every_nanosecond(seed):
    trace = random_trace(seed, steps=10, is_dense=True)
    for number in range(8):
        text = random_query(trace, number, has_tail=False, remembers=number == 0)
        query = check(text, catalog_of(trace.writes), now=trace.now)
        quick, slow = cuts_of(query, *trace), cuts_of(query, *trace, kind=BruteForceCuts)
        for history, truth in zip(quick.histories(), slow.histories(), strict=True):
            assert history.cuts == truth.cuts, text
            for cut, until in itertools.pairwise([*history.cuts, quick.end + 1]):
                when = history.value(query.when, cut, {})
                whens = [truth.value(query.when, time, {}) for time in range(cut, until)]
                assert is_same(when, whens[0]), text
                assert all((each is True) == (when is True) for each in whens), f"{text} changes between cuts"
                for item in query.items:
                    assert is_same(history.value(item.expr, cut, {}), truth.value(item.expr, cut, {})), text


def answer_to(text, *writes):
    """Each write is (time, node, variable, value), with a key or not, in the log `a`."""
    writes = [Write(time, node, "a", name, key[0] if key else None, value) for time, node, name, value, *key in writes]
    return evaluate(check(text, catalog_of(writes), now=0), writes)


def value_of(expr, *values):
    """Evaluate an expression where x has these values, one a node."""
    writes = [(0, f"n{at}", "x", value) for at, value in enumerate(values or [0])]
    return answer_to(f"SELECT {expr} AS v, x FROM a", *writes)["rows"][0]["v"]


@pytest.mark.parametrize(
    ("expr", "values", "expected"),
    [
        ("SUM(x) + 1", [2**63 - 1, 2**63 - 1], 2**64 - 1),
        ("MAX(x) > 9007199254740992.0", [2**53 + 1], True),
        ("SUM(x)", [1e16, 1.0, -1e16], 1.0),
        ("COUNT(x)", [math.nan, 1.0], 1),
        ("-7 % 2", [], 1),
        ("1 / 0", [], None),
        ("TRUE = 1", [], False),
        ("FALSE AND 1 < 'a'", [], False),
        ("1 < 'a' OR TRUE", [], True),
        ("FORALL v IN {} : (FALSE)", [], True),
        ("KTH(x, 2)", [5, 5, 1], 5),
        ("3 NOT IN (1, NULL)", [], None),
        ("{v FOR v IN x}", ["a", 2, True, 2.0, b"\xff", 1.5], [True, 1.5, 2, "a", "/w=="]),
    ],
)
def test_values(expr, values, expected):
    value = value_of(expr, *values)
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize("expr", ["TRUE + 1", "FALSE < TRUE", "{1} < {2}", "NULL AND 1 < 'a'", "NULL OR 1 < 'a'"])
def test_type_errors(expr):
    with pytest.raises(NaiveError):
        value_of(expr)


def test_an_item_is_needed_only_where_the_cut_matches():
    answer = answer_to("SELECT MAX(x) + 1 AS v FROM a WHEN 1 IN x", (0, "n", "x", "a"), (1, "n", "x", 1))
    assert [row["v"] for row in answer["rows"]] == [2]


def test_an_unkeyed_write_counts_for_every_key():
    writes = (0, "n", "x", 1, "p"), (1, "n", "x", 2, "q"), (2, "n", "x", 3)
    rows = answer_to("SELECT MAX(x) AS v FROM a PER KEY", *writes)["rows"]
    assert [(row["key"], row["v"]) for row in rows] == [("p", 1), ("q", 2), ("p", 3), ("q", 3)]


def test_order_by_is_stable_with_nulls_last_and_only_a_plain_limit_stops_early():
    writes = [(time, "n", "x", value) for time, value in enumerate([None, 1, 2, 1])]
    ordered = answer_to("SELECT MAX(x) AS v FROM a ORDER BY v DESC LIMIT 4", *writes)
    assert [row["time"][-2] for row in ordered["rows"]] == ["2", "1", "3", "0"]
    assert answer_to("SELECT x FROM a WHEN 1 IN x ORDER BY time LIMIT 1", *writes)["cuts_examined"] == 4
    assert answer_to("SELECT x FROM a WHEN 1 IN x LIMIT 1", *writes)["cuts_examined"] == 2
