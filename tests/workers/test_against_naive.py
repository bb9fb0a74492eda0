"""The engine gives the naive evaluator's answer, however the work is cut up."""

import tempfile
from unittest import mock

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from retroscope.rql import planner
from retroscope.rql.check.query import check
from retroscope.rql.operators import OPERATORS
from retroscope.rql.tree import Op, walk
from retroscope.workers.evaluate import search
from retroscope.workers.sinks import rows
from tests.support.engine import assert_agrees, expected, store_trace
from tests.support.naive import catalog_of
from tests.support.random_queries import random_query
from tests.support.strategies import queries, random_trace, traces


@settings(max_examples=50, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(trace=traces(30), layout=st.integers(0, 1000), data=st.data())
def test_random_queries_on_random_traces(loops, trace, layout, data):
    with tempfile.TemporaryDirectory() as folder:
        store = store_trace(folder, trace, layout)
        for _ in range(8):
            text = data.draw(queries(trace))
            with (
                mock.patch.object(search, "BATCH_ROWS", data.draw(st.sampled_from([1000, 5, 1]))),
                mock.patch.object(rows, "VALUES_IN_FIRST_PAGE", data.draw(st.sampled_from([1000, 1]))),
                mock.patch.object(planner, "FEW_NODES", data.draw(st.sampled_from([16, 0]))),
                mock.patch.object(planner, "_LEAST_RUNNING_FOR_ROWS", data.draw(st.sampled_from([65, 0]))),
            ):
                assert_agrees(
                    store,
                    text,
                    expected(trace, text),
                    shard_rows=data.draw(st.sampled_from([1, 10, None])),
                    workers=data.draw(st.integers(1, 3)),
                    explain_match=data.draw(st.sampled_from([False, False, False, True])),
                )


def test_the_random_queries_use_every_construct():
    used = set()
    for seed in range(480):
        trace = random_trace(seed // 8, 30)
        query = check(random_query(trace, seed), catalog_of(trace.writes), now=trace.now)
        exprs = [query.when, *(item.expr for item in query.items)]
        used |= {part.name for expr in exprs for part in walk(expr) if isinstance(part, Op)}
        used |= {type(query.shape).__name__}
        used |= {name for name in ("per_key", "nodes", "start", "order", "limit") if getattr(query, name)}
    others = {"and", "or", "if", "isnull", "set", "at", "node", "alive", "exists", "prev", "once", "since"}
    clauses = {"Episodes", "Summary", "per_key", "nodes", "start", "order", "limit"}
    assert used >= (OPERATORS.keys() - {"holds"}) | others | clauses
