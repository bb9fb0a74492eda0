"""The `why` and `context` of rows are true and enough, by the naive evaluator."""

import copy
import random

import pytest

from retroscope.api.database import Database
from retroscope.rql.check.query import check
from tests.support.engine import checked_for, expected, store_trace
from tests.support.naive import Write, catalog_of
from tests.support.naive_evidence import Receipt, assert_evidence
from tests.support.random_queries import random_query
from tests.support.receipts import commit_receipts
from tests.support.strategies import Trace, random_trace


def random_receipts(trace, rng):
    """Some share their time with a write, and the rest lie just after one."""
    sends = rng.choices(trace.writes, k=4)
    receipts = (
        Receipt(write.time + rng.choice([0, 1]), write.node, send.node, send.time - 1)
        for send in sends
        for write in [rng.choice([write for write in trace.writes if write.time >= send.time])]
    )
    return sorted(set(receipts))


def queries_with_rows(trace, count):
    """Most random queries have no quantifier in WHEN, or no match, and then there is little to explain."""
    for seed in range(400):
        text = random_query(trace, seed)
        condition = text.partition(" WHEN ")[2].upper()
        if (seed % 8 == 0 or "EXISTS" in condition or "FORALL" in condition) and count:
            answer = expected(trace, text)
            if answer and answer["rows"]:
                count -= 1
                yield text, answer["rows"]


@pytest.mark.parametrize("seed", range(12))
def test_random_queries_on_random_traces(seed, tmp_path):
    rng, trace = random.Random(seed), random_trace(seed, 12)
    store, receipts = store_trace(tmp_path, trace, seed, block_rows=32), random_receipts(trace, rng)
    commit_receipts(store, receipts)
    reasons = 0
    for text, plain_rows in queries_with_rows(trace, 10):
        options = {"explain_match": True, "context": rng.choice([0, 1, 3, 1000])}
        rows = Database(store, shard_rows=rng.choice([15, None])).query(text, rng.choice([1, 2]), **options).rows()
        try:
            assert [{name: row[name] for name in row.keys() - {"why", "context"}} for row in rows] == plain_rows
            query = checked_for(trace, text)
            assert_evidence(query, trace, rows, receipts=receipts, **options)
        except AssertionError as error:
            raise AssertionError(f"{text} with {options}: {error}") from error
        reasons += sum(len(row.get("why", ())) for row in rows)
    assert reasons, "this seed explains nothing"


WRITES = [Write(time, node, "log", "x", None, value) for time, node, value in [(1, "a", 1), (2, "b", 2), (4, "c", 3)]]
TRACE = Trace(WRITES, [(write.node, write.time, 4) for write in WRITES], now=10)
TEXT = "SELECT x FROM log WHEN EXISTS u, v IN x : (u - v >= 2) OR EXISTS w IN x : (w = 9)"
MIDDLE = {"variable": "x", "node": "b", "key": None, "value": 2, "age_ns": 2}


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda row: row["why"].clear(), "a witness is missing"),
        (lambda row: row["why"].pop(), "a witness is missing"),
        (lambda row: row["why"].append(row["why"][0]), "named twice"),
        (lambda row: row["why"][0].update(value=7), "does not stand"),
        (lambda row: row["why"][0].update(key="k"), "does not stand"),
        (lambda row: row["why"][0].update(variable="y"), "does not read"),
        (lambda row: row["why"][0].update(age_ns=1), "an age is wrong"),
        (lambda row: row["why"][0].update(MIDDLE), "satisfy no quantifier"),
        (lambda row: row["why"].append({"name": "w", **MIDDLE}), "satisfy no quantifier"),
        (lambda row: row["context"].pop(), "not the latest"),
        (lambda row: row["context"].reverse(), "not the latest"),
        (lambda row: row["context"][0].update(value=7), "did not lead up"),
        (lambda row: row.pop("context"), "the wrong fields"),
    ],
)
def test_false_evidence_is_noticed(explained, spoil, complaint):
    query, row = check(TEXT, catalog_of(WRITES), now=TRACE.now), copy.deepcopy(explained)
    assert_evidence(query, TRACE, [row], explain_match=True, context=2)
    spoil(row)
    with pytest.raises(AssertionError, match=complaint):
        assert_evidence(query, TRACE, [row], explain_match=True, context=2)


@pytest.fixture(scope="module")
def explained(tmp_path_factory):
    store = store_trace(tmp_path_factory.mktemp("explained"), TRACE, 0)
    (row,) = Database(store).query(TEXT, explain_match=True, context=2).rows()
    return row
