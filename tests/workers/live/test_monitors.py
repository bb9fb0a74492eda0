import itertools
from unittest.mock import Mock

import msgspec
import pytest

from retroscope.api.database import Database
from retroscope.blockstore.compaction import compact
from retroscope.blockstore.ledger import Gap
from retroscope.monitors import runner
from retroscope.monitors.definitions import BadMonitors, Definition, load_monitors
from retroscope.monitors.monitor import Checkpoint
from retroscope.server.metrics import monitor_metrics
from tests.support.live import SECOND
from tests.support.monitoring import Monitoring
from tests.support.servers import wait_for

HIGH = Monitoring.query


@pytest.fixture
def live(tmp_path):
    live = Monitoring(tmp_path)
    live.move(10, (1, 9), (5, 1))
    return live


def totals(status):
    return status.violated, status.episodes, status.violated_seconds


def test_it_counts_episodes_and_seconds_from_when_it_began(live):
    assert totals(live.start()) == (False, 0, 0)
    assert totals(live.step(14, (11, 6))) == (True, 1, 3)
    assert totals(live.step(20, (15, 0), (16, 9), (18, 0))) == (False, 2, 6)


def test_a_2_ms_violation_shows_for_a_minute(live):
    live.start()
    live.step(12, (11, 99), (11.002, 2))
    status = live.step(70)
    assert (status.violated, status.violated_recently, status.episodes) == (False, True, 1)
    assert (status.values, status.peaks) == ({"top": 2}, {"top": 99})
    assert (live.step(75).violated_recently, live.monitor.status.peaks) == (False, {"top": 2})


@pytest.mark.parametrize("top", ["MAX(x)", "MAX({MAX(x)} UNION {0})"], ids=["words", "objects"])
def test_per_key_it_counts_keys_and_gauges_the_largest(tmp_path, top):
    live = Monitoring(tmp_path)
    live.move(10, (1, 7, "a", "k1"), (2, 3, "a", "k2"))
    live.start(f"SELECT {top} AS top FROM log PER KEY WHEN top > 5")
    status = live.step(12, (11, 8, "a", "k2"), (11, 4, "a", "k3"))
    assert (status.violated_keys, status.values) == (2, {"top": 8})
    assert live.step(14, (13, 0, "a", "k2"), (13, 0, "a", "k1")).values == {"top": 4}


@pytest.mark.parametrize("lasting", ["", " EPISODES LASTING 2s"])
@pytest.mark.parametrize("stop_at", range(11, 30, 2))
def test_a_restart_at_any_moment_changes_no_total(tmp_path, stop_at, lasting):
    flips = [(12, 6, "k1"), (13, 6, "k2"), (14, 0, "k2"), (16, 6, "k2"), (20, 0, "k1"), (22, 0, "k2"), (25, 6, "k1")]
    live = Monitoring(tmp_path)
    live.move(10, (1, 0, "a", "k1"))
    query = f"SELECT x FROM log PER KEY WHEN MAX(x) > 5{lasting}"
    live.start(query)
    live.step(stop_at, *((at, value, "a", key) for at, value, key in flips))
    saved = msgspec.json.decode(msgspec.json.encode(live.monitor.checkpoint), type=Checkpoint)
    undisturbed = totals(live.step(30))
    assert undisturbed == ((True, 3, 19) if lasting else (True, 4, 20))
    assert totals(live.start(query, saved)) == undisturbed


def test_a_violation_that_arrives_late_is_counted(live):
    live.start()
    live.step(20)
    status = live.step(21, (12, 50), (13, 0))
    assert (totals(status), status.violated_recently, status.peaks) == ((False, 1, 1), True, {"top": 50})


def test_a_gap_shows_long_enough_for_a_scrape(live):
    assert live.start().complete
    assert not live.step(12, gaps=(Gap("overflow", 11 * SECOND, 11 * SECOND, "a"),)).complete
    assert not live.step(26).complete
    assert live.step(42).complete


def test_a_monitor_that_fails_says_so_and_leaves_the_others_running(live, monkeypatch):
    monkeypatch.setattr(runner, "POLL_S", 0)
    definitions = [Definition("high", HIGH), Definition("text", 'SELECT x FROM log WHEN "oops" IN x')]
    with runner.Runner(Database(live.store), definitions) as running:
        wait_for(lambda: all(status.complete for status in running.statuses()), "the monitors to start")
        live.move(12, (11, "oops", "b"))
        wait_for(lambda: running.statuses()[1].violated, "the violation")
        failed = running.statuses()[0]
    assert (failed.complete, "cannot put a number and text in order" in failed.warnings[0]) == (False, True)


