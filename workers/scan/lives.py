"""The starts and ends of runs, and what they do to the writes of a query AT LIVE NODES."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from retroscope.blockstore.expiry import Births
from retroscope.blockstore.lives import ALIVE
from retroscope.blockstore.writes import EARLIEST, column_of, concat_writes, has_value, times_of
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


def with_expired_writes(state: pa.Table, births: Births) -> pa.Table:
    """In a start state a write that has expired stands as its expiry, which does not count if its life ended first.

    So give each an unset at its own time, by which its node is in NODES, and drop the expiries of earlier lives.
    """
    if "ttl" not in state.column_names:
        return state
    times, nodes = times_of(state), column_of(state, "node")
    written = times - state["ttl"].fill_null(0).to_numpy() * ~has_value(state)
    is_kept = np.ones(len(state), np.bool_)
    for number, node in enumerate(nodes.dictionary.to_pylist()):
        own, born = (nodes.indices.to_numpy() == number) & (written < times), births.get(node, ())
        is_kept[own] = np.searchsorted(born, written[own], "right") == np.searchsorted(born, times[own], "right")
    unsets = (
        state.drop_columns("ttl").set_column(0, state.schema.field("time"), pa.array(written)).filter(written < times)
    )
    both = concat_writes([state.filter(is_kept), unsets])
    return both.take(np.argsort(times_of(both), kind="stable"))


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
