"""Seeded runs with messages, for the benchmark of POSSIBLY. Writes are about 100 µs apart."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from benchmarks.workloads import BEGINNING, labels
from retroscope.blockstore.ledger import Ledger, Run, Span
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import RECEIPTS, Series, make_writes

APART_NS = 100_000
_WRITES_OF_A_KEY = 20_000


class Trace(NamedTuple):
    """A message is sent just after one write, and received just before another."""

    nodes: int
    node: Any  # of each write
    values: dict[str, Any]  # each write sets all the variables
    senders: Any  # the writes
    receivers: Any
    is_keyed: bool = False

    @property
    def times(self) -> Any:
        return BEGINNING + np.cumsum(np.random.default_rng(0).integers(50, 151, len(self.node))) * (APART_NS // 100)

    @property
    def keys(self) -> Any:
        return np.arange(len(self.node)) // _WRITES_OF_A_KEY * self.is_keyed


def replication(nodes: int, writes: int, *, is_healthy: bool) -> Trace:
    """A primary sends each version to its followers. A healthy one waits for all their answers before the next."""
    rounds, rng = writes // nodes, np.random.default_rng(nodes)
    followers = rng.permuted(np.tile(np.arange(1, nodes), (rounds, 1)), axis=1)
    node = np.column_stack([np.zeros(rounds, np.int64), followers]).ravel()
    applied = np.flatnonzero(node)
    sent, answered = applied - applied % nodes, applied[applied < len(node) - nodes]
    # The other hears from all its followers only after every fourth version.
    answered = answered if is_healthy else answered[answered // nodes % 4 == 0]
    senders, receivers = np.r_[sent, answered], np.r_[applied, answered - answered % nodes + nodes]
    return Trace(nodes, node, {"version": np.arange(len(node)) // nodes}, senders, receivers)


def elections(nodes: int, writes: int, *, is_healthy: bool) -> Trace:
    """In each round a new leader tells the others. The old one steps down last, or if unhealthy first and unheard.

    The unhealthy run has a new term only at every fourth round.
    """
    rounds, rng = writes // nodes, np.random.default_rng(nodes)
    leader = np.cumsum(rng.integers(1, nodes, rounds)) % nodes
    old, rank = np.roll(leader, 1), rng.random((rounds, nodes))
    rank[np.arange(rounds), old] = 2 if is_healthy else -2
    rank[np.arange(rounds), leader] = -1
    node, number = np.argsort(rank, axis=1).ravel(), np.repeat(np.arange(rounds), nodes)
    elected = np.flatnonzero(node == leader[number])[number]
    told = np.flatnonzero(np.arange(len(node)) > elected)
    values = {"role": (node == leader[number]).astype(np.int64), "term": number if is_healthy else number // 4}
    return Trace(nodes, node, values, elected[told], told)


def lock(nodes: int, writes: int, *, is_healthy: bool) -> Trace:
    """Each holder lets go before the next takes the lock. If unhealthy, one hand-over in four has no message."""
    rng = np.random.default_rng(nodes)
    node = np.repeat(np.cumsum(rng.integers(1, nodes, writes // 2)) % nodes, 2)
    freed = np.arange(1, len(node) - 1, 2)
    freed = freed if is_healthy else freed[rng.random(len(freed)) < 0.75]
    return Trace(nodes, node, {"holds": np.arange(len(node)) % 2 == 0}, freed, freed + 1, is_keyed=True)


def transfers(nodes: int, writes: int, *, is_healthy: bool) -> Trace:
    """One node pays and then another is paid. In the unhealthy run, one transfer in four has no message."""
    rng, count = np.random.default_rng(nodes), writes // 2
    payer = rng.integers(0, nodes, count)
    node = np.column_stack([payer, (payer + rng.integers(1, nodes, count)) % nodes]).ravel()
    change, balance = np.repeat(rng.integers(1, 10, count), 2) * np.tile([-1, 1], count), np.zeros(2 * count, np.int64)
    for each in range(nodes):
        balance[node == each] = np.cumsum(change[node == each])
    paid = np.arange(0, len(node), 2)
    paid = paid if is_healthy else paid[rng.random(count) < 0.75]
    return Trace(nodes, node, {"balance": balance}, paid, paid + 1)


def stored(trace: Trace, folder: Path) -> None:
    times, nodes = trace.times, labels("n", trace.node, trace.nodes)
    keys = {"key": labels("/lock/", trace.keys, int(trace.keys[-1]) + 1)} if trace.is_keyed else {}
    tables = {}
    for name, values in trace.values.items():
        column = {"bool" if values.dtype == bool else "int": values}
        if name == "role":
            column = {"text": pa.array(["follower", "leader"]).take(values)}
        tables[Series("app", name)] = make_writes(time=times, node=nodes, **keys, **column)
    # Each receipt has a stamp of its own, as a real client's does.
    received = times[trace.receivers] - 1 - trace.node[trace.senders]
    senders, receivers = (each[np.argsort(received)] for each in (trace.senders, trace.receivers))
    tables[RECEIPTS] = make_writes(
        time=np.sort(received),
        node=nodes.take(receivers),
        int=times[senders] + 1,
        text=labels("run", trace.node[senders], trace.nodes),
    )
    span = Span(0, 0, BEGINNING, int(times[-1]) + 1)
    runs = {
        f"run{n}": Run(f"n{n}", BEGINNING + 1, (span,), frozenset({"app"}), closed=True) for n in range(trace.nodes)
    }
    Store.open(folder, create=True).commit(tables, Ledger(runs))
