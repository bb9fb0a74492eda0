"""Clients count while something breaks. Every event must be stored exactly once."""

import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import retroscope
from retroscope.blockstore.files import StoreError
from retroscope.blockstore.reader import Reader
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import Series
from tests.support.cluster import (
    Counting,
    IngestProcess,
    Script,
    finish,
    gaps,
    ingesting,
    ledger,
    numbers,
    produce,
    wait_until_drained,
)
from tests.support.dying_ingest import STEPS
from tests.support.servers import wait_for

COUNT = Series("count", "n")
QUERY = "SELECT n FROM count WHEN EXISTS a, b IN n : (a - b >= 1)"


def wait_for_more(store):
    """Wait until the store holds something of every client that was written after this call."""
    now = time.time_ns()
    wait_for(lambda: min((run.last_seen for run in ledger(store).runs.values()), default=0) > now, "more events")


def assert_as_if_undisturbed(url, store):
    calm = store.with_name(f"{store.name}-undisturbed")
    finish(url, store)
    finish(url, calm)
    answer, expected = retroscope.open(store).query(QUERY), retroscope.open(calm).query(QUERY)
    assert list(answer.rows()) == list(expected.rows()) != []
    assert (answer.cuts_examined, answer.complete) == (expected.cuts_examined, True)


def test_sigkill_at_each_step_of_a_commit(kafka, tmp_path):
    def kill_and_take_over(step):
        url, store = kafka.create_topic(2), tmp_path / step
        launcher = [sys.executable, "-m", "tests.support.dying_ingest", step]
        with Counting(url, ["n1", "n2"]) as clients, IngestProcess(url, store, launcher=launcher) as dying:
            assert dying.process.wait(120) == -signal.SIGKILL, step
        assert 0 < sum(map(len, numbers(store).values())) < 2 * clients.written, step
        with ingesting(url, store):
            wait_until_drained(store)
        clients.assert_stored_once(store)
        assert_as_if_undisturbed(url, store)

    # All at once, since each waits for the broker to notice the death.
    with ThreadPoolExecutor(len(STEPS)) as threads:
        list(threads.map(kill_and_take_over, STEPS))


def test_a_second_ingest_joins_leaves_joins_and_is_killed(kafka, store):
    url = kafka.create_topic(4)
    with ingesting(url, store) as first:
        with Counting(url, [f"n{number}" for number in range(8)]) as clients:
            for how in signal.SIGTERM, signal.SIGKILL:
                with IngestProcess(url, store) as second:
                    second.wait_until_it_says("reading 2 of the 4 partitions")
                    wait_for_more(store)
                    second.process.send_signal(how)
                    assert second.process.wait(30) == (0 if how == signal.SIGTERM else -how)
                wait_for(lambda: first.counters.partitions == 4, "the takeover")
                wait_for_more(store)
        wait_until_drained(store)
    assert 0 < first.counters.events < 8 * clients.written
    clients.assert_stored_once(store)
    assert_as_if_undisturbed(url, store)


def test_a_peer_that_joins_during_a_slow_commit_reads_on_from_its_end(kafka, store, monkeypatch):
    url, slow = kafka.create_topic(2), Store.open(store, create=True)
    scripts, commit = [Script("n0"), Script("n1")], slow.commit
    began, joined, copies = threading.Event(), threading.Event(), []

    def commit_slowly(writes, ledger):
        if writes and not began.is_set():
            began.set()
            wait_for(lambda: copies and copies[0].counters.partitions < 2, "the rebalance")
            joined.wait(2)  # which gives the peer time to get a partition too soon
        commit(writes, ledger)

    monkeypatch.setattr(slow, "commit", commit_slowly)
    for number, script in enumerate(scripts):
        produce(url, [script.frame(3, goodbye=True)], number)
    with ingesting(url, slow) as first:
        copies.append(first)
        assert began.wait(60)
        with ingesting(url, store):
            joined.set()
            wait_until_drained(store)
    assert numbers(store) == {"n0": [0, 1, 2], "n1": [0, 1, 2]}
    assert sum(block.rows for block in slow.snapshot().blocks) == 6


def test_the_broker_is_killed_and_restarted(kafka, store):
    url = kafka.create_topic(2)
    with IngestProcess(url, store) as ingest:
        with Counting(url) as clients:
            wait_for_more(store)
            kafka.restart(signal.SIGKILL)
            wait_for_more(store)
        wait_until_drained(store)
        assert ingest.terminate() == 0
    clients.assert_stored_once(store)
    assert_as_if_undisturbed(url, store)


def test_sigterm_while_the_broker_hangs_stops_it_without_claiming_to_be_done(kafka, store):
    with IngestProcess(kafka.url(), store) as ingest:
        wait_until_drained(store)
        with kafka.frozen():
            assert ingest.terminate() == 0
    assert not any(feed.stopped for feed in ledger(store).feeds.values())


def test_block_writes_fail_for_a_while(kafka, store):
    url = kafka.create_topic(2)
    store.mkdir()
    (store / "blocks").touch()  # a file where the folder should be
    with ingesting(url, store) as ingest:
        with Counting(url) as clients:
            wait_for(lambda: ingest.counters.store_failures >= 2, "two failures")
            assert ingest.counters.events == 0
            with kafka.admin() as admin:
                committed = admin.list_group_offsets(ingest.group)[ingest.group]
            stored = {name: feed.next_offset for name, feed in ledger(store).feeds.items()}
            assert all(at.offset <= stored[f"{topic}/{number}"] for (topic, number), at in committed.items())
            (store / "blocks").unlink()
            wait_for_more(store)
        wait_until_drained(store)
    clients.assert_stored_once(store)
    assert_as_if_undisturbed(url, store)


def test_a_rebalance_while_a_backlog_is_held_back(kafka, store):
    url = kafka.create_topic(2)
    for number in range(2):
        script = Script(f"n{number}")
        produce(url, [script.frame(50_000, goodbye=frame == 29) for frame in range(30)], number)
    store.mkdir()
    (store / "blocks").touch()
    with ingesting(url, store) as first:
        wait_for(lambda: first.counters.store_failures >= 2, "the first ingest to fill up")
        assert sum(first.positions().values()) < 40
        with ingesting(url, store):
            (store / "blocks").unlink()
            wait_until_drained(store)
    assert {gap.cause for gap in gaps(store)} <= {"stopped", "unread"}
    reader = Reader(opened := Store.open(store), opened.snapshot())
    values = np.concatenate([tables[COUNT]["int"].to_numpy() for tables in reader.scan([COUNT])])
    assert np.array_equal(np.bincount(values), np.full(1_500_000, 2))


def test_a_stop_while_the_store_fails_is_an_error_and_loses_nothing(kafka, store):
    url = kafka.create_topic()
    produce(url, [Script("n1").frame(3, goodbye=True)])
    store.mkdir()
    (store / "blocks").touch()
    with pytest.raises(StoreError, match="stay in Kafka"), ingesting(url, store) as ingest:
        wait_for(lambda: ingest.counters.store_failures, "a failure")
        ingest.stop(drain_s=0)
    (store / "blocks").unlink()
    with ingesting(url, store):
        wait_until_drained(store)
    assert numbers(Store.open(store)) == {"n1": [0, 1, 2]}
