"""PER KEY: giving each unfinished key its own copy of the unkeyed writes, and ordering each instant by key."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from retroscope.rql.physical import Plan
from retroscope.workers.jit import Loop
from retroscope.workers.scan.batch import NO_KEY, TICK, Array, Batch, capacity, concat, grown
from retroscope.workers.scan.holdings import Holdings, hold, is_finished

_NOTHING = -1
_PLACES, _ROOM, _GIVEN, _NEEDED, _WIDTH, _REST_NS = range(6)
_UNSEEN, _KNOWN, _FINISHED = range(3)  # a key's phase


class Broadcaster:
    def __init__(self, plan: Plan) -> None:
        self._nodes = len(plan.nodes)
        self._standing: Batch | None = None  # the latest unkeyed write of each variable on each node
        self._places = np.full(len(plan.inputs) * self._nodes, _NOTHING)  # where each of those is
        self._phases = np.zeros(1, np.int8)
        self._known = np.zeros(1, np.int32)  # how many keys are in that phase, and then those keys
        self._holdings = Holdings(len(plan.inputs), self._nodes)
        self._rest_ns = plan.finishing.rest_ns if plan.finishing else _NOTHING

    def unfinished(self, time: int) -> Array:
        if self._rest_ns != _NOTHING:
            holdings = self._holdings
            state = self._phases, self._known, holdings.rows, holdings.width
            _prune_all(0, int(self._known[0]), time, *state, self._rest_ns)
        return self._known[1 : self._known[0] + 1]

    def finished(self, time: int) -> Array:
        self.unfinished(time)
        return np.flatnonzero(self._phases == _FINISHED)

    def forget(self, keys: Array) -> None:
        self._phases[keys] = _UNSEEN

    def broadcast(self, batch: Batch, keys: int, rows: int) -> Iterator[Batch]:
        self._phases, self._known = grown(self._phases, (capacity(keys),)), grown(self._known, (capacity(keys),))
        holdings = self._holdings
        holdings.fit(keys if self._rest_ns != _NOTHING else 1)
        if self._standing is None and batch.key.min() != NO_KEY:
            _learn(0, len(batch), batch.key, self._phases, self._known)
            if self._rest_ns != _NOTHING:
                holdings.take(batch)
            yield _by_key(batch)
            return
        pool = batch if self._standing is None else concat([self._standing, batch])
        slots = np.where(pool.variable == TICK, _NOTHING, pool.variable * self._nodes + pool.node)
        at, room = len(pool) - len(batch), rows
        while at < len(pool):
            out = np.empty((room, 3), np.int64)
            sizes = np.array([len(self._places), room, 0, 0, holdings.width, self._rest_ns])
            state = self._places, self._phases, self._known, holdings.rows
            at = _broadcast(at, len(pool), pool.time, pool.made_at, pool.key, slots, pool.code, *state, out, sizes)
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
def _learn(begin: int, end: int, keys: Array, phases: Array, known: Array) -> None:
    for at in range(begin, end):
        if phases[keys[at]] != _KNOWN:
            _add_key(keys[at], phases, known)


@Loop
def _prune_all(_: int, __: int, time: int, phases: Array, known: Array, rows: Array, width: int, rest_ns: int) -> None:
    _prune(time, phases, known, rows, width, rest_ns)


@Loop
def _broadcast(
    start: int,
    last: int,
    times: Array,
    made_at: Array,
    keys: Array,
    slots: Array,
    codes: Array,
    places: Array,
    phases: Array,
    known: Array,
    rows: Array,
    out: Array,
    sizes: Array,
) -> int:
    """Fill `out` with rows of (source, key, time) for as many whole instants as fit, and return where it stopped."""
    while start < last:
        end, unkeyed, fresh, standing = start, 0, 0, 0
        while end < last and times[end] == times[start]:
            unkeyed += keys[end] == NO_KEY
            end += 1
        if unkeyed and sizes[_REST_NS] != _NOTHING:
            _prune(times[start], phases, known, rows, sizes[_WIDTH], sizes[_REST_NS])
        for at in range(start, end):
            fresh += keys[at] != NO_KEY and phases[keys[at]] != _KNOWN
        for place in range(sizes[_PLACES] if fresh else 0):
            standing += places[place] != _NOTHING
        sizes[_NEEDED] = fresh * standing + unkeyed * (known[0] + fresh) + end - start
        if sizes[_GIVEN] + sizes[_NEEDED] > sizes[_ROOM]:
            return start
        for at in range(start, end):
            if keys[at] != NO_KEY and phases[keys[at]] != _KNOWN:
                _add_key(keys[at], phases, known)
                for place in range(sizes[_PLACES]):
                    if places[place] != _NOTHING:
                        _give(out, sizes, places[place], keys[at], times[start])
        for at in range(start, end):
            if keys[at] != NO_KEY and made_at[at] < times[at]:
                _give(out, sizes, at, keys[at], times[start])
        for at in range(start, end):
            if keys[at] == NO_KEY:
                if slots[at] != _NOTHING:
                    places[slots[at]] = at
                for number in range(1, known[0] + 1):
                    _give(out, sizes, at, known[number], times[start])
        for at in range(start, end):  # last, so that a keyed write stands against an unkeyed one of its time
            if keys[at] != NO_KEY:
                if made_at[at] == times[at]:
                    _give(out, sizes, at, keys[at], times[start])
                if sizes[_REST_NS] != _NOTHING:
                    hold(rows, sizes[_WIDTH], keys[at], slots[at], codes[at], times[start])
        start = end
    return start


def _prune(time: int, phases: Array, known: Array, rows: Array, width: int, rest_ns: int) -> None:
    kept = 0
    for number in range(1, known[0] + 1):
        if is_finished(rows, width, known[number], time, rest_ns):
            phases[known[number]] = _FINISHED
        else:
            kept += 1
            known[kept] = known[number]
    known[0] = kept


def _add_key(key: int, phases: Array, known: Array) -> None:
    phases[key] = _KNOWN
    known[0] += 1
    known[known[0]] = key


def _give(out: Array, sizes: Array, source: int, key: int, time: int) -> None:
    row = 3 * sizes[_GIVEN]
    out[row], out[row + 1], out[row + 2] = source, key, time
    sizes[_GIVEN] += 1
