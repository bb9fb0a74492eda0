"""`retroscope retire`: from now on, what ended runs held or lost no longer counts."""

import time

import pytest

import retrolog
import retroscope
from retrolog.frame import Child
from retroscope import QueryError
from retroscope.api.database import Database
from retroscope.blockstore.compaction import compact
from retroscope.blockstore.ledger import Gap, Ledger
from retroscope.blockstore.store import Store
from retroscope.server.metrics import store_metrics
from tests.support.client import run_service
from tests.support.command_line import run
from tests.support.fleet import Fleet, at, seconds_of
from tests.support.serving import Serving
from tests.support.stores import files_of

X, V = "SELECT x FROM app", "SELECT v FROM app PER KEY"
NODES = "SELECT NODES AS names, COUNT(n FOR n IN NODES IF x[n] IS NULL) AS empty FROM app"


@pytest.fixture
def fleet(tmp_path):
    """Node a was killed, and b has closed."""
    fleet = Fleet(tmp_path)
    killed = fleet.run("a", 0)
    killed.send(1, x=1)
    killed.send(2, v=1, key="k")
    fleet.run("b", 0).close(3, x=2)
    fleet.wait(100)
    return fleet


@pytest.mark.parametrize("is_retained", [False, True])
def test_a_retired_node_is_gone_from_then_on(fleet, is_retained):
    (done,) = fleet.database.retire("a")
    assert (done.runs, done.values, done.is_running, round(seconds_of(done.time))) == (1, 2, False, 100)
    before = fleet.ask(NODES, 99, 101)
    assert ([row["names"] for row in before.rows()], before.complete) == ([["a", "b"], ["b"]], False)
    assert before.warnings[0].endswith("it has been retired, so ask about a time after that")
    assert [row["empty"] for row in before.rows()] == [0, 0]
    is_retained and fleet.retain(101)
    assert [fleet.ask(NODES, 102).rows()[0]["names"], fleet.ask(X, 102).rows()[0]["x"]] == [["b"], {"b": 2}]
    assert (fleet.doubts(X, 102), fleet.doubts(V, 102), fleet.doubts(f"{X} AT LIVE NODES", 102)) == ([], [], [])
    assert [node.retired is not None for node in fleet.database.overview().nodes] == [True, False]


def test_a_retired_node_no_longer_counts_as_silent(fleet):
    def silent():
        samples = (sample for metric in store_metrics(fleet.store) for sample in metric.samples)
        return [each.value for each in samples if (each.name, each.labels) == ("retroscope_nodes", {"state": "silent"})]

    before = silent()
    fleet.database.retire("a")
    assert (before, silent()) == ([1], [0])


def test_a_retirement_changes_no_earlier_cut(fleet):
    before = fleet.ask(NODES, 0, 99).rows()
    fleet.database.retire("a", "b")
    assert fleet.ask(NODES, 0, 99).rows() == before


def test_a_retired_node_can_come_back_and_be_lost_again(fleet):
    fleet.database.retire("a")
    fleet.run("a", 200).send(201, x=5)
    assert fleet.ask(NODES, 201).rows()[0]["names"] == ["a", "b"]
    assert (fleet.doubts(X, 150, 201), fleet.doubts(X, 300)) == ([], [("silent", "a")])


def test_a_running_node_keeps_what_it_has_written_itself(fleet):
    fleet.run("a", 50).close(51, s=1, change="add")
    again = fleet.run("a", 100)
    again.send(101, v=2, key="new")
    again.send(102, s=2, change="add")
    again.send(103)
    assert fleet.database.retire("a")[0].is_running
    again.close(105)
    assert [(row["key"], row["v"]) for row in fleet.ask(V, 104).rows() if row["v"]] == [("new", {"a": 2})]
    assert (fleet.ask("SELECT s FROM app", 104).rows()[0]["s"], fleet.doubts(V, 104)) == ({"a": [2]}, [])
    assert "a" in fleet.ask(NODES, 104).rows()[0]["names"]


@pytest.mark.parametrize("live", ["", " AT LIVE NODES"])
def test_what_a_killed_child_or_an_overlapping_run_wrote_is_unset_beside_a_live_run(tmp_path, live):
    fleet = Fleet(tmp_path)
    old = fleet.run("web", 0)
    old.send(1, v=1, key="old")
    parent = fleet.run("web", 2)
    parent.send(3, v=2, key="parent")
    old.close(4)
    fleet.run("web", 5, forked=True).send(6, v=3, key="child")
    parent.send(50)
    assert fleet.database.retire("web")[0].values == 2
    parent.close(60)
    result = fleet.ask(f"{V} WHEN COUNT(v) > 0{live}", 55)
    assert (result.complete, [row["key"] for row in result]) == (True, ["parent"])


