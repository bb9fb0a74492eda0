"""A lock on a lease has two holders if the first is paused for longer than its lease.

Worker a takes etcd's lock, reads a counter, and is paused. Its lease runs out, and etcd gives the lock to b. Then a
wakes and carries on. This is how leases work, and no bug of etcd's.

The clock of a is 30 s behind, so by the stamps a was done long before b began. A plain query follows the stamps and
sees nothing. POSSIBLY also tries the other orders that the messages allow, for clocks that are up to 60 s apart.
"""

import subprocess
import sys
from pathlib import Path
from signal import SIGCONT, SIGSTOP

import httpx
import pytest

from casebook.child import Child
from tests.support.servers import free_ports, wait_for
from tools import parts

BUG = "A lock on an etcd lease has two holders when one is paused"
TWO_AT_ONCE = "COUNT(u FOR u IN updating IF u) > 1"
PLAIN = f"SELECT updating FROM counter WHEN {TWO_AT_ONCE}"
POSSIBLY = f"SELECT updating FROM counter WHEN POSSIBLY({TWO_AT_ONCE}, 60s)"


def test_only_possibly_finds_the_two_holders(retroscope, worker, counter, report):
    with worker("a", "--clock-behind-s=30") as a:
        a.wait_for("has read")
        a.send_signal(SIGSTOP)
        with worker("b") as b:
            b.wait_for("has read")
            a.send_signal(SIGCONT)
            a.finish()
            b.finish()

    assert counter.read_text() == "1"  # the overlap was real: one of the two updates is lost
    retroscope.never(PLAIN)
    retroscope.sometimes(POSSIBLY)
    report(BUG, "the lease alone", PLAIN)
    report(BUG, "the lease alone", POSSIBLY)


def test_a_lock_on_the_file_itself_keeps_them_apart(retroscope, worker, counter, report):
    """The clocks and the pause are the same. But b now waits for a, and receives a token that proves the order."""
    with worker("a", "--lock-the-file", "--clock-behind-s=30") as a:
        a.wait_for("has read")
        a.send_signal(SIGSTOP)
        with worker("b", "--lock-the-file") as b:
            b.wait_for("has the lease")
            a.send_signal(SIGCONT)
            a.finish()
            b.finish()

    assert counter.read_text() == "2"
    retroscope.never(POSSIBLY)
    report(BUG, "with a lock on the file too", POSSIBLY)


@pytest.fixture
def worker(retroscope, etcd, counter):
    def start(node, *options):
        program = Path(__file__).with_name("worker.py")
        return Child([sys.executable, program, etcd, counter, *options], retroscope.env(node))

    return start


@pytest.fixture
def counter(tmp_path):
    path = tmp_path / "counter"
    path.write_text("0")
    return path


@pytest.fixture
def etcd(servers_allowed, tmp_path):
    """The URL of a real etcd server."""
    parts.require("etcd")
    url, peer = (f"http://127.0.0.1:{port}" for port in free_ports(2))
    command = ["etcd", "--listen-client-urls", url, "--advertise-client-urls", url, "--listen-peer-urls", peer]
    command += ["--initial-advertise-peer-urls", peer, "--initial-cluster", f"default={peer}"]
    with subprocess.Popen(command, cwd=tmp_path) as server:
        try:
            wait_for(lambda: is_healthy(url), "etcd")
            yield url
        finally:
            server.kill()


def is_healthy(url):
    try:
        return httpx.get(f"{url}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False
