"""Retention forgets the runs, gaps and nodes that no longer matter, and changes no later answer or verdict."""

import random

import pytest

from retrolog.frame import Loss
from retroscope.blockstore.compaction import compact
from retroscope.blockstore.forgetting import SILENT_RUNS_KEPT
from retroscope.blockstore.writes import FOREVER
from retroscope.workers.control import Control
from retroscope.workers.live.position import unchanged_before
from retroscope.workers.live.watcher import Watcher
from retroscope.workers.schedule.job import Job, Request
from tests.support.fleet import Fleet, at, seconds_of
from tests.support.stores import small_store

DAY = 86_400
X, V = "SELECT x FROM app", "SELECT v FROM app PER KEY WHEN COUNT(v) > 0"
NODES = "SELECT NODES AS names, COUNT(x) AS set FROM app"
QUERIES = [X, V, NODES, "SELECT y FROM app", f"{X} AT LIVE NODES", f"{V} AT LIVE NODES", f"{NODES} AT LIVE NODES"]
QUERIES += ["SELECT COUNT(x) AS set FROM app AT NODES k*", 'SELECT RUN("keeper") AS runs, x FROM app']


def ledger_of(fleet):
    return fleet.store.snapshot().ledger


@pytest.mark.parametrize("forked", [False, True])
def test_of_many_killed_runs_a_few_are_kept_and_their_doubt_stands_until_they_are_retired(tmp_path, forked):
    fleet = Fleet(tmp_path)
    parent = fleet.run("a", 0)
    forked and parent.send(0.5, y=1)
    for number in range(1, 50):
        fleet.run("a", 20 * number, forked=forked).send(20 * number + 1, v=number, key="k")
    last = parent if forked else fleet.run("a", 2000)
    last.send(DAY, y=2)
    fleet.retain(DAY - 1)
    assert (len(ledger_of(fleet).runs), len(ledger_of(fleet).gaps)) == (SILENT_RUNS_KEPT + 1, 1)
    assert fleet.ask('SELECT RUN("a") AS run, y FROM app', DAY).rows()[0]["run"] == (1 if forked else 50)
    assert fleet.doubts(V, DAY) == [("silent", "a")]
    fleet.database.retire("a")
    last.close(DAY + 2)
    assert (fleet.doubts(V, DAY + 3), fleet.ask(V, DAY + 3).rows()) == ([], [])
    fleet.retain(DAY + 3)
    assert (ledger_of(fleet).runs, ledger_of(fleet).gaps, ledger_of(fleet).retirements) == ({}, (), ())


def test_the_doubt_of_a_forgotten_run_stands_when_all_the_kept_ones_are_heard_again(tmp_path):
    fleet = Fleet(tmp_path)
    runs = [fleet.run("a", 20 * number) for number in range(SILENT_RUNS_KEPT + 1)]
    for number, run in enumerate(runs):
        run.send(20 * number + 1, v=1, key=str(number))
    fleet.wait(DAY)
    fleet.retain(1000)
    for run in runs[1:]:
        run.close(DAY + 1)
    assert (len(ledger_of(fleet).runs), fleet.doubts(V, DAY + 2)) == (SILENT_RUNS_KEPT, [("silent", "a")])


def test_a_node_in_doubt_keeps_only_the_run_that_lost_something_and_its_restart(tmp_path):
    fleet = Fleet(tmp_path)
    fleet.run("a", 0).send(1, v=1, key="k")
    for number in range(1, 20):
        fleet.run("a", 20 * number).close(20 * number + 1, x=number)
    fleet.retain(DAY)
    assert [run.started for run in ledger_of(fleet).runs.values()] in ([at(0), at(20)], [at(20), at(0)])
    assert (fleet.doubts(V, DAY + 1), fleet.doubts(X, DAY + 1)) == ([("silent", "a")], [])


def test_retired_nodes_leave_only_their_names_and_the_last_write_of_each_variable(tmp_path):
    fleet = Fleet(tmp_path)
    for number in range(10):
        run = fleet.run(f"n{number}", 20 * number)
        run.send(20 * number + 1, x=1)
        run.send(20 * number + 2, v=1, key=str(number), fields={"goodbye": number % 2 == 0})
        fleet.wait(20 * number + 15)
        fleet.database.retire(f"n{number}")
    fleet.run("new", DAY).close(DAY + 1, x=5)
    fleet.retain(DAY)
    ledger = ledger_of(fleet)
    assert [node.name for node in fleet.database.overview().nodes] == ["n9", "new"]
    assert [each.name for each in ledger.retirements] == ["n9"]
    assert (fleet.ask(NODES, DAY + 2).rows()[0]["names"], fleet.ask(V, DAY + 2).complete) == (["new"], True)
    missing = 'SELECT RUN("n0") AS runs FROM app WHEN COUNT(x) = 0 AT NODES n0, n1'
    assert [row["runs"] for row in fleet.ask(missing, DAY + 2).rows()] == [1]
    assert fleet.ask(f"{X} WHEN COUNT(x) = 0 AT NODES n0", DAY + 2).cuts_matched == 1


def test_a_node_that_ran_again_after_its_retirement_stays_in_nodes(tmp_path):
    fleet = Fleet(tmp_path)
    fleet.run("a", 0).close(1, x=1)
    fleet.wait(20)
    fleet.database.retire("a")
    fleet.run("a", 30).close(31, x=2)
    fleet.retain(DAY)
    assert fleet.ask(NODES, DAY + 1).rows()[0]["names"] == ["a"]


