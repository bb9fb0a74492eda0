"""A batch with its cuts found, and with a place in the operators' state for each event.

State is a table with a row for each *group* (a key under PER KEY, and otherwise the one group 0) and a column, or
*rank*, for each member of it (a node, or a node and key).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from retroscope.workers.batch import Array, Batch, capacity, constant, grown
from retroscope.workers.jit import helper, loop

_FREE = -1
_FEW_NODES = 16  # with more, most keys are thought to live on only some of them


class Places(NamedTuple):
    group: Array
    rank: Array
    shape: tuple[int, int]  # powers of two that never shrink


@dataclass(frozen=True, slots=True)
class Frame:
    batch: Batch
    by_node: Places
    by_pair: Places  # the same as `by_node`, unless a variable ranges over (node, key) pairs
    ends: Array | None  # the last event of each cut; None if each event is a cut
    times: Array  # of the cuts
    groups: Array  # of the cuts

    def at_cuts(self, column: Array) -> Array:
        return column if self.ends is None else column.take(self.ends)

    def at_events(self, column: Array) -> Array:
        return column if self.ends is None else np.repeat(column, np.diff(self.ends, prepend=-1))


class Layout:
    def __init__(self, nodes: int, *, per_key: bool, has_pairs: bool) -> None:
        self._nodes = nodes
        self._per_key = per_key
        self._has_pairs = has_pairs
        self._ranks = np.full((1, 2), _FREE)  # a hash table of (key and node, rank), at most half full
        self._members = np.zeros(1, np.int32)  # by group

    def frame(self, batch: Batch, keys: int) -> Frame:
        group = batch.key if self._per_key else constant(0, len(batch))
        by_node = by_pair = Places(group, batch.node, (capacity(keys) if self._per_key else 1, capacity(self._nodes)))
        if self._has_pairs:
            by_pair = self._ranked(batch, by_node)
        elif self._per_key and self._nodes > _FEW_NODES:
            by_node = by_pair = self._ranked(batch, by_node)
        differs = batch.time[1:] != batch.time[:-1]
        if self._per_key:
            differs |= group[1:] != group[:-1]
        if differs.all():
            return Frame(batch, by_node, by_pair, None, batch.time, group)
        ends = np.flatnonzero(np.append(differs, True))
        return Frame(batch, by_node, by_pair, ends, batch.time.take(ends), group.take(ends))

    def _ranked(self, batch: Batch, dense: Places) -> Places:
        self._members = grown(self._members, dense.shape[:1])
        if len(self._ranks) < (room := 2 * (int(self._members.sum()) + len(batch))):
            entries, self._ranks = self._ranks[self._ranks[:, 0] != _FREE], np.full((capacity(room), 2), _FREE)
            _enter(entries, self._ranks)
        rank = np.empty(len(batch), np.int32)
        _rank(batch.key.astype(np.int64) << 32 | batch.node, dense.group, self._ranks, self._members, rank)
        return Places(dense.group, rank, (dense.shape[0], capacity(int(self._members.max()))))


@loop
def _rank(pairs: Array, group: Array, ranks: Array, members: Array, out: Array) -> None:
    for at in range(len(pairs)):
        place = _find(ranks, pairs[at])
        if ranks[place, 0] == _FREE:
            ranks[place, 0], ranks[place, 1] = pairs[at], members[group[at]]
            members[group[at]] += 1
        out[at] = ranks[place, 1]


@loop
def _enter(entries: Array, ranks: Array) -> None:
    for at in range(len(entries)):
        place = _find(ranks, entries[at, 0])
        ranks[place, 0], ranks[place, 1] = entries[at, 0], entries[at, 1]


@helper
def _find(ranks: Array, pair: int) -> int:
    place = ((pair ^ (pair >> 21)) * 0x5851F42D4C957F2D >> 32) & (len(ranks) - 1)
    while ranks[place, 0] != pair and ranks[place, 0] != _FREE:
        place = (place + 1) & (len(ranks) - 1)
    return place
