"""Driving the client, and reading back what it left in a store."""

import struct
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from retrolog.frame import decode_frame, frame_size
from retroscope.blockstore import vouching
from retroscope.blockstore.reader import Reader
from retroscope.blockstore.store import Store
from retroscope.blockstore.values import labels_of
from retroscope.blockstore.writes import RECEIPTS, times_of
from retroscope.ingest.spool import Spool
from tests.support.stored import stored_writes

T0 = 1_767_225_600 * 10**9
ROOT = Path(__file__).parents[2]


class Wall:
    """A wall clock that moves only when it is set."""

    def __init__(self, now=T0):
        self.now = now

    def __call__(self):
        return self.now


def drained(folder):
    store = Store.open(folder, create=True)
    Spool(store).drain()
    return store


def values(store, variable):
    return [write[5] for write in stored_writes(store) if write[3] == variable]


def times(store, variable):
    return [write[0] for write in stored_writes(store) if write[3] == variable]


def runs(store):
    return sorted(store.snapshot().ledger.runs.values(), key=lambda run: run.started)


def gaps(store, *, later_s=0):
    return vouching.gaps(store.snapshot().ledger, now=time.time_ns() + later_s * 10**9)


def state_gaps(store):
    """Leave out the gaps in the message edges, which make no answer incomplete."""
    return [gap for gap in gaps(store) if gap.cause != "edges"]


def lingering_gaps(store):
    return [gap for gap in gaps(store) if gap.lingers]


def receipts(store):
    """Return each message edge as (time of receipt, node, time of send, sending run)."""
    edges = []
    for tables in Reader(store, store.snapshot()).scan([RECEIPTS]):
        table = tables[RECEIPTS]
        columns = times_of(table).tolist(), labels_of(table, "node"), table["int"].to_pylist(), labels_of(table, "text")
        edges += zip(*columns, strict=True)
    return edges


def wait_until(condition, timeout_s=20):
    deadline_s = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline_s, "it did not happen in time"
        time.sleep(0.01)


def spooled(folder):
    """Return the frames of each run in a spool, earliest run first. A frame may be there twice, but none is missing."""
    found = {}
    for path in sorted(Path(folder, "spool").glob("*.frames")):
        data, at = path.read_bytes(), 0
        while (size := frame_size(data, at)) and at + size <= len(data):
            frame = decode_frame(data[at : at + size])
            assert found.setdefault(frame.run, {}).setdefault(frame.sequence, frame) == frame
            at += size
    in_order = [[frames[sequence] for sequence in range(len(frames))] for frames in found.values()]
    return sorted(in_order, key=lambda frames: frames[0].started)


def ints(frames, variable):
    """Return the stamp and the value of each write of an integer, frame by frame."""
    writes = []
    for frame in frames:
        columns = [column for column in frame.columns if column.variable == variable]
        pairs = (zip(_int64s(column.times), _int64s(column.numbers), strict=True) for column in columns)
        writes += sorted(pair for column in pairs for pair in column)
    return writes


def numbers(frames, variable):
    return [value for _, value in ints(frames, variable)]


def _int64s(data):
    return struct.unpack(f"<{len(data) // 8}q", data)


def run_service(folder, source, *, status=0, settings="'n1'"):
    """Run a program in which `node` logs to the folder and `log` is open, and return what it printed."""
    start = "import os, signal, sys, time, retrolog\n"
    start += f"node = retrolog.connect(sys.argv[1], {settings})\nlog = node.log('app')\n"
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", start + textwrap.dedent(source), str(folder)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (status, ""), (done.returncode, done.stderr)
    return done.stdout
