"""A Raft trace in the shape that etcd logs: nested fields, float seconds, and many lines that change nothing."""

import itertools
import json
import random
from decimal import Decimal
from typing import NamedTuple

import pytest

from retroscope.rql.times import format_time
from tests.support.command_line import run

LEADERS = 'SELECT role FROM raft WHEN COUNT(r FOR r IN role IF r = "StateLeader")'
NODES, LINES = 10, 5000


class Cut(NamedTuple):
    time: int
    lag: int
    leaders: int


def history():
    """Yield each line's seconds, node, role, term and commit. Nodes join in turn, and a term lasts 1,000 lines."""
    rng, seconds, roles, commits = random.Random(1), 1_767_225_600.0, {}, {}
    for line in range(LINES):
        term, age = divmod(line, 1000)
        seconds += rng.uniform(1e-5, 1e-3) if line % 700 else 0  # now and then, two lines have one time
        leader = str(term + 1)
        node = str(rng.randint(1, min(NODES, 2 + line // 100)))
        if age in (0, 100):
            node = leader if age else str(term or 1)
        roles[node] = "StateLeader" if node == leader and age >= 100 else "StateFollower"
        newest = max(commits.values(), default=0)
        commits[node] = newest + (roles[node] == "StateLeader" and rng.random() < 0.5)
        yield seconds, node, roles[node], term, commits[node]


@pytest.fixture(scope="module")
def cuts():
    states, found = {}, {}
    for seconds, node, role, _, commit in history():
        states[node] = role, commit
        roles, commits = zip(*states.values(), strict=True)
        time = int(Decimal(repr(seconds)) * 10**9)  # as it is written, not as the nearest double
        found[time] = Cut(time, max(commits) - min(commits), roles.count("StateLeader"))
    assert len(found) < LINES
    return list(found.values())


@pytest.fixture(scope="module")
def check(tmp_path_factory, cuts):
    folder = tmp_path_factory.mktemp("raft")
    with (folder / "trace.ndjson").open("w") as trace:
        for seconds, node, role, term, commit in history():
            state = {"term": term, "vote": "0", "commit": commit}
            event = {"name": "Step", "nid": node, "state": state, "role": role, "conf": [["1"], []], "prop": {}}
            print(json.dumps({"level": "debug", "ts": seconds, "msg": "trace", "event": event}), file=trace)
    store = "--store", folder / "store"
    variables = ["--var=commit=event.state.commit", "--var=term=event.state.term", "--var=role=event.role"]
    imported = run("import", folder / "trace.ndjson", *store, "--log", "raft", "--node", "event.nid", *variables)
    assert imported.status == 0, imported.err
    assert f"from {LINES:,} rows" in imported.out
    assert f"{NODES} nodes" in imported.out

    def check(query):
        ran = run("check", *store, "--format", "json", query)
        answer = json.loads(ran.out)
        assert (answer["complete"], answer["warnings"], answer["cuts_examined"]) == (True, [], len(cuts))
        return ran.status, answer["cuts_matched"], answer["rows"]

    return check


def episodes(cuts, holds):
    return [list(episode) for held, episode in itertools.groupby(cuts, holds) if held]


def test_commit_lag(check, cuts):
    expected = episodes(cuts, lambda cut: cut.lag >= 2)
    status, matched, rows = check("SELECT MAX(commit) - MIN(commit) AS lag FROM raft WHEN lag >= 2 EPISODES")
    assert (status, matched) == (1, sum(map(len, expected)))
    assert [(row["start"], row["cuts"], row["lag_max"]) for row in rows] == [
        (format_time(episode[0].time), len(episode), max(cut.lag for cut in episode)) for episode in expected
    ]
    assert (rows[-1]["end"] is None) == (expected[-1][-1] == cuts[-1])


def test_the_times_without_a_leader(check, cuts):
    expected = episodes(cuts, lambda cut: cut.leaders == 0)
    status, matched, rows = check(f"{LEADERS} = 0 EPISODES")
    assert (status, matched, len(rows)) == (1, sum(map(len, expected)), LINES // 1000)
    assert [row["duration_ns"] for row in rows] == [
        cuts[cuts.index(episode[-1]) + 1].time - episode[0].time for episode in expected
    ]


def test_there_are_never_two_leaders(check):
    assert check(f"{LEADERS} > 1") == (0, 0, [])
