"""WATCH and monitors while nothing is written, and while no node runs."""

import msgspec
import pytest
from msgspec.structs import replace

from retroscope.blockstore import ledger
from retroscope.blockstore.ledger import Ledger
from retroscope.monitors.definitions import Definition
from retroscope.monitors.monitor import Checkpoint, Monitor
from retroscope.rql.times import format_time, parse_time
from retroscope.workers.control import Control
from retroscope.workers.evaluate import search
from retroscope.workers.live.watcher import Watcher
from retroscope.workers.scan.labels import Labels
from tests.support.live import SECOND, Feed
from tests.support.stored import commit_writes
from tests.support.stores import write

OLD = 'SELECT AGE(x["a"]) AS age FROM log WHEN age >= 10s'
NOBODY = "SELECT x FROM log WHEN NOT EXISTS n IN NODES : (ALIVE(n)) EPISODES LASTING 2s"


@pytest.fixture
def live(tmp_path):
    live = Feed(tmp_path)
    live.move(10, (1, 9), (5, 1))
    return live


def close(live, **more):
    live.store.commit({}, Ledger({"a": replace(live.store.snapshot().ledger.runs["a"], closed=True)}, **more))


def watching(live, text):
    """Return a function that looks at some second, and gives the updates."""
    watcher = Watcher(live.store, text, Control(), now=live.now)

    def look(second):
        return list(watcher.advance(live.store.snapshot(), second * SECOND))

    look(live.now // SECOND)
    return look


def rows_in(updates):
    return [row for update in updates for row in update.rows]


def monitoring(live, text, saved=None):
    monitor = Monitor(Definition("it", text), live.store, Control(), saved)

    def look(second):
        monitor.advance(live.store.snapshot(), second * SECOND)
        return monitor.status

    look(live.now // SECOND)
    return monitor, look


def test_an_age_passes_its_bound_as_heartbeats_move_the_watermark(live):
    look = watching(live, OLD)
    live.move(14)
    assert rows_in(look(14)) == []
    live.move(16)
    assert rows_in(look(16)) == [{"time": format_time(15 * SECOND), "age": 10 * SECOND}]


def test_with_no_node_running_time_goes_on_three_seconds_behind_the_clock(live):
    look = watching(live, OLD)
    close(live)
    assert rows_in(look(17)) == []
    updates = look(18)
    assert [row["time"] for row in rows_in(updates)] == [updates[-1].watermark] == [format_time(15 * SECOND)]
    assert updates[-1].complete


@pytest.mark.parametrize("is_stopped", [False, True])
def test_it_goes_no_further_than_kafka_has_been_read(live, is_stopped):
    look = watching(live, OLD)
    close(live, feeds={"topic-0": ledger.Feed(0, 1, 14 * SECOND, is_stopped)})
    updates = look(60)
    assert (rows_in(updates), updates[-1].watermark, updates[-1].complete) == ([], format_time(14 * SECOND), False)


def test_a_total_outage_fires_the_monitor_and_goes_on_counting(live):
    _, look = monitoring(live, NOBODY)
    close(live)
    assert not look(15).violated
    assert (look(16).violated, look(16).complete, look(16).episodes) == (True, True, 1)
    assert look(33).violated_seconds == pytest.approx(20)


def test_a_node_that_went_silent_and_is_heard_again_never_ended(live):
    look = watching(live, NOBODY)
    (opened,) = rows_in(look(30))
    assert parse_time(opened["start"]) == 10 * SECOND + 1
    live.move(31)
    (revision,) = (update.revision for update in look(31) if update.revision)
    assert ([row["start"] for row in revision.retracted], revision.added) == ([opened["start"]], [])


def test_at_live_nodes_a_kill_that_is_not_proven_fires_nothing_and_its_doubt_ends(live):
    def report(name, first, last):
        span = ledger.Span(0, last, first * SECOND - 1, last * SECOND)
        run = ledger.Run(name, first * SECOND, (span,), frozenset({"log"}), heard_at=last * SECOND)
        live.store.commit({}, Ledger({name: run}))

    _, look = monitoring(live, "SELECT x FROM log WHEN COUNT(x) > 1 AT LIVE NODES")
    commit_writes(live.store, [write(11 * SECOND, 1, "b")])
    seen = []
    for second in 12, 15, 25, 300, 325, 356:
        report("b", 11, second)
        seen.append(look(second).complete)
    assert (look(356).episodes, seen) == (0, [True, False, False, False, False, True])


def test_a_gauge_of_an_age_grows_between_cuts(live):
    _, look = monitoring(live, 'SELECT AGE(x["a"]) / 1s AS age FROM log WHEN false')
    live.move(40)
    assert look(40).values == {"age": 35}


def test_a_restart_in_the_middle_of_a_window_loses_nothing(live):
    text = "SELECT x FROM log WHEN NOT ONCE(MAX(x) > 5, 10s)"
    monitor, _ = monitoring(live, text)
    saved = msgspec.json.decode(msgspec.json.encode(monitor.checkpoint), type=Checkpoint)
    live.move(20)
    status = monitoring(live, text, saved)[0].status
    assert (status.violated, status.episodes, status.violated_seconds) == (True, 1, 5)


def test_a_bucket_with_no_write_is_given_when_it_ends_and_revised_by_a_late_one(live):
    look = watching(live, "SELECT MAX(x) AS top FROM log SUMMARY EVERY 10s PERCENTILES 50")
    live.move(45)
    assert [(row["cuts"], row["top_mean"]) for row in rows_in(look(45))] == [(1, 1), (0, 1), (0, 1)]
    live.move(46, (36, 6))
    (revision,) = (update.revision for update in look(46) if update.revision)
    assert [(row["top_mean"], row["top_p50"]) for row in (*revision.retracted, *revision.added)] == [(1, 1), (3, 1)]


def test_a_monitor_frees_the_keys_that_are_finished(live, monkeypatch):
    monkeypatch.setattr(search, "LEAST_KEYS_TO_FREE", 16)
    sizes, numbers = [], Labels.numbers
    monkeypatch.setattr(Labels, "numbers", lambda self, texts: sizes.append(len(self)) or numbers(self, texts))
    live.move(11, (11, 1, "a", "stuck", "open"))
    _, look = monitoring(live, "SELECT COUNT(open) AS n FROM log PER KEY WHEN n > 0 EPISODES LASTING 1s")
    for second in range(12, 62):
        steps = [(second - 0.5 + at / 100, value, at // 2) for at in range(20) for value in [None if at % 2 else 1]]
        live.move(second, *((time, value, "a", f"{second}-{number}", "open") for time, value, number in steps))
        status = look(second)
    assert (status.violated_keys, status.episodes, status.values) == (1, 1, {"n": 1})
    assert max(sizes) < 40
