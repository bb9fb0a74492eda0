"""The engine gives the naive evaluator's answer, however the work is cut up."""

import random

import pytest

from retroscope.rql import planner
from retroscope.rql.check.query import check
from retroscope.rql.operators import OPERATORS
from retroscope.rql.tree import NodeNames, Op, walk
from retroscope.workers.evaluate import evaluator, search
from retroscope.workers.sinks import rows
from tests.support.engine import assert_agrees, expected, store_trace
from tests.support.naive import catalog_of
from tests.support.random_queries import random_query
from tests.support.searches import scaled
from tests.support.strategies import random_trace


@pytest.mark.parametrize(
    ("loops", "seed"),
    [
        *(("interpreted", seed) for seed in range(scaled(40))),
        *(("compiled", -seed) for seed in range(1, scaled(8) + 1)),
    ],
    indirect=["loops"],
)
def test_random_queries_on_random_traces(loops, thrifty, seed, tmp_path, monkeypatch):
    rng = random.Random(str(seed))
    trace = random_trace(rng.getrandbits(32), rng.choice([30, rng.randint(1, 30)]), is_wide=seed % 20 == 19)
    store = store_trace(tmp_path, trace, seed)
    for number in range(8):
        text = random_query(trace, number)
        monkeypatch.setattr(search, "BATCH_ROWS", rng.choice([1000, 5, 1]))
        monkeypatch.setattr(rows, "VALUES_IN_FIRST_PAGE", rng.choice([1000, 1]))
        monkeypatch.setattr(planner, "FEW_NODES", rng.choice([16, 0]))
        monkeypatch.setattr(planner, "_LEAST_RUNNING_FOR_ROWS", rng.choice([65, 0]))
        monkeypatch.setattr(evaluator, "_SPARE_ROWS", rng.choice([64, 1]))
        settings = {"workers": rng.randint(1, 3), "explain_match": rng.random() < 0.25}
        assert_agrees(store, text, expected(trace, text), shard_rows=rng.choice([1, 10, None]), **settings)


def test_the_random_queries_use_every_construct():
    used = set()
    for seed in range(480):
        trace = random_trace(seed // 8, 30)
        query = check(random_query(trace, seed), catalog_of(trace.writes), now=trace.now)
        exprs = [query.when, *(item.expr for item in query.items)]
        used |= {part.name for expr in exprs for part in walk(expr) if isinstance(part, Op)}
        used |= {type(query.shape).__name__}
        used |= {name for name in ("per_key", "live", "start", "order", "limit") if getattr(query, name)}
        used |= {name for name in ("chosen", "hidden") if getattr(query.nodes, name) not in (None, NodeNames())}
    others = {"and", "or", "if", "isnull", "set", "at", "node", "alive", "exists", "prev", "once", "since"}
    others |= {"delay", "last_when", "age", "aged", "run", "key"}
    clauses = {"Episodes", "Summary", "per_key", "live", "chosen", "hidden", "start", "order", "limit"}
    assert used >= (OPERATORS.keys() - {"holds"}) | others | clauses
