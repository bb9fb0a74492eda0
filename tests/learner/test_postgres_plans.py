import json

import pytest

from learner_bridge import LearnerError
from learner_bridge.plans.plan import decode_json
from learner_bridge.plans.telemetry import flatten, read_plan
from learner_bridge.postgres import explain
from tests.support.learner import analyzed, row_of, scan

THREE = """SELECT count(*) FROM orders o JOIN items i ON i.order_id = o.id JOIN tags t ON t.order_id = o.id
WHERE o.day >= {} AND o.day < {} AND i.size = 3"""


def of_table(rows, table):
    return next(row for row in rows if row.subplan.startswith(f"scan {table}") and row.operator.endswith(" Scan"))


def only(connection, join):
    for method in "nestloop", "hashjoin", "mergejoin":
        connection.execute(f"SET enable_{method} = {method == join}")


def test_a_row_holds_the_estimate_the_count_and_the_time(connection):
    (row,) = analyzed(
        connection, "/* job='night%20run',account='a' */ SELECT * FROM tags WHERE tag = 1 AND tag + 0 = 1"
    )
    assert (row.engine, row.operator, row.job, row.account) == ("postgresql", "Seq Scan", "night run", "a")
    assert (row.estimated_rows, row.actual_rows, row.truth("rows")) == (33, 6667, 6667)
    assert row.seconds > 0
    assert row.subplan == "scan tags WHERE ( tags.tag + ? ) = ? AND tags.tag = ?"


def test_features_are_the_same_before_the_query_runs(connection):
    sql = THREE.format(3, 9)
    before, after = flatten(read_plan(explain(connection, sql))), analyzed(connection, sql)
    assert [(row.signatures, row.features) for row in before] == [(row.signatures, row.features) for row in after]
    assert {row.cut_short for row in before} == {"never run"}


@pytest.mark.parametrize(
    ("join", "sql", "table", "reason"),
    [
        ("hashjoin", "SELECT * FROM tags LIMIT 5", "tags", "limit"),
        ("hashjoin", "SELECT * FROM tags ORDER BY tag LIMIT 5", "tags", None),
        ("hashjoin", "SELECT * FROM tags WHERE order_id > (SELECT 1 FROM customers LIMIT 0)", "customers", "never run"),
        ("hashjoin", "SELECT EXISTS (SELECT FROM tags WHERE tag = 1)", "tags", "subquery"),
        ("hashjoin", "SELECT * FROM tags JOIN customers ON id = tag WHERE region = 'x'", "tags", "empty build side"),
        ("mergejoin", "SELECT * FROM orders o JOIN customers c ON c.id = o.id", "orders", "merge join"),
        ("nestloop", "SELECT * FROM orders o JOIN items ON order_id = id WHERE o.day = 1", "items", "per loop"),
        ("nestloop", "SELECT * FROM orders o JOIN items ON order_id < id WHERE id = 1", "items", "per loop"),
        ("nestloop", "SELECT FROM orders WHERE id = 7 AND id > ANY (SELECT tag FROM tags)", "tags", "first match"),
    ],
)  # fmt: skip
def test_counts_that_were_cut_short_are_marked(connection, join, sql, table, reason):
    only(connection, join)
    row = of_table(analyzed(connection, sql), table)
    assert row.cut_short == reason
    assert row.truth("rows") == (None if reason else 20_000)


def test_parallel_counts_are_totals(connection):
    sql = "SELECT count(*) FROM tags t JOIN customers c ON c.id = t.tag WHERE t.tag = 1"
    serial = analyzed(connection, sql)
    connection.execute("SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0")
    parallel = analyzed(connection, sql)
    assert "Gather" in [row.operator for row in parallel]
    assert of_table(parallel, "tags").truth("rows") == pytest.approx(6667, abs=2)
    assert of_table(parallel, "tags").estimated_rows == pytest.approx(of_table(serial, "tags").estimated_rows, abs=2)
    assert of_table(parallel, "customers").cut_short == "rounded"
    summed = analyzed(connection, "SELECT sum(tag) FROM tags")
    assert [row.cut_short for row in summed if row.operator == "Aggregate"] == [None, "partial"]
    assert parallel[0].signatures == serial[0].signatures


