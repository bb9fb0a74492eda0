"""Who compacts a store, and how much of it."""

import os
import threading

import pytest

import retrolog
import retroscope
from retroscope.blockstore.compaction import compact
from retroscope.blockstore.merging import Budget
from retroscope.ingest import upkeep
from tests.support.client import wait_until
from tests.support.serving import Serving
from tests.support.stored import commit_writes
from tests.support.stores import counting, small_store


def crowd(folder, text_bytes):
    """Leave 32 commits, and a frame in the spool."""
    with retrolog.connect(folder, node="n") as node:
        log, database = node.log("l"), retroscope.open(folder)
        for number in range(33):
            for _ in range(text_bytes // 200_000):
                log.set("body", os.urandom(100_000).hex())
            log.set("x", number)
            node.flush()
            while len(database.store.snapshot().manifests) < min(number + 1, 32):
                database.snapshot()
    return database


def test_a_query_merges_crumbs(tmp_path):
    database = crowd(tmp_path, 0)
    assert database.query("SELECT x FROM l").cuts_examined == 33
    assert (len(database.store.snapshot().manifests), len(database.store.snapshot().blocks) < 8) == (1, True)


def test_a_query_does_not_rewrite_long_texts(tmp_path):
    database = crowd(tmp_path, 2_400_000)
    before = {block for block in database.store.snapshot().blocks if block.text_bytes > 2_200_000}
    assert database.query("SELECT x FROM l").cuts_examined == 33
    assert (len(before) > 4, before <= set(database.store.snapshot().blocks)) == (True, True)
    assert len(database.store.snapshot().manifests) == 1


def test_a_watch_compacts_on_another_thread_and_its_end_waits_for_that(tmp_path, monkeypatch):
    database, threads = crowd(tmp_path, 0), []
    monkeypatch.setattr(
        upkeep, "compact", lambda *args, **more: (threads.append(threading.current_thread()), compact(*args, **more))[1]
    )
    with database.watch("SELECT x FROM l") as watch:
        next(watch)
    assert [(thread is threading.current_thread(), thread.is_alive()) for thread in threads] == [(False, False)]
    assert len(database.store.snapshot().manifests) == 1


@pytest.mark.usefixtures("servers_allowed")
def test_a_server_without_retention_compacts(tmp_path):
    store = crowd(tmp_path, 400_000).store
    with Serving(tmp_path):
        wait_until(lambda: len(store.snapshot().blocks) < 8)


def test_history_is_dropped_at_the_next_turn_if_this_one_gave_way(tmp_path, monkeypatch):
    store = small_store(tmp_path)
    for time in range(3):
        commit_writes(store, counting([time]))
    rival, write_blocks = small_store(tmp_path, clock=store.clock), store.write_blocks
    monkeypatch.setattr(store, "write_blocks", lambda writes: (compact(rival), write_blocks(writes))[1])
    keeper = upkeep.Upkeep(store, retention_ns=3600 * 10**9)
    keeper.run()
    assert store.snapshot().ledger.horizon is None
    keeper.run()
    assert store.snapshot().ledger.horizon is not None


def test_queries_keep_up_with_commits_of_many_variables(tmp_path):
    with retrolog.connect(tmp_path, node="n") as node:
        database = retroscope.open(tmp_path)
        for number in range(60):
            node.log("l").update({f"v{variable}": number for variable in range(60)})
            node.flush()
            assert len(database.snapshot().blocks) <= 14


@pytest.mark.parametrize("is_beside", [False, True])
def test_upkeep_takes_as_many_turns_as_it_needs(tmp_path, monkeypatch, is_beside):
    monkeypatch.setattr(upkeep, "_IN_A_TURN", Budget(blocks=4, parts=8))
    store = small_store(tmp_path, 1000)
    for time in range(64):
        commit_writes(store, counting([time]))
    keeper = upkeep.Upkeep(store)
    is_beside and keeper.start_merging()
    wait_until(lambda: (is_beside or keeper.run(), len(store.snapshot().blocks) <= 8)[1])
    keeper.close()
