"""The Raft monitors file in a real server, with servers that log what its header lists."""

import contextlib

import retrolog
from casebook.raft.invariants import FILE, QUERIES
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
