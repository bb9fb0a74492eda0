"""Nodes and keys that end: what retention keeps of them, and for how long their losses leave an answer in doubt."""

import random

import pytest

from retroscope.api.database import Database
from retroscope.blockstore.compaction import compact
from retroscope.blockstore.ledger import Gap, Ledger, Run, Span
from retroscope.rql.times import format_time
from tests.support.engine import assert_agrees, expected, store_trace
from tests.support.searches import scaled
from tests.support.stored import commit_writes, stored_writes
from tests.support.stores import small_store, write
from tests.support.strategies import random_trace

SECOND = 10**9
LOGS = frozenset({"log"})


@pytest.mark.parametrize("seed", range(scaled(25)))
def test_retention_changes_no_later_answer(seed, tmp_path):
    trace = random_trace(seed, 30)
    store = store_trace(tmp_path, trace, seed)
    cutoffs = sorted(write.time for write in random.Random(seed).choices(trace.writes, k=2))
    for cutoff in cutoffs:
        compact(store, keep_from=cutoff)
    names = ", ".join(sorted({write.variable for write in trace.writes if write.log == "a"}))
    for nodes in ("", "AT LIVE NODES"):
        text = f"SELECT {names}, {{RUN(n) FOR n IN NODES}} AS runs FROM a {nodes}"
        text += f' ON TIME "{format_time(cutoffs[-1])}" TO "{format_time(max(trace.now, cutoffs[-1]))}"'
        assert_agrees(store, text, expected(trace, text))


def test_a_set_keeps_what_each_life_added_through_retention(tmp_path):
    store = small_store(tmp_path)
    runs = {"old": Run("a", 1, (Span(0, 0, 0, 5),), LOGS, closed=True)}
    runs["new"] = Run("a", 7, (Span(0, 0, 6, 10**6),), LOGS, closed=True)
    changes = [(1, "p", "add"), (2, "q", "add"), (8, "r", "add"), (9, "q", "remove")]
    commit_writes(store, [(*write(time, member), change) for time, member, change in changes], Ledger(runs))
    for cutoff in (20, 30):
        compact(store, keep_from=cutoff)
        rows = (Database(store).query(f"SELECT x FROM log {at} ON TIME 1").rows() for at in ("", "AT LIVE NODES"))
        assert [row["x"]["a"] for (row,) in rows] == [["p", "r"], ["r"]]


def test_retention_drops_the_keys_that_were_unset(tmp_path):
    store = small_store(tmp_path)
    ended = [write(10 * at + step, value, key=f"r{at}") for at in range(1, 9) for step, value in enumerate([1, None])]
    commit_writes(
        store, [write(1, 1, key="open"), write(2, 1, key="r3", variable="y"), *ended, write(200, 1, key="new")]
    )
    compact(store, keep_from=100)
    # One has a value of another variable, and one is the node's last write.
    assert {key for *_, key, _ in stored_writes(store)} == {"open", "r3", "r8", "new"}


def is_complete(store, clauses):
    return Database(store, patience_s=0).query(f"SELECT x FROM log {clauses}").complete


def test_a_silent_node_leaves_live_nodes_in_doubt_for_five_minutes(tmp_path):
    store = small_store(tmp_path)
    commit_writes(store, [write(SECOND, 1)], Ledger({"a": Run("a", 0, (Span(0, 0, -1, 2 * SECOND),), LOGS)}))
    assert not is_complete(store, "AT LIVE NODES ON TIME 302000")
    assert is_complete(store, "AT LIVE NODES ON TIME 302001")
    assert not is_complete(store, "ON TIME 302001")


def test_a_loss_does_not_outlast_its_run_at_live_nodes(tmp_path):
    store = small_store(tmp_path)
    run = Run("a", 0, (Span(0, 0, -1, 2 * SECOND), Span(2, 2, 3 * SECOND, 4 * SECOND)), LOGS, closed=True)
    commit_writes(store, [write(SECOND, 1)], Ledger({"a": run}, gaps=(Gap("value", SECOND, 99 * SECOND, "a"),)))
    assert not is_complete(store, "AT LIVE NODES ON TIME 4000")
    assert is_complete(store, "AT LIVE NODES ON TIME 4001")
    assert not is_complete(store, "ON TIME 100000")
