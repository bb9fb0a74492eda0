"""A watcher under a clock and a watermark that the test moves."""

import itertools
import json
import subprocess

import pytest

import retrolog
import retroscope
from retroscope.blockstore.compaction import GRACE_NS, compact
from retroscope.blockstore.ledger import Gap, Ledger, Run, Span
from retroscope.blockstore.reader import Reader
from retroscope.rql.times import format_time, parse_time
from retroscope.workers.control import Control
from retroscope.workers.live.watcher import Watcher
from tests.support.command_line import COMMAND, run
from tests.support.live import SECOND, Feed

HIGH = "SELECT MAX(x) AS top FROM log WHEN top > 5"


class Watching(Feed):
    def watch(self, text):
        self.watcher = Watcher(self.store, text, Control(), now=self.now)
        return self.look()

    def look(self):
        self.updates = list(self.watcher.advance(self.store.snapshot(), self.now))
        self.revisions = [update.revision for update in self.updates if update.revision]
        return [row for update in self.updates for row in update.rows]

    def step(self, seconds, *writes, **ledger):
        self.move(seconds, *writes, **ledger)
        return self.look()


@pytest.fixture
def live(tmp_path):
    live = Watching(tmp_path)
    live.move(10, (1, 9), (5, 0))
    return live


def seconds(rows, column="time"):
    return [row[column] and parse_time(row[column]) / SECOND for row in rows]


def test_rows_wait_for_the_watermark(live):
    assert live.watch(HIGH) == []
    assert live.step(12, (11, 6), (13, 7)) == [{"time": format_time(11 * SECOND), "top": 6}]
    assert seconds(live.step(14)) == [13]
    assert live.updates[-1].watermark == format_time(14 * SECOND)


def test_a_violation_that_already_stands_is_shown(live):
    live.move(12, (11, 8))
    assert seconds(live.watch(HIGH)) == [12]


def test_starting_in_the_past_leaves_no_gap_and_no_repeat(live):
    live.move(12, (11, 6), (12, 7), (13, 8))
    assert seconds(live.watch(f"{HIGH} LAST 9s")) == [3, 11, 12]
    assert seconds(live.step(20, (14, 9))) == [13, 14]


def test_an_episode_is_reported_when_it_has_lasted_and_when_it_closes(live):
    live.watch(f"{HIGH} EPISODES LASTING 3s")
    assert live.step(13, (11, 6)) == []
    (opened,) = live.step(14)
    assert (opened["end"], opened["duration_ns"]) == (None, 3 * SECOND)
    assert live.step(15) == []
    (closed,) = live.step(30, (16, 8), (17, 0), (20, 9), (21, 0))
    assert (closed["start"], closed["duration_ns"], closed["top_max"]) == (opened["start"], 6 * SECOND, 8)


def test_a_late_event_is_announced_only_if_it_changes_what_was_reported(live):
    live.watch(f"{HIGH} EPISODES")
    live.step(20, (12, 7), (18, 0))
    live.step(21, (11, 1))
    assert live.revisions == []
    live.step(22, (14, 2))
    (revision,) = live.revisions
    assert (seconds(revision.retracted, "end"), seconds(revision.added, "end")) == ([18], [14])
    assert (live.updates[-1].cuts_examined, live.updates[-1].cuts_matched) == (5, 1)


def test_compaction_and_retention_are_not_late_events(live):
    live.watch(HIGH)
    live.step(20, (12, 7), (18, 0))
    compact(live.store, keep_from=15 * SECOND)
    assert seconds(live.step(22, (21, 6))) == [21]
    assert (live.revisions, live.updates[-1].complete) == ([], True)


def test_a_compaction_makes_it_read_no_block_again(live, monkeypatch):
    live.watch(HIGH)
    for second in (20, 30):
        live.step(second, (second - 2, 7), (second - 1, 0))
        live.move(second + 1)  # a commit that it never sees in force
        compact(live.store)
        with monkeypatch.context() as patch:
            patch.setattr(Reader, "_read", lambda *_: pytest.fail("it read a block"))
            assert (live.look(), live.revisions, live.updates[-1].complete) == ([], [], True)


