"""PER KEY: giving every key its own copy of the unkeyed writes, and putting each cut's events side by side."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from retroscope.workers.jit import Loop
from retroscope.workers.scan.batch import NO_KEY, TICK, Array, Batch, capacity, concat, grown

_NOTHING = -1
_PLACES, _ROOM, _GIVEN, _NEEDED = range(4)


class Broadcaster:
    def __init__(self, variables: int, nodes: int) -> None:
        self._nodes = nodes
        self._standing: Batch | None = None  # the latest unkeyed write of each variable on each node
        self._places = np.full(variables * nodes, _NOTHING)  # where each of those is
        self._is_known = np.zeros(1, np.bool_)
        self._known = np.zeros(1, np.int32)  # how many keys have been written, and then those keys

    def broadcast(self, batch: Batch, keys: int, rows: int) -> Iterator[Batch]:
        self._is_known, self._known = grown(self._is_known, (capacity(keys),)), grown(self._known, (capacity(keys),))
        if self._standing is None and batch.key.min() != NO_KEY:
            _learn(0, len(batch), batch.key, self._is_known, self._known)
            yield _by_key(batch)
            return
        pool = batch if self._standing is None else concat([self._standing, batch])
        slots = np.where(pool.variable == TICK, _NOTHING, pool.variable * self._nodes + pool.node)
        at, room = len(pool) - len(batch), rows
        while at < len(pool):
            out, sizes = np.empty((room, 3), np.int64), np.array([len(self._places), room, 0, 0])
            at = _broadcast(
                at, len(pool), pool.time, pool.key, slots, self._places, self._is_known, self._known, out, sizes
            )
            room = max(rows, int(sizes[_NEEDED]))
            if sizes[_GIVEN]:
                source, key, time = out[: sizes[_GIVEN]].T.copy()
                copies = pool[source]
                yield _by_key(replace(copies, time=time, key=key.astype(np.int32), written=copies.time))
        held = self._places != _NOTHING
        self._standing = pool[self._places[held]] if held.any() else None
        self._places[held] = np.arange(held.sum())


def _by_key(batch: Batch) -> Batch:
    """Order the events of each instant by key, and otherwise leave them as they are."""
    same_time = batch.time[1:] == batch.time[:-1]
    if not (same_time & (batch.key[1:] < batch.key[:-1])).any():
        return batch
    instants = np.r_[0, np.cumsum(~same_time)]
    return batch[np.argsort(instants << 32 | batch.key, kind="stable")]


@Loop
def _learn(begin: int, end: int, keys: Array, is_known: Array, known: Array) -> None:
    for at in range(begin, end):
        if not is_known[keys[at]]:
            _add_key(keys[at], is_known, known)


@Loop
def _broadcast(
    start: int,
    last: int,
    times: Array,
    keys: Array,
    slots: Array,
    places: Array,
    is_known: Array,
    known: Array,
    out: Array,
    sizes: Array,
) -> int:
    """Fill `out` with rows of (source, key, time) for as many whole instants as fit, and return where it stopped."""
    while start < last:
        end, unkeyed, fresh, standing = start, 0, 0, 0
        while end < last and times[end] == times[start]:
            unkeyed += keys[end] == NO_KEY
            fresh += keys[end] != NO_KEY and not is_known[keys[end]]
            end += 1
        for place in range(sizes[_PLACES] if fresh else 0):
            standing += places[place] != _NOTHING
        sizes[_NEEDED] = fresh * standing + unkeyed * (known[0] + fresh) + end - start
        if sizes[_GIVEN] + sizes[_NEEDED] > sizes[_ROOM]:
            return start
        for at in range(start, end):
            if keys[at] != NO_KEY and not is_known[keys[at]]:
                _add_key(keys[at], is_known, known)
                for place in range(sizes[_PLACES]):
                    if places[place] != _NOTHING:
                        _give(out, sizes, places[place], keys[at], times[start])
        for at in range(start, end):
            if keys[at] == NO_KEY:
                if slots[at] != _NOTHING:
                    places[slots[at]] = at
                for number in range(1, known[0] + 1):
                    _give(out, sizes, at, known[number], times[start])
        for at in range(start, end):  # last, so that a keyed write stands against an unkeyed one of its time
            if keys[at] != NO_KEY:
                _give(out, sizes, at, keys[at], times[start])
        start = end
    return start


def _add_key(key: int, is_known: Array, known: Array) -> None:
    is_known[key] = True
    known[0] += 1
    known[known[0]] = key


def _give(out: Array, sizes: Array, source: int, key: int, time: int) -> None:
    row = 3 * sizes[_GIVEN]
    out[row], out[row + 1], out[row + 2] = source, key, time
    sizes[_GIVEN] += 1
