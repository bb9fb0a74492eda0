"""The starts and ends of runs, and what they do to the writes of a query AT LIVE NODES."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from retroscope.blockstore.writes import EARLIEST, FOREVER
from retroscope.rql.physical import Kind, Plan
from retroscope.workers.scan.batch import MISSING, Array, Batch, concat, constant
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
        self._born = np.full(len(plan.nodes), FOREVER)
        self._ends = Edges(*np.empty((3, 0), np.int64))
        self._until = EARLIEST

    def set_edges(self, edges: Edges) -> None:
        is_own, is_alive = edges.nodes < len(self._born), edges.states & 1 == 1
        self._ends = Edges(*(column[is_own & ~is_alive] for column in edges))
        self._born[:] = FOREVER
        np.minimum.at(self._born, edges.nodes[is_own & is_alive], edges.times[is_own & is_alive])

    def apply(self, batch: Batch, until: int, keys: int) -> Batch:
        """Take the next writes, which are all that there are up to `until`."""
        self._holdings.fit(keys)
        # Retention keeps the last values of the runs that it forgets.
        if len(batch) and batch.time[0] < self._born.max() and (is_dead := batch.time < self._born[batch.node]).any():
            objects = None if batch.objects is None else np.where(is_dead, np.array(None), batch.objects)
            batch = replace(batch, code=np.where(is_dead, MISSING, batch.code), objects=objects)
        ends, self._until = self._ends.between(self._until, until), until
        parts: list[Batch] = []
        for time, node in zip(ends.times.tolist(), ends.nodes.tolist(), strict=True):
            count = int(np.searchsorted(batch.time, time))
            before, batch = batch[:count], batch[count:]
            self._holdings.take(before)
            self._holdings.take(unsets := self._unsets(time, node))
            parts += before, unsets
        self._holdings.take(batch)
        return concat([*parts, batch])

    def _unsets(self, time: int, node: int) -> Batch:
        keys, variables = self._holdings.of_node(node)
        count = len(keys)
        objects = np.empty(count, object) if self._has_objects else None
        times = np.full(count, time)
        return Batch(times, constant(node, count), keys, variables, np.full(count, MISSING), objects, times - 1)
