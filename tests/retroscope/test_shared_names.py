"""Two live runs under one name."""

import pytest

from retroscope.blockstore.ledger import Ledger, Run, Span
from tests.support.fleet import Fleet, at
from tests.support.stored import commit_writes

X, V = "SELECT x FROM app", "SELECT v FROM app PER KEY"
SHARED = [("shared", "web")]


@pytest.fixture
def fleet(tmp_path):
    return Fleet(tmp_path)


def started(fleet, seconds, **fields):
    run = fleet.run("web", seconds, **fields)
    run.send(seconds)
    return run


@pytest.mark.parametrize("is_retained", [False, True])
@pytest.mark.parametrize("change", [None, "add"])
def test_a_value_is_hidden_for_as_long_as_its_run_lives(fleet, is_retained, change):
    first, second = started(fleet, 0), started(fleet, 0.5)
    first.send(1, x=1, change=change)
    second.close(3, x=2, change=change)
    first.close(9)
    assert fleet.doubts(X, 0, 2.9) == []
    is_retained and fleet.retain(4)
    assert [fleet.doubts(X, 5), fleet.doubts(f"{X} AT LIVE NODES", 5), fleet.doubts(X, 10)] == [SHARED, SHARED, []]


@pytest.mark.parametrize(("writer", "expected"), [(0, []), (1, SHARED)])
def test_retention_keeps_whose_set_it_is(fleet, writer, expected):
    runs = started(fleet, 0), started(fleet, 0.5)
    runs[0].send(1, x={1})
    runs[0].send(2, x=2, change="add")
    fleet.retain(3)
    runs[writer].send(4, x={3})
    for run in runs:
        run.close(9)
    assert fleet.doubts(X, 3, 9) == expected


def test_writing_again_ends_it_once_the_other_run_is_gone(fleet):
    first, second = started(fleet, 0), started(fleet, 0.5)
    first.send(1, x=1)
    second.close(2, x=2)
    first.send(4, x=3)
    first.close(9)
    assert [fleet.doubts(X, *times) for times in [(), (3,), (5, 9)]] == [SHARED, SHARED, []]


def test_a_run_that_is_stored_late_is_noticed(fleet):
    slow = fleet.run("web", 0)
    frames = [slow.send(1, x=1, is_lost=True), slow.send(9, is_lost=True, fields={"goodbye": True})]
    started(fleet, 2).close(3, x=2)
    for frame in frames:
        fleet.ingest(frame)
    assert (fleet.doubts(X), fleet.doubts(X, 5)) == (SHARED, SHARED)


def test_a_run_that_was_cut_off_while_another_took_its_name_is_noticed(fleet):
    cut_off = started(fleet, 0)
    cut_off.send(1, x=1)
    started(fleet, 30).close(31, x=2)
    cut_off.close(50)
    assert fleet.doubts(X, 40) == SHARED


@pytest.mark.parametrize(("last_key", "expected"), [("k40", []), ("k0", SHARED)])
def test_runs_may_share_a_name_while_they_write_other_keys_and_variables(fleet, last_key, expected):
    runs = started(fleet, 0), started(fleet, 0.1)
    runs[0].send(0.5, x=1)
    for number in range(40):
        runs[number % 2].send(1 + number / 10, v=1, key=f"k{number}")
    runs[1].close(8, v=1, key=last_key)
    runs[0].close(9)
    assert (fleet.doubts(X), fleet.doubts(V), fleet.doubts(V, 8.5)) == ([], expected, expected)


def test_two_writes_at_the_very_same_stamp(fleet):
    for run in started(fleet, 0), started(fleet, 0.5):
        run.close(1, x=1)
    assert fleet.doubts(X) == SHARED


def test_runs_that_were_stored_without_their_ids_are_a_gap_where_they_overlap(fleet):
    lives = {"a": (0, 5), "b": (3, 9)}
    runs = {
        name: Run("web", at(a), (Span(0, 0, at(a), at(b)),), frozenset(["app"]), at(b), closed=True)
        for name, (a, b) in lives.items()
    }
    commit_writes(fleet.store, [(at(1), "web", "app", "x", None, 1)], Ledger(runs))
    assert [fleet.doubts(X, seconds) for seconds in (2, 4, 6)] == [[], SHARED, []]


def test_a_restart_is_no_second_run(fleet):
    for seconds in 0, 2, 4:
        started(fleet, seconds).close(seconds + 1, x=seconds)
    assert fleet.doubts(X) == []
    assert not any("run" in history.columns for history in fleet.store.snapshot().histories.values())


@pytest.mark.parametrize("writer", ["nobody", "parent", "sibling"])
def test_a_child_goes_on_from_its_parent_unless_another_writes_meanwhile(fleet, writer):
    parent = started(fleet, 0)
    parent.send(1, x=1)
    child = started(fleet, 2, forked=True)
    child.send(3, x=2)
    if writer != "nobody":
        (parent if writer == "parent" else started(fleet, 4, forked=True)).send(4.5, x=3)
    child.close(5)
    parent.close(6, x=4)
    assert ("shared", "web") in fleet.doubts(X) if writer != "nobody" else fleet.doubts(X) == []
