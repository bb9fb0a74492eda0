"""PER KEY: giving each unfinished key its own copy of the unkeyed writes, and ordering each instant by key.

With a sieve, a key for which WHEN can hold neither before nor after an unkeyed write is *spared* it. That cut is only
counted. When the key next has a cut that is evaluated, it is first given the unkeyed values that it has missed.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from retroscope.blockstore.writes import FOREVER
from retroscope.rql.physical import Plan, in_order
from retroscope.workers.jit import Loop
from retroscope.workers.scan.batch import MISSING, NO_KEY, TICK, Array, Batch, capacity, concat, grown
from retroscope.workers.scan.budget import Budget
from retroscope.workers.scan.holdings import Holdings, hold, is_empty

LEAST_KEYS_TO_SPARE = 32  # with fewer, it costs more to find what a key has missed than to give it every write
_TESTS_IN_BATCH = 1 << 25
_NOTHING = -1
# The words of `sizes`: settings, what lasts from one call of the loop to the next, and the counts of one call.
_PLACES, _WIDTH, _REST_NS, _OWN, _SHARED, _FEW, _ROOM = range(7)
_LAST_UNKEYED, _NONE_MAY_HOLD, _NONE_ENDS_BY = range(7, 10)
_GIVEN, _NEEDED, _TESTS, _COPIES, _WORDS = range(10, 15)


def may_hold(own: Array, at: int, shared: Array) -> Any:
    """Tell whether WHEN may hold, from a key's own parts of it, which begin at `at`, and those that all keys share."""
    return 1


class Sieve(NamedTuple):
    """See `evaluate.sieve`."""

    may_hold: Callable[[Array, int, Array], Any]
    own: int  # how many parts of each kind there are
    shared: int
    parts: Callable[
        [Batch], Array
    ]  # a row for each event; the last of its key and instant has the own, then the shared


class Spared(NamedTuple):
    """The cuts of a batch that have no event. Each is at the time of one that has."""

    times: Array
    totals: Array  # how many there are before each of those times, and in all

    def between(self, start: int, end: Any) -> Any:
        """Count them up to and including one time, or each of an array of times."""
        return self.totals[np.searchsorted(self.times, end, "right")] - self.totals[np.searchsorted(self.times, start)]


NONE_SPARED = Spared(np.empty(0, np.int64), np.zeros(1, np.int64))


class Broadcaster:
    def __init__(self, plan: Plan) -> None:
        self._nodes = len(plan.nodes)
        self._standing: Batch | None = None  # the latest unkeyed write of each variable on each node
        self._places = np.full(len(plan.inputs) * self._nodes, _NOTHING)  # where each of those is
        self._known = np.zeros(1, np.int32)  # how many keys have begun and are not finished, and then those keys
        # By key: whether it is one of those, whether WHEN may hold now, and up to when it has the unkeyed writes.
        self._is_known, self._may_hold, self._served = np.zeros(1, np.int8), np.zeros(1, np.int8), np.zeros(1, np.int64)
        self.own_parts, self.shared_parts = np.empty(0, np.int64), np.empty(0, np.int64)
        self._holdings = Holdings(len(plan.inputs), self._nodes)
        self._is_finishing = plan.finishing is not None
        self.frees_keys = plan.finishing.forgets_nodes if plan.finishing else _has_cuts_only_when_written(plan)
        self._sizes = sizes = np.zeros(_WORDS, np.int64)
        sizes[[_PLACES, _WIDTH, _FEW]] = len(self._places), self._holdings.width, LEAST_KEYS_TO_SPARE
        sizes[_REST_NS] = plan.finishing.rest_ns if plan.finishing else 0 if self.frees_keys else _NOTHING
        sizes[_LAST_UNKEYED] = MISSING
        self.budget = Budget(plan)

    def unfinished(self, time: int) -> Array:
        if self._sizes[_REST_NS] != _NOTHING:
            _prune_all(0, int(self._known[0]), time, self._is_known, self._known, self._holdings.rows, self._sizes)
        return self._known[1 : self._known[0] + 1]

    def broadcast(self, batch: Batch, keys: int, rows: int, sieve: Sieve | None) -> Iterator[tuple[Batch, Spared]]:
        """Every call must have the same sieve."""
        self._fit(keys, sieve)
        batch, sizes, holdings = _by_key(batch), self._sizes, self._holdings
        if sieve is None and self._standing is None and batch.key.min() != NO_KEY:
            _learn(0, len(batch), batch.key, self._is_known, self._known, self._served)
            if sizes[_REST_NS] != _NOTHING:
                holdings.take(batch)
            self.budget.spend(writes=len(batch), unkeyed=0, tests=0, copies=0, keys=int(self._known[0]))
            yield batch, NONE_SPARED
            return
        pool = batch if self._standing is None else concat([self._standing, batch])
        slots = np.where(pool.variable == TICK, _NOTHING, pool.variable * self._nodes + pool.node)
        first = at = len(pool) - len(batch)
        parts, spared = sieve.parts(batch) if sieve else np.empty(0, np.int64), np.zeros(len(pool), np.int64)
        events = pool.time, pool.made_at, pool.key, slots, pool.code, parts, first
        of_keys = self._is_known, self._may_hold, self._served, holdings.rows, self.own_parts
        state = self._places, self._known, np.empty(len(self._known), np.int32), self.shared_parts, *of_keys
        loop, room = _loop_with(sieve.may_hold if sieve else may_hold), rows
        steps = 4 * len(batch) + keys * int(np.count_nonzero(batch.key == NO_KEY))
        sizes[_NONE_ENDS_BY] = MISSING
        while at < len(pool):
            out = np.empty((room, 3), np.int64)
            sizes[_ROOM], sizes[_GIVEN:] = room, 0
            arguments = *events, *state, int(self._is_finishing), out, spared, sizes
            begin, at = at, loop.bind(arguments, steps if at == first else 0)(at, len(pool))
            given, needed, tests, copies = sizes[_GIVEN:].tolist()
            unkeyed = int(np.count_nonzero(pool.key[begin:at] == NO_KEY))
            self.budget.spend(writes=at - begin, unkeyed=unkeyed, tests=tests, copies=copies, keys=int(self._known[0]))
            room = max(rows, needed)
            if given:
                source, key, time = out[:given].T.copy()
                taken, some = pool[source], np.flatnonzero(spared[begin:at]) + begin
                yield (
                    _by_key(replace(taken, time=time, key=key.astype(np.int32), written=taken.time)),
                    Spared(pool.time[some], np.r_[0, np.cumsum(spared[some])]) if len(some) else NONE_SPARED,
                )
        held = self._places != _NOTHING
        self._standing = pool[self._places[held]] if held.any() else None
        self._places[held] = np.arange(held.sum())

    def codes(self) -> list[Array]:
        """Return the arrays that may hold the number of a text."""
        return [self.own_parts, self.shared_parts, *([] if self._standing is None else [self._standing.code])]

    def _fit(self, keys: int, sieve: Sieve | None) -> None:
        room = (capacity(keys),)
        self._known, self._is_known = grown(self._known, room), grown(self._is_known, room)
        self._may_hold, self._served = grown(self._may_hold, room), grown(self._served, room)
        self._holdings.fit(keys if self._sizes[_REST_NS] != _NOTHING else 1)
        if sieve:
            self._sizes[[_OWN, _SHARED]] = sieve.own, sieve.shared
            self.own_parts = grown(self.own_parts, (room[0] * sieve.own,))
            self.shared_parts = grown(self.shared_parts, (sieve.shared,))


