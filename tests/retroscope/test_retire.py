"""`retroscope retire`: from now on, what ended runs held or lost no longer counts."""

import pytest

import retrolog
import retroscope
from retrolog.frame import Child
from retroscope import QueryError
from retroscope.blockstore.ledger import Gap, Ledger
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
    assert [row["empty"] for row in before.rows()] == [0, 0]
    is_retained and fleet.retain(101)
    assert [fleet.ask(NODES, 102).rows()[0]["names"], fleet.ask(X, 102).rows()[0]["x"]] == [["b"], {"b": 2}]
    assert (fleet.doubts(X, 102), fleet.doubts(V, 102), fleet.doubts(f"{X} AT LIVE NODES", 102)) == ([], [], [])
    assert [node.retired is not None for node in fleet.database.overview().nodes] == [True, False]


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
