"""The questions that people really ask, each against the staleness query's time for a cut, on one core."""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

import retroscope
from benchmarks.figures import Figure
from benchmarks.workloads import STALENESS, best_of, labels, replication, stamps, store_staleness
from retroscope.blockstore.ledger import Ledger
from retroscope.blockstore.reader import Reader
from retroscope.blockstore.store import Store
from retroscope.blockstore.values import labels_of, values_of
from retroscope.blockstore.writes import Series, make_writes, value_columns

_EVENTS = 6_000_000
_KEYS = 100_000
_SET_EVENTS = 200_000
_QUESTIONS = {
    "two leaders in one term": """SELECT role, term FROM raft WHEN EXISTS a, b IN NODES :
        (a != b AND role[a] = "leader" AND role[b] = "leader" AND term[a] = term[b])""",
    "a counter going backwards": "SELECT term FROM raft WHEN EXISTS n IN NODES : (term[n] < PREV(term[n]))",
    "commit beyond the quorum": """SELECT commit, stored FROM raft
        WHEN MAX(commit) > KTH(stored, FLOOR(COUNT(NODES) / 2) + 1)""",
    "a conserved sum": "SELECT balance FROM raft WHEN COUNT(balance) = {nodes} AND SUM(balance) != 1000 * {nodes}",
    "replicas that disagree": "SELECT digest FROM raft WHEN EXISTS a, b IN digest : (a != b) EPISODES LASTING 5ms",
    "no leader for two seconds": """SELECT role FROM raft
        WHEN COUNT(r FOR r IN role IF r = "leader") = 0 EPISODES LASTING 2s""",
}
_DISJOINT = "SELECT peers FROM raft WHEN EXISTS a, b IN peers : (CARDINALITY(a INTERSECT b) = 0)"


def run() -> list[Figure]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        store_staleness(folder / "staleness", 5, 2 * _EVENTS)
        _store_raft(folder / "5", 5)
        _store_raft(folder / "100", 100)
        _store_keyed(folder / "keyed")
        base_ns = _ns_per_cut(folder / "staleness", STALENESS)
        figures = [Figure("staleness, 5 nodes", base_ns, "ns/cut")]
        for question, text in _QUESTIONS.items():
            few_ns, many_ns = (_ns_per_cut(folder / str(nodes), text.format(nodes=nodes)) for nodes in (5, 100))
            figures.append(Figure(f"{question}: over staleness", few_ns / base_ns, "x", at_most=5))
            figures.append(Figure(f"{question}: 100 nodes over 5", many_ns / few_ns, "x", at_most=3))
        keyed_ns = _ns_per_cut(folder / "keyed", STALENESS.replace("WHEN", "PER KEY WHEN"))
        figures.append(Figure(f"PER KEY staleness, {_KEYS:,} keys: over staleness", keyed_ns / base_ns, "x", at_most=5))
        return [*figures, _sets(folder / "sets")]


def _ns_per_cut(folder: Path, text: str) -> float:
    seconds, result = best_of(lambda: retroscope.open(folder).query(text, workers=1), runs=4)
    if not 0 < result.cuts_matched < result.cuts_examined / 10:
        raise AssertionError(f"the trace should break this rarely, and it gave {result}: {text}")
    return seconds * 1e9 / result.cuts_examined


def _store_raft(folder: Path, nodes: int) -> None:
    """Each variable is wrong about once in 100,000 writes."""
    rng = np.random.default_rng(nodes)
    node, index = replication(rng, nodes, 0, _EVENTS // nodes)
    rounds, events = np.arange(len(node)) // nodes, len(node)

    def rarely() -> np.ndarray:
        return rng.random(events) < 1e-5

    def writes(times: np.ndarray | None = None, **values: object) -> pa.Table:
        times = stamps(rng, events) if times is None else times
        return make_writes(time=times, node=labels("n", node, nodes), **values)

    term = rounds // 50
    leads = (node == term % nodes) & (rounds % 50 > 1) & (rounds % 50 < 48) & (term % 500 > 0)
    roles = pa.DictionaryArray.from_arrays((leads | rarely()).astype(np.int32), ["follower", "leader"])
    together, transfers = stamps(rng, events), np.repeat(stamps(rng, events // 2), 2)
    # A transfer writes two nodes at one instant, so that the sum is kept.
    payer = rng.integers(0, nodes, events // 2)
    parties = np.stack([payer, (payer + rng.integers(1, nodes, len(payer))) % nodes], axis=1).ravel()
    moved, balance = np.repeat(rng.integers(1, 9, len(payer)), 2) * np.tile([-1, 1], len(payer)), np.empty(events, int)
    for each in range(nodes):
        balance[parties == each] = 1000 + np.cumsum(moved[parties == each])
    tables = {
        "role": writes(text=roles),
        "term": writes(int=term - rarely()),
        "stored": writes(together + 1, int=index),
        "commit": writes(together + 2, int=rounds - 2 + 3 * rarely()),
        "digest": writes(int=term * 2654435761 % 2**32 + rarely()),
        "balance": make_writes(time=transfers, node=labels("n", parties, nodes), int=balance + rarely()),
    }
    Store.open(folder, create=True).commit({Series("raft", name): table for name, table in tables.items()}, Ledger())


def _store_keyed(folder: Path) -> None:
    """Each round of replication is for a random key."""
    rng, rounds = np.random.default_rng(0), 2 * _EVENTS // 5
    node, version = replication(rng, 5, 0, rounds)
    key = rng.integers(0, _KEYS, rounds)
    order, counts = np.argsort(key, kind="stable"), np.bincount(key, minlength=_KEYS)
    own_version = np.empty(rounds, int)
    own_version[order] = np.arange(rounds) - np.repeat(np.cumsum(counts) - counts, counts)
    version += np.repeat(own_version - np.arange(rounds), 5)
    keys = labels("/znodes/", np.repeat(key, 5), _KEYS)
    writes = make_writes(time=stamps(rng, len(node)), node=labels("n", node, 5), key=keys, int=version)
    Store.open(folder, create=True).commit({Series("setd", "vr1"): writes}, Ledger())


def _sets(folder: Path) -> Figure:
    rng, series = np.random.default_rng(0), Series("raft", "peers")
    peers = [{f"n{n}" for n in rng.permutation(5)[: 2 if rng.random() < 0.01 else 3]} for _ in range(_SET_EVENTS)]
    nodes = labels("n", rng.integers(0, 5, _SET_EVENTS), 5)
    store = Store.open(folder, create=True)
    store.commit({series: make_writes(time=stamps(rng, _SET_EVENTS), node=nodes, **value_columns(peers))}, Ledger())

    def by_hand() -> int:
        latest, count = {}, 0
        for tables in Reader(store, store.snapshot()).scan([series]):
            for node, members in zip(labels_of(tables[series], "node"), values_of(tables[series]), strict=True):
                latest[node] = members
                count += any(len(a & b) == 0 for a in latest.values() for b in latest.values())
        return count

    loop_seconds, count = best_of(by_hand)
    seconds, result = best_of(lambda: retroscope.open(folder).query(_DISJOINT, workers=1))
    if count != result.cuts_matched or not count:
        raise AssertionError(f"the loop counts {count} cuts, and Retroscope {result.cuts_matched}")
    return Figure("a set query: speed over a hand-written loop's", loop_seconds / seconds, "x", at_least=1 / 3)
