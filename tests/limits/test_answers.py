"""What a search refuses to work out or to hold, and where its evidence stops."""

import itertools

import numpy as np
import pyarrow as pa
import pytest

from retroscope import QueryError
from retroscope.api.database import Database
from retroscope.blockstore.ledger import Gap, Ledger
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import make_writes
from retroscope.rql.check.query import check
from retroscope.workers.control import Control
from retroscope.workers.live.watcher import Watcher
from retroscope.workers.sinks.ordering import Row, ordered
from tests.limits.page import stated
from tests.support.catalog import CATALOG
from tests.support.live import Feed
from tests.support.stored import commit_writes
from tests.support.stores import X, counting, write


def database_of(writes, ledger=None, folder="store"):
    store = Store.open(folder, create=True)
    commit_writes(store, writes, ledger)
    return Database(store)


def test_the_work_of_quantifiers():
    most = stated("Estimated work of the quantifiers at one cut")
    database = database_of([write(1, at, f"n{at}") for at in range(200)])
    for names in "abcd", "abcdefghijklmnopqrst":
        with pytest.raises(QueryError) as refusal:
            database.query(f"SELECT x FROM log WHEN EXISTS {', '.join(names)} IN x : ({' * '.join(names)} = 0.5)")
        assert f"steps at every cut, and the limit is {most:.0e}:" in refusal.value.message


def test_the_work_of_unkeyed_writes():
    most = stated("Estimated work of unkeyed writes under `PER KEY`, in one shard")
    keyed = [write(at, 10**6, key=f"k{at}") for at in range(20_000)]
    database = database_of([*keyed, *(write(20_000 + at, at, variable="y") for at in range(20_000))])
    text = "SELECT x FROM log PER KEY WHEN EXISTS n IN NODES : (x[n] < y[n])"
    with pytest.raises(QueryError, match="20,000 keys and 20,000 such writes of y") as refusal:
        database.query(text).rows()
    assert f"the limit is {most:.0e}: narrow the range" in refusal.value.message
    assert database.query(f"{text} AND MIN(x) < MAX(y)").cuts_examined == 20_000 + 20_000**2
    assert len(database.query("SELECT x FROM log PER KEY WHEN MAX(y) > 5 LIMIT 3").rows()) == 3


def test_a_product():
    def query(squarings, last):
        squares = ", ".join(f"a{at} * a{at} AS a{at + 1}" for at in range(squarings))
        return database.query(f"SELECT MAX(x) AS a0, {squares} FROM log WHEN a{squarings} * {last} > 0")

    most, database = stated("A product of integers"), database_of([write(1, 2**62)])
    assert query(6, " * ".join(["2"] * 3 + ["a0"] * 2)).cuts_matched == 1  # 62 * 66 + 3 zeros after a one
    for squarings, last in (6, "16 * a0 * a0"), (9, 1):
        with pytest.raises(QueryError, match=f"a product is past the limit of {most:,} bits"):
            query(squarings, last)


def test_rows_to_sort():
    most = stated("Rows that `ORDER BY` holds")
    query, row = check("SELECT vr1 FROM setd ORDER BY time", CATALOG, now=0), Row({"time": 1}, 1, None, {})
    assert len(ordered(itertools.repeat(row, most), query.order, query)) == most
    with pytest.raises(QueryError, match=f"more than the limit of {most:,} rows to sort; add a LIMIT"):
        ordered(itertools.repeat(row), query.order, query)


def test_episodes_that_wait():
    most = stated("Episodes that wait, under `PER KEY`, for an earlier one to end")
    database, times = database_of([write(0, 1, key="open")]), np.arange(1, 2 * most + 100)
    labels = {"node": pa.repeat("a", len(times)), "key": pa.repeat("flaps", len(times))}
    database.store.commit({X: make_writes(time=pa.array(times), int=pa.array(times % 2), **labels)}, Ledger())
    with pytest.raises(QueryError, match=f"more than the limit of {most:,} episodes are waiting"):
        database.query("SELECT x FROM log PER KEY WHEN MAX(x) = 1 EPISODES", 1)


def test_values_behind_a_percentile():
    most, store = stated("Distinct values behind one row's percentiles"), Store.open("store", create=True)
    for times in np.array_split(np.arange(1, most + 3), 10):  # the last write stands for no time
        node = pa.DictionaryArray.from_arrays(np.zeros(len(times), np.int32), ["a"])
        store.commit({X: make_writes(time=pa.array(times), int=pa.array(times), node=node)}, Ledger())
    text = "SELECT MAX(x) AS top FROM log WHEN top > {} SUMMARY PERCENTILES 50"
    (row,) = Database(store).query(text.format(1)).rows()
    assert (row["matched_ns"], row["top_p50"]) == (most, most // 2 + 1)
    with pytest.raises(QueryError, match=f"more than the limit of {most:,} distinct values"):
        Database(store).query(text.format(0))


def test_buckets_between_cuts():
    def buckets(silence_ns, when="TRUE"):
        database = database_of(counting([1, 1 + silence_ns]), folder=f"{silence_ns} {when}")
        with database.stream(f"SELECT x FROM log WHEN {when} SUMMARY EVERY 1ns") as stream:
            return sum(map(len, stream.batches()))

    most = stated("Buckets of `EVERY` from one cut to the next, while WHEN holds")
    assert buckets(most) == most + 1
    assert buckets(10**15, "MAX(x) > 1") == 1
    for silence_ns in most + 1, 10**15:
        with pytest.raises(QueryError, match=f"more than the limit of {most:,} buckets with no cut"):
            buckets(silence_ns)


def test_context():
    most = stated("Events of `--context`")
    database, text = database_of(counting(range(2 * most))), f"SELECT x FROM log WHEN MAX(x) = {2 * most - 1}"
    (row,) = database.query(text, context=most).rows()
    assert len(row["context"]) == most
    for events in most + 1, 10**30:
        with pytest.raises(QueryError, match=f"limit of {most:,} events"):
            database.query(text, context=events)


def test_causes():
    database = database_of([write(1, at, f"n{at}") for at in range(2000)])
    (row,) = database.query("SELECT x FROM log WHEN SUM(x) > 0", explain_match=True).rows()
    assert len(row["why"]) == stated("Values that `--explain-match` names for a row"), len(row["why"])


@pytest.mark.parametrize("more", [0, 5000])
def test_warnings(more):
    most = stated("Warnings of an answer")
    gaps = tuple(Gap("overflow", 10 * at + 1, 10 * at + 2, "a") for at in range(most + more))
    result = database_of(counting([0, 10**6]), Ledger(gaps=gaps)).query("SELECT x FROM log")
    assert (result.complete, len(result.warnings)) == (False, most + bool(more))
    assert result.warnings[most:] == ([f"and {more:,} more; retroscope info lists the gaps"] if more else [])


def test_a_revision():
    listed = stated("Added rows, and retracted rows, that a WATCH's revision lists")
    counted = stated("Rows that a revision counts, of both kinds")
    feed = Feed("store")
    feed.store = Store.open("store", create=True, clock=feed.store.clock)  # with blocks of the usual size
    feed.move(10, (1, 0))
    watcher = Watcher(feed.store, "SELECT x FROM log", Control(), now=feed.now)
    for seconds, late in (10, 0), (20, 0), (21, counted + listed):
        feed.move(seconds, *((11 + at / 10**6, at) for at in range(late)))
        updates = list(watcher.advance(feed.store.snapshot(), feed.now))
    (revision,) = (update.revision for update in updates if update.revision)
    assert (len(revision.added), revision.added_count, revision.retracted_count) == (listed, counted, 0)
