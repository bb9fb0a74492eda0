"""The agent never harms the server."""

import shutil
import subprocess
import zipfile

import pytest

from tests.support.client import drained, values
from tests.support.java import built
from tests.support.servers import free_ports, wait_for
from tools.zookeeper import jars, report, study
from tools.zookeeper.ensemble import Ensemble, Setup, client

QUICK = ("-XX:TieredStopAtLevel=1",)


@pytest.fixture(autouse=True)
def _built(monkeypatch):
    built()
    monkeypatch.delenv("RETROLOG_URL", raising=False)


def said(server):
    return [line for line in server.output.splitlines() if line.startswith("retrolog: ")]


def receipts(store):
    return [block.name for block in drained(store).snapshot().blocks for part in block.parts if part.log is None]


def test_the_jar_holds_nothing_that_could_clash_or_that_java_8_cannot_load():
    with zipfile.ZipFile(jars.AGENT) as jar:
        files = [name for name in jar.namelist() if not name.endswith("/")]
        versions = {jar.read(name)[7] for name in files if name.endswith(".class")}
    others = {name for name in files if not name.startswith("retroscope/zookeeper/")}
    assert others == {"META-INF/MANIFEST.MF", "LICENSE", "NOTICE"}
    assert max(versions) == 52


@pytest.mark.parametrize(
    ("release", "url", "reason"),
    [("3.5", "store", "cannot find LearnerSender"), ("3.9", "n1/myid", "cannot write to")],
)
def test_a_server_that_cannot_be_logged_is_left_alone(tmp_path, release, url, reason):
    with Ensemble(tmp_path, [Setup({"url": tmp_path / url}, release, flags=QUICK)]) as ensemble:
        (line,) = said(ensemble.leader())
    assert reason in line
    assert line.endswith("the server runs as it is, and nothing is logged")
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize(
    ("options", "reason"),
    [("", "needs the option url"), ("=uri=x", "NAME=VALUE"), ("=url=x,max_skew_s=a", "an integer"), ("=url=x", "")],
)
def test_a_tool_with_the_servers_flags_runs_and_logs_nothing(tmp_path, options, reason):
    command = ["java", *QUICK, f"-javaagent:{jars.AGENT}{options}", "-cp", jars.class_path("3.9")]
    done = subprocess.run([*command, "org.apache.zookeeper.Version"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.startswith("3.9.")
    assert reason in done.stderr if reason else "retrolog" not in done.stderr
    assert not any(tmp_path.iterdir())


def test_a_server_serves_while_kafka_is_away_and_says_so(tmp_path):
    url = f"kafka://127.0.0.1:{free_ports(1)[0]}/topic"
    with Ensemble(tmp_path, [Setup({"url": url}, flags=QUICK)]) as ensemble:
        server = ensemble.leader()
        with client(server, QUICK) as session:
            session("create /r1")
            session("update 20 1 /r1")
        wait_for(lambda: f"cannot write to {url}" in server.output, "the agent to complain")
        server.process.kill()


def test_an_ensemble_takes_the_agent_one_server_at_a_time(tmp_path):
    store = tmp_path / "store"
    setups = [Setup({"url": store}, "3.8", flags=QUICK), Setup(flags=QUICK), Setup(flags=QUICK)]
    with Ensemble(tmp_path, setups) as ensemble:
        first = ensemble.servers[0]
        with client(first, QUICK) as session:
            session("private /private")
            session("create /r1")
            session("update 10 1 /r1")
        assert any("the leader has no agent" in line for line in said(first))
        # A token among a request's identities would show here.
        assert "Missing AuthenticationProvider" not in ensemble.leader().output

        # With its data gone, the server is sent a snapshot.
        first.stop()
        with client(ensemble.leader(), QUICK) as session:
            session("update 5 1 /r1")
        shutil.rmtree(first.folder / "version-2")
        first.start()
        ensemble.leader()
    assert values(drained(store), "vr1") == [*range(11), 15]
    assert receipts(store) == []


def test_a_token_that_a_server_without_the_agent_echoes_is_no_receipt(tmp_path):
    store = tmp_path / "store"
    # Of two servers, the one with the higher id leads. Its follower answers each ping with the ping's identities.
    with Ensemble(tmp_path, [Setup(flags=QUICK), Setup({"url": store}, flags=QUICK)]) as ensemble:
        assert ensemble.leader() is ensemble.servers[1]
        with client(ensemble.servers[0], QUICK) as session:
            session("create /r1")
            session("update 10 1 /r1")
    assert values(drained(store), "vr1") == [*range(11)]
    assert receipts(store) == []


def test_the_straggler_run_falls_behind_and_is_reported(tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", *QUICK)
    run = study.Run("straggler", znodes=2, delay_ms=25)
    study.perform(run, tmp_path / "store", 60)
    found = study.examine(run, tmp_path / "store")
    assert found.last_versions == {"n1": 30, "n2": 30, "n3": 30}
    assert 2 <= found.greatest <= found.greatest_of_any <= 30
    assert found.replicating_s > max(found.updating_s, 2)
    assert max(greatest for _, greatest, _ in found.over_time) == found.greatest
    assert "| Last versions | 30, 30, 30 |" in report.table({run.name: found})
    report.plot({run.name: found}, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
