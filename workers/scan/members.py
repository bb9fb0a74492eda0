"""Ranks for members that are not known beforehand: the nodes of each key of a sparse plan, or (node, key) pairs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from retroscope.workers.jit import Loop
from retroscope.workers.scan.batch import Array, Batch, capacity, grown

FREE = -1


class Members:
    def __init__(self, key_texts: Sequence[str | None]) -> None:
        self._key_texts = key_texts
        self.ranks = np.full((1, 2), FREE)  # a hash table of (key and node, rank), at most half full
        self.counts = np.zeros(1, np.int32)  # by group
        self.nodes = np.zeros((1, 1), np.int32)  # by group and rank
        self.keys = np.zeros(1, np.int32)  # by rank, for pairs
        self._total = 0
        self._order: tuple[tuple[int, int], Array] | None = None

    @property
    def width(self) -> int:
        return int(self.nodes.shape[1])

    def rank(self, batch: Batch, group: Array, groups: int) -> Array:
        """Under PER KEY, where a key keeps its nodes until it is forgotten."""
        self.counts = grown(self.counts, (capacity(groups),))
        self._make_room(len(batch))
        rank = np.empty(len(batch), np.int32)
        if fresh := _rank(0, len(batch), batch.key, batch.node, group, self.ranks, len(self.ranks), self.counts, rank):
            self._total += fresh
            self.nodes = grown(self.nodes, (len(self.counts), capacity(int(rank.max()) + 1)))
            self.keys = grown(self.keys, (self.width,))
            self.nodes[group, rank] = batch.node
        return rank

    def forget(self, keys: Array) -> None:
        """Under PER KEY, take all the members out of these keys."""
        entries = self.ranks[(self.ranks[:, 0] != FREE) & ~np.isin(self.ranks[:, 0] >> 32, keys)]
        self.counts[keys[keys < len(self.counts)]], self._total, self._order = 0, len(entries), None
        self._hash(entries, 2 * len(entries))

    def _make_room(self, fresh: int) -> None:
        if len(self.ranks) < (room := 2 * (self._total + fresh)):
            self._hash(self.ranks[self.ranks[:, 0] != FREE], room)

    def _hash(self, entries: Array, room: int) -> None:
        self.ranks = np.full((capacity(room + 1), 2), FREE)
        _enter(0, len(entries), entries, self.ranks, len(self.ranks))

    def in_order(self, group: int) -> Array:
        """Return a group's ranks in order of node, and then of key."""
        count = int(self.counts[group])
        if self._order is None or self._order[0] != (group, count):
            keys = (self._key_texts[key] or "" for key in self.keys[:count].tolist())
            names = list(zip(self.nodes[group, :count].tolist(), keys, strict=True))
            self._order = (group, count), np.array(sorted(range(count), key=names.__getitem__), np.int64)
        return self._order[1]


def rank_in(ranks: Array, slots: int, key: int, node: int) -> Any:
    """Return -1 for a pair that has no rank."""
    return ranks[find(ranks, slots, key << 32 | node) + 1]


@Loop
def _rank(
    begin: int, end: int, keys: Array, nodes: Array, group: Array, ranks: Array, slots: int, counts: Array, out: Array
) -> int:
    fresh = 0
    for at in range(begin, end):
        pair = keys[at] << 32 | nodes[at]
        place = find(ranks, slots, pair)
        if ranks[place] == FREE:
            ranks[place], ranks[place + 1] = pair, counts[group[at]]
            counts[group[at]] += 1
            fresh += 1
        out[at] = ranks[place + 1]
    return fresh


@Loop
def _enter(begin: int, end: int, entries: Array, ranks: Array, slots: int) -> None:
    for at in range(begin, end):
        place = find(ranks, slots, entries[2 * at])
        ranks[place], ranks[place + 1] = entries[2 * at], entries[2 * at + 1]


def home(pair: int, slots: int) -> int:
    return ((pair ^ (pair >> 21)) * 0x5851F42D4C957F2D >> 32) & (slots - 1)


def find(ranks: Array, slots: int, pair: int) -> int:
    slot = home(pair, slots)
    while ranks[2 * slot] != pair and ranks[2 * slot] != FREE:
        slot = (slot + 1) & (slots - 1)
    return 2 * slot