def _has_cuts_only_when_written(plan: Plan) -> bool:
    """Tell whether, once the range has begun, a key with no values is the same as one that was never written."""
    facts, steps = plan.typer.catalog.variables, in_order(output.step for output in plan.outputs)
    return (
        plan.purpose in ("answer", "watch")
        and all(facts[each.variable].is_all_keyed for each in plan.inputs)
        and not (plan.query.shape or plan.looks_back or plan.lives or plan.drops_retired)
        and not any(step.op == "domain" and step.detail is None for step in steps)
    )


def _by_key(batch: Batch) -> Batch:
    """Order the events of each instant by key, and otherwise leave them as they are."""
    same_time = batch.time[1:] == batch.time[:-1]
    if not (same_time & (batch.key[1:] < batch.key[:-1])).any():
        return batch
    instants = np.r_[0, np.cumsum(~same_time)]
    return batch[np.argsort(instants << 32 | batch.key, kind="stable")]


@functools.lru_cache(maxsize=256)
def _loop_with(test: Callable[[Array, int, Array], Any]) -> Loop:
    """Return `_broadcast` with another `may_hold`, which the compiler then writes out in place."""
    return Loop(FunctionType(_broadcast.__code__, globals() | {"may_hold": test}))


@Loop
def _learn(begin: int, end: int, keys: Array, is_known: Array, known: Array, served: Array) -> None:
    for at in range(begin, end):
        if not is_known[keys[at]]:
            _add_key(keys[at], is_known, known, served)


@Loop
def _prune_all(_: int, __: int, time: int, is_known: Array, known: Array, rows: Array, sizes: Array) -> None:
    _prune(time, is_known, known, rows, sizes)