@pytest.mark.parametrize("seed", range(25))
def test_retention_changes_no_later_answer_or_verdict(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("retroscope.blockstore.forgetting.SILENT_RUNS_KEPT", 1)
    answers = []
    for retains in (False, True):
        rng, fleet, found, time = random.Random(seed), Fleet(tmp_path / str(retains)), [], 10
        keeper = fleet.run("keeper", 0)
        keeper.send(1, v=1, key="k")
        keeper.close(2, x=1, y=1)
        for _ in range(3):
            for _ in range(rng.randrange(8)):
                node, time = rng.choice("aab"), time + rng.choice([30, 400])
                run = fleet.run(node, time, forked=rng.random() < 0.2)
                run.send(time + 1, **rng.choice([{"x": time}, {"y": time}, {"v": time, "key": rng.choice("kl")}]))
                run.send(time + 2, x=0, is_lost=rng.random() < 0.1)
                lost = [Loss("value", at(time + 3), FOREVER, "app", rng.choice("xy"))] * (rng.random() < 0.2)
                run.send(time + 3, fields={"goodbye": rng.random() < 0.4, "losses": lost})
                fleet.wait(time + 20)
                rng.random() < 0.15 and fleet.database.retire(node)
            cutoff, time = time + rng.choice([25, 500]), time + DAY
            fleet.wait(time)
            retains and fleet.retain(cutoff)
            for query in QUERIES:
                result = fleet.ask(query, cutoff + 1, time)
                first = [row for row in result.rows() if row["time"] == result.rows()[0]["time"]]
                found.append(
                    (query, sorted(first, key=repr), fleet.doubts(query, cutoff + 1), fleet.doubts(query, time))
                )
        answers.append(found)
    assert answers[1] == answers[0]


def test_live_nodes_leave_out_those_whose_runs_are_all_forgotten_until_they_return(tmp_path):
    fleet, live = Fleet(tmp_path), f"{X} AT LIVE NODES"
    for node in "ab":
        fleet.run(node, 0).close(1, x=1)
    fleet.retain(DAY)
    nobody = fleet.ask('SELECT COUNT(x) AS count, x["b"] AS own, RUN("b") AS runs FROM app AT LIVE NODES', DAY + 1)
    assert ([(row["count"], row["own"], row["runs"]) for row in nobody.rows()], nobody.complete) == (
        [(0, None, 1)],
        True,
    )
    fleet.run("c", DAY + 1).send(DAY + 2, x=3)
    watcher = Watcher(fleet.store, live, Control(), now=at(DAY + 2))
    assert list(watcher.advance(fleet.store.snapshot(), at(DAY + 2)))[-1].nodes == ("c",)
    fleet.run("b", DAY + 3).close(DAY + 4, x=2)
    updates = watcher.advance(fleet.store.snapshot(), at(DAY + 30))
    assert [row["x"] for update in updates for row in update.rows if row["x"]] == [{"b": 2}]


@pytest.mark.parametrize("nodes", ["", "AT LIVE NODES", "AT NODES a, old", "AT NODES EXCEPT old"])
@pytest.mark.parametrize("is_retired", [False, True])
def test_a_watch_goes_on_whole_when_another_node_is_forgotten(tmp_path, nodes, is_retired):
    fleet, updates = Fleet(tmp_path), []
    fleet.run("old", 0).close(1, x=0)
    (run := fleet.run("a", 2)).send(20, x=0)
    is_retired and fleet.database.retire("old")
    run.send(30, x=0)
    text = f"{X} WHEN MAX(x) > 5 {nodes} EPISODES"
    watcher = Watcher(fleet.store, text, Control(), now=at(30))
    for second, x in [(31, 0), (40, 9), (1000, 9), (1002, 9), (1100, 0), (1200, 0)]:
        run.send(second, x=x)
        updates += watcher.advance(fleet.store.snapshot(), at(second))
        second == 1000 and fleet.retain(500)
    rows = [(seconds_of(row["start"]), seconds_of(row["end"])) for update in updates for row in update.rows]
    assert (rows, updates[-1].warnings) == ([(40, None), (40, 1100)], [])
    # A new plan knows what the old one had read, so a restart need not search that again.
    marks = watcher.position.reading.marks
    job = Job(fleet.store, fleet.store.snapshot(), Request(text, at(1200), FOREVER, purpose="watch"))
    assert unchanged_before(job, marks) == marks[0][0]


def test_runs_that_a_rival_compaction_brings_back_count_once(tmp_path, monkeypatch):
    fleet, runs = Fleet(tmp_path), 'SELECT RUN("a") AS runs, x FROM app'
    for second in (0, 20, 40, 1000):
        fleet.run("a", second).close(second + 1, x=second)
    rival = small_store(tmp_path, 1000, fleet.store.clock)
    publish = rival.publish
    monkeypatch.setattr(rival, "publish", lambda *args: (fleet.retain(500), publish(*args)))
    compact(rival)
    assert (len(ledger_of(fleet).runs), fleet.ask(runs, 1050).rows()[0]["runs"]) == (4, 4)
    fleet.retain(900)
    assert (len(ledger_of(fleet).runs), fleet.ask(runs, 1050).rows()[0]["runs"]) == (1, 4)
