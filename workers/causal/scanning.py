"""The scan of a POSSIBLY query. It makes the cuts that any scan would, and gives each group every step of its window.

An event's `made_at` is the stamp of its step. Besides the writes there are two kinds of tick:

| Code | Meaning |
|---|---|
| A state, as `blockstore.lives.Edge` has it | The event's node joins or leaves NODES. This is a step of that node |
| `ONLY_IF_MATCHED` | The range opens while this key is finished, so it has a cut only if its last one matched |
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from retroscope.blockstore.writes import EARLIEST, last_places
from retroscope.rql.physical import Plan
from retroscope.workers.causal.window import edge_of
from retroscope.workers.jit import Bundle, Loop
from retroscope.workers.scan.batch import MISSING, NO_KEY, TICK, Array, Batch, capacity, concat, grown, ticks
from retroscope.workers.scan.broadcast import NONE_SPARED, Broadcaster, Sieve, Spared
from retroscope.workers.scan.labels import Labels
from retroscope.workers.scan.lives import Edges
from retroscope.workers.scan.merging import Scan

ONLY_IF_MATCHED = -1
_NOTHING = -1


def has_life_events(plan: Plan) -> bool:
    return bool(plan.lives) or plan.drops_retired


class StepScan(Scan):
    def __init__(self, plan: Plan, keys: Labels, opening: int | None, begin: int) -> None:
        super().__init__(plan, keys, opening, begin)
        self._broadcaster = _Replayer(plan, opening) if plan.query.per_key else None
        self.opening, self._edges_until = opening, EARLIEST - 1

    @property
    def all_edges(self) -> Edges:
        return self._all_edges

    def forget(self, keys: Array) -> None:
        super().forget(keys)
        if isinstance(self._broadcaster, _Replayer):
            self._broadcaster.forget(keys)

    def _with_unsets(self, batches: Iterator[Batch], until: int, rows: int) -> Iterator[Batch]:
        for batch in super()._with_unsets(batches, until, rows):
            batch = self._with_lives(batch) if has_life_events(self._plan) else batch
            yield batch if self._broadcaster else _stamped(batch)

    def _with_lives(self, batch: Batch) -> Batch:
        """An edge that makes no cut, since it is before the first write, goes with the next event."""
        edges, self._edges_until = self._all_edges.between(self._edges_until, batch.time[-1]), int(batch.time[-1])
        if not len(edges.times):
            return batch
        times = batch.time[np.searchsorted(batch.time, edges.times)]
        lives = replace(ticks(times), node=edges.nodes.astype(np.int32), code=edges.states, written=edges.times)
        both = concat([lives, batch])
        return both[np.argsort(both.time, kind="stable")]


def _stamped(batch: Batch) -> Batch:
    """The unsets at the end of a run are a step of their own, and not part of the run's last."""
    if batch.written is None:
        return batch
    return replace(batch, written=np.where(batch.variable == TICK, batch.written, batch.time))


