"""The starts and ends of runs, and what they do to the writes of a query AT LIVE NODES."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from retroscope.blockstore.lives import ALIVE
from retroscope.blockstore.writes import EARLIEST
from retroscope.rql.physical import Kind, Plan
from retroscope.workers.scan.batch import MISSING, TICK, Array, Batch, concat, constant
from retroscope.workers.scan.holdings import Holdings


class Edges(NamedTuple):
    """The columns of some `blockstore.lives.Edge`."""

    times: Array
    nodes: Array  # the numbers of their names, as texts
    states: Array

    def between(self, after: int, until: int) -> Edges:
        first, last = np.searchsorted(self.times, (after, until), "right")
        return Edges(*(column[first:last] for column in self))


class Unsetter:
    """Adds a write of NULL for each value that a node holds when its life ends.

    It counts as made a nanosecond earlier, so that it comes before all that a new life writes at the same instant.
    """

    def __init__(self, plan: Plan) -> None:
        self._holdings = Holdings(len(plan.inputs), len(plan.nodes))
        self._has_objects = any(each.kind is Kind.OBJECT for each in plan.inputs)
        self._is_alive = np.zeros(len(plan.nodes), np.bool_)
        self._edges = Edges(*np.empty((3, 0), np.int64))
        self._until = EARLIEST - 1

    def set_edges(self, edges: Edges) -> None:
        self._edges = Edges(*(column[edges.nodes < len(self._is_alive)] for column in edges))

    def apply(self, batch: Batch, until: int, keys: int) -> Batch:
        """Take the next writes, which are all that there are up to `until`."""
        self._holdings.fit(keys)
        edges, self._until = self._edges.between(self._until, until), until
        parts: list[Batch] = []
        for time, node, state in zip(*(column.tolist() for column in edges), strict=True):
            count = int(np.searchsorted(batch.time, time))
            before, batch = batch[:count], batch[count:]
            parts += [self._taken(before)] if count else []
            if self._is_alive[node] and not state & ALIVE:
                self._holdings.take(unsets := self._unsets(time, node))
                parts.append(unsets)
            self._is_alive[node] = state & ALIVE
        return concat([*parts, self._taken(batch)])

    def _taken(self, batch: Batch) -> Batch:
        """Leave out the writes of nodes that are not alive: what retention kept of a run, an expiry or a retirement."""
        if not self._is_alive.all() and not (counts := self._is_alive[batch.node] | (batch.variable == TICK)).all():
            batch = batch[np.flatnonzero(counts)]
        self._holdings.take(batch)
        return batch

    def _unsets(self, time: int, node: int) -> Batch:
        keys, variables = self._holdings.of_node(node)
        count = len(keys)
        objects = np.empty(count, object) if self._has_objects else None
        times = np.full(count, time)
        return Batch(times, constant(node, count), keys, variables, np.full(count, MISSING), objects, times - 1)
