"""Choosing the writes that must be replayed in Python for the state to be right at some cuts.

A write waits in a table until its group next has such a cut, and is dropped if it is overwritten first. So a search
that shows few rows does little in Python, however many writes it reads.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from retroscope.rql.catalog import Type
from retroscope.workers.batch import MISSING, Array, grown
from retroscope.workers.frame import Frame
from retroscope.workers.jit import loop

_WRITTEN, _CODE, _WHO = range(3)


class Due(NamedTuple):
    """Writes to replay, in order. For a variable of objects, `code` is the write's place in the batch."""

    group: Array
    variable: Array
    node: Array
    key: Array
    code: Array
    written: Array
    counts: Array  # how many come before each of the cuts


class Replay:
    def __init__(self, types: Sequence[Type], reads: Collection[int]) -> None:
        # One more than the variables, for ticks. Objects live no longer than their batch, so they cannot wait.
        self._columns = np.full(len(types) + 1, -1, np.int32)
        self._columns[sorted(reads)] = np.arange(len(reads))
        self._is_urgent = np.array([kind == Type.OTHER for kind in types])
        self._variables = np.array(sorted(reads))
        self._waiting = np.full((1, 1, 3), MISSING)  # by group and cell: a rank and a variable
        self._cells = np.zeros((1, 1), np.int32)  # by group: how many cells wait, and then those cells

    def due(self, frame: Frame, cuts: Array) -> Due:
        batch, places = frame.batch, frame.by_pair
        groups, cells = places.shape[0], places.shape[1] * len(self._variables)
        self._waiting = grown(self._waiting, (groups, cells), MISSING)
        self._cells = grown(self._cells, (groups, cells + 1))
        room = len(batch) + int(self._cells[np.unique(frame.groups[cuts]), 0].sum())
        out, counts = np.empty((5, room), np.int64), np.empty(len(cuts), np.int64)
        written = batch.time if batch.written is None else batch.written
        events = batch.variable, batch.node, batch.key, batch.code, written, places.group, places.rank
        stops = np.append(cuts if frame.ends is None else frame.ends[cuts], -1)
        tables = self._columns, self._is_urgent, len(self._variables), self._waiting, self._cells
        count = _choose(*events, stops, *tables, out, counts)
        written, code, who, group, column = out[:, :count]
        return Due(group, self._variables[column], who & 0xFFFFFFFF, who >> 32, code, written, counts)


@loop
def _choose(
    variable: Array,
    node: Array,
    key: Array,
    code: Array,
    written: Array,
    group: Array,
    rank: Array,
    stops: Array,
    columns: Array,
    is_urgent: Array,
    width: int,
    waiting: Array,
    cells: Array,
    out: Array,
    counts: Array,
) -> int:
    count = cut = 0
    for at in range(len(variable)):
        g, column, who = np.uint32(group[at]), columns[variable[at]], np.int64(key[at]) << 32 | node[at]
        if column >= 0 and is_urgent[variable[at]]:
            out[_WRITTEN, count], out[_CODE, count], out[_WHO, count] = written[at], at, who
            out[3, count], out[4, count] = g, column
            count += 1
        elif column >= 0:
            cell = np.uint32(rank[at] * width + column)
            if waiting[g, cell, _WHO] == MISSING:
                cells[g, 0] += 1
                cells[g, cells[g, 0]] = cell
            waiting[g, cell, _WRITTEN], waiting[g, cell, _CODE], waiting[g, cell, _WHO] = written[at], code[at], who
        if at == stops[cut]:
            for place in range(1, cells[g, 0] + 1):
                for field in range(3):
                    out[field, count] = waiting[g, cells[g, place], field]
                out[3, count], out[4, count] = g, cells[g, place] % width
                waiting[g, cells[g, place], _WHO] = MISSING
                count += 1
            cells[g, 0] = 0
            counts[cut] = count
            cut += 1
    return count
