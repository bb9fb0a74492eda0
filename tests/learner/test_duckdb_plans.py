import json
from pathlib import Path

import duckdb
import pytest

from learner_bridge.plans.telemetry import flatten, read_plan

JOINED = (
    "SELECT day, count(*) FROM orders o JOIN customers c ON customer_id = c.id WHERE day < {} AND region = 3 GROUP BY 1"
)


@pytest.fixture
def profile(tmp_path):
    connection = duckdb.connect(config={"threads": 1})
    connection.execute(
        "CREATE TABLE orders AS SELECT i id, i % 100 AS day, i % 1000 customer_id FROM range(100000) t(i)"
    )
    connection.execute("CREATE TABLE customers AS SELECT i id, i // 100 region FROM range(1000) t(i)")
    connection.execute(f"SET enable_profiling = 'json'; SET profiling_output = '{tmp_path}/profile.json'")

    def run(sql):
        connection.execute(sql).fetchall()
        return flatten(read_plan(json.loads((tmp_path / "profile.json").read_text())))

    return run


def counts(rows):
    sized = [row for row in rows if row.has_own_size]
    return {row.subplan.partition(" WHERE")[0]: (row.actual_rows, row.cut_short) for row in sized}


def test_a_filter_that_a_join_pushed_down_cuts_the_scan_short(profile):
    pushed = counts(profile(JOINED.format(10)))
    assert pushed["scan orders"] == (1000, "join filter")
    assert (pushed["join customers, orders"], pushed["scan customers"]) == ((1000, None), (100, None))
    whole = counts(profile("SET disabled_optimizers = 'join_filter_pushdown';" + JOINED.format(10)))
    assert whole["scan orders"] == (10_000, "join filter" if duckdb.__version__.startswith("1.") else None)


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("SELECT day FROM orders WHERE day < 50 LIMIT 3", "limit"),
        ("SELECT id FROM orders WHERE day < 50 ORDER BY id LIMIT 3", "top-n"),
        ("SELECT * FROM orders JOIN customers c ON customer_id = c.id WHERE md5(c.id::text) = 'x'", "empty build side"),
    ],
)
def test_other_counts_that_were_cut_short_are_marked(profile, sql, reason):
    assert counts(profile(sql))["scan orders"][1] == reason


def test_parameters_become_features(profile):
    few, many = (profile(f"/* job='daily' */ {JOINED.format(days)}") for days in (10, 20))
    assert [row.signatures for row in few] == [row.signatures for row in many]
    assert few[0].features != many[0].features
    assert (few[0].engine, few[0].job) == ("duckdb", "daily")


def test_a_profile_of_version_1_reads_the_same(profile):
    old = flatten(read_plan(json.loads(Path(__file__).with_name("duckdb-1.5.5.json").read_text())))
    new = profile(JOINED.format(10))
    assert counts(old) == counts(new)
    assert {row.signatures for row in old} == {row.signatures for row in new}
    assert all(row.seconds is not None for row in old)
