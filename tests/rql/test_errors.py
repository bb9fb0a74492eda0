"""A bad query is refused with its place and the way to mend it. In the tables, ^ marks the place."""

import pickle
import random
import re

import pytest

from retroscope.rql.errors import QueryError
from tests.support.cases import CASES
from tests.support.catalog import checked, refusal

FROM = "SELECT vr1 FROM setd "
WHEN = FROM + "WHEN "

NAMES = [
    ("SELECT vr1 FROM ^sted", 'unknown log "sted"; did you mean "setd"?'),
    ("SELECT ^VR1 FROM setd", 'unknown variable "VR1"; did you mean "vr1"?'),
    ("SELECT setd.^vr2 FROM setd", 'did you mean "vr1"?'),
    ("SELECT ^qqq FROM setd", 'the variables are "vr1", "x"'),
    ("SELECT ^head FROM setd", 'add the log "raft" to FROM'),
    ("SELECT ^x FROM setd, raft", "write raft.x or setd.x"),
    ("SELECT ^a.b FROM words", "needs backticks: `a.b`"),
    (FROM + "AT NODES n1, ^nn2", 'unknown node "nn2"; did you mean "n2"?'),
    (WHEN + 'vr1[^"N1"] > 1', 'did you mean "n1"?'),
    (WHEN + "vr1[^n1] > 1", "a node's name needs quotes"),
    (WHEN + 'ALIVE(^"n9")', 'unknown node "n9"'),
    (WHEN + 'EXISTS n IN NODES : (n = ^"n9")', 'unknown node "n9"'),
    (WHEN + 'EXISTS v IN vr1 : (NODE(v) IN ("n1", ^"n9"))', 'unknown node "n9"'),
    (WHEN + '^"n9" IN NODES', 'unknown node "n9"'),
    (WHEN + "^MAXX(vr1) > 1", 'unknown function "MAXX"; did you mean "MAX"?'),
    ("SELECT MAX(vr1) AS lag FROM setd WHEN ^lagg > 1", 'did you mean "lag"?'),
    ("SELECT ^top + 1, MAX(vr1) AS top FROM setd", "only in later items and in WHEN"),
    ("SELECT MAX(vr1) AS x FROM setd WHEN ^x > 1", "both a variable and an item"),
    ("SELECT vr1 AS a, x AS ^a FROM setd", 'already have a column "a"'),
    ("SELECT ^time FROM words", 'already have a column "time"'),
    ("SELECT MAX(x) AS a, vr1 AS ^a_max FROM setd EPISODES", 'already have a column "a_max"'),
]
MEANINGS = [
    (WHEN + "^vr1 > 2", "write EXISTS v IN vr1 : (v > 0)"),
    (WHEN + "^vr1 = 2", "one value is needed"),
    ("SELECT ^1 FROM setd", "names no variable"),
    (FROM + "^PER KEY", "needs a keyed variable"),
    ('SELECT ^version["n1"] FROM znodes', "add PER KEY"),
    (WHEN + "^MAX(1, 2) > 1", "MAX({a, b})"),
    (WHEN + "EXISTS v, ^v IN vr1 : (TRUE)", "bound twice"),
    (WHEN + "EXISTS v IN vr1 : (PREV(^v) > 1)", "bind a node instead"),
    (WHEN + "EXISTS v IN {1} : (^NODE(v) IS NULL)", "a name bound over a variable"),
    (WHEN + "ONCE(TRUE, ^5)", "expected a duration"),
    (WHEN + "MAX(vr1) > ^9223372036854775808", "does not fit in 64 bits"),
    (WHEN + "MAX(vr1) > ^1e999", "too large"),
    (FROM + "LAST ^5min", "not a duration"),
    (FROM + "LIMIT ^1.5", "a whole number"),
    (FROM + "LIMIT ^ten", "expected a whole number"),
    (FROM + "SUMMARY PERCENTILES ^p99", "expected a percentile from 0 to 100, such as 99 or 99.9"),
    (FROM + "SUMMARY PERCENTILES 50, ^max", "expected a percentile"),
    (FROM + "SUMMARY EVERY ^0s", "longer than zero"),
    (FROM + 'ON TIME ^"2026-02-30"', "day is out of range"),
    (FROM + "ON TIME ^1767225600000000000", "counts milliseconds"),
    (FROM + "ON TIME 2 TO ^1", "before it starts"),
]
SYNTAX = [
    ("^", "expected SELECT"),
    ("^SELEC vr1 FROM setd", "did you mean SELECT?"),
    ("SELECT vr1 ^FORM setd", "did you mean FROM?"),
    ("SELECT vr1, ^FROM setd", "expected a value before FROM"),
    (WHEN + "(MAX(vr1) > 1^", 'ends too soon; expected ")"'),
    (WHEN + '^"abc', "quote is never closed"),
    (WHEN + "^/* abc", "comment is never closed"),
    (WHEN + "1 < MAX(vr1) ^< 3", "do not chain"),
    (WHEN + "EXISTS v IN vr1 : ^v > 1", "needs parentheses"),
    (WHEN + "MAX(vr1) > ^1.2.3", '"1.2.3" is not a number'),
    (WHEN + "MAX(vr1) > ^1_000", '"1_000" is not a number'),
    (WHEN + "MAX(vr1) ^≥ 2", "write >="),
    (FROM + "LIMIT 1 ^WHEN TRUE", "out of place"),
    (FROM + "; ^SELECT x FROM setd", "one at a time"),
    (FROM + "ON TIME 2026^-01-01", "a date needs quotes"),
]
HABITS = [
    (FROM + "^WHERE TRUE", "write WHEN"),
    (FROM + "^GROUP BY x", "PER KEY"),
    (FROM + "^COMPUTE GLOBAL a := 1", "name a value with AS"),
    ("SELECT a ^:= 1 FROM setd", "with a generator"),
    (WHEN + "^FOREACH v IN vr1", "with a generator"),
    (WHEN + "COUNT(^*) > 1", "COUNT(NODES)"),
    (WHEN + "COUNT(^DISTINCT vr1) > 1", "CARDINALITY"),
    (WHEN + "vr1[4] ^BETWEEN 1 AND 2", "x >= a AND x <= b"),
    (WHEN + "MAX(vr1) > 1 ^-- 2", "a comment starts with #"),
    (WHEN + "MAX(vr1) > 1 ^// 2", "a comment starts with #"),
]


