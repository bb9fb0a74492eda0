"""Which values each key holds, and when it was last written."""

from __future__ import annotations

from typing import Any

import numpy as np

from retroscope.workers.evaluate.primitives import prefetch
from retroscope.workers.jit import Loop
from retroscope.workers.scan.batch import MISSING, TICK, Array, Batch, capacity, grown

_BITS = 63  # in a word
_EVENTS_AHEAD = 64  # keys come in any order, so each one's row would otherwise be waited for


class Holdings:
    """A key's row has the time of its last write, and then a bit for each *slot*: a variable on a node."""

    def __init__(self, variables: int, nodes: int) -> None:
        self._variables, self._nodes = variables, nodes
        self.width = 1 + (variables * nodes + _BITS - 1) // _BITS
        self.rows = np.zeros((1, self.width), np.int64)

    def fit(self, keys: int) -> None:
        self.rows = grown(self.rows, (capacity(keys),))

    def take(self, batch: Batch) -> None:
        columns = batch.time, batch.key, batch.variable, batch.node, batch.code
        _take(0, len(batch), *columns, self._nodes, self.rows, self.width)

    def of_node(self, node: int) -> tuple[Array, Array]:
        """Return the key and the variable of each value that a node holds."""
        slots = np.arange(self._variables) * self._nodes + node
        keys, variables = np.nonzero(self.rows[:, 1 + slots // _BITS] >> slots % _BITS & 1)
        return keys.astype(np.int32), variables.astype(np.int32)


def hold(rows: Array, width: int, key: int, slot: int, code: int, time: int) -> None:
    word = slot // _BITS
    place, bit = key * width + 1 + word, 1 << slot - word * _BITS
    rows[key * width], rows[place] = time, (rows[place] | bit) ^ (bit if code == MISSING else 0)


def is_empty(rows: Array, width: int, key: int) -> Any:
    held = 0
    for place in range(key * width + 1, (key + 1) * width):
        held |= rows[place]
    return held == 0


@Loop
def _take(
    begin: int,
    end: int,
    times: Array,
    keys: Array,
    variables: Array,
    nodes: Array,
    codes: Array,
    node_count: int,
    rows: Array,
    width: int,
) -> None:
    for at in range(begin, end):
        prefetch(rows, keys[min(at + _EVENTS_AHEAD, end - 1)] * width)
        if variables[at] != TICK:
            hold(rows, width, keys[at], variables[at] * node_count + nodes[at], codes[at], times[at])
