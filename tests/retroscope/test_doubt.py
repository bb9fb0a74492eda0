"""What a lost write puts in doubt, and what ends that doubt."""

import pytest

from retrolog.frame import FOREVER, Child, Loss
from retroscope.blockstore.ledger import Gap, Ledger
from tests.support.fleet import Fleet, at

X, LIVE_X = "SELECT x FROM app", "SELECT x FROM app AT LIVE NODES"
V, LIVE_V = "SELECT v FROM app PER KEY", "SELECT v FROM app PER KEY AT LIVE NODES"
SILENT = [("silent", "a")]


@pytest.fixture
def fleet(tmp_path):
    return Fleet(tmp_path)


@pytest.fixture(params=[False, True], ids=["whole", "retained"])
def later(request, fleet):
    """Ask about one instant. Retention up to just before it must change no verdict."""

    def doubts(text, seconds):
        if request.param and fleet.store.snapshot().ledger.horizon is None:
            fleet.retain(seconds - 0.5)
        return fleet.doubts(text, seconds)

    return doubts


def test_a_kill_stands_until_the_variable_is_written_again(fleet, later):
    fleet.run("a", 0).send(1, x=1)
    again = fleet.run("a", 20)
    again.send(21)
    again.close(40, x=2)
    assert (later(X, 30), later(X, 41)) == (SILENT, [])


def test_a_node_that_never_comes_back_stays_in_doubt_except_at_live_nodes(fleet, later):
    fleet.run("a", 0).send(1, x=1)
    assert [later(LIVE_X, 300), later(LIVE_X, 302), later(X, 10**6)] == [SILENT, [], SILENT]


def test_a_restart_vouches_for_a_variable_that_the_node_never_had(fleet, later):
    fleet.run("a", 0).send(1)
    fleet.run("b", 0).close(1, x=1)
    fleet.run("a", 1000).close(1001)
    assert (later(X, 999), later(X, 1002)) == (SILENT, [])


def test_a_restart_cannot_vouch_for_keys(fleet, later):
    fleet.run("a", 0).send(1, v=0, key="other")
    fleet.run("a", 20).close(21, v=0, key="other")
    assert (later(V, 30), later(LIVE_V, 30)) == (SILENT, [])


def test_keys_that_all_expire_end_the_doubt(fleet, later):
    fleet.run("a", 0).send(1, v=0, key="k", ttl_s=60)
    fleet.run("a", 20).close(21)
    assert (later(V, 79), later(V, 81)) == (SILENT, [])


def test_a_key_that_was_once_written_to_last_may_have_been_so_again(fleet, later):
    run = fleet.run("a", 0)
    run.send(1, v=0, key="k")
    run.send(2, v=0, key="k", ttl_s=1)
    fleet.run("a", 20).close(21)
    assert later(V, 99) == SILENT


def test_an_expiry_is_no_rewrite_where_some_writes_last(fleet, later):
    fleet.run("b", 0).close(1, x=1)
    fleet.run("a", 0).send(1, x=1, ttl_s=60)
    fleet.run("a", 20).close(21)
    assert later(X, 100) == SILENT


@pytest.mark.parametrize("first", [{"x": {1}}, {"x": 1, "change": "add"}])
def test_changes_do_not_mend_a_set(fleet, later, first):
    fleet.run("a", 0).send(1, **first)
    again = fleet.run("a", 20)
    again.send(21, x=2, change="add")
    again.close(40, x={2})
    assert (later(X, 30), later(X, 41)) == (SILENT, [])


def test_a_set_that_was_written_whole_stays_mended(fleet, later):
    fleet.run("a", 0).send(1, x={1})
    again = fleet.run("a", 20)
    again.send(21, x={2})
    again.close(22, x=3, change="add")
    assert (later(X, 30), fleet.ask(X, 30).rows()[0]["x"]) == ([], {"a": [2, 3]})


def test_a_lost_frame_is_mended_by_a_rewrite_within_the_run(fleet, later):
    run = fleet.run("a", 0)
    run.send(1, x=1)
    run.send(2, x=2, is_lost=True)
    run.send(3)
    run.close(8, x=3)
    assert [later(X, 5), later(LIVE_X, 5), later(X, 8)] == [[("frames", "a")]] * 2 + [[]]


