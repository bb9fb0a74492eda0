"""Missing data never looks like "no violation", and data that is not missing raises no alarm."""

import threading

import pytest

import retrolog
import retroscope
from retroscope.api.database import Database
from retroscope.blockstore.compaction import compact
from retroscope.blockstore.ledger import Feed, Gap, Ledger, Run, Span
from tests.support.stored import commit_writes
from tests.support.stores import Clock, files_of, flip_byte, small_store, write

MS = 10**6
NONE = "SELECT x FROM log WHEN MAX(x) < 0"
WRITES = [write(time * MS, time, node) for time in range(1, 41) for node in "ab"]


def warnings_of(folder, text, ledger, writes=WRITES):
    store = small_store(folder)
    commit_writes(store, writes, ledger)
    result = Database(store, patience_s=0).query(text)
    assert result.complete == (not result.warnings)
    return result.warnings


def run_of(node, first_ms, last_ms, **state):
    return Run(node, first_ms * MS, (Span(0, 0, first_ms * MS - 1, last_ms * MS),), frozenset({"log"}), **state)


@pytest.mark.parametrize(
    ("clauses", "is_touched"),
    [
        ("", True),
        ("ON TIME 0 TO 9", False),
        ("ON TIME 0 TO 10", True),
        ("ON TIME 20 TO 30", True),
        ("ON TIME 21 TO 30", False),
        ("AT NODES b", False),
        ("AND ONCE(MAX(x) > 0, 5ms) ON TIME 25 TO 30", True),
        ("AND ONCE(MAX(x) > 0, 5ms) ON TIME 26 TO 30", False),
        ("AND ONCE(MAX(x) > 0) ON TIME 39 TO 40", True),
        ("OR true LIMIT 9", False),
        ("OR true LIMIT 10", True),
    ],
)
def test_a_gap_counts_where_the_query_reaches_it(tmp_path, clauses, is_touched):
    found = warnings_of(tmp_path, f"{NONE} {clauses}", Ledger(gaps=(Gap("overflow", 10 * MS, 20 * MS, "a"),)))
    interval = "from 1970-01-01T00:00:00.010000000Z to 1970-01-01T00:00:00.020000000Z"
    cure = "ask about a later time, and raise buffer_bytes"
    assert found == [f'node "a" dropped events {interval}, because its buffer was full; {cure}'] * is_touched


@pytest.mark.parametrize(
    ("scope", "count"),
    [({"logs": frozenset({"other"})}, 0), ({"variable": "y"}, 0), ({"variable": "x"}, 1), ({"node": "unheard of"}, 1)],
)
def test_a_gap_counts_for_its_own_logs_and_variables(tmp_path, scope, count):
    assert len(warnings_of(tmp_path, NONE, Ledger(gaps=(Gap("value", 0, MS, **scope),)))) == count


def test_a_refused_clock_counts_even_on_a_hidden_node(tmp_path):
    ledger = Ledger(gaps=(Gap("clock", 0, MS, "relay", frozenset({"other"})),))
    assert len(warnings_of(tmp_path, f"{NONE} AT NODES a, b", ledger)) == 1


def test_star_lacks_a_variable_that_could_never_be_logged(tmp_path):
    assert len(warnings_of(tmp_path, "SELECT * FROM log", Ledger(gaps=(Gap("value", 0, MS, variable="y"),)))) == 1


def test_last_reaches_the_writes_of_a_clock_that_is_ahead(tmp_path):
    store, now = small_store(tmp_path), Clock().now
    commit_writes(store, [write(now + 20_000 * MS, 99)])
    commit_writes(store, [write(now + 10**6 * MS, 100)])
    assert [row["x"] for row in Database(store).query("SELECT x FROM log LAST 5m").rows()] == [{"a": 99}]