@pytest.mark.parametrize(("marked", "advice"), NAMES + MEANINGS + SYNTAX + HABITS)
def test_place_and_advice(marked, advice):
    error = refusal(marked.replace("^", ""))
    assert advice in error.message
    assert (error.line, error.column) == (1, marked.index("^") + 1)


def test_the_caret_stands_under_the_fault_on_its_own_line():
    assert str(refusal("SELECT vr1\r\n\tFROM /* 日本 */ sted\r\nLIMIT 1")).split("\n") == [
        '2:16 unknown log "sted"; did you mean "setd"?',
        " FROM /* 日本 */ sted",
        "                 ^",
    ]


def test_a_long_line_is_shown_only_around_the_fault():
    padding = "TRUE AND " * 500
    _, line, caret = str(refusal(f"{WHEN}{padding}oops AND {padding}TRUE")).split("\n")
    assert len(line) < 200
    assert line[len(caret) - 1 :].startswith("oops")


@pytest.mark.parametrize("text", ["SELECT `\x1b[2J\u202e` FROM setd", FROM + "\x1b[2J", FROM + "# \x07\udc80"])
def test_no_control_character_reaches_a_terminal(text):
    assert all(line.isprintable() for line in str(refusal(text)).split("\n"))


def test_an_error_crosses_between_processes_whole():
    error = refusal("SELECT vr2 FROM setd")
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def test_a_mangled_query_is_checked_or_refused_and_never_crashes():
    rng = random.Random(0)
    queries = [re.findall(r"\w+|\S", text.replace("^", "")) for text, _ in NAMES + MEANINGS + SYNTAX + HABITS]
    queries += [re.findall(r'"[^"]*"|\w+|\S', case["query"]) for case in CASES]
    accepted = 0
    for _ in range(2000):
        words = list(rng.choice(queries))
        at = rng.randint(0, len(words))
        words[at : at + rng.randint(0, 2)] = rng.choice(queries)[rng.randint(0, 12) :][: rng.randint(0, 3)]
        try:
            checked(" ".join(words))
            accepted += 1
        except QueryError as error:
            assert str(error).endswith("^")
    assert accepted > 20
