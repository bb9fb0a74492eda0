"""CURATOR-696: Apache Curator's LeaderLatch elects two leaders after a ZooKeeper outage.

Each candidate has an ephemeral znode, and the one with the oldest leads. In a long outage, the leader gives its session
up. ZooKeeper does not know that: when it restarts, it keeps every old session for one more timeout. So the leader comes
back, in a new session, and finds its old znode still first in line.

Curator 5.6.0 takes the lead again. It does not notice when the old session expires and the next candidate is elected.
5.7.0 first checks that the znode belongs to its present session.
"""

import os
from pathlib import Path
from signal import SIGCONT, SIGSTOP

import pytest

from casebook.child import Child
from tests.support.servers import wait_for
from tools import parts
from tools.zookeeper import jars
from tools.zookeeper.ensemble import Ensemble, Setup

pytestmark = pytest.mark.long

BUG = "Curator: LeaderLatch elects two leaders after a session expires (CURATOR-696)"
TWO_LEADERS = "SELECT leader FROM latch WHEN COUNT(l FOR l IN leader IF l) > 1"


def test_5_6_0_elects_two_leaders(retroscope, zookeeper, report):
    outlast_the_leaders_session(retroscope, zookeeper, "5.6.0")
    retroscope.sometimes(TWO_LEADERS)
    report(BUG, "5.6.0", TWO_LEADERS)


def test_5_7_0_has_one_leader_at_a_time(retroscope, zookeeper, report):
    outlast_the_leaders_session(retroscope, zookeeper, "5.7.0")
    retroscope.never(TWO_LEADERS)
    report(BUG, "5.7.0", TWO_LEADERS)


def outlast_the_leaders_session(retroscope, zookeeper, release):
    """Elect a, with b next in line. Then stop ZooKeeper until a has given its session up, and start it again."""
    with candidate(release, zookeeper, retroscope.env("a"), session_s=10) as a:
        a.wait_for("leader = true")
        with candidate(release, zookeeper, retroscope.env("b"), session_s=40) as b:
            b.wait_for("in_line = true")

            zookeeper.stop()
            a.wait_for("connection = LOST")
            restart(zookeeper, a, b)

            a.wait_for("first_session = expired")
            b.wait_for("leader = true")
            a.finish()
            b.finish()

    # The bug needs a to be back before its first session expires. A run in which it was not would prove nothing.
    retroscope.sometimes('SELECT first_session FROM latch WHEN "alive" IN first_session AT NODES a')


def restart(zookeeper, *candidates):
    """Start ZooKeeper, and keep the candidates paused until it serves.

    A client that connects while the server is still loading may get no answer. It then waits for a whole session
    timeout, by which time its old session has expired.
    """
    for each in candidates:
        each.send_signal(SIGSTOP)
    zookeeper.start()
    wait_for(lambda: zookeeper.status("Mode"), "ZooKeeper")
    for each in candidates:
        each.send_signal(SIGCONT)


def candidate(release, zookeeper, env, session_s):
    """Start Candidate.java. Only Curator's own jars differ between the releases."""
    curator = parts.folder(f"curator-{release}") / "jars" / "*"
    class_path = os.pathsep.join([str(curator), jars.class_path("3.9"), str(jars.RETROLOG)])
    program = Path(__file__).with_name("Candidate.java")
    return Child(["java", "-cp", class_path, program, f"127.0.0.1:{zookeeper.port}", str(session_s)], env)


@pytest.fixture
def zookeeper(built, tmp_path):
    with Ensemble(tmp_path, [Setup()]) as ensemble:
        yield ensemble.leader()


@pytest.fixture(scope="module")
def built(servers_allowed):
    """Maven has built the Java client, and fetched ZooKeeper."""
    jars.build()
