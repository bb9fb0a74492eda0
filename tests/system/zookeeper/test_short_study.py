"""The study in short: ZooKeeper 3.8 and 3.9 under skewed clocks, through Kafka, with the leader killed."""

import re
import signal
from types import SimpleNamespace

import numpy as np
import pytest

import retroscope
from retroscope.api.database import Database
from retroscope.blockstore.store import Store
from tests.support.cluster import ingesting, ledger, wait_until_drained
from tests.support.java import built
from tests.support.kafka import PASSWORD, USERNAME, topic_of
from tests.support.servers import ROOT, wait_for
from tools.zookeeper.ensemble import Ensemble, Setup, client

UPDATES = 300
LATER_UPDATES = 20
QUICK = ("-XX:TieredStopAtLevel=1",)
NETTY = "-Dzookeeper.serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory"
# The first server never leads, so by its wall clock it applies each update seconds before it was proposed.
OFFSETS_MS = (-9000, -3000, -6000)


@pytest.fixture(scope="module")
def study(kafka, tmp_path_factory):
    built()
    folder = tmp_path_factory.mktemp("study")
    url, store = kafka.create_topic(partitions=2), folder / "store"
    secure = kafka.url(topic_of(url), "SASL_SSL")
    setups = [
        Setup({"url": secure, "clock_offset_ms": offset_ms}, release, flags=(*QUICK, *flags))
        for offset_ms, release, flags in zip(OFFSETS_MS, ("3.9", "3.8", "3.9"), ([NETTY], [], []), strict=True)
    ]
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"USERNAME": USERNAME, "PASSWORD": PASSWORD, "CA_FILE": kafka.certificate}.items():
            patch.setenv(f"RETROLOG_KAFKA_{name}", str(value))
        with ingesting(url, store, {"username": "", "password": "", "ca_file": ""}):
            yield run(Ensemble(folder, setups), store)


def run(ensemble, store):
    def reported(condition):
        wait_for(lambda: "setd" in {log for run in ledger(store).runs.values() for log in run.logs}, "the log")
        database = Database(Store.open(store), patience_s=0)

        def rows():
            try:
                return list(database.query(f"SELECT vr1 FROM setd WHEN {condition} LIMIT 1").rows())
            except retroscope.QueryError:  # no server has written a variable yet
                return []

        return wait_for(rows, condition)[0]["time"]

    with ensemble:
        first = ensemble.leader()
        with client(ensemble.servers[0], QUICK) as session:
            for command in "create /r1 /gone", "private /private", "ephemeral /lock", f"update {UPDATES} 1 /r1":
                session(command)
            updated_at = reported(f"COUNT(vr1) = 3 AND MIN(vr1) = {UPDATES}")
            # Until then, a server with a slow clock could stamp the session's end before that time.
            passed = to_ns(updated_at)
            wait_for(lambda: all(run.last_seen > passed for run in ledger(store).runs.values()), "heartbeats")
        first.stop(signal.SIGKILL)
        second = ensemble.leader()
        with client(second, QUICK) as session:
            session(f"update {LATER_UPDATES} 1 /r1")
            session("delete /gone")
        first.start()
        ensemble.leader()
        ensemble.catch_up()
        level_at = reported(f"MIN(vr1) = {UPDATES + LATER_UPDATES}")
    wait_until_drained(store)
    query = retroscope.open(store).query
    return SimpleNamespace(query=query, updated_at=updated_at, level_at=level_at, first=first, second=second)


def to_ns(time):
    return int(np.datetime64(time[:-1], "ns").astype("int64"))


def before_the_kill(study, query):
    answer = study.query(f'{query} ON TIME 0 TO "{study.updated_at}"')
    assert answer.complete, answer.warnings
    return answer


def last(study, items):
    (row,) = study.query(f"SELECT {items} FROM setd ORDER BY time DESC LIMIT 1").rows()
    return row


def test_each_server_applies_every_update(study):
    rows = list(before_the_kill(study, "SELECT vr1 FROM setd").rows())
    for node in "n1", "n2", "n3":
        assert sorted({row["vr1"][node] for row in rows if node in row["vr1"]}) == list(range(UPDATES + 1))
    assert last(study, "vr1")["vr1"] == dict.fromkeys(("n1", "n2", "n3"), UPDATES + LATER_UPDATES)


def test_no_follower_applies_an_update_that_the_leader_has_not_proposed(study):
    # Before the first proposal, a server's zxid is an epoch with a count of 0.
    early = (
        "MAX(applied_zxid) % 4294967296 > 0 AND (COUNT(proposed_zxid) = 0 OR MAX(applied_zxid) > MAX(proposed_zxid))"
    )
    answer = before_the_kill(study, f"SELECT applied_zxid, proposed_zxid FROM setd WHEN {early}")
    assert answer.cuts_examined > 3 * UPDATES
    assert list(answer.rows()) == []


def test_killing_the_leader_shows_a_leaderless_episode(study):
    (query,) = re.findall(r"```sql\n(SELECT role.*?)```", (ROOT / "docs" / "zookeeper.md").read_text(), re.DOTALL)
    at_start, after_the_kill, *_ = study.query(query).rows()
    assert at_start["end"] < study.updated_at < after_the_kill["start"] < after_the_kill["end"]
    (then,) = study.query(f'SELECT role, epoch FROM setd ON TIME "{after_the_kill["end"]}"').rows()
    assert then["role"][study.second.name] == "leader"
    assert set(last(study, "epoch")["epoch"].values()) == {then["epoch"][study.second.name]}
    assert then["epoch"][study.second.name] > 1


def test_the_time_in_which_the_killed_leader_was_silent_is_never_complete(study):
    # A range up to the present would also have a gap whenever ingest is a few seconds behind.
    answer = study.query(f'SELECT vr1 FROM setd WHEN false ON TIME 0 TO "{study.level_at}"')
    assert not answer.complete
    assert all(f'"{study.first.name}"' in warning for warning in answer.warnings)


def test_versions_follow_deletions_closed_sessions_and_a_restart(study):
    for versions in last(study, "version")["version"].values():
        own = {path: version for path, version in versions.items() if not path.startswith("/zookeeper")}
        assert own == {"/": 0, "/private": 0, "/r1": UPDATES + LATER_UPDATES}
    # Replaying its transaction log takes a server through old versions that no client sees.
    assert study.query("SELECT vr1 FROM setd WHEN EXISTS n IN NODES : (vr1[n] < PREV(vr1[n]))").cuts_matched == 0


def test_connections_are_counted(study):
    updating = "SELECT client_connections AS c FROM setd WHEN MIN(vr1) > 0"
    assert list(before_the_kill(study, updating).rows())[-1]["c"] == {"n1": 1, "n2": 0, "n3": 0}
    assert last(study, "client_connections")["client_connections"] == {"n1": 0, "n2": 0, "n3": 0}
