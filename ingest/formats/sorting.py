"""Puts any number of rows in order of time, in bounded memory.

Batches gather in a pool. When it is full, it is sorted, and the rows that nothing can precede any more go out. If many
are left, they are saved as pages, and a page returns to the pool when its first row is due. So rows that come nearly in
order are never saved, and others are merged in as many rounds as their number needs.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from retroscope.blockstore.writes import FOREVER
from retroscope.ingest.formats.batch import Batch, borders_of, join
from retroscope.ingest.formats.scratch import Saved, Scratch

POOL_BYTES = 1 << 25
_PAGES_IN_POOL = 48


class Position(NamedTuple):
    time: int
    order: int = -1


END = Position(FOREVER)

# Batches, each with a position that no row of a later batch precedes. That of the last is END.
Stream = Iterable[tuple[Batch, Position]]


def in_order(stream: Stream, scratch: Scratch) -> Iterator[tuple[Batch, Position]]:
    """Yield the rows by `time` and then `order`. The rows of one time stay in one batch, unless they crowd the pool."""
    pages: list[tuple[Position, Saved]] = []
    pool: list[Batch] = []
    pool_bytes = 0
    for batch, rest in stream:
        pool.append(batch)
        pool_bytes += batch.size_bytes
        while True:
            while pages and pages[0][0] < rest and pool_bytes < POOL_BYTES:
                pool.append(scratch.load(heapq.heappop(pages)[1]))
                pool_bytes += pool[-1].size_bytes
            if not pool_bytes or (pool_bytes < POOL_BYTES and rest != END):
                break
            bound = min(rest, pages[0][0]) if pages else rest
            ready, left = _split(_sorted(_emptied(pool)), bound)
            pool_bytes = left.size_bytes
            if pool_bytes:
                bound = min(bound, _first(left))
            if pool_bytes > POOL_BYTES // 2:
                for page in left.cut(borders_of(left["size"], max(POOL_BYTES // _PAGES_IN_POOL, 1))):
                    heapq.heappush(pages, (_first(page), scratch.save(page)))
                pool_bytes = 0
            elif pool_bytes:
                pool.append(left)
            del left
            if len(ready):
                yield ready, bound


def _emptied(pool: list[Batch]) -> Batch:
    joined = join(pool)
    pool.clear()
    return joined


def _sorted(batch: Batch) -> Batch:
    times, orders = batch["time"], batch["order"]
    if ((times[1:] > times[:-1]) | ((times[1:] == times[:-1]) & (orders[1:] > orders[:-1]))).all():
        return batch
    is_ranked = (orders[1:] > orders[:-1]).all()
    return batch.take(np.argsort(times, kind="stable") if is_ranked else np.lexsort((orders, times)))


def _split(batch: Batch, bound: Position) -> tuple[Batch, Batch]:
    """Return the rows that may go out, and the rest."""
    times = batch["time"]
    count, end = int(np.searchsorted(times, bound.time)), int(np.searchsorted(times, bound.time, "right"))
    if batch["size"][count:].sum() > POOL_BYTES // 2:
        count += int(np.searchsorted(batch["order"][count:end], bound.order))
    if count in (0, len(batch)):
        nothing = Batch(batch.rows.schema.empty_table(), ())
        return (batch, nothing) if count else (nothing, batch)
    # Copies, since a slice of a few rows would keep the whole pool in memory.
    return batch.take(np.arange(count)), batch.take(np.arange(count, len(batch)))


def _first(batch: Batch) -> Position:
    return Position(int(batch["time"][0]), int(batch["order"][0]))
