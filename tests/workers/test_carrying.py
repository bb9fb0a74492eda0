"""Look-backs with no far end are saved at shard borders, and later searches start from there."""

import random

import pytest

from retroscope.api.database import Database
from retroscope.blockstore.compaction import compact
from retroscope.blockstore.files import Files
from retroscope.blockstore.reader import Reader
from retroscope.monitors.definitions import Definition
from retroscope.monitors.monitor import Monitor
from retroscope.rql import planner
from retroscope.rql.timing import lookback_ns
from retroscope.workers.control import Control
from retroscope.workers.schedule import job
from tests.support.engine import assert_agrees, checked_for, expected, store_trace
from tests.support.live import SECOND, Feed
from tests.support.random_queries import random_query
from tests.support.searches import scaled
from tests.support.stored import commit_writes
from tests.support.stores import counting, files_of, flip_byte, small_store, write
from tests.support.strategies import random_trace

EVER = "SELECT LAST_WHEN(MAX(x), MAX(x) < 0) AS low FROM log"


@pytest.fixture
def store(tmp_path):
    store = small_store(tmp_path)
    commit_writes(store, [write(0, -7), *counting(range(1, 100))])
    return store


@pytest.fixture
def reads(monkeypatch):
    """The first time of each chunk that is read."""
    firsts, read = [], Reader._read
    monkeypatch.setattr(
        Reader, "_read", lambda self, chunks: firsts.append(chunks[0].chunk.first) or read(self, chunks)
    )
    return firsts


def low_at_the_end(store, text=EVER):
    result = Database(store, shard_rows=10).query(f'{text} ON TIME "1970-01-01T00:00:00.000000099Z"')
    return [row["low"] for row in result.rows()], result.complete


@pytest.mark.parametrize("seed", range(scaled(10)))
def test_random_queries_agree_with_the_naive_evaluator_both_times(seed, tmp_path, monkeypatch):
    rng, trace = random.Random(seed), random_trace(seed, 24)
    store = store_trace(tmp_path, trace, seed, block_rows=4)
    texts = [random_query(trace, number, remembers=True) for number in range(5)]
    for text in (text for text in texts if lookback_ns(checked_for(trace, text).exprs) is None):
        answer = expected(trace, text)
        for few_nodes in rng.sample([16, 0], 2):
            monkeypatch.setattr(planner, "FEW_NODES", few_nodes)
            assert_agrees(store, text, answer, shard_rows=5, workers=2)
    assert files_of(store, "carried")


def test_another_query_with_the_same_look_back_reads_only_the_last_shard(store, reads):
    assert low_at_the_end(store) == ([-7], True)
    assert min(reads) == 0
    reads.clear()
    assert low_at_the_end(store, f"{EVER} WHEN low < MIN(x)") == ([-7], True)
    assert min(reads) >= 80


def test_a_late_event_is_not_hidden_and_the_stale_files_are_deleted(store):
    text = "SELECT ONCE(MIN(x) = -2) AS low FROM log"
    commit_writes(store, [write(1, None, "b")])
    assert low_at_the_end(store, text) == ([False], True)
    stale = files_of(store, "carried")
    commit_writes(store, [write(2, -2, "b"), write(3, None, "b")])
    assert low_at_the_end(store, text) == ([True], True)
    compact(store)
    assert stale
    assert set(stale).isdisjoint(files_of(store, "carried"))


def test_a_damaged_file_is_worked_out_again(store, tmp_path):
    low_at_the_end(store)
    for path in (tmp_path / "carried").iterdir():
        flip_byte(path, 40)
    assert low_at_the_end(store) == ([-7], True)


def test_nothing_is_saved_from_a_damaged_block(store, tmp_path):
    flip_byte(tmp_path / store.snapshot().blocks[0].path, 10)
    assert low_at_the_end(store) == low_at_the_end(store) == ([None], False)


def test_a_store_that_cannot_be_written_is_carried_through_once(store, reads, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(Files, "publish", refuse)
    monkeypatch.setattr("retroscope.workers.schedule.feeding.state_before", lambda *_, **__: None)
    assert {row["low"] for row in Database(store, shard_rows=10).query(EVER, 2).rows()} == {-7}
    assert reads.count(0) == 2  # by the first shard, and for the second


def test_a_monitor_does_not_read_all_of_history_at_each_start(tmp_path, reads, monkeypatch):
    monkeypatch.setattr(job, "SHARD_ROWS", 10)
    live = Feed(tmp_path)
    for second in range(10, 110, 10):
        live.move(second, *((at, at or -7) for at in range(second - 10, second)))

    def start():
        reads.clear()
        monitor = Monitor(Definition("it", f"{EVER} WHEN false"), live.store, Control(), None)
        monitor.advance(live.store.snapshot(), live.now)
        return monitor.status.values, min(reads) // SECOND

    assert start() == ({"low": -7}, 0)
    assert start() == ({"low": -7}, 90)
