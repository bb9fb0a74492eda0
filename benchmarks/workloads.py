"""Seeded traces for the query benchmarks, and the way that they time a query."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from retroscope.blockstore.ledger import Ledger
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import Series, make_writes

T = TypeVar("T")

BEGINNING = 1_767_225_600 * 10**9
STALENESS = "SELECT vr1 FROM setd WHEN EXISTS v1, v2 IN vr1 : (v1 - v2 >= 2)"
_ROWS_IN_COMMIT = 4 << 20
_TURNS = 9


def labels(prefix: str, numbers: Any, count: int) -> pa.Array:
    return pa.DictionaryArray.from_arrays(numbers.astype(np.int32), [f"{prefix}{number}" for number in range(count)])


def stamps(rng: np.random.Generator, count: int, after: int = BEGINNING) -> Any:
    """Distinct HLC times, 1 to 100 µs apart."""
    return after + np.cumsum(rng.integers(1, 101, count)) * 1000


def replication(rng: np.random.Generator, nodes: int, first_round: int, rounds: int) -> tuple[Any, Any]:
    """Every node applies each version, in a random order. In one round of 200, some node is a version late."""
    node = rng.permuted(np.tile(np.arange(nodes), (rounds, 1)), axis=1).ravel()
    version = np.repeat(np.arange(first_round, first_round + rounds), nodes)
    return node, version - (rng.random(len(node)) < 0.005 / nodes)


def staleness_trace(nodes: int, events: int) -> Iterator[pa.Table]:
    rng, after, rounds = np.random.default_rng(nodes), BEGINNING, events // nodes
    for first in range(0, rounds, _ROWS_IN_COMMIT // nodes):
        node, version = replication(rng, nodes, first, min(_ROWS_IN_COMMIT // nodes, rounds - first))
        times = stamps(rng, len(node), after)
        after = int(times[-1])
        yield make_writes(time=times, node=labels("n", node, nodes), int=version)


def store_staleness(folder: Path, nodes: int, events: int) -> Store:
    store = Store.open(folder, create=True)
    for writes in staleness_trace(nodes, events):
        store.commit({Series("setd", "vr1"): writes}, Ledger())
    return store


def best_of(work: Callable[[], T], runs: int = 3, clock: Callable[[], float] = time.process_time) -> tuple[float, T]:
    """Return the least seconds of some runs, by default of CPU in all threads, and what the last gave."""
    seconds = []
    for _ in range(runs):
        started = clock()
        result = work()
        seconds.append(clock() - started)
    return min(seconds), result


def in_turns(*works: Callable[[], object], clock: Callable[[], float] = time.process_time) -> list[float]:
    """Return the median seconds of each. They take turns, so that a drift in the machine's speed reaches them all."""
    seconds = [[best_of(work, 1, clock)[0] for work in works] for _ in range(_TURNS)]
    medians: list[float] = np.median(seconds, axis=0).tolist()
    return medians
