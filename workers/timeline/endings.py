"""AT LIVE NODES, the writes that a lane draws: a node's own, and an unset where each of its lives ends."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from retroscope.blockstore.lives import Edge, births_of
from retroscope.blockstore.writes import EARLIEST, FOREVER, column_of, make_writes, times_of


class Endings:
    """For one variable, whose writes come in order of time."""

    def __init__(self, edges: Sequence[Edge]) -> None:
        self._ends = deque(edge for edge in edges if edge.time > EARLIEST and not edge.state & 1)
        self._born = {node: times[0] for node, times in births_of(edges).items()}

    def among(self, writes: pa.Table) -> Iterator[pa.Table]:
        """An unset comes before what a new life writes at the same instant."""
        nodes = column_of(writes, "node")
        born = np.array([self._born.get(node, FOREVER) for node in nodes.dictionary.to_pylist()], np.int64)
        # Retention keeps the last values of the runs that it forgets.
        writes = writes.filter(times_of(writes) >= born[nodes.indices.to_numpy()])
        while len(writes):
            times = times_of(writes)
            yield from self.until(int(times[0]))
            count = np.searchsorted(times, self._ends[0].time) if self._ends else len(times)
            yield writes[:count]
            writes = writes[count:]

    def until(self, time: int) -> Iterator[pa.Table]:
        """Give the unsets up to a time."""
        due = []
        while self._ends and self._ends[0].time <= time:
            due.append(self._ends.popleft())
        if due:
            yield make_writes(time=[edge.time for edge in due], node=[edge.node for edge in due])
