"""The Raft monitors file, over servers that log what its header lists."""

import contextlib

import pytest

import retrolog
from casebook.raft.invariants import FILE, QUERIES
from retroscope import open as open_store
from tests.support.servers import wait_for
from tests.support.serving import Serving

# Steps are (node, key, values). In term 2, a leads and has applied entry 7, which b holds too.
HEALTHY = [
    *((node, None, {"quorum": 2}) for node in "abc"),
    *((node, None, {"term": 2, "role": "follower", "commit": 5, "commit_term": 1}) for node in "abc"),
    *((node, 2, {"vote": "a"}) for node in "ab"),
    ("a", None, {"role": "leader"}),
    ("a", 2, {"elected": True}),
    *((node, 7, {"entry": "1/x"}) for node in "ab"),
    ("a", "b", {"leader_term": 2, "match": 8, "next": 9}),
    ("a", 7, {"applied": "1/x"}),
]
FAULTS = {
    "raft_two_leaders": ("c", 2, {"elected": True}),
    "raft_term_fell": ("c", None, {"term": 1}),
    "raft_voted_twice": ("b", 2, {"vote": "c"}),
    "raft_commit_fell": ("b", None, {"commit": 4}),
    "raft_match_fell": ("a", "b", {"match": 7}),
    "raft_next_not_above_match": ("a", "b", {"next": 7}),
    "raft_old_term_committed": ("a", None, {"commit": 7}),
    "raft_applied_entry_lost_quorum": ("b", 7, {"entry": None}),
    "raft_replicas_disagree": ("c", 7, {"applied": "2/y"}),
}


def test_each_monitor_is_quiet_until_its_fault(retroscope, servers_allowed):
    with contextlib.ExitStack() as stack:
        logs = {name: stack.enter_context(retrolog.connect(node=name)).log("raft") for name in "abc"}
        for node, key, values in HEALTHY:
            logs[node].update(values, key=key)
        server = stack.enter_context(Serving(retroscope.url, "--monitors", FILE))

        def monitors():
            return server.http.get("/api/monitors").json()

        def fired():
            return {monitor["name"] for monitor in monitors() if monitor["episodes"]}

        wait_for(lambda: all(monitor["complete"] for monitor in monitors()), "every monitor to be complete")
        expected = set()
        for name, (node, key, values) in FAULTS.items():
            assert fired() == expected
            logs[node].update(values, key=key)
            wait_for(lambda name=name: name in fired(), name)
            expected.add(name)
        assert fired() == QUERIES.keys()


RESTART = None, None


def state(term, role, commit, commit_term):
    return None, {"term": term, "role": role, "commit": commit, "commit_term": commit_term}


def broken_by(store, steps):
    """Log HEALTHY and then these steps, and return the names of the monitors that match."""
    nodes = {name: retrolog.connect(node=name) for name in "abc"}
    for name, key, values in [*HEALTHY, *steps]:
        if (key, values) == RESTART:
            nodes[name].close()
            nodes[name] = retrolog.connect(node=name)
        else:
            nodes[name].log("raft").update(values, key=key)
    for node in nodes.values():
        node.close()
    database = open_store(store)
    results = {name: database.query(query) for name, query in QUERIES.items()}
    assert all(result.complete for result in results.values())
    return {name for name, result in results.items() if result.cuts_matched}


def test_a_correct_cluster_breaks_no_monitor(retroscope):
    steps = [
        # b restarts without its commit index, and applies its log again.
        ("b", *RESTART),
        ("b", *state(2, "follower", 0, 0)),
        ("b", 2, {"vote": "a"}),
        ("b", *state(2, "follower", 7, 1)),
        ("b", 7, {"applied": "1/x"}),
        # c has an entry that was never committed. It is truncated, and a snapshot brings c up to date.
        ("c", 7, {"entry": "1/w"}),
        ("c", 7, {"entry": None}),
        ("c", *state(2, "follower", 7, 1)),
        # a steps down. It is elected again, and learns a commit index in the same step.
        ("a", *state(3, "follower", 5, 1)),
        ("a", 3, {"vote": None}),
        ("a", 3, {"vote": "c"}),
        ("a", *state(4, "leader", 7, 1)),
        ("a", 4, {"vote": "a", "elected": True}),
        # Its match index for b begins again, and the next index backs off.
        ("a", "b", {"leader_term": 4, "match": 0, "next": 10}),
        ("a", "b", {"leader_term": 4, "match": 0, "next": 8}),
        ("a", "b", {"leader_term": 4, "match": 10, "next": 11}),
        # It commits while c is down, and then restarts with its commit index.
        *((node, 10, {"entry": "4/z"}) for node in "ab"),
        ("a", *state(4, "leader", 10, 4)),
        ("a", 10, {"applied": "4/z"}),
        ("a", *RESTART),
        ("a", *state(4, "follower", 10, 4)),
    ]
    assert broken_by(retroscope.url, steps) == set()


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("raft_voted_twice", [("b", *RESTART), ("b", 2, {"vote": None}), ("b", 2, {"vote": "c"})]),
        ("raft_old_term_committed", [("a", *state(2, "leader", 9, None))]),
        ("raft_applied_entry_lost_quorum", [(node, None, {"quorum": None}) for node in "abc"]),
        ("raft_replicas_disagree", [("a", *RESTART), ("a", 7, {"applied": "2/y"})]),
    ],
)
def test_a_value_that_is_unset_or_overwritten_hides_no_fault(retroscope, name, steps):
    assert name in broken_by(retroscope.url, steps)
