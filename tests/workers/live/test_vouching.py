"""A saved monitor and a paused WATCH, when the past has changed or the blocks that they had read are gone."""

import random

import msgspec
import pytest

from retroscope.api.database import Database
from retroscope.blockstore.compaction import compact
from retroscope.blockstore.ledger import Ledger, Run, Span
from retroscope.monitors.definitions import Definition
from retroscope.monitors.monitor import Checkpoint, Monitor
from retroscope.rql.times import format_time, parse_time
from retroscope.workers.control import Control
from retroscope.workers.live.follower import Follower, Report
from retroscope.workers.live.position import Position
from retroscope.workers.live.reported import KEPT_ROWS, Reported
from retroscope.workers.live.watcher import Watcher
from retroscope.workers.sinks.ordering import Row
from tests.support.live import SECOND
from tests.support.monitoring import Monitoring

HIGH = "SELECT MAX(x) AS top FROM log WHEN top > 5"


class Live(Monitoring):
    query = HIGH

    def restart(self):
        saved = msgspec.json.decode(msgspec.json.encode(self.monitor.checkpoint), type=Checkpoint)
        return self.start(self.monitor.definition.query, saved)

    def sweep(self, **options):
        compact(self.store, grace_ns=0, **options)

    def watch(self, text):
        self.watcher = Watcher(self.store, text, Control(), now=self.now)
        return self.read()

    def read(self):
        self.updates = list(self.watcher.advance(self.store.snapshot(), self.now))
        self.revisions = [update.revision for update in self.updates if update.revision]
        return [row["top"] for update in self.updates for row in update.rows]


@pytest.fixture
def live(tmp_path):
    live = Live(tmp_path)
    live.move(10, (1, 9), (5, 1))
    return live


def spikes(*times, node="a", key=None):
    return [(at + later, value, node, key) for at in times for later, value in ((0, 9), (0.25, 0))]


def totals(status):
    return status.episodes, status.violated_seconds, status.complete


