"""Ranks for the (node, key) pairs of a query without PER KEY. A pair that holds no value gives up its rank."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from retroscope.blockstore.writes import EARLIEST
from retroscope.rql.physical import Plan, in_order, work
from retroscope.workers.causal.window import edge_of
from retroscope.workers.evaluate.primitives import prefetch
from retroscope.workers.jit import Loop
from retroscope.workers.scan.batch import Array, Batch, capacity, constant, grown
from retroscope.workers.scan.holdings import Holdings
from retroscope.workers.scan.members import FREE, Members, find, home

# So many ranks are given out before any is taken back. It is less where each cut or row visits all of them.
LEAST_RANKS, LEAST_VISITED_RANKS = 1 << 16, 1 << 9
_EVENTS_AHEAD = 16  # pairs come in any order, so each one's entry would otherwise be waited for


class Pairs(Members):
    """A loop need not be told of a rank that changes hands, since it keeps nothing for a pair that has no values."""

    def __init__(self, plan: Plan, key_texts: Sequence[str | None]) -> None:
        super().__init__(key_texts)
        steps = in_order(output.step for output in plan.outputs)
        is_visited = work(steps, 1, 2) > work(steps, 1, 1) or any(s.op == "state" and s.detail.by_pair for s in steps)
        self._least = self._most = LEAST_VISITED_RANKS if is_visited else LEAST_RANKS
        self._holdings = Holdings(len(plan.inputs), 1)  # by rank
        self._free = np.empty(0, np.int64)  # those below the count, ascending
        self._skew_ns = plan.query.skew_ns or 0
        self._events = 0  # since it last looked for empty pairs

    def ranked(self, batch: Batch) -> Iterator[Batch]:
        """A batch with many new pairs comes out in parts, since a rank can change hands only between two of them."""
        while len(batch):
            if self._total >= self._least and 2 * self._events >= self._total:
                self._take_back(self._total // 4)
            rank = np.empty(len(batch), np.int32)
            end = self._give(batch, 0, len(batch), min(max(self._most - self._total, 1), len(batch)), rank)
            if end < len(batch):
                begin, end = end, int(np.searchsorted(batch.time, batch.time[end], "right"))
                self._give(batch, begin, end, end - begin, rank)
            self._events += end
            self._holdings.fit(self.width)
            self._holdings.take(replace(batch[:end], key=rank[:end], node=constant(0, end)))
            yield replace(batch[:end], rank=rank[:end])
            batch = batch[end:]

    def keys_with_values(self) -> Array:
        """Afterwards no other key has a rank."""
        self._take_back(0)
        return np.asarray(self.ranks[self.ranks[:, 0] != FREE, 0] >> 32)

    def _give(self, batch: Batch, begin: int, end: int, most: int, rank: Array) -> int:
        """Rank the events until `most` new pairs are not enough, and return where that was."""
        count, free = int(self.counts[0]), self._free[:most]
        spare = np.concatenate([free, np.arange(count, count + most - len(free))])
        self._make_room(most)
        firsts = np.zeros(most + 1, np.int64)
        end = _rank(begin, end, batch.key, batch.node, self.ranks, len(self.ranks), spare, most, firsts, rank)
        if fresh := int(firsts[0]):
            given, events = spare[:fresh], firsts[1 : fresh + 1]
            self._total, self._free, self._order = self._total + fresh, self._free[fresh:], None
            self.counts[0] = max(count, given[-1] + 1)
            self.nodes = grown(self.nodes, (1, capacity(int(self.counts[0]))))
            self.keys = grown(self.keys, (self.width,))
            self.nodes[0, given], self.keys[given] = batch.node[events], batch.key[events]
        return end

    def _take_back(self, unless_at_most: int) -> None:
        """Free the ranks of the pairs that have no values, unless there are too few of those to be worth it."""
        is_held = np.bitwise_or.reduce(self._holdings.rows[: self.counts[0], 1:], axis=1) != 0
        written = self._holdings.rows[: self.counts[0], 0]
        is_held |= written > edge_of(int(written.max(initial=EARLIEST)), self._skew_ns)  # POSSIBLY may undo that unset
        held = np.flatnonzero(is_held)
        if self._total - len(held) > unless_at_most:
            self._total, self._order, self.counts[0] = len(held), None, held.max(initial=-1) + 1
            self._free = np.flatnonzero(~is_held[: self.counts[0]])
            pairs = self.keys[held].astype(np.int64) << 32 | self.nodes[0, held]
            self._hash(np.column_stack([pairs, held]), 2 * max(2 * len(held), self._least))
        self._most, self._events = max(2 * self._total, self._least), 0


@Loop
def _rank(
    begin: int,
    end: int,
    keys: Array,
    nodes: Array,
    ranks: Array,
    slots: int,
    spare: Array,
    most: int,
    firsts: Array,
    out: Array,
) -> int:
    """`firsts` gets the number of new pairs, and then the first event of each."""
    for at in range(begin, end):
        soon = min(at + _EVENTS_AHEAD, end - 1)
        prefetch(ranks, 2 * home(keys[soon] << 32 | nodes[soon], slots))
        pair = keys[at] << 32 | nodes[at]
        place = find(ranks, slots, pair)
        if ranks[place] == FREE:
            if firsts[0] == most:
                return at
            ranks[place], ranks[place + 1] = pair, spare[firsts[0]]
            firsts[0] += 1
            firsts[firsts[0]] = at
        out[at] = ranks[place + 1]
    return end