@pytest.mark.parametrize(
    "sql",
    [
        THREE,
        "SELECT * FROM orders o LEFT JOIN items i ON i.order_id = o.id WHERE o.day >= {} AND o.day < {}",
    ],
)
def test_a_signature_ignores_parameters_join_order_and_algorithm(connection, sql):
    plans, tops = set(), []
    for join, days in ("nestloop", (3, 5)), ("hashjoin", (-1, 70)), ("mergejoin", (20, 90)):
        only(connection, join)
        rows = flatten(read_plan(explain(connection, sql.format(*days))))
        plans.add(tuple(row.operator for row in rows))
        tops.append(next(row for row in rows if row.join_aliases))
    assert len(plans) == 3
    assert len({row.signatures for row in tops}) == 1
    assert len({row.features["p1-p0"] for row in tops}) == 3


def test_signatures_agree_from_the_level_at_which_subplans_do(connection):
    def top(sql):
        return flatten(read_plan(explain(connection, f"SELECT * FROM {sql}")))[0].signatures

    base = top("orders o JOIN tags t ON t.order_id = o.id WHERE t.tag = 1")
    for sql, expected in {
        "tags x JOIN orders y ON y.id = x.order_id WHERE x.tag = 2": [True, True, True, True],
        "orders o JOIN tags t ON t.order_id = o.id WHERE t.tag > 1": [False, True, True, True],
        "orders o JOIN tags t ON t.order_id = o.id JOIN tags u ON u.order_id = o.id": [False, False, True, True],
        "orders o JOIN items i ON i.order_id = o.id": [False, False, False, True],
        "orders o LEFT JOIN tags t ON t.order_id = o.id": [False, False, False, False],
    }.items():
        assert [ours == theirs for ours, theirs in zip(base, top(sql), strict=True)] == expected, sql


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("((a = 1) AND (b = 'x'::text))", "((b = 'it''s AND (y'::text) AND (a = '-2'::integer))", True),
        ("(a = ANY ('{1,2}'::integer[]))", "(a = ANY ('{1,2,3}'::integer[]))", True),
        ("(a IN (1, 2))", "(a IN (3, 4, 5))", True),
        ("(t < '2026-01-01 00:00:00+00'::timestamp with time zone)", "(t < $1)", True),
        ("((a = 1) AND (b = 2))", "((a = 1) OR (b = 2))", False),
        ("(a1 = 1)", "(a2 = 1)", False),
        ("(a < 1)", "(a <= 1)", False),
    ],
)
def test_only_parameters_are_left_out(one, other, is_same):
    assert (row_of(scan(condition=one)).signatures[0] == row_of(scan(condition=other)).signatures[0]) == is_same


def test_text_parameters_are_not_kept():
    assert "secret" not in repr(row_of(scan(condition="(name = 'secret'::text)")))


def nested(levels, width=1):
    node = {"Node Type": "Result", "Plan Rows": 1}
    for _ in range(levels):
        node = {"Node Type": "Append", "Plan Rows": 1, "Plans": [node] * width}
    return json.dumps({"Plan": node})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param("{", "not JSON", id="torn"),
        pytest.param("[" * 100_000, "over the limit of 100 levels", id="brackets"),
        pytest.param("[]", "not a PostgreSQL plan", id="empty"),
        pytest.param('{"a": 1}', "not a DuckDB profile", id="other"),
        pytest.param(json.dumps(scan(-1)), "Actual Rows", id="negative"),
        pytest.param(nested(100), "100 levels", id="deep"),
        pytest.param(nested(1, 1000), "1,000 operators", id="wide"),
        pytest.param(json.dumps(scan(condition="(" * 200_001)), "200,000 characters", id="long"),
        pytest.param(json.dumps(scan(condition="a = 1 AND " * 1001)), "1,000 conditions", id="many"),
        pytest.param(" " * (5 << 20), "4 MiB", id="large"),
    ],
)
def test_bad_plans_are_refused(text, message):
    with pytest.raises(LearnerError, match=message):
        flatten(read_plan(decode_json(text)))