@pytest.mark.parametrize("is_compacted", [False, True])
@pytest.mark.parametrize("node", ["a", "new"])
def test_an_episode_that_came_late_while_it_was_stopped_counts_once(live, node, is_compacted):
    live.start()
    live.step(100, *spikes(20, 90))
    live.move(101, *spikes(50, node=node))
    for _ in range(3):
        if is_compacted:
            live.move(live.now // SECOND + 1, (live.now / SECOND + 0.5, 1))
            live.sweep()
        status = live.restart()
        assert totals(status) == (3, 0.75, True)
        assert status.latest_start == format_time(50 * SECOND)
    assert [episode.start // SECOND for episode in live.monitor.findings.episodes] == [20, 50, 90]


def test_a_late_write_from_before_it_began_opens_an_episode(live):
    live.start()
    live.step(20)
    live.move(21, (7, 9))
    status = live.restart()
    assert (totals(status), status.violated) == ((1, 11, True), True)


def test_a_late_episode_counts_though_another_is_retracted_and_a_third_only_grows(live):
    live.start(f"{HIGH} EPISODES LASTING 2s")
    live.step(100, (12, 9), (15, 0), (30, 9), (35, 0))
    live.move(101, (13, 0), (29, 9), (60, 9), (65, 0))
    live.sweep()
    assert totals(live.restart()) == (3, 11, True)


def test_a_run_that_is_heard_of_only_while_it_is_stopped_counts(live):
    live.start("SELECT x FROM log WHEN COUNT(n FOR n IN NODES IF ALIVE(n)) > 1")
    live.step(30, (11, 0, "b"))
    run = Run("b", 20 * SECOND, (Span(0, 0, 20 * SECOND - 1, 22 * SECOND - 1),), frozenset({"log"}), closed=True)
    live.store.commit({}, Ledger({"b": run}))
    assert [totals(live.restart()) for _ in range(2)] == [(1, 2, True)] * 2


def test_with_nothing_changed_a_restart_reads_no_history_again(live, monkeypatch):
    live.start()
    live.step(500, *spikes(20))
    live.step(1000, *spikes(990))
    starts, begin = [], Follower.__init__
    monkeypatch.setattr(
        Follower, "__init__", lambda self, job, at, *rest: starts.append(at) or begin(self, job, at, *rest)
    )
    live.restart()
    live.move(1001, *spikes(995))
    assert live.restart().episodes == 3
    assert starts == [1000 * SECOND + 1, 993 * SECOND + 1]


def test_history_that_is_only_read_again_sets_no_peak(live):
    live.start()
    live.step(100, *spikes(20))
    live.sweep()
    status = live.restart()
    assert (status.peaks, status.violated_recently) == ({"top": 0}, False)


def test_more_episodes_than_it_keeps_are_vouched_for_by_their_checksums(live):
    live.start()
    live.step(1000, *spikes(*range(20, 20 + 3 * KEPT_ROWS)))
    live.sweep()
    assert totals(live.restart()) == (3 * KEPT_ROWS, 0.75 * KEPT_ROWS, True)
    live.move(1001, *spikes(30.5))
    status = live.restart()
    assert (status.episodes, status.complete) == (3 * KEPT_ROWS + 1, False)
    assert "only the change in their number was counted" in status.warnings[0]
    assert live.step(1031).complete
    live.sweep()
    assert totals(live.restart())[::2] == (3 * KEPT_ROWS + 1, True)


def test_so_are_more_open_ones(tmp_path):
    live = Live(tmp_path)
    live.move(10, (1, 0, "a", "k"))
    live.start("SELECT x FROM log PER KEY WHEN MAX(x) > 5")
    live.step(20, *((11 + number / 1000, 9, "a", f"k{number}") for number in range(2 * KEPT_ROWS)))
    live.sweep()
    assert totals(live.restart())[::2] == (2 * KEPT_ROWS, True)
    live.move(21, (12, 9, "a", "late"))
    assert live.restart().episodes == live.restart().episodes == 2 * KEPT_ROWS + 1


def test_retention_while_it_was_stopped_is_a_doubt_that_ends(live):
    live.start()
    live.step(100, *spikes(20, 80), (40, 9, "b"))
    live.move(101, *spikes(30))
    live.sweep(keep_from=60 * SECOND)
    status = live.restart()
    assert (status.episodes, status.complete) == (2, False)
    assert "retention has dropped the history before 1970-01-01T00:01:00" in status.warnings[0]
    assert totals(live.step(131))[::2] == (2, True)


def test_retention_that_it_had_seen_is_no_doubt(live):
    live.start()
    live.step(200, *spikes(20), (40, 9), (70, 0), *spikes(80))
    compact(live.store, keep_from=60 * SECOND)
    live.step(201)
    live.move(202, *spikes(90))
    live.sweep()
    assert totals(live.restart()) == (4, 30.75, True)


def test_a_checkpoint_that_knows_only_its_place_counts_nothing_twice(live):
    live.move(100, *spikes(20, 30), (90, 9))
    saved = Checkpoint(Position(10 * SECOND, 90 * SECOND, 100 * SECOND), 3, SECOND // 2)
    assert totals(live.start(saved=saved)) == (3, 10.5, True)
    live.move(101, *spikes(50))
    live.sweep()
    assert totals(live.restart()) == (4, 11.75, True)


def test_one_that_followed_a_wrong_clock_comes_back_to_the_present(live):
    ahead = 10**6 * SECOND
    live.start(saved=Checkpoint(Position(ahead, ahead, ahead), 3, 0))
    assert totals(live.step(20, *spikes(15))) == (4, 0.25, True)


@pytest.mark.parametrize("seed", range(12))
def test_restarts_and_compactions_change_nothing_that_a_running_monitor_counts(tmp_path, seed):
    rng, live = random.Random(seed), Live(tmp_path)
    when, lasting = rng.choice([("MAX(x) > 5", ""), ("MAX(x) > 5", "LASTING 3s"), ("ONCE(MAX(x) > 7, 2s)", "")])
    query = f"SELECT x FROM log PER KEY WHEN {when} EPISODES {lasting}"
    live.move(10, (1, 0, "a", "p"))
    live.start(query)
    running = Monitor(Definition("high", query), live.store, Control(), None)
    for second in range(10, 130, 10):
        times = [rng.uniform(0 if rng.random() < 0.2 else second - 10, second) for _ in range(8 * (second > 10))]
        live.move(second, *((at, rng.randrange(10), rng.choice("ab"), rng.choice("pq")) for at in times))
        running.advance(live.store.snapshot(), live.now)
        if rng.random() < 0.5:
            compact(live.store)
        assert totals(live.restart())[::2] == totals(running.status)[::2]
    stored = Database(live.store, patience_s=0).query(query.replace("EPISODES", "ON TIME 10000 TO 120000 EPISODES"))
    expected = {(parse_time(row["start"]), row["end"] and parse_time(row["end"]), row["key"]) for row in stored.rows()}
    assert set(live.monitor.findings.episodes) == set(running.findings.episodes) == expected


def test_a_checkpoint_stays_small(live):
    live.start()
    live.step(90 * 86_400, *spikes(20))
    record = Reported(bare=True)
    for first in range(0, 200_000, 50):
        times = range(first * SECOND, (first + 50) * SECOND, SECOND)
        record.add(record.entry_of(Report(Row({}, time, None, {}), (time, time + 5))) for time in times)
    assert sum(batch.rows for batch in record.batches) + len(record.recent) == 200_000
    assert len(msgspec.json.encode([live.monitor.checkpoint, record.saved()])) < 10_000


@pytest.mark.parametrize("kind", ["monitor", "watch"])
def test_a_clock_that_is_ahead_does_not_move_the_start(live, kind):
    fast = Run("a", 0, (Span(0, 50, -1, 50 * SECOND),), frozenset({"log"}), heard_at=live.now)
    live.store.commit({}, Ledger({"a": fast}))
    live.start() if kind == "monitor" else live.watch(HIGH)
    live.move(12, *spikes(11, node="b"))
    if kind == "monitor":
        assert live.look().episodes == 1
    else:
        live.read()
        assert [row["top"] for row in live.revisions[0].added] == [9]


@pytest.mark.parametrize("rows", [5, 3 * KEPT_ROWS])
def test_a_watch_that_was_paused_across_a_sweep_gives_each_row_once(live, rows):
    live.watch(HIGH)
    live.move(1000, *((20 + number, 6 + number) for number in range(rows)))
    assert live.read() == list(range(6, 6 + rows))
    live.move(1002, (1001, 999))
    live.sweep()
    assert (live.read(), live.revisions, live.updates[-1].complete) == ([999], [], True)
    assert live.updates[-1].cuts_matched == rows + 1


def test_a_new_type_is_no_revision_of_the_rows_from_before_a_sweep(tmp_path):
    live = Live(tmp_path)
    live.move(10, (1, 0.5), (2, None))
    assert live.watch("SELECT SUM(x) AS top FROM log") == [0]
    live.move(12, (11, 7))
    live.sweep()
    assert (live.read(), live.revisions, live.updates[-1].complete) == ([7], [], True)


def test_if_something_was_also_late_the_revision_is_right(live):
    live.watch(HIGH)
    live.move(30, (20, 6), (22, 7))
    live.read()
    live.move(31, (21, 50, "b"))
    live.sweep()
    live.read()
    (revision,) = live.revisions
    assert [[row["top"] for row in rows] for rows in (revision.added, revision.retracted)] == [[50, 50], [7]]
    assert live.updates[-1].complete


def test_or_if_that_cannot_be_worked_out_it_is_incomplete_for_good(live):
    live.watch(HIGH)
    live.move(1000, *((20 + number, 6) for number in range(3 * KEPT_ROWS)))
    live.read()
    live.move(1001, (21.5, 50))
    live.sweep()
    assert (live.read(), live.revisions) == ([], [])
    live.move(5000)
    live.read()
    assert "run the query again" in live.updates[-1].warnings[0]


@pytest.mark.parametrize("last_second", [None, 30, 90], ids=["nothing late", "a forgotten run", "a kept run"])
def test_a_late_run_that_retention_dropped_during_the_pause_makes_it_incomplete(live, last_second):
    live.watch(HIGH)
    live.move(100, (80, 6))
    live.read()
    if last_second:
        run = Run(
            "b", 20 * SECOND, (Span(0, 0, 20 * SECOND - 1, last_second * SECOND),), frozenset({"log"}), closed=True
        )
        live.move(100, *spikes(25, node="b"))
        live.store.commit({}, Ledger({"b": run}))
    live.move(102, (101, 7))
    live.sweep(keep_from=50 * SECOND)
    assert (live.read(), live.revisions, live.updates[-1].complete) == ([7], [], last_second is None)


def test_a_watch_that_is_paused_in_the_middle_of_a_long_read_misses_nothing(tmp_path):
    live = Live(tmp_path)
    live.store.block_rows = 8
    for second in range(1, 30):
        live.move(second, (second - 0.5, 5 + second))
    live.watcher = Watcher(live.store, f"{HIGH} LAST 1m", Control(), now=live.now)
    updates = live.watcher.advance(live.store.snapshot(), live.now)
    first = next(updates)
    live.sweep()
    before = [row["top"] for update in (first, *updates) for row in update.rows]
    live.now += SECOND
    assert len(before) < 29
    assert before + live.read() == list(range(6, 35))
    assert (live.revisions, live.updates[-1].complete) == ([], True)
