"""The documented recipe for ZooKeeper's logs, on a real ensemble."""

import signal

import retroscope
from tests.support.command_line import run
from tests.support.recipes import recipe
from tools.zookeeper.ensemble import Ensemble, Setup

LOGGING = ("defaultLogLevel=info", "showDateTime=true", "dateTimeFormat=yyyy-MM-dd HH:mm:ss,SSS")
FLAGS = ("-XX:TieredStopAtLevel=1", *(f"-Dorg.slf4j.simpleLogger.{setting}" for setting in LOGGING))


def test_the_logs_show_the_election_after_the_leader_is_killed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Ensemble(tmp_path, [Setup(flags=FLAGS)] * 3) as ensemble:
        old = ensemble.leader()
        old.stop(signal.SIGKILL)
        new = ensemble.leader()
        for server in ensemble.servers:
            (tmp_path / f"zk{server.name[1:]}.log").write_text(server.output)

    assert run(*recipe("import", "zk1.log")).status == 0
    store = retroscope.open("S")
    first, *_, last = store.query(recipe("query", "FROM zk")[-1]).rows()
    assert first["state"].get(old.name[1:]) in (None, "LOOKING")
    assert last["state"][old.name[1:]] == "LEADING"
    final = list(store.query("SELECT state FROM zk").rows())[-1]["state"]
    assert final == {each.name[1:]: "LEADING" if each in (old, new) else "FOLLOWING" for each in ensemble.servers}
