"""A store for the web console, in which each thing that it must show happens at a known time."""

from retroscope.blockstore.ledger import Gap, Ledger, Run, Span
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import RECEIPTS, make_writes
from tests.support.stored import commit_writes

MS = 10**6
T0 = 1_767_225_600 * 10**9
END = T0 + 10_000 * MS
NODES = ("n1", "n2", "n3")
SPLIT = T0 + 4000 * MS + 123  # n2 is a second leader for 1 ns
GAP = (T0 + 7000 * MS, T0 + 8000 * MS)  # n3 dropped events of the log raft
HUGE = 2**63 - 2
MARKUP = '<img src=x onerror="window.harmed=1"><b>'
ESCAPES = "\x1b[31mred\x07\u202eevil"
TWO_LEADERS = 'SELECT role, term FROM raft WHEN COUNT(n FOR n IN NODES IF role[n] = "leader") > 1'


def store_incident(folder):
    writes = []
    for at, node in enumerate(NODES):
        writes += [(T0 + at, node, "raft", "role", None, "follower" if at else "leader")]
        writes += [(T0 + at, node, "raft", "term", None, 1), (T0 + 6000 * MS + at, node, "raft", "term", None, 2)]
        writes += [(T0 + step * 50 * MS + at * MS, node, "raft", "commit", None, step) for step in range(1, 200)]
        for key, delay in (("/cart", 0), ("/orders", 1500 * MS)):
            writes += [(T0, node, "kv", "version", key, 1)]
            writes += [(T0 + 2000 * MS + delay * (node == "n3"), node, "kv", "version", key, 5 if delay else 2)]
    roles = [(SPLIT, "n2", "leader"), (SPLIT + 1, "n2", "follower"), (T0 + 5000 * MS, "n1", "follower")]
    roles += [(T0 + 5200 * MS, "n3", "candidate"), (T0 + 6000 * MS, "n3", "leader")]
    writes += [(time, node, "raft", "role", None, role) for time, node, role in roles]
    writes += [(T0 + step * 1000 * MS + 1, "n1", "big", "offset", None, HUGE - 3 + step) for step in range(4)]
    for node, text in ((MARKUP, ESCAPES), ("constructor", MARKUP), (ESCAPES, {MARKUP: [ESCAPES]})):
        writes += [(T0 + 1000 * MS, node, MARKUP, MARKUP, None, text), (T0, node, MARKUP, ESCAPES, MARKUP, text)]
    runs = {f"run-{node}": Run(node, T0, (Span(0, 0, T0, END),), frozenset({"raft"}), closed=True) for node in NODES}
    gaps = (Gap("overflow", *GAP, "n3", frozenset({"raft"})), Gap("overflow", T0, END, MARKUP, frozenset({MARKUP})))
    store = Store.open(folder, create=True)
    commit_writes(store, writes, Ledger(runs, gaps=gaps))
    sent = [T0 + step * 10 * MS + 1000 for step in range(1000)]
    received = [time + MS // 2 for time in sent]
    receipts = make_writes(time=received, node=["n2", "n3"] * 500, int=sent, text=["run-n1"] * 1000)
    store.commit({RECEIPTS: receipts}, Ledger())
    return store
