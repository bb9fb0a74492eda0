"""Small runs with messages, written out in milliseconds, for the tests of POSSIBLY."""

from retroscope.api.database import Database
from retroscope.blockstore.ledger import Ledger, Run, Span
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import RECEIPTS, make_writes
from retroscope.rql.times import format_time, parse_time
from tests.support.stored import commit_writes

MS = 10**6
T0 = 1_767_225_600_000 * MS
TWO_HOLDERS = "COUNT(h FOR h IN holds IF h) > 1"
# a lets go 2 ms before b takes the lock, by their own clocks.
HAND_OVER = [(1, "a", "holds", True), (10, "a", "holds", False), (12, "b", "holds", True), (30, "b", "holds", False)]


def at(ms):
    return T0 + round(ms * MS)


def iso(ms):
    return format_time(at(ms))


def in_ms(rows, column="time"):
    return [(parse_time(row[column]) - T0) / MS for row in rows]


def run_of(node, first=0, last=100, logs=("app",), **fields):
    span = Span(0, 0, at(first) - 1, at(last))
    return Run(node, at(first), (span,), frozenset(logs), **{"closed": True} | fields)


def commit_run(store, writes=(), messages=(), runs=None, **ledger):
    """A write is (ms, node, variable, value[, key]), and a message (sent ms, the sender's run, received ms, node).

    Each node has one run, which has its name, unless `runs` are given.
    """
    if runs is None:
        nodes = {write[1] for write in writes} | {node for message in messages for node in message[1::2]}
        runs = {node: run_of(node) for node in nodes}
    sent = {}
    for time, run, _, _ in sorted(messages):
        sent[run] = sent.get(run, (at(time),))[0], at(time)
    rows = [(at(time), node, "app", name, next(iter(key), None), value) for time, node, name, value, *key in writes]
    commit_writes(store, rows, Ledger(runs, sent=sent, **ledger))
    if messages:
        times, senders, received, nodes = zip(*messages, strict=True)
        table = make_writes(time=list(map(at, received)), node=nodes, int=list(map(at, times)), text=senders)
        store.commit({RECEIPTS: table}, Ledger())


def database_of(folder, *run, **ledger):
    store = Store.open(folder, create=True, block_rows=4)
    commit_run(store, *run, **ledger)
    return Database(store, patience_s=0, shard_rows=1)
