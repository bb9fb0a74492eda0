"""Holding the engine to the naive evaluator."""

import random

import pytest

from retroscope.api.database import Database
from retroscope.blockstore.ledger import Ledger, Run, Span
from retroscope.blockstore.store import Store
from retroscope.rql.check.query import check
from retroscope.rql.check.types import number_kind
from retroscope.rql.errors import QueryError
from tests.support import naive
from tests.support.stored import commit_writes

TYPE_ERROR = r"in order|is needed|whole number"  # every type error's message has one of these


def store_trace(folder, trace, seed, block_rows=None):
    """Store a trace in blocks of some size, in commits that overlap, come out of order and repeat."""
    rng = random.Random(seed)
    store = Store.open(folder, create=True, block_rows=block_rows or rng.choice([4, 16, 1000]), clock=lambda: trace.now)
    logs_of = {node: frozenset(w.log for w in trace.writes if w.node == node) for node, _, _ in trace.runs}
    runs = {
        f"{kind}{number}": Run(
            node, first, (Span(0, 0, first - 1, last),), logs_of[node], closed=True, forked=kind == "fork"
        )
        for kind, some in [("run", trace.runs), ("fork", trace.forks)]
        for number, (node, first, last) in enumerate(some)
    }
    commits = [[] for _ in range(rng.choice([1, 1, 3]))]
    for write in trace.writes:
        for commit in rng.choices(commits, k=rng.choice([1, 1, 2])):
            commit.append(write)
    for commit in commits:
        commit_writes(store, commit, Ledger(runs))
    return store


def checked_for(trace, text):
    ahead_ns = max(0, *(last - trace.now for _, _, last in [*trace.runs, *trace.forks]))
    return check(text, naive.catalog_of(trace.writes), now=trace.now, ahead_ns=ahead_ns)


def expected(trace, text):
    """Return the naive answer, or None if the query must fail."""
    try:
        return naive.evaluate(checked_for(trace, text), *trace, number_kind=number_kind)
    except naive.NaiveError:
        return None


def assert_agrees(store, text, answer, *, shard_rows=None, **settings):
    database = Database(store, shard_rows=shard_rows)
    if answer is None:
        with pytest.raises(QueryError, match=TYPE_ERROR):
            database.query(text, **settings).rows()
        return
    result = database.query(text, **settings)
    rows = [{name: value for name, value in row.items() if name not in ("why", "context")} for row in result.rows()]
    found = {"rows": rows, "cuts_examined": result.cuts_examined, "cuts_matched": result.cuts_matched}
    assert _typed(found) == _typed(answer), text
    assert result.complete


def _typed(value):
    """Python holds True equal to 1."""
    if isinstance(value, dict):
        return {name: _typed(item) for name, item in value.items()}
    return list(map(_typed, value)) if isinstance(value, list) else str(value) if isinstance(value, bool) else value
