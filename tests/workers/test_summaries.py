"""Summaries of more cuts, and larger numbers, than the naive evaluator can take."""

from fractions import Fraction

import numpy as np
import pytest

from retroscope.api.database import Database
from retroscope.blockstore.ledger import Ledger
from retroscope.blockstore.writes import make_writes
from retroscope.rql.errors import QueryError
from retroscope.workers.sinks import spreads
from tests.support.stores import X, small_store

ROWS = 30_000
TEXT = 'SELECT x["a"] AS v FROM log SUMMARY PERCENTILES 50, 99.9'


def database_of(folder, times, values):
    store = small_store(folder, block_rows=4096)
    column = "float" if values.dtype == np.float64 else "int"
    store.commit({X: make_writes(time=times, node=["a"] * len(times), **{column: values})}, Ledger())
    return Database(store, shard_rows=5000)


@pytest.mark.parametrize("longest_ns", [10, 10**13])
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.integers(0, 20, ROWS),
        lambda rng: rng.integers(-(2**62), 2**62, ROWS),
        lambda rng: rng.normal(size=ROWS) * 10.0 ** rng.integers(-20, 20, ROWS),
    ],
    ids=["few", "huge", "floats"],
)
def test_the_mean_and_the_percentiles_are_exact(tmp_path, draw, longest_ns):
    rng = np.random.default_rng(1)
    times, values = np.cumsum(rng.integers(1, longest_ns, ROWS)), draw(rng)
    (row,) = database_of(tmp_path, times, values).query(TEXT, 2).rows()
    weighted, whole = list(zip(values.tolist(), np.diff(times).tolist(), strict=False)), int(times[-1] - times[0])
    assert row["matched_ns"] == whole
    assert row["v_mean"] == float(sum(Fraction(value) * weight for value, weight in weighted) / whole)
    for name, share in (("v_p50", Fraction(1, 2)), ("v_p99.9", Fraction(999, 1000))):
        below = sum(weight for value, weight in weighted if value < row[name])
        assert below < share * whole <= below + sum(weight for value, weight in weighted if value == row[name])


def test_too_many_distinct_values_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(spreads, "MOST_VALUES", 10_000)
    with pytest.raises(QueryError, match="limit of 10,000 distinct values"):
        database_of(tmp_path, np.arange(ROWS), np.arange(ROWS)).query(TEXT)


def test_too_many_buckets_between_two_cuts_are_refused_at_once(tmp_path):
    database = database_of(tmp_path, np.array([0, 10**15]), np.array([1, 2]))
    with pytest.raises(QueryError, match="limit of 1,000,000 buckets"):
        database.query("SELECT x FROM log SUMMARY EVERY 1ms")
    assert len(database.query("SELECT x FROM log WHEN MAX(x) = 2 SUMMARY EVERY 1ms").rows()) == 1
