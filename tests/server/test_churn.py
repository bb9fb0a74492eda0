"""All five nodes of a running cluster are replaced under new names, beside a server with monitors."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import pytest

from retroscope.rql.times import parse_time
from tests.support import fleet_node
from tests.support.servers import wait_for
from tests.support.serving import Serving

TWO_LEADERS = 'SELECT role FROM fleet WHEN EXISTS a, b IN role : (NODE(a) != NODE(b) AND a = "leader" AND b = "leader")'
MONITORS = {
    "two_leaders": f"{TWO_LEADERS} AT LIVE NODES",
    "too_few": "SELECT COUNT(role) AS running FROM fleet WHEN running < 5 AT LIVE NODES",
    "stalled": "SELECT tick FROM fleet WHEN EXISTS v IN tick : (AGE(v) > 8s) AT LIVE NODES",
    "dead_leaders_too": TWO_LEADERS,  # which shows that the replacements would otherwise raise an alarm
}


class Node:
    def __init__(self, stack, store, name, is_durable):
        command = [sys.executable, "-P", fleet_node.__file__, store, name]
        environment = os.environ | {"RETROLOG_DURABLE": str(int(is_durable))}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = stack.enter_context(subprocess.Popen(command, env=environment, text=True, **pipes))
        stack.callback(self.process.kill)
        self.become("follower")

    def become(self, role):
        print(role, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "True\n"


def caught_up(server, after_s=0):
    """Wait until every monitor is complete and past this moment, and return their counts of episodes."""
    moment = time.time_ns() + after_s * 10**9

    def counts():
        found = server.http.get("/api/monitors").json()
        is_past = all(each["complete"] and parse_time(each["watermark"]) > moment for each in found)
        return is_past and {each["name"]: each["episodes"] for each in found}

    return wait_for(counts, "the monitors to be complete", pause_s=0.2)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL], ids=lambda stop: stop.name)
def test_only_a_real_violation_fires(servers_allowed, tmp_path, stop):
    store, file = tmp_path / "store", tmp_path / "monitors.toml"
    file.write_text("".join(f"[[monitor]]\nname = '{name}'\nquery = '{query}'\n" for name, query in MONITORS.items()))
    with contextlib.ExitStack() as stack:
        nodes = [Node(stack, store, f"old-{place}", stop == signal.SIGKILL) for place in range(5)]
        roles = ["leader", *["follower"] * 4]
        for node, role in zip(nodes, roles, strict=True):
            node.become(role)
        server = stack.enter_context(Serving(store, "--monitors", file))
        assert caught_up(server) == dict.fromkeys(MONITORS, 0)

        for place, role in enumerate(roles):
            old, nodes[place] = nodes[place], Node(stack, store, f"new-{place}", stop == signal.SIGKILL)
            old.become(role)  # a sign of life, so that the two are known to overlap
            old.process.send_signal(stop)
            assert old.process.wait(60) == (0 if stop == signal.SIGTERM else -signal.SIGKILL)
            nodes[place].become(role)
        # Long enough for an old node's last tick to grow stale, and for one without proof to count as silent.
        assert caught_up(server, after_s=11) == {"two_leaders": 0, "too_few": 0, "stalled": 0, "dead_leaders_too": 1}
        assert [server.metric("retroscope_nodes", state=state) for state in ("live", "silent")] == [5, 0]

        nodes[3].become("leader")
        nodes[3].become("follower")
        assert caught_up(server) == {"two_leaders": 1, "too_few": 0, "stalled": 0, "dead_leaders_too": 1}
        (episode,) = server.http.get("/api/monitors/two_leaders/episodes").json()["recent"]
        assert [cause["node"] for cause in episode["why"]] == ["new-0", "new-3"]
