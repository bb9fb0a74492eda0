"""Text of any size ends in a query or a `QueryError`, without exhausting the stack or multiplying in size."""

import sys

import pytest

from retroscope.rql.tree import Op, walk
from tests.limits.capped import vast_file
from tests.limits.page import stated
from tests.support.catalog import checked, condition, refusal
from tests.support.command_line import run

WHEN = "SELECT vr1 FROM setd WHEN "
CHARACTERS = stated("A query's text")
DEPTH = stated("Depth of an expression")
NESTING = stated("Nesting of a query's text")
PARTS = stated("Parts of all expressions, with aliases written out")


def chain_of_aliases(count, uses):
    items = (f"{' + '.join([f'a{at}'] * uses)} AS a{at + 1}" for at in range(count))
    return f"SELECT MAX(vr1) AS a0, {', '.join(items)} FROM setd"


TOO_NESTED, TOO_DEEP, TOO_MANY = f" {NESTING} levels", f" {DEPTH} operators", f" {PARTS:,} parts"
TOO_MUCH = {
    "characters": (WHEN + "(" * 10**7, f" {CHARACTERS:,} characters"),
    "parentheses": (WHEN + "(" * 2000 + "TRUE" + ")" * 2000, TOO_NESTED),
    "negations": (WHEN + "NOT " * 2000 + "TRUE", TOO_NESTED),
    "fields": (WHEN + "vr1[4]" + ".a" * 2000, TOO_NESTED),
    "choices": (WHEN + "TRUE ? 1 : " * 2000 + "1", TOO_NESTED),
    "calls": (WHEN + "ABS(" * 120 + "1" + ")" * 120, TOO_DEEP),
    "terms": (WHEN + "1 + " * 2000 + "1", TOO_DEEP),
    "quantifiers": (WHEN + "EXISTS a IN vr1 : (" * 62 + "TRUE" + ")" * 62, TOO_DEEP),
    "bound names": (WHEN + f"EXISTS {', '.join(f'a{at}' for at in range(2000))} IN vr1 : (TRUE)", TOO_DEEP),
    "sources that triple": (WHEN + "EXISTS a, b, c IN {" * 18 + "1" + "} : (TRUE)" * 18, TOO_MANY),
    "aliases that double": (chain_of_aliases(50, uses=2), TOO_MANY),
    "aliases of aliases": (chain_of_aliases(2000, uses=1), TOO_NESTED),
    "digits": (WHEN + "9" * 40_000, "64 bits"),
    "a long name": (WHEN + "x" * 40_000, "unknown variable"),
}


@pytest.mark.parametrize("case", TOO_MUCH)
def test_a_query_past_a_limit_is_refused_briefly(case):
    text, limit = TOO_MUCH[case]
    error = refusal(text)
    assert limit in error.message, error.message
    assert len(str(error)) < 500


def test_the_longest_query():
    longest = "SELECT vr1 FROM setd".ljust(CHARACTERS)
    assert checked(longest).logs == ("setd",)
    assert "longer than" in refusal(longest + " ").message


def test_the_deepest_expression():
    assert len(list(walk(condition("NOT " * DEPTH + "TRUE")))) == DEPTH + 1
    assert "deeper than" in refusal(WHEN + "NOT " * (DEPTH + 1) + "TRUE").message


def test_a_long_list_of_alternatives_is_not_deep():
    tree = condition(" OR ".join(f"vr1[4] = {at}" for at in range(1000)))
    assert sum(isinstance(part, Op) and part.name == "=" for part in walk(tree)) == 1000


def test_percentiles():
    most = stated("Percentiles in a query")
    text = f"SELECT MAX(vr1) AS top FROM setd SUMMARY PERCENTILES {', '.join(map(str, range(most)))}"
    assert checked(text).summary.percentiles == tuple(range(most))
    for more in ", 99", "".join(f", 99.{at}1" for at in range(2000)):
        assert f"more than the limit of {most} percentiles" in refusal(text + more).message


def test_standard_input():
    most = stated("What is read of a query on standard input")
    with vast_file("query").open() as sys.stdin:
        ran = run("query", "--store", "store", "-")
    assert (ran.status, f"the query is longer than the limit of {most:,} bytes" in ran.err) == (2, True), ran.err
