"""Driving the client, and reading back what it left in a store."""

import subprocess
import sys
import textwrap
import time
from pathlib import Path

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


def run_service(folder, source, *, status=0):
    """Run a program in which `node` logs to the folder and `log` is open, and return what it printed."""
    start = (
        "import os, signal, sys, time, retrolog\nnode = retrolog.connect(sys.argv[1], 'n1')\nlog = node.log('app')\n"
    )
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", start + textwrap.dedent(source), str(folder)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (status, "")
    return done.stdout