def test_a_retirement_neither_mends_nor_moves_what_a_live_run_has_lost(tmp_path):
    fleet = Fleet(tmp_path)
    fleet.run("a", 0).close(1, x=1)
    again = fleet.run("a", 2)
    for seconds in 3, 4, 5, 9:
        again.send(seconds, is_lost=seconds == 4)
    fleet.database.retire("a")
    again.close(20)
    assert (fleet.ask(X, 8).rows()[0]["x"], fleet.doubts(X, 10)) == ({"a": 1}, [("frames", "a")])


def test_a_lost_block_can_be_written_off_and_a_sound_one_cannot(fleet):
    lost, sound = fleet.store.snapshot().blocks[1:]
    (fleet.store.folder / lost.path).unlink()
    fleet.run("c", 100).close(101, v=1, key="l")
    assert f"retroscope retire {lost.path}" in fleet.ask(V, 102).warnings[0]
    with pytest.raises(QueryError, match="unknown"):
        fleet.database.retire(sound.path)
    fleet.database.retire(lost.path, "a")
    assert (fleet.doubts(f"{V} AT NODES c", 50), fleet.doubts(V, 103)) == ([("damage", None)], [])
    fleet.retain(103)
    assert fleet.doubts(V, 104) == []


def test_retention_does_not_let_a_retired_run_be_stored_again(tmp_path):
    run_service(tmp_path, "log.set('v', 1, key='k'); node.flush(); os._exit(0)")
    later = Database(Store.open(tmp_path, clock=lambda: time.time_ns() + 20 * 10**9), patience_s=0)
    later.retire("n1")
    compact(later.store, keep_from=later.store.clock())
    again = Database(Store.open(tmp_path, clock=lambda: later.store.clock() + 10**9), patience_s=0)
    result = again.query(f"{V} WHEN COUNT(v) > 0 LAST 100ms")
    assert (result.complete, result.cuts_matched) == (True, 0)


def test_a_node_that_was_only_cut_off_is_in_doubt_until_it_writes_again(tmp_path):
    fleet = Fleet(tmp_path)
    cut_off = fleet.run("a", 0)
    cut_off.send(1, x=1)
    fleet.wait(100)
    fleet.database.retire("a")
    cut_off.close(110, x=1)
    assert (fleet.doubts(X, 105), fleet.doubts(X, 110)) == ([("retired", "a")], [])


def test_a_source_that_a_warning_names_can_be_retired(fleet):
    fleet.run("c", 100).close(101, fields={"children": [Child("f" * 16, at(100))]})
    fleet.store.commit({}, Ledger(gaps=(Gap("expired", at(5), at(6), source="it's/0", lingers=True),)))
    (fleet.store.folder / "manifests" / (name := files_of(fleet.store, "manifests")[0])).unlink()
    commands = [warning.partition("retroscope retire ")[2] for warning in fleet.ask(X, 102).warnings]
    assert sorted(commands) == sorted(["a", "f" * 16, "'it'\"'\"'s/0'", name])
    fleet.database.retire("a", "f" * 16, "it's/0", name)
    assert (fleet.doubts(X, 103), len(fleet.doubts(X, 102))) == ([], 4)


def test_an_unknown_name_retires_nothing(fleet):
    with pytest.raises(QueryError, match='unknown node "aa"'):
        fleet.database.retire("b", "aa")
    assert fleet.store.snapshot().ledger.retirements == ()


def test_the_command_and_the_route(tmp_path, servers_allowed):
    for name in "abc":
        with retrolog.connect(tmp_path, name) as node:
            node.log("app").set("x", 1)
    done = run("retire", "a", "--store", tmp_path)
    assert (done.status, done.out.split(" on: ")[1]) == (0, "1 ended run, 1 value unset\n")
    with Serving(tmp_path, token="secret") as server:
        assert server.http.post("/api/retire", json={"nodes": ["b"]}, headers={"Authorization": ""}).status_code == 401
        assert server.http.post("/api/retire", json={"nodes": ["nobody"]}).status_code == 400
        assert [each.values for each in retroscope.open(server.url, token="secret").retire("b")] == [1]
    assert retroscope.open(tmp_path).query(NODES).rows()[-1]["names"] == ["c"]