def test_a_gap_from_while_it_was_stopped_shows_after_the_restart(live):
    live.start()
    saved = live.monitor.checkpoint
    live.move(300, gaps=(Gap("overflow", 50 * SECOND, 60 * SECOND, "a"),))
    assert not live.start(saved=saved).complete
    assert not live.step(314).complete
    assert live.step(331).complete


@pytest.mark.parametrize("restarts", [False, True])
def test_an_episode_that_outlasts_retention_keeps_its_start(live, restarts):
    live.start()
    live.step(100, (11, 6))
    compact(live.store, keep_from=60 * SECOND)
    live.look()
    restarts and live.start(saved=live.monitor.checkpoint)
    assert totals(live.step(110, (101, 0, "joins"))) == (True, 1, 99)
    assert totals(live.step(120, (111, 0))) == (False, 1, 100)


def test_history_that_retention_dropped_while_it_was_stopped_shows(live):
    live.start()
    saved = live.monitor.checkpoint
    live.move(300, (50, 9), (51, 0))
    compact(live.store, keep_from=100 * SECOND)
    assert "retention has dropped" in live.start(saved=saved).warnings[0]
    assert live.step(331).complete


def test_a_late_episode_is_counted_though_another_is_retracted_with_it(live):
    live.start("SELECT x FROM log WHEN MAX(x) > 5 EPISODES LASTING 2s")
    assert live.step(100, (12, 9), (15, 0)).episodes == 1
    assert not live.step(200).violated_recently
    status = live.step(201, (13, 0), (150, 9), (155, 0))
    assert (status.episodes, status.violated_recently) == (2, True)


def test_failures_take_nothing_from_the_totals(live, monkeypatch, caplog):
    monkeypatch.setattr(runner, "POLL_S", 0)
    monkeypatch.setattr(runner, "_RETRY_S", 0)
    with runner.Runner(Database(live.store), [Definition("high", HIGH)]) as running:
        wait_for(running.has_run.is_set, "the monitor to start")
        live.move(14, (11, 9))
        wait_for(lambda: running.statuses()[0].violated, "the violation")
        live.move(20, (14.5, 0), (15, 9), (16, 0), (17, "oops", "b"))
        wait_for(lambda: len(caplog.records) > 3, "it to fail again and again")
        assert totals(running.statuses()[0])[1:] == (2, 4.5)


def test_the_monitors_outlive_a_fault_of_any_kind(live, monkeypatch):
    monkeypatch.setattr(runner, "POLL_S", 0)
    database = Database(live.store)
    database.snapshot = Mock(side_effect=itertools.chain([MemoryError], itertools.repeat(live.store.snapshot())))
    with runner.Runner(database, [Definition("high", HIGH)]) as running:
        wait_for(lambda: running.statuses()[0].complete, "the monitor to start", 10)


def test_counters_are_withheld_until_they_have_caught_up(live):
    def counters(has_run):
        return [metric.name for metric in monitor_metrics(has_run, [live.start()]) if metric.type == "counter"]

    assert (counters(False), len(counters(True))) == ([], 2)


GOOD = '[[monitor]]\nname = "first"\nquery = "SELECT x FROM log"\n\n'


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (GOOD + '[[monitor]]\nname = "b\n', 6, "not TOML"),
        (GOOD + '[[monitor]]\nname = "b"\nqeury = "SELECT x FROM log"', 5, "unknown field `qeury`"),
        (GOOD + '[[monitor]]\nname = "b"\n', 5, "missing required field `query`"),
        (GOOD + GOOD, 6, 'already a monitor named "first"'),
        (GOOD + GOOD.replace("first", 'a\\" b'), 6, "a name is a letter"),
        (GOOD + '[[monitor]]\nname = "b"\n\nquery = "SELECT x FORM log"', 8, "1:10"),
        (GOOD.replace("log", "log LAST 5m"), 3, "no time range"),
        (GOOD.replace("log", "log SUMMARY EVERY 1s"), 3, "no time range"),
        (GOOD.replace("SELECT x", "SELECT MXA(x)"), 3, 'unknown function "MXA"'),
        (GOOD.replace("log", "log EPISODES LASTING 5parsecs"), 3, "1:36"),
        (GOOD + "[[monitors]]\n", 5, "nothing else"),
        ("", 1, "must hold"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, text, line, message):
    (path := tmp_path / "monitors.toml").write_text(text)
    with pytest.raises(BadMonitors, match=message) as refusal:
        load_monitors([path])
    assert str(refusal.value).startswith(f"{path}:{line}: ")


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    (path := tmp_path / "monitors.toml").write_text(GOOD, encoding="utf-8-sig", newline="\r\n")
    assert load_monitors([path]) == [Definition("first", "SELECT x FROM log")]