@pytest.mark.parametrize("grace_ns", [GRACE_NS, 0])
def test_a_late_event_is_found_inside_compactions_that_it_never_saw(live, grace_ns):
    live.watch(HIGH)
    live.step(20, (18, 0))
    for second, *writes in (21, (14, 7)), (22, (21, 0)):
        live.move(second, *writes)
        compact(live.store, grace_ns=grace_ns)
    live.look()
    (revision,) = live.revisions
    assert (seconds(revision.added), revision.retracted) == ([14], [])


def test_a_watch_that_is_past_retention_hides_no_late_event_from_another(live):
    live.move(20, (18, 0))
    other = Watcher(live.store, HIGH, Control(), now=live.now)
    live.watch(f"{HIGH} LAST 10s")
    list(other.advance(live.store.snapshot(), live.now))
    live.move(21, (14, 7))
    with_history = live.store.snapshot()
    compact(live.store, keep_from=16 * SECOND)
    list(other.advance(live.store.snapshot(), live.now))
    revisions = [update.revision for update in live.watcher.advance(with_history, live.now) if update.revision]
    assert [seconds(revision.added) for revision in revisions] == [[14]]


def test_it_waits_for_a_name_and_then_misses_nothing(live):
    live.watch("SELECT y FROM log LAST 2s")
    assert (live.updates[-1].complete, live.updates[-1].columns) == (False, ())
    assert live.updates[-1].warnings[0].startswith('waiting: unknown variable "y"')
    assert seconds(live.step(13, (9, 1, "a", None, "y"), (12, 2, "a", None, "y"))) == [9, 12]
    assert live.updates[-1].complete


def test_a_new_node_and_a_new_type_leave_an_open_episode_whole(live):
    live.watch(f"{HIGH} EPISODES")
    live.step(12, (11, 6))
    assert live.step(14, (13, 7.5, "b")) == []
    (closed,) = live.step(16, (15, 0), (15, 0, "b"))
    assert (seconds([closed], "start"), closed["cuts"], closed["top_max"]) == ([11], 2, 7.5)


def test_a_stalled_watermark_and_a_gap_make_it_incomplete(live):
    live.watch(HIGH)
    live.now += 5 * SECOND
    live.look()
    assert live.updates[-1].warnings[0].startswith('node "a" has not closed')
    live.step(17)
    assert live.updates[-1].complete
    live.step(19, gaps=(Gap("overflow", 18 * SECOND, 18 * SECOND + 5, "a"),))
    assert "dropped events" in live.updates[-1].warnings[0]


def test_a_silent_node_is_named_and_stops_holding_rows_back(live):
    dead = Run("b", 0, (Span(0, 0, -1, 10 * SECOND),), frozenset({"log"}), heard_at=live.now)
    live.store.commit({}, Ledger({"dead": dead}))
    live.watch(HIGH)
    assert live.step(15, (12, 6)) == []
    assert seconds(live.step(21)) == [12]
    assert live.updates[-1].warnings[0].startswith('node "b" went silent')


@pytest.mark.parametrize(("clause", "expected"), [("LIMIT 2", [11, 12]), ("ON TIME 10000 TO 11500", [11])])
def test_it_can_end(live, clause, expected):
    live.watch(f"{HIGH} {clause}")
    assert seconds(live.step(20, (11, 6), (12, 7), (13, 8))) == expected
    assert live.updates[-1].finished


@pytest.mark.parametrize(
    ("clause", "message"), [("ORDER BY top", "cannot have ORDER BY"), ("SUMMARY", "needs buckets")]
)
def test_what_needs_an_end_is_refused_at_once(tmp_path, clause, message):
    with pytest.raises(retroscope.QueryError, match=message):
        Watching(tmp_path).watch(f"{HIGH} {clause}")


