"""A node's default name, the mark of its runs, and the names of its logs."""

import hashlib
import signal
import socket
import subprocess
import sys
import time

import pytest

import retrolog
from retrolog.pump import Pump, Settings
from retrolog.tokens import NOWHERE, parse_token
from retrolog.transport import Destination
from tests.support.client import T0, Wall, numbers, run_service, spooled, wait_until

HOST = socket.gethostname()


@pytest.fixture(autouse=True)
def no_name(monkeypatch):
    monkeypatch.delenv("RETROLOG_NODE", raising=False)


def test_a_run_takes_the_lowest_name_that_is_free(tmp_path):
    nodes = [retrolog.connect(tmp_path) for _ in range(3)]
    assert [node.name for node in nodes] == [HOST, f"{HOST}_2", f"{HOST}_3"]
    nodes[1].close()
    with retrolog.connect(tmp_path) as again, retrolog.connect(tmp_path / "other") as elsewhere:
        assert (again.name, elsewhere.name) == (f"{HOST}_2", HOST)
    assert all(node.close() for node in nodes)


def test_a_kill_frees_the_name_even_while_a_fork_lives(tmp_path):
    source = "import os, sys, retrolog; retrolog.connect(sys.argv[1]); os.fork() or print(flush=True); sys.stdin.read()"
    command = [sys.executable, "-W", "ignore", "-c", source, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        with retrolog.connect(tmp_path) as beside:
            process.kill()
            process.wait()
            with retrolog.connect(tmp_path) as after:
                assert (beside.name, after.name) == (f"{HOST}_2", HOST)


def test_where_no_lock_can_be_had_the_name_is_the_hosts(tmp_path):
    (tmp_path / "spool").mkdir()
    (tmp_path / "spool" / "names").touch()
    with retrolog.connect(tmp_path) as first, retrolog.connect(tmp_path) as second:
        assert first.name == second.name == HOST


def test_without_open_file_locks_names_are_held_by_flock(tmp_path, monkeypatch):
    monkeypatch.setattr("retrolog.locks._HAS_OFD_LOCKS", False)
    with retrolog.connect(tmp_path, durable=True) as first, retrolog.connect(tmp_path) as second:
        assert (first.name, second.name) == (HOST, f"{HOST}_2") and not list(tmp_path.glob("spool/*.lock"))


@pytest.mark.parametrize("first", ["log.set('x', 0)", "node.name"])
@pytest.mark.parametrize("given", [None, "web"])
def test_forked_workers_are_nodes_of_their_own_unless_the_name_was_given(tmp_path, given, first):
    source = f"""
        (ready, is_ready), (end, ending) = os.pipe(), os.pipe()
        for number in range(3):
            if not os.fork():
                os.close(ending)
                {first}
                os.write(is_ready, b".")
                os.read(end, 1)
                log.set("x", number)
                os.write(1, f"{{node.name}} ".encode())
                sys.exit()
            os.read(ready, 1)
        os.close(ending)
        for _ in range(3):
            os.wait()
    """
    printed = run_service(tmp_path, source, settings=repr(given))
    parent, *workers = spooled(tmp_path)
    names = [given or f"{HOST}_{number}" for number in (2, 3, 4)]
    found = sorted((numbers(frames, "x")[-1], frames[0].node, frames[0].forked) for frames in workers)
    assert found == [(number, name, bool(given)) for number, name in enumerate(names)]
    assert (parent[0].node, sorted(printed.split())) == (given or HOST, names)


def test_a_forked_worker_starts_above_the_floor_of_the_name_that_it_takes(tmp_path):
    floor = time.time_ns() + 50 * 10**9
    retrolog.connect(tmp_path, f"{HOST}_2", wall_ns=Wall(floor)).close()
    token = run_service(tmp_path, "os.wait() if os.fork() else print(node.send(), end='')", settings="None")
    assert parse_token(token)[0] > floor // 1000 * 1000


def test_a_runs_id_tells_where_it_logs_to(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    mark = hashlib.sha256(f"folder:{tmp_path.resolve()}".encode()).hexdigest()[:3].replace("000", "001")
    for url, expected in (tmp_path, mark), (tmp_path / "link", mark), ("", NOWHERE):
        with retrolog.connect(url, "n1") as node:
            assert parse_token(node.send())[1][:3] == expected


def test_with_kafka_names_and_marks_go_by_the_topic(tmp_path):
    source = """if 1:
        import os, sys, retrolog, retrolog.kafka
        retrolog.kafka.KafkaWriter = None  # so that nothing is dialled
        for topic in "a", "a", "b":
            node = retrolog.connect(f"kafka://127.0.0.1:1/{topic}")
            print(node.name, node.send()[20:23], flush=True)
        os._exit(0)
    """
    environment = {"XDG_STATE_HOME": str(tmp_path), "RETROLOG_DURABLE": "1"}
    printed = subprocess.check_output([sys.executable, "-c", source], env=environment, text=True)
    a, b = (hashlib.sha256(place).hexdigest()[:3] for place in (b"kafka:a", b"kafka:b"))
    assert printed.split() == [HOST, a, f"{HOST}_2", a, HOST, b]
    assert len(list(tmp_path.glob("retrolog/names/*"))) == 3


def test_a_log_is_on_record_before_it_can_be_written_to(tmp_path):
    source = "node.flush(60); retrolog.pump.ANNOUNCE_S = 60; node.log('new'); os.kill(os.getpid(), 9)"
    run_service(tmp_path, source, status=-signal.SIGKILL)
    assert spooled(tmp_path)[0][-1].logs == ["app", "new"]


class Broker:
    """Takes every frame at once, and acknowledges only while it is up."""

    def __init__(self):
        self.up = True
        self.taken, self.acknowledged = b"", b""

    def send(self, frame):
        self.taken += frame
        return True

    def confirm(self, timeout_s):
        if up := self.up:
            self.acknowledged = self.taken
        return up

    def close(self):
        pass


def test_opening_a_log_waits_for_the_broker_but_not_again_while_it_is_stuck(tmp_path, monkeypatch):
    broker = Broker()
    destination = Destination(lambda run_id: broker, tmp_path / "clocks" / "n1")
    monkeypatch.setattr("retrolog.pump.ANNOUNCE_S", 3600)
    pump = Pump(Settings("n1", False, lambda name: destination, "abc", Wall(T0), 0, 1 << 20))
    with retrolog.Node(pump) as node:
        node.log("first")
        assert b"first" in broker.acknowledged
        broker.up = False
        with monkeypatch.context() as patch:
            patch.setattr("retrolog.pump.ANNOUNCE_S", 0.01)
            node.log("second")
        node.log("third")
        assert b"second" not in broker.acknowledged
        broker.up = True
        wait_until(lambda: b"third" in broker.acknowledged and not pump._stuck)
        node.log("fourth")
        assert b"fourth" in broker.acknowledged
