"""The documented recipe for etcd, on a real cluster."""

import shlex
import subprocess
import time
from datetime import datetime

import pytest

import retroscope
from tests.support.command_line import COMMAND, run
from tests.support.etcd import Etcd
from tests.support.pages import blocks
from tests.support.recipes import PAGE, recipe
from tests.support.servers import wait_for
from tests.support.serving import Serving


def flags_of(member):
    (line,) = (block for block in blocks(PAGE, "sh") if block.startswith("etcd "))
    return shlex.split(line.replace("n1", member))[1:]


@pytest.mark.parametrize("pre_vote", [False, True])
def test_a_monitor_sees_the_election_after_the_leader_is_killed(servers_allowed, tmp_path, monkeypatch, pre_vote):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "etcd.toml").write_text(blocks(PAGE, "toml")[0])
    follow, (_, _, store, *options) = recipe("import", "etcd"), recipe("serve", "etcd")
    with Etcd(tmp_path, lambda member: [*flags_of(member), f"--pre-vote={pre_vote}"]) as etcd:
        etcd.leader()
        wait_for(lambda: len(list(tmp_path.glob("n?.log"))) == 3, "the logs")
        with subprocess.Popen([*COMMAND, *follow]) as follower:
            try:
                wait_for((tmp_path / store / "latest").exists, "the store")
                with Serving(store, *options) as server:

                    def monitor():
                        return server.http.get("/api/monitors/leaderless/episodes").json()

                    def since_the_kill():
                        state = monitor()
                        found = [each for each in state["recent"] if seconds(each["start"]) > killed_at_s]
                        return state["complete"] and not state["open"] and found

                    wait_for(lambda: (state := monitor())["complete"] and not state["open"], "a healthy cluster")
                    old_leader, old_term = etcd.leader()
                    killed_at_s = time.time() - 0.001  # etcd logs whole milliseconds
                    etcd.kill(old_leader)
                    new_leader, new_term = etcd.leader()
                    episode = min(wait_for(since_the_kill, "the episode"), key=lambda each: each["start"])
                    assert server.metric("retroscope_monitor_episodes_total", monitor="leaderless") >= 1

                    follower.kill()
                    wait_for(lambda: "follower" in str(monitor()["warnings"]), "the monitor to miss its follower")
                    assert server.metric("retroscope_monitor_complete", monitor="leaderless") == 0
            finally:
                follower.kill()

    assert run(*follow, "--finish").status == 0
    answer = retroscope.open(store).query("SELECT role, term FROM etcd")
    states = {row["time"]: row for row in answer.rows()}
    assert answer.complete
    # The other member may answer within the same millisecond, and then has the next term at that cut already.
    start = states[episode["start"]]
    standing = ("pre-candidate", old_term) if pre_vote else ("candidate", old_term + 1)
    assert standing in {(role, start["term"][node]) for node, role in start["role"].items()}
    leaders = {(node, row["term"][node]) for row in states.values() for node in row["role"] if leads(row, node)}
    assert {(old_leader, old_term), (new_leader, new_term)} <= leaders
    assert any(leads(states[episode["end"]], node) for node in {"n1", "n2", "n3"} - {old_leader})


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def leads(row, node):
    return row["role"][node] == "leader"
