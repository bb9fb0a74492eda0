"""Past a limit the client neither raises nor grows, and what it leaves out is a gap."""

import threading
from pathlib import Path
from unittest import mock

import pytest

import retrolog
from retrolog.frame import FOREVER, Column, FrameError, Loss, decode_frame
from retrolog.losses import Losses
from retrolog.spool import SpoolWriter
from tests.limits.page import stated
from tests.support.client import T0, Wall, drained, lingering_gaps, state_gaps, values
from tests.support.frames import frame, int64s

BITS = stated("An integer, signed")
VALUE_BYTES = stated("A value")
DEPTH = stated("Nesting of a value")
NAME_BYTES = stated("A name or key, in UTF-8")
FRAME_BYTES = stated("A [frame](frame-format.md)")


def nested(depth, width=1):
    value = 1
    for _ in range(depth):
        value = [value] * width
    return value


def causes():
    return {gap.cause for gap in state_gaps(drained("store"))}


def refused(node, write):
    """Return why the write was refused."""
    before = node.stats().bad_values
    write()
    assert node.stats().bad_values > before
    return node.stats().last_error


@pytest.mark.parametrize("case", ["integer", "text", "list", "depth"])
def test_a_value(case):
    greatest, too_great, message = {
        "integer": lambda: (2 ** (BITS - 1) - 1, [2 ** (BITS - 1), 1 << 10**8], f" {BITS} signed bits"),
        "text": lambda: ("a" * VALUE_BYTES, ["a" * (VALUE_BYTES + 1), "é" * 10**8], f" {VALUE_BYTES} bytes"),
        "list": lambda: ([0] * (VALUE_BYTES - 5), [[0] * VALUE_BYTES, nested(30, 10)], f" {VALUE_BYTES} bytes"),
        "depth": lambda: (nested(DEPTH), [nested(DEPTH + 1), nested(100_000)], f" {DEPTH} deep"),
    }[case]()
    with retrolog.connect("store", "n1") as node:
        node.log("app").set("x", greatest)
        for value in too_great:
            assert message in refused(node, lambda value=value: node.log("app").set("x", value))
    assert (values(drained("store"), "x"), causes()) == ([greatest], {"value"})


def test_an_update():
    most = stated("One `update`")
    with retrolog.connect("store", "n1") as node:
        log = node.log("app")
        log.update(x="a" * (most // 2 - 150), y="a" * (most // 2 - 150))
        assert f" {most} bytes" in refused(node, lambda: log.update(x="b" * (most // 2), y="b" * (most // 2)))
        assert f" {most} bytes" in refused(node, lambda: log.update(dict.fromkeys(range(20_000), 1)))
    assert ([text[0] for text in values(drained("store"), "x")], causes()) == (["a"], {"value"})


def test_a_ttl():
    most_s = stated("`ttl_s`") * 86_400
    with retrolog.connect("store", "n1") as node:
        log = node.log("app")
        log.set("x", 1, ttl_s=most_s)
        for ttl_s in most_s + 1, 1 << 10**8:
            assert f"at most {most_s}" in refused(node, lambda ttl_s=ttl_s: log.set("y", 1, ttl_s=ttl_s))
    assert (values(drained("store"), "x")[0], causes()) == (1, {"value"})


def test_names_and_keys():
    longest = "é" * (NAME_BYTES // 2)
    with retrolog.connect("store", "n1") as node:
        log = node.log("app")
        log.set(longest, 1, key=longest)
        for name in longest + "a", "a" * VALUE_BYTES:
            assert f" {NAME_BYTES} bytes" in refused(node, lambda name=name: log.set(name, 2))
            assert f" {NAME_BYTES} bytes" in refused(node, lambda name=name: log.set(longest, 2, key=name))
        refused(node, lambda: log.set("é" * 10**8, 2))
    store = drained("store")
    assert (values(store, longest), {gap.cause for gap in lingering_gaps(store)}) == ([1], {"value"})


def test_the_names_of_logs():
    most = stated("The names of a node's logs, together")
    with retrolog.connect("store", "n1") as node:
        for at in range(10_000):
            node.log(f"{at:01021}").set("x", at)  # a name takes three bytes more than its text
    assert (values(drained("store"), "x"), causes()) == (list(range(most // 1024)), {"value"})


@pytest.mark.parametrize("more", [0, 1, 20_000])
def test_keys_in_doubt(more):
    keys = range(stated("Keys that hold a refused value at once") + more)
    with retrolog.connect("store", "n1") as node:
        for value in object(), 1:
            for key in keys:
                node.log("app").set("x", value, key=key)
    assert bool(lingering_gaps(drained("store"))) == bool(more)


def test_losses_in_a_frame():
    def declared(count):
        losses = Losses()
        losses.add(Loss("value", 10 * at, 10 * at + 1, "app", f"x{at}") for at in range(count))
        return losses.declare(FOREVER)

    most = stated("Losses in one frame")
    assert len(declared(most)) == most
    for count in most + 1, 100_000:
        assert declared(count) == [Loss("value", 0, 10 * count - 9)]


def test_the_buffer():
    """Six gigabytes are written while the disk stands still."""
    moving, send = threading.Event(), SpoolWriter.send
    with retrolog.connect("store", "n1", **{stated("Writes that wait for the disk or broker"): 1 << 20}) as node:
        with mock.patch.object(SpoolWriter, "send", lambda *given: moving.wait() and send(*given)):
            for at in range(30_000):
                node.log("app").set("x", str(at).ljust(200_000))
            moving.set()
        assert node.stats().dropped_events > 29_000
    assert (values(drained("store"), "x")[-1].strip(), causes()) == ("29999", {"overflow"})


@pytest.mark.parametrize("ahead_s", [4, 6, 10**9])
def test_skew(ahead_s):
    token = retrolog.connect("", "n2", wall_ns=Wall(T0 + ahead_s * 10**9)).send()
    with retrolog.connect("store", "n1", wall_ns=Wall(), **{stated("How far ahead a peer's stamp is"): 5}) as node:
        node.log("app").set("x", 1)
        node.receive(token)
    assert causes() == (set() if ahead_s < 5 else {"clock"})


def test_a_frame():
    def of_size(size_bytes):
        def with_text(length):
            texts = ["a" * 70_000] * 11 + ["a" * length]
            return frame(0, columns=[Column("app", "x", "text", int64s(*range(150, 162)), texts=texts)])

        return with_text(70_000 + size_bytes - len(with_text(70_000)))

    assert len(decode_frame(of_size(FRAME_BYTES)).columns[0].texts) == 12
    for size_bytes in FRAME_BYTES + 1, 100 * FRAME_BYTES:
        with pytest.raises(FrameError, match=f"has {size_bytes} bytes, and may have at most {FRAME_BYTES}$"):
            decode_frame(of_size(size_bytes))
    drained("store")
    Path("store/spool").mkdir(parents=True, exist_ok=True)
    Path("store/spool/0123456789abcdef-0000000000.frames").write_bytes(of_size(size_bytes) + frame(1, goodbye=True))
    assert (values(drained("store"), "x"), "frames" in causes()) == ([1], True)
