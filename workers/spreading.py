"""PER KEY: giving every key its own copy of the unkeyed writes, and putting each cut's events side by side."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from retroscope.workers.batch import NO_KEY, TICK, Array, Batch, capacity, concat, grown
from retroscope.workers.jit import loop

_NOTHING = -1


class Spreader:
    def __init__(self, variables: int, nodes: int) -> None:
        self._nodes = nodes
        self._standing: Batch | None = None  # the latest unkeyed write of each variable on each node
        self._places = np.full(variables * nodes, _NOTHING)  # where each of those is
        self._is_known = np.zeros(1, np.bool_)
        self._known = np.zeros(1, np.int32)  # how many keys have been written, and then those keys

    def spread(self, batch: Batch, keys: int, rows: int) -> Iterator[Batch]:
        self._is_known, self._known = grown(self._is_known, (capacity(keys),)), grown(self._known, (capacity(keys),))
        if self._standing is None and batch.key.min() != NO_KEY:
            _learn(batch.key, self._is_known, self._known)
            yield _by_key(batch)
            return
        pool = batch if self._standing is None else concat([self._standing, batch])
        slots = np.where(pool.variable == TICK, _NOTHING, pool.variable * self._nodes + pool.node)
        at, room = len(pool) - len(batch), rows
        while at < len(pool):
            out = np.empty((3, room), np.int64)
            at, count, needed = _spread(pool.time, pool.key, slots, at, self._places, self._is_known, self._known, out)
            room = max(rows, needed)
            if count:
                source, key, time = out[:, :count]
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


@loop
def _learn(keys: Array, is_known: Array, known: Array) -> None:
    for key in keys:
        if not is_known[key]:
            is_known[key] = True
            known[0] += 1
            known[known[0]] = key


@loop
def _spread(
    times: Array, keys: Array, slots: Array, start: int, places: Array, is_known: Array, known: Array, out: Array
) -> tuple[int, int, int]:
    """Fill `out` with (source, key, time). Returns where it stopped, how many it gave, and the room it needs next."""
    count = 0
    while start < len(times):
        end, unkeyed, fresh = start, 0, 0
        while end < len(times) and times[end] == times[start]:
            unkeyed += int(keys[end] == NO_KEY)
            fresh += int(keys[end] != NO_KEY and not is_known[keys[end]])
            end += 1
        standing = 0
        for place in range(len(places) if fresh else 0):
            standing += int(places[place] != _NOTHING)
        needed = fresh * standing + unkeyed * (int(known[0]) + fresh) + end - start
        if count + needed > out.shape[1]:
            return start, count, needed
        first = count
        for at in range(start, end):
            if keys[at] != NO_KEY and not is_known[keys[at]]:
                is_known[keys[at]] = True
                known[0] += 1
                known[known[0]] = keys[at]
                for source in places:
                    if source != _NOTHING:
                        out[0, count], out[1, count] = source, keys[at]
                        count += 1
        for at in range(start, end):
            if keys[at] == NO_KEY:
                if slots[at] != _NOTHING:
                    places[slots[at]] = at
                for number in range(1, known[0] + 1):
                    out[0, count], out[1, count] = at, known[number]
                    count += 1
        for at in range(start, end):  # last, so that a keyed write stands against an unkeyed one of its time
            if keys[at] != NO_KEY:
                out[0, count], out[1, count] = at, keys[at]
                count += 1
        for at in range(first, count):
            out[2, at] = times[start]
        start = end
    return start, count, 0