class _Replayer(Broadcaster):
    """A key that is new, or was finished, gets all the window's steps that have no key, and not only the last ones."""

    def __init__(self, plan: Plan, opening: int | None) -> None:
        super().__init__(plan)
        self._opening, self._skew_ns = opening if plan.finishing else None, max(plan.query.skew_ns or 0, 1)
        self._slots = (len(plan.inputs) + 1) * len(plan.nodes)
        self._shared: Batch | None = None  # those in the window, and the ones that stood before it
        self._given_until = np.full(1, MISSING)  # by key
        self._has_begun = np.zeros(1, np.bool_)  # likewise, up to the opening

    def forget(self, keys: Array) -> None:
        self._given_until[keys] = MISSING

    def codes(self) -> list[Array]:
        return [*super().codes(), *([] if self._shared is None else [self._shared.code])]

    def broadcast(self, batch: Batch, keys: int, rows: int, sieve: Sieve | None) -> Iterator[tuple[Batch, Spared]]:
        return ((each, NONE_SPARED) for each in self._opened(batch, keys, rows))

    def _opened(self, batch: Batch, keys: int, rows: int) -> Iterator[Batch]:
        self._given_until = grown(self._given_until, (capacity(keys),), MISSING)
        opening = self._opening
        if opening is None or opening < batch.time[0]:
            yield from self._replayed(batch, keys, rows)
            return
        first, end = (int(np.searchsorted(batch.time, opening, side)) for side in ("left", "right"))
        self._has_begun = grown(self._has_begun, (capacity(keys),))
        self._has_begun[batch.key[:end]] = True
        yield from self._replayed(batch[:first], keys, rows)
        opened = list(self._replayed(batch[first:end], keys, rows))
        if first < end:
            self._has_begun[NO_KEY] = self._has_begun[self.unfinished(opening)] = False
            if len(finished := np.flatnonzero(self._has_begun).astype(np.int32)):
                codes = np.full(len(finished), ONLY_IF_MATCHED)
                both = concat([*opened, replace(ticks(np.full(len(finished), opening)), key=finished, code=codes)])
                opened = [both[np.argsort(both.key, kind="stable")]]
        yield from opened
        yield from self._replayed(batch[end:], keys, rows)

    def _replayed(self, batch: Batch, keys: int, rows: int) -> Iterator[Batch]:
        """The plain broadcast is given ticks in place of the shared steps, and so tells where the cuts are."""
        if not len(batch):
            return
        is_shared = (batch.key == NO_KEY) & ((batch.variable != TICK) | (batch.code != MISSING))
        if is_shared.any():
            fresh = _stamped(batch[np.flatnonzero(is_shared)])
            self._shared = fresh if self._shared is None else concat([self._shared, fresh])
            variables, codes = (
                np.where(is_shared, np.int32(TICK), batch.variable),
                np.where(is_shared, MISSING, batch.code),
            )
            batch = replace(batch, variable=variables, code=codes)
        for given, _ in super().broadcast(batch, keys, rows, None):
            cuts = replace(given, written=None)
            yield from [cuts] if self._shared is None else self._filled(cuts, self._shared, rows)
        if (shared := self._shared) is not None:
            old = int(np.searchsorted(shared.made_at, edge_of(int(batch.time[-1]), self._skew_ns), "right"))
            if old > self._slots:
                self._shared = shared[np.r_[last_places(self._slots_of(shared)[:old]), np.arange(old, len(shared))]]

    def _slots_of(self, shared: Batch) -> Array:
        slots: Array = (shared.variable - TICK) * np.int64(self._nodes) + shared.node
        return slots

    def _filled(self, cuts: Batch, shared: Batch, rows: int) -> Iterator[Batch]:
        """Put before each event the shared steps that its key has yet to get. Those of its own time go at its tick."""
        until, since = cuts.time - (cuts.variable != TICK), np.empty(len(cuts), np.int64)
        _exchange(0, len(cuts), cuts.key, until, self._given_until, since)
        edges = np.full(len(cuts), MISSING) if edge_of(0, self._skew_ns) == EARLIEST else cuts.time - self._skew_ns
        first, old, end = (np.searchsorted(shared.made_at, each, "right") for each in (since, edges, until))
        most = np.cumsum(1 + np.clip(old - first, 0, self._slots) + np.maximum(end - np.maximum(first, old), 0))
        start, both = 0, concat([shared, cuts])
        while start < len(cuts):
            last = min(int(np.searchsorted(most, most[start] + rows)), len(cuts) - 1)
            stop = int(np.searchsorted(cuts.time, cuts.time[last], "right"))
            out = np.empty((2, most[stop - 1] - (most[start - 1] if start else 0)), np.int64)
            ranges = Bundle(first=first, old=old, end=end, slots=self._slots_of(shared), count=len(shared))
            count = _interleave(start, stop, ranges, np.full(self._slots, _NOTHING), self._slots, *out)
            sources, events = out[:, :count]
            yield replace(both[sources], time=cuts.time[events], key=cuts.key[events], written=both.made_at[sources])
            start = stop


@Loop
def _exchange(begin: int, end: int, keys: Array, until: Array, given_until: Array, since: Array) -> None:
    for at in range(begin, end):
        since[at] = given_until[keys[at]]
        given_until[keys[at]] = max(since[at], until[at])


@Loop
def _interleave(
    begin: int, end: int, ranges: Bundle, standing: Array, slots: int, sources: Array, events: Array
) -> int:
    """List for each event the shared steps from `first` to `end`, of which before `old` only those that stood there."""
    count, passed = 0, 0
    for at in range(begin, end):
        while passed < ranges.old[at]:
            standing[ranges.slots[passed]] = passed
            passed += 1
        for slot in range(slots if ranges.first[at] < passed else 0):
            if standing[slot] >= ranges.first[at]:
                sources[count], events[count] = standing[slot], at
                count += 1
        for source in range(max(ranges.first[at], passed), ranges.end[at]):
            sources[count], events[count] = source, at
            count += 1
        sources[count], events[count] = ranges.count + at, at
        count += 1
    return count