def test_a_frame_that_restates_all_values_vouches_for_keys_too(fleet):
    run = fleet.run("a", 0)
    run.send(1, is_lost=True)
    run.send(2)
    run.close(4, v=1, key="k", fields={"restated": True})
    assert (fleet.doubts(V, 3), fleet.doubts(V, 4)) == ([("frames", "a")], [])


@pytest.mark.parametrize("cause", ["value", "overflow"])
def test_a_loss_that_a_run_could_not_mend_ends_with_a_rewrite(fleet, later, cause):
    for begin in 0, 10:
        run = fleet.run("a", begin)
        run.send(begin + 1, x=1)
        run.close(begin + 3, fields={"losses": [Loss(cause, at(begin + 2), FOREVER, "app", "x")]})
    assert [later(X, 5), later(X, 11.5), later(X, 99), later(LIVE_X, 99)] == [[(cause, "a")], [], [(cause, "a")], []]


def test_a_kill_touches_only_the_logs_that_the_run_had_opened(fleet):
    fleet.run("a", 0).close(1, x=1)
    fleet.run("a", 2, logs=["other"]).send(3)
    fleet.run("relay", 2, logs=[]).send(3)
    assert fleet.doubts(X, 50) == []


def test_a_write_that_comes_after_retention_has_passed_it_is_a_gap(fleet):
    run, slow = fleet.run("a", 0), fleet.run("a", 4)
    run.close(1, x={1})
    frame = slow.send(5, x=2, change="add", is_lost=True, fields={"goodbye": True})
    fleet.run("a", 6).close(7, x=2, change="remove")
    fleet.retain(10)
    fleet.ingest(frame)
    assert fleet.doubts(X, 11) == [("late", "a")]


def test_a_child_that_only_its_parent_tells_of_is_a_gap_until_it_is_heard(fleet, later):
    parent, child = fleet.run("a", 0), fleet.run("a", 2, forked=True)
    parent.close(3, x=1, fields={"children": [Child(child.id, at(2))]})
    assert fleet.doubts(X, 1.5) == []
    assert [later(X, 50), later(LIVE_X, 50), later(LIVE_X, 400)] == [[("unheard", "a")]] * 2 + [[]]
    child.close(2.5)
    assert later(X, 50) == []


@pytest.mark.parametrize(("mark", "expected"), [("abc", [("unheard", "a")]), ("000", []), ("def", [])])
def test_a_token_shows_a_run_that_should_have_reported(fleet, mark, expected):
    fleet.run("a", 0).close(1, x=1, hears=fleet.run("b", 0, mark=mark))
    assert fleet.doubts(X, 50) == expected
    assert "edges" in {gap.cause for gap in fleet.database.overview().gaps}


def test_edges_through_a_relay_that_overflowed_or_was_closed_are_on_record(fleet):
    closed, full = fleet.run("closed", 0, logs=[]), fleet.run("full", 0, logs=[])
    closed.close(1)
    full.close(2, fields={"losses": [Loss("overflow", at(1), at(2))]})
    fleet.run("a", 0).close(3, x=1, hears=closed)
    assert {gap.node for gap in fleet.database.overview().gaps if gap.cause == "edges"} == {"closed", "full"}
    assert fleet.doubts(X, 50) == []


def test_a_silent_run_whose_tokens_still_arrive_stays_in_doubt(fleet):
    cut_off = fleet.run("a", 0)
    cut_off.send(1, x=1)
    fleet.run("b", 0).close(1000, hears=cut_off)
    assert (fleet.doubts(LIVE_X, 1200), fleet.doubts(LIVE_X, 1301)) == (SILENT, [])


@pytest.mark.parametrize("cause", ["skipped", "rotated"])
def test_lost_lines_of_no_known_node_stay_in_doubt_while_any_run_of_that_time_lives(tmp_path, cause):
    fleet, text = Fleet(tmp_path), "SELECT x FROM app AT LIVE NODES"
    (run := fleet.run("a", 0)).send(1, x=1)
    run.close(20)
    fleet.run("a", 30).close(40, x=2)
    fleet.store.commit({}, Ledger(gaps=(Gap(cause, at(5), at(6), source="app.log", lingers=True),)))
    assert (fleet.doubts(text, 15), fleet.doubts(text, 40)) == ([(cause, None)], [])