def test_a_program_watches_real_clients(tmp_path):
    with retrolog.connect(tmp_path, node="n1") as node, retroscope.open(tmp_path).watch(HIGH) as watch:
        for value in (1, 7, 2, 8):
            node.log("log").set("x", value)
        rows = (row for update in watch for row in update.rows)
        assert [row["top"] for row in itertools.islice(rows, 2)] == [7, 8]
        watch.cancel()
        assert list(rows) == []
    with pytest.raises(retroscope.QueryError, match="WATCH has no final answer"):
        retroscope.open(tmp_path).query(f"WATCH {HIGH}")


def test_the_command_prints_rows_as_they_come(tmp_path):
    command = [*COMMAND, "query", "--store", tmp_path, "--format", "jsonl", f"WATCH {HIGH} LAST 1m LIMIT 2"]
    with retrolog.connect(tmp_path, node="n1") as node, subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        for value in (7, 8):
            node.log("log").set("x", value)
            assert json.loads(process.stdout.readline())["top"] == value
        assert process.wait(30) == 0
        assert run("check", "--store", tmp_path, f"WATCH {HIGH}").status == 1
        assert (
            "use --format table or jsonl" in run("query", "--store", tmp_path, "--format", "csv", f"WATCH {HIGH}").err
        )


def test_a_node_of_another_log_that_holds_the_watermark_back_is_named(live):
    live.watch(HIGH)
    slow = Run("b", 0, (Span(0, 0, -1, 10 * SECOND),), frozenset({"other"}), heard_at=60 * SECOND)
    live.store.commit({}, Ledger({"slow": slow}))
    assert live.step(60, (12, 6)) == []
    assert not live.updates[-1].complete
    assert live.updates[-1].warnings[0].startswith('node "b" has not closed')


def test_a_range_ends_though_every_node_closed_before_its_end(live):
    live.watch(f"{HIGH} ON TIME 0 TO 30000")
    live.store.commit({}, Ledger({"a": Run("a", 0, (Span(0, 11, -1, 11 * SECOND),), frozenset({"log"}), closed=True)}))
    for now, is_over in ((29, False), (40, True)):
        live.now = now * SECOND
        live.look()
        assert (live.updates[-1].finished, live.updates[-1].complete) == (is_over, True)


@pytest.mark.parametrize("text", [f"{HIGH} LIMIT 1", "SELECT x, y FROM log"])
def test_a_last_or_first_row_does_not_wait_a_second_for_its_warnings(live, text):
    live.watch(text)
    fresh = [(10.2, 1, "a", None, "y")] * ("y" in text)
    live.move(11, (10.2, 7), *fresh, gaps=(Gap("overflow", 10 * SECOND, 10 * SECOND, "a"),))
    live.now -= SECOND // 2
    assert live.look()
    assert not live.updates[-1].complete


def test_a_damaged_block_is_not_forgotten_when_a_node_joins(live, tmp_path):
    live.watch(HIGH)
    live.move(12, (11, 9))
    block = tmp_path / live.store.snapshot().blocks[-1].path
    sound = block.read_bytes()
    block.write_bytes(b"torn")
    live.step(14, (13, 0))
    assert "could not be read" in live.updates[-1].warnings[0]
    block.write_bytes(sound)  # but its row was never given
    live.step(16, (15, 0, "b"))
    assert "could not be read" in live.updates[-1].warnings[0]


def test_a_long_read_of_the_past_still_gives_updates(live):
    watcher = Watcher(live.store, "SELECT x FROM log WHEN false LAST 1m", Control(), now=live.now)
    live.store.clock = itertools.count(live.now, SECOND).__next__
    assert len(list(watcher.advance(live.store.snapshot(), live.now))) > 1


def test_check_refuses_a_watch_that_would_hide_its_rows(live, tmp_path):
    ran = run("check", "--store", tmp_path, f"WATCH {HIGH} ON TIME 0 TO 9000 EPISODES LIMIT 0")
    assert (ran.status, "LIMIT 0" in ran.err) == (2, True)
