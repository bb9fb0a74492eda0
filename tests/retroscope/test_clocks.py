"""Stamps that are too far ahead of the clock that stores them."""

import time

import pytest

import retrolog
from retrolog.frame import Loss
from retroscope.api.database import Database
from retroscope.blockstore.ledger import Ledger
from retroscope.blockstore.store import Store
from retroscope.ingest.core import Intake
from retroscope.server.metrics import store_metrics
from tests.support.fleet import Fleet, at

X, Y = "SELECT x FROM app", "SELECT y FROM app"
YEAR_S = 365 * 86_400


@pytest.fixture
def fleet(tmp_path):
    fleet = Fleet(tmp_path)
    fleet.run("good", 0).close(1, x=0, y=0)
    return fleet


def test_a_fast_node_is_named_from_its_true_start(fleet):
    run = fleet.run("fast", 100, ahead_s=600)
    run.send(100)
    run.close(102, x=1)
    assert (fleet.doubts(X, 2, 99), fleet.doubts(X, 101)) == ([], [("ahead", "fast"), ("misplaced", "fast")])
    assert (fleet.doubts(Y, 103), fleet.doubts(X, 103)) == ([], [("misplaced", "fast")])
    assert fleet.ask(X).rows()[-1]["x"] == {"fast": 1, "good": 0}


def test_a_fast_node_that_is_stored_late_is_named_from_its_true_start_too(fleet):
    run = fleet.run("fast", 100, ahead_s=300)
    frames = [run.send(seconds, x=1, is_lost=True) for seconds in range(100, 700, 50)]
    for frame in frames:
        fleet.ingest(frame)
    assert ("ahead", "fast") in fleet.doubts(X, 101)


def test_the_skew_metric_shows_a_clock_that_is_not_credible(fleet):
    fleet.run("right", 100).send(101)
    fleet.run("fast", 100, ahead_s=600).send(101)
    (skew,) = (metric for metric in store_metrics(fleet.store) if metric.name == "retroscope_clock_skew_seconds")
    assert round(skew.samples[0].value) == 600


def test_skew_within_a_minute_is_no_gap(fleet):
    fleet.run("fast", 100, ahead_s=59).close(101, x=1)
    assert fleet.doubts(X) == []


def test_a_jump_that_only_a_heartbeat_saw_is_in_doubt_only_while_it_lasted(fleet):
    run = fleet.run("b", 10)
    run.send(11, x=1)
    run.ahead_s = YEAR_S
    run.send(12)
    run.rewind(13)
    run.close(20)
    assert [fleet.doubts(X, *times) for times in [(2, 11), (11.5,), (13, 30)]] == [[], [("ahead", "b")], []]
    assert fleet.ask("SELECT ALIVE('b') AS alive, x FROM app", 30).rows()[0]["alive"] is False


def test_a_write_under_a_jump_is_in_doubt_until_it_is_written_again_and_again_where_it_lies(fleet):
    run = fleet.run("b", 10)
    run.send(11, x=1)
    run.ahead_s = 3600
    run.send(12, x=2)
    run.rewind(13)
    run.close(20, x=3)
    misplaced = [("misplaced", "b")]
    assert [fleet.doubts(X, seconds) for seconds in (15, 21, 3611, 3612, 9999)] == [misplaced, [], [], *[misplaced] * 2]
    after = fleet.ask(f"{X} AT LIVE NODES", 3000, 4000)
    assert (after.complete, [row["x"] for row in after.rows() if row["x"]]) == (True, [])


def test_a_clock_that_comes_back_to_before_its_jump_may_have_reordered_writes(fleet):
    run = fleet.run("b", 10, ahead_s=30)
    run.send(11, x=1)
    run.ahead_s = 3600
    run.send(12)
    run.rewind(13)
    run.close(14, x=2)
    assert fleet.doubts(X, 99) == [("misplaced", "b")]


def test_a_run_that_was_stored_by_a_clock_as_fast_as_its_own_is_named_until_it_is_retired(fleet):
    intake = Intake(Ledger())
    intake.add(fleet.run("b", 10, ahead_s=3600).send(11, x=-1, is_lost=True, fields={"goodbye": True}), at(3611))
    fleet.store.commit(*intake.seal())
    assert fleet.doubts(f"{X} LAST 5m") == [("ahead", "b")]
    fleet.database.retire("b")
    assert fleet.doubts(X, 20) == []


@pytest.mark.parametrize("ahead_again_s", [0, 3600])
def test_a_run_that_began_ahead_and_lost_those_frames_may_have_begun_earlier(fleet, ahead_again_s):
    run = fleet.run("b", 10, ahead_s=3600)
    run.send(11, x=1, is_lost=True)
    run.rewind(20)
    run.ahead_s = ahead_again_s
    run.send(21, is_lost=True)
    run.close(22)
    assert ("ahead", "b") in fleet.doubts(f"{X} AT LIVE NODES", 15)
    assert fleet.doubts(f"{X} AT LIVE NODES", 100) == []


def test_a_restart_does_not_vouch_for_a_variable_whose_only_write_lies_ahead(fleet):
    fleet.run("b", 10, ahead_s=3600).close(11, x=1)
    fleet.run("b", 20).close(21)
    assert (fleet.doubts(X, 30), fleet.doubts(Y, 30)) == ([("misplaced", "b")], [])


def test_last_does_not_pass_over_a_write_that_is_stamped_ahead(fleet):
    fleet.run("b", 10, ahead_s=3600).close(11, x=-1)
    result = fleet.ask(f"{X} WHEN MIN(x) < 0 LAST 5m")
    assert (result.cuts_matched, result.complete) == (0, False)
    assert all('node "b"' in warning for warning in result.warnings)


def test_a_clock_a_few_seconds_fast_does_not_make_the_others_owe_the_future(tmp_path):
    with (
        retrolog.connect(tmp_path, "a") as a,
        retrolog.connect(tmp_path, "b", wall_ns=lambda: time.time_ns() + 50 * 10**9) as b,
    ):
        a.log("app").set("x", 1)
        b.log("app").set("x", 2)
        b.flush()
        result = Database(Store.open(tmp_path), patience_s=30).query(f"{X} LAST 5m")
    assert (result.complete, result.rows()[-1]["x"]) == (True, {"a": 1, "b": 2})


def test_a_stamp_far_ahead_keeps_no_other_query_waiting(fleet):
    fleet.run("b", 10, ahead_s=YEAR_S, logs=["app"]).close(11, x=-1)
    fleet.run("b", 12).close(13)
    live = fleet.run("c", 12, ahead_s=5)
    live.send(14)
    (gap,) = (gap for gap in fleet.ask(Y).gaps if gap.cause == "pending")
    assert gap.start.startswith("2026-01-01T00:00:19")


def test_refusing_a_stamp_that_is_not_credible_is_a_short_gap(fleet):
    fleet.run("a", 10).close(11, fields={"losses": [Loss("clock", at(11), at(YEAR_S))]})
    assert (fleet.doubts(X, 70), fleet.doubts(X, 72)) == ([("clock", "a")], [])
