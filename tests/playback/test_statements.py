"""What is done with each statement, and the rows and hashes that need no engine."""

import pytest

from playback_bridge import Outcome
from playback_bridge.drivers.rows import make_rows, rows_to_make
from playback_bridge.drivers.statements import steps
from playback_bridge.report.fingerprints import stack_hash
from playback_bridge.report.validators import compile_time, compiles, plan


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT ';', \"a;b\", 'it''s;'",
        r"SELECT E'\';', '\'",
        "SELECT $$;$$, $a$ $$; $a$, a$b$c, $1",
        "SELECT /* ; /* ; */ ; */ 1 -- ;\n + 1",
        "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; SELECT 2; END",
    ],
)
def test_only_a_bare_semicolon_ends_a_statement(statement):
    assert [step.sql for step in steps(f"-- first;\n{statement};;\n SELECT 2 -- last")] == [statement, "SELECT 2"]


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("delete from t", [("explain", "delete from t", "")]),
        ("EXPLAIN ANALYZE DELETE FROM t", [("explain", "DELETE FROM t", "")]),
        ("EXPLAIN (ANALYZE, BUFFERS) /**/ DELETE FROM t", [("explain", "DELETE FROM t", "")]),
        ("EXPLAIN (SELECT 1)", [("explain", "(SELECT 1)", "")]),
        ("EXPLAIN ANALYZE DROP TABLE t", [("skip", "EXPLAIN ANALYZE DROP TABLE t", "")]),
        (
            'CREATE TEMP TABLE "as" AS FROM t WITH DATA',
            [("explain", "FROM t", ""), ("create_empty", "FROM t", 'CREATE TEMP TABLE "as" AS')],
        ),
        (
            "SELECT a INTO TEMP u FROM t",
            [("explain", "SELECT a  FROM t", ""), ("create_empty", "SELECT a  FROM t", "CREATE TEMP  TABLE u AS")],
        ),
        ("COPY (FROM f(1)) TO 'x'", [("parse", "COPY (FROM f(1)) TO 'x'", ""), ("explain", "FROM f(1)", "")]),
        ("CREATE INDEX CONCURRENTLY i ON t (a)", [("define", "CREATE INDEX i ON t (a)", "")]),
        ("COMMIT", [("parse", "COMMIT", "")]),
    ],
)
def test_steps(statement, expected):
    assert list(steps(statement)) == expected


@pytest.mark.parametrize(
    "statement",
    [
        *("COPY t TO 'x'", "CALL p()", "DO $$ $$", "ATTACH 'x'", "DROP DATABASE d", "ALTER SYSTEM SET a = 1"),
        *("CREATE ROLE r", "TRUNCATE t", "CREATE TABLE t AS EXECUTE p", "CREATE TABLESPACE s LOCATION 'x'", "SELEC 1"),
    ],
)
def test_what_could_do_harm_is_only_parsed(statement):
    assert [step.action for step in steps(statement)] == ["skip"]


def column(name, kind, distinct, bounds, **more):
    usual = {"length": None, "nulls": 0, "common": [], "sorted": False}
    return {"name": name, "kind": kind, "distinct": distinct, "bounds": bounds, **usual, **more}


def test_rows_follow_the_statistics_and_repeat():
    columns = [
        column("order", "integer", 250, ["1", "1000"]),
        column("line", "integer", 7, ["1", "7"]),
        column("day", "date", 100, ["2020-01-01", "2020-12-31"], nulls=0.1),
        column("code", "text", 51, ["wwww", "zzzz"], length=4, common=[["hot", 0.5]]),
        column("until", "timestamp", 9, ["2020-01-01 00:00:00", "infinity"]),
    ]
    statistics = {"rows": 1000, "keys": [["order", "line"]], "columns": columns}
    rows = list(make_rows(statistics))
    orders, _, days, codes, untils = zip(*rows, strict=True)
    assert len({row[:2] for row in rows}) == len(rows) == 1000
    assert (orders[0], orders[-1], len(set(orders))) == ("1", "1000", 250)
    assert (days.count(None), len(set(days)), max(filter(None, days))) == (100, 101, "2020-12-31")
    assert (codes.count("hot"), len(set(codes)), max(map(len, codes))) == (500, 51, 4)
    assert set(untils) == {"2020-01-01 00:00:00", "infinity"}
    assert rows == list(make_rows(statistics))


def test_large_tables_shrink_in_order():
    assert [rows_to_make(rows) for rows in (0, 200_000, 3_200_000)] == [0, 200_000, 400_000]


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ('column "a" not found\nLINE 1: SELECT a', 'column "bb" not found\nLINE 9: SELECT bb', True),
        ("failed at 0x7f12 in /home/a/x.cpp:12", "failed at 0x99 in /build/x.cpp:14", True),
        ("no function 'f(INTEGER)'", "no function 'g(DATE)'", False),
        ('syntax error at or near "AT"', 'syntax error at or near "at"', True),
        ('syntax error at or near "AT"', 'syntax error at or near "lambda"', False),
    ],
)
def test_a_hash_ignores_what_is_incidental(one, other, same):
    assert (stack_hash(Outcome("error", error=one)) == stack_hash(Outcome("error", error=other))) == same


def test_a_hash_tells_stacks_apart():
    assert stack_hash(Outcome("crash", stack="in join")) != stack_hash(Outcome("crash", stack="in sort"))


@pytest.mark.parametrize(
    ("before", "after", "flagged"),
    [("ok", "error", True), ("error", "ok", False), ("error", "error", False), ("error", "crash", True)],
)
def test_what_is_a_break(before, after, flagged):
    assert bool(compiles(None, Outcome(before), Outcome(after))) == flagged


@pytest.mark.parametrize(("before", "after", "flagged"), [(10, 20, True), (1, 10.9, False), (100, 199, False)])
def test_what_is_slower(before, after, flagged):
    assert bool(compile_time(None, Outcome("ok", compile_ms=before), Outcome("ok", compile_ms=after))) == flagged


def test_a_diff_shows_the_operators_that_changed():
    before = Outcome("ok", "JOIN\n  SCAN a")
    assert plan(None, before, Outcome("ok", "SORT\n  JOIN\n    SCAN a")) == "+ SORT\n    JOIN\n      SCAN a"
    assert plan(None, before, Outcome("ok", "JOIN\nSCAN a")) == "  JOIN\n-   SCAN a\n+ SCAN a"