def _broadcast(
    start: int,
    last: int,
    times: Array,
    made_at: Array,
    keys: Array,
    slots: Array,
    codes: Array,
    parts: Array,
    first: int,
    places: Array,
    known: Array,
    chosen: Array,
    shared: Array,
    is_known: Array,
    may: Array,
    served: Array,
    rows: Array,
    own: Array,
    is_finishing: int,
    out: Array,
    spared: Array,
    sizes: Array,
) -> int:
    """Fill `out` with rows of (source, key, time) for as many whole instants as fit, and return where it stopped."""
    owns, stride = sizes[_OWN], sizes[_OWN] + sizes[_SHARED]
    while start < last and sizes[_TESTS] < _TESTS_IN_BATCH:
        t, keyed, end, count = times[start], start, start, 0  # the unkeyed events of an instant come first
        while end < last and times[end] == t:
            keyed += keys[end] == NO_KEY
            end += 1
        # Until there is an unkeyed write, the shared parts of any key are those of no values.
        if keyed > start or sizes[_LAST_UNKEYED] == MISSING:
            _share(parts, ((keyed if keyed > start else end) - 1 - first) * stride + owns, shared, sizes)
        if keyed > start:
            if is_finishing and t > sizes[_NONE_ENDS_BY]:
                sizes[_TESTS] += known[0]
                _prune(t, is_known, known, rows, sizes)
            is_few = known[0] < sizes[_FEW]
            if is_few or not sizes[_NONE_MAY_HOLD]:
                sizes[_TESTS] += known[0]
                for number in range(1, known[0] + 1):
                    chosen[count] = known[number]
                    count += may_hold(own, known[number] * owns, shared) | may[known[number]] | is_few
                sizes[_NONE_MAY_HOLD] = count == 0
            if known[0] and not count:  # so that the cuts which are spared have an event to be counted at
                chosen[0], count = known[1], 1

        behind, standing = 0, 0
        for number in range(count):
            behind += served[chosen[number]] < sizes[_LAST_UNKEYED]
        for at in range(keyed, end):
            behind += not is_known[keys[at]] or served[keys[at]] < sizes[_LAST_UNKEYED]
        for place in range(sizes[_PLACES] if behind else 0):
            standing += places[place] != _NOTHING
        sizes[_NEEDED] = behind * standing + (keyed - start) * (count + end - keyed) + end - keyed
        if sizes[_GIVEN] + sizes[_NEEDED] > sizes[_ROOM]:
            return start

        for at in range(keyed, end):
            if not is_known[keys[at]]:
                _add_key(keys[at], is_known, known, served)
            _catch_up(keys[at], t, times, places, served, out, sizes)
            if made_at[at] < t:
                _give(out, sizes, at, keys[at], t)
        if keyed > start:
            spared[start] = known[0] - count
            sizes[_COPIES] += count * (keyed - start)
            for number in range(count):
                key = chosen[number]
                _catch_up(key, t, times, places, served, out, sizes)
                _serve(key, t, start, keyed, served, out, sizes)
                may[key] = may_hold(own, key * owns, shared)
            for at in range(keyed, end):
                if served[keys[at]] < t:
                    spared[start] -= 1
                    _serve(keys[at], t, start, keyed, served, out, sizes)
            for at in range(start, keyed):
                if slots[at] != _NOTHING:
                    places[slots[at]] = at
            sizes[_LAST_UNKEYED] = t
        for at in range(keyed, end):  # last, so that a keyed write stands against an unkeyed one of its time
            key = keys[at]
            if made_at[at] == t:
                _give(out, sizes, at, key, t)
            if sizes[_REST_NS] != _NOTHING:
                hold(rows, sizes[_WIDTH], key, slots[at], codes[at], t)
                if codes[at] == MISSING:
                    sizes[_NONE_ENDS_BY] = min(sizes[_NONE_ENDS_BY], t)
            if at + 1 == end or keys[at + 1] != key:
                for part in range(owns):
                    own[key * owns + part] = parts[(at - first) * stride + part]
                may[key] = may_hold(own, key * owns, shared)
                sizes[_NONE_MAY_HOLD] &= 1 - may[key]
        start = end
    return start


def _share(parts: Array, at: int, shared: Array, sizes: Array) -> None:
    for part in range(sizes[_SHARED]):
        if shared[part] != parts[at + part]:
            shared[part], sizes[_NONE_MAY_HOLD] = parts[at + part], 0


def _prune(time: int, is_known: Array, known: Array, rows: Array, sizes: Array) -> None:
    """Take out the keys that are finished."""
    kept, width, none_ends_by = 0, sizes[_WIDTH], FOREVER
    for number in range(1, known[0] + 1):
        key = known[number]
        if is_empty(rows, width, key):
            is_known[key] = time - rows[key * width] <= sizes[_REST_NS]
            none_ends_by = min(none_ends_by, time) if is_known[key] else none_ends_by
        known[kept + 1] = key
        kept += is_known[key]
    known[0], sizes[_NONE_ENDS_BY] = kept, none_ends_by


def _add_key(key: int, is_known: Array, known: Array, served: Array) -> None:
    is_known[key], served[key] = 1, MISSING
    known[0] += 1
    known[known[0]] = key


def _catch_up(key: int, time: int, times: Array, places: Array, served: Array, out: Array, sizes: Array) -> None:
    """Give a key the unkeyed writes that stand and that it has not had."""
    if served[key] < sizes[_LAST_UNKEYED]:
        for place in range(sizes[_PLACES]):
            if places[place] != _NOTHING and times[places[place]] > served[key]:
                _give(out, sizes, places[place], key, time)
        served[key] = sizes[_LAST_UNKEYED]


def _serve(key: int, time: int, start: int, end: int, served: Array, out: Array, sizes: Array) -> None:
    served[key] = time
    for at in range(start, end):
        _give(out, sizes, at, key, time)


def _give(out: Array, sizes: Array, source: int, key: int, time: int) -> None:
    row = 3 * sizes[_GIVEN]
    out[row], out[row + 1], out[row + 2] = source, key, time
    sizes[_GIVEN] += 1
