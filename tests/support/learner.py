"""Small plans and models for the learner's tests."""

import math
from datetime import UTC, datetime, timedelta

from learner_bridge.feedback import feedback_file
from learner_bridge.feedback.registry import Feedback, Lineage, Model
from learner_bridge.plans.signatures import LEVELS
from learner_bridge.plans.telemetry import flatten, read_plan
from learner_bridge.postgres import explain, planned

# The first join is taken for one row and has 400, so `tags` is scanned for each of them and not materialized.
MISJUDGED = """SELECT count(*) FROM orders o JOIN items i ON i.order_id = o.id AND o.id + 0 = i.order_id
LEFT JOIN tags t ON t.order_id = 3 AND t.tag < o.id + i.size WHERE o.day = {day} AND i.day = {day}"""


def day(number):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(number)


def analyzed(connection, sql):
    return flatten(read_plan(explain(connection, sql, analyze=True), sql))


def first_join(connection, sql):
    return next(row for row in planned(connection, sql) if row.join_aliases == ("i", "o"))


def scan(actual=100, *, estimate=10, condition="(size < 5)", table="items", ms=1.0):
    """A PostgreSQL plan of one operator."""
    node = {"Node Type": "Seq Scan", "Relation Name": table, "Alias": table, "Filter": condition, "Total Cost": 5}
    return [{"Plan": node | {"Plan Rows": estimate, "Actual Rows": actual, "Actual Loops": 1, "Actual Total Time": ms}}]


def row_of(plan, **context):
    return flatten(read_plan(plan), **context)[0]


def constant(predictions, *, version="v1", level=0, engine_version="17.2", onto=None):
    """Feedback with a model for each (row, prediction)."""
    lineage = Lineage("postgresql", engine_version, "1", day(0), day(5), day(10), {"penalty": 0.1})
    models = {
        row.signatures[level]: Model("rows", LEVELS[level], row.subplan, math.log(rows), {}, version)
        for row, rows in predictions
    }
    return (onto or Feedback()).with_models(version, lineage, models)


def saved(path, feedback):
    feedback_file.update(path, lambda _: feedback, create=True)
    return path
