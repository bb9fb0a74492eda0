import enum
import threading
import tracemalloc

import numpy as np
import pytest

import retrolog
from retrolog.frame import FOREVER, MAX_FRAME_BYTES, MAX_TTL_NS, encode_frame
from retrolog.spool import SpoolWriter
from tests.support.client import numbers, spooled


def ttls(folder):
    [frames] = spooled(folder)
    columns = [column for frame in frames for column in frame.columns]
    return [(column.variable, column.ttl_ns) for column in sorted(columns, key=lambda column: column.times[7::-1])]


@pytest.mark.parametrize("durable", [False, True])
def test_each_write_has_its_own_ttl(tmp_path, durable):
    with retrolog.connect(tmp_path, "n1", durable=durable) as node:
        log = node.log("app")
        for ttl_s in 30, None, 0.25, 1e-12, np.float32(2), enum.IntEnum("Ttl", "ONE").ONE, MAX_TTL_NS // 10**9:
            log.set("x", 1, ttl_s=ttl_s)
        log.update({"ttl_s": 1}, gone=None, ttl_s=5)
    expected = [("x", ttl_ns) for ttl_ns in (30 * 10**9, 0, 250_000_000, 1, 2 * 10**9, 10**9, MAX_TTL_NS)]
    assert ttls(tmp_path) == [*expected, ("ttl_s", 5 * 10**9), ("gone", 0)]
    assert node.stats() == retrolog.Stats()


@pytest.mark.parametrize(
    "ttl_s",
    [0, -1, True, "5", float("nan"), float("inf"), MAX_TTL_NS / 1e9 + 1, 10**400, [1]],
    ids=lambda ttl_s: repr(ttl_s)[:12],
)
def test_a_bad_ttl_is_a_bad_value(tmp_path, ttl_s):
    with retrolog.connect(tmp_path, "n1") as node:
        node.log("app").set("x", 1, ttl_s=ttl_s)
        node.log("app").update(y=1, ttl_s=ttl_s)
    [frames] = spooled(tmp_path)
    assert ttls(tmp_path) == [] and "ttl_s must be" in node.stats().last_error
    losses = {(loss.cause, loss.variable, loss.end) for loss in frames[-1].losses}
    assert losses == {("value", "x", FOREVER), ("value", "y", FOREVER)}


def test_jittered_ttls_keep_frames_within_their_limit(tmp_path):
    with retrolog.connect(tmp_path, "n1") as node:
        for value in range(12_000):
            node.log("app").set("x" * 1000, value, ttl_s=1 + value / 1000)
    [frames] = spooled(tmp_path)
    assert numbers(frames, "x" * 1000) == list(range(12_000))
    assert max(len(encode_frame(frame)) for frame in frames) <= MAX_FRAME_BYTES


def test_an_overflow_of_jittered_ttls_is_bounded_and_keeps_the_ttl_of_the_last_write(tmp_path, monkeypatch):
    back, send = threading.Event(), SpoolWriter.send
    with retrolog.connect(tmp_path, "n1", buffer_bytes=1 << 16) as node:
        log = node.log("app")
        monkeypatch.setattr(SpoolWriter, "send", lambda writer, frame: back.wait() and send(writer, frame))
        tracemalloc.start()
        for value in range(1, 30_001):
            log.set("x", value, key=value % 10, ttl_s=value)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        back.set()
    assert peak_bytes < 6 << 20 and node.stats().dropped_events > 20_000
    assert ttls(tmp_path)[-10:] == [("x", value * 10**9) for value in range(29_991, 30_001)]