def test_changes_do_not_mend_a_set_that_a_killed_run_left(tmp_path):
    runs = {"old": run_of("a", 1, 5), "new": run_of("a", 10, 40, closed=True)}
    writes = [(*write(MS, 1), "add"), (*write(20 * MS, 3), "add"), write(30 * MS, {3})]
    found = [
        warnings_of(tmp_path / str(ms), f"SELECT x FROM log ON TIME {ms}", Ledger(runs), writes) for ms in (25, 35)
    ]
    assert list(map(len, found)) == [1, 0]


def test_a_killed_node_is_named_until_its_old_values_are_replaced(tmp_path):
    runs = {"old": run_of("a", 1, 5), "new": run_of("a", 10, 40, closed=True)}
    writes = [write(MS, 1), write(30 * MS, 2)]
    (lingering,) = warnings_of(tmp_path / "1", f"{NONE} ON TIME 20 TO 40", Ledger(runs), writes)
    assert lingering.startswith('node "a" went silent')
    assert warnings_of(tmp_path / "2", f"{NONE} ON TIME 30 TO 40", Ledger(runs), writes) == []


def test_a_node_killed_a_moment_ago_is_named_even_if_its_clock_was_ahead(tmp_path):
    now = Clock().now
    (found,) = warnings_of(tmp_path, NONE, Ledger({"run": run_of("a", 1, now // MS + 5000, heard_at=now)}))
    assert found.startswith('node "a" has not closed')


@pytest.mark.parametrize(("state", "count"), [({}, 1), ({"stopped": True}, 1), ({"stopped": True, "sealed": True}, 0)])
def test_a_partition_that_was_not_read(tmp_path, state, count):
    ledger = Ledger(feeds={"topic/0": Feed(50 * MS, 7, 50 * MS, **state)})
    ranges = "", "LAST 1m", "ON TIME 5"
    found = [warnings_of(tmp_path / str(at), f"{NONE} {clauses}", ledger) for at, clauses in enumerate(ranges)]
    assert list(map(len, found)) == [count, count, 0]


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("clauses", ["", "ON TIME 39"])
def test_a_corrupt_block_is_named_even_when_only_the_start_state_needs_it(tmp_path, workers, clauses):
    store = small_store(tmp_path)
    commit_writes(store, WRITES)
    name = files_of(store, "blocks")[2]
    flip_byte(tmp_path / "blocks" / name, 40)
    for _ in range(2):  # the second time with whatever the first has saved
        result = Database(store, shard_rows=8).query(f"{NONE} {clauses}", workers)
        assert (result.complete, [name in warning for warning in result.warnings]) == (False, [True])


def test_a_corrupt_manifest_is_named(tmp_path):
    store = small_store(tmp_path)
    commit_writes(store, WRITES[:40])
    commit_writes(store, WRITES[40:])
    name = files_of(store, "manifests")[0]
    flip_byte(tmp_path / "manifests" / name, 40)
    assert [name in warning for warning in retroscope.open(tmp_path).query(NONE).warnings] == [True]


def test_retention_keeps_later_answers_and_marks_earlier_ones(tmp_path):
    store = small_store(tmp_path)
    commit_writes(store, [write(0, 7, "quiet"), *WRITES])
    database, later = Database(store), "SELECT x FROM log ON TIME 25 TO 40"
    before = database.query(later).rows()
    compact(store, keep_from=25 * MS)
    assert (database.query(later).rows(), database.query(later).complete) == (before, True)
    whole = database.query("SELECT x FROM log")
    assert (whole.rows(), whole.complete) == (before, False)
    assert not database.query("SELECT x FROM log ON TIME 3 TO 9").complete


def test_a_query_waits_for_running_nodes_and_then_is_complete(tmp_path):
    with retrolog.connect(tmp_path, node="busy") as busy, retrolog.connect(tmp_path, node="idle") as idle:
        idle.log("log").set("x", 1)
        idle.flush()
        busy.log("log").set("x", 2)
        busy.flush()
        busy.log("log").set("x", 3)
        result = Database(retroscope.open(tmp_path).store, patience_s=60).query("SELECT x FROM log")
    assert (result.rows()[-1]["x"], result.complete) == ({"busy": 3, "idle": 1}, True)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("retroscope")]
