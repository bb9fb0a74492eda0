import socket
import threading
import time
from pathlib import Path

import pytest

import retrolog
from retroscope.blockstore.coverage import watermark
from tests.support.client import T0, Wall, drained, gaps, receipts, runs, times, values, wait_until


@pytest.fixture(autouse=True)
def settings(monkeypatch, tmp_path):
    monkeypatch.delenv("RETROLOG_URL", raising=False)
    monkeypatch.delenv("RETROLOG_NODE", raising=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("retrolog.pump.ANNOUNCE_S", 60)  # so `connect` waits for its frame also on a slow disk


def test_a_run_is_known_as_soon_as_connect_returns(tmp_path):
    with retrolog.connect(tmp_path, "n1"):
        store = drained(tmp_path)
        assert [(run.node, run.closed) for run in runs(store)] == [("n1", False)]
        assert [gap.cause for gap in gaps(store)] == ["pending"]
    assert gaps(drained(tmp_path)) == []


def test_an_idle_node_moves_the_watermark(tmp_path):
    wall = Wall()
    with retrolog.connect(tmp_path, "n1", wall_ns=wall):
        wall.now += 10**9
        wait_until(lambda: watermark(drained(tmp_path).snapshot().ledger, now=time.time_ns()) >= wall.now)


def test_writes_arrive_without_a_flush_and_at_once_with_one(tmp_path):
    with retrolog.connect(tmp_path, "n1") as node:
        node.log("app").set("x", 1)
        wait_until(lambda: values(drained(tmp_path), "x") == [1])
        node.log("app").set("x", 2)
        assert node.flush()
        assert values(drained(tmp_path), "x") == [1, 2]


def test_after_close_nothing_is_logged_and_no_thread_is_left(tmp_path):
    before = set(threading.enumerate())
    node = retrolog.connect(tmp_path, "n1")
    log = node.log("app")
    log.set("x", 1)
    assert node.close()
    log.set("x", 2)
    node.log("other").update(x=3)
    node.receive(node.send())
    assert node.flush() and node.close()
    assert values(drained(tmp_path), "x") == [1]
    wait_until(lambda: set(threading.enumerate()) <= before)


def test_with_no_url_nothing_is_logged_and_the_clock_propagates(tmp_path):
    before = set(threading.enumerate())
    relay = retrolog.connect(wall_ns=Wall())
    relay.log("app").set("x", 1)
    assert relay.name == socket.gethostname()
    assert relay.flush() and set(threading.enumerate()) <= before and not list(tmp_path.iterdir())
    with retrolog.connect("s", "a", wall_ns=Wall(T0 + 10**9)) as a, retrolog.connect("s", "b", wall_ns=Wall()) as b:
        a.log("app").set("x", "cause")
        relay.receive(a.send())
        b.receive(relay.send())
        b.log("app").set("x", "effect")
    assert values(drained("s"), "x") == ["cause", "effect"]


def test_settings_come_from_the_environment_and_survive_a_change_of_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("RETROLOG_URL", "new/store")
    monkeypatch.setenv("RETROLOG_NODE", "n7")
    with retrolog.connect() as node:
        monkeypatch.chdir(tmp_path / "new")
        node.log("app").set("x", 1)
    assert [(run.node, run.closed) for run in runs(drained(tmp_path / "new/store"))] == [("n7", True)]


@pytest.mark.parametrize("payload", ["héllo", "", b"\x00\xff", b""])
def test_wrap_and_unwrap_leave_an_edge(tmp_path, payload):
    with retrolog.connect(tmp_path, "a") as a, retrolog.connect(tmp_path, "b") as b:
        a.log("app").set("x", 1)
        assert b.unwrap(a.wrap(payload)) == payload
        assert b.unwrap(payload * 40) == payload * 40
    store = drained(tmp_path)
    [(received, receiver, sent, sender)] = receipts(store)
    assert (receiver, store.snapshot().ledger.runs[sender].node) == ("b", "a")
    assert times(store, "x")[0] < sent < received
    assert b.stats().bad_tokens == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": "s3://me:secret@bucket"}, r"cannot log to s3://\*\*\*@bucket"),
        ({"url": Path("kafka://127.0.0.1:1/topic")}, "must be given as text"),
        ({"node": ""}, "needs a name"),
        ({"node": "n" * 1025}, "at most 1024 bytes"),
        ({"node": 1.5}, "must be text"),
        ({"buffer_bytes": 4095}, "at least 4096"),
        ({"max_skew_s": -1}, "max_skew_s"),
        ({"max_skew_s": float("nan")}, "max_skew_s"),
        ({"wall_ns": lambda: 1.5}, "epoch nanoseconds"),
    ],
)
def test_bad_settings_raise_and_leave_nothing(tmp_path, settings, message):
    with pytest.raises(ValueError, match=message) as raised:
        retrolog.connect(**{"url": "store"} | settings)
    assert "secret" not in str(raised.value)
    assert not list(tmp_path.iterdir())


def test_a_folder_that_cannot_be_made_raises(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(NotADirectoryError):
        retrolog.connect(tmp_path / "file")
