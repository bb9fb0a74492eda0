"""The scan: the writes of all of a query's variables, and the starts and ends of runs, in order of time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from retroscope.blockstore.writes import EARLIEST, Series
from retroscope.rql.physical import Kind, Plan
from retroscope.workers.jit import Loop
from retroscope.workers.scan.batch import MISSING, NO_KEY, TICK, Array, Batch, constant
from retroscope.workers.scan.broadcast import Broadcaster
from retroscope.workers.scan.changes import Changes
from retroscope.workers.scan.decoding import decode
from retroscope.workers.scan.labels import Labels
from retroscope.workers.scan.members import Members

_MERGED_ROWS = 1 << 17  # at a time, so that the copies stay in the processor's cache


class Edges(NamedTuple):
    """The instants at which nodes come alive or cease to be."""

    times: Array
    nodes: Array  # the numbers of their names, as texts
    states: Array


class Scan:
    def __init__(self, plan: Plan, keys: Labels, opening: int | None) -> None:
        """The state that stands at the time `opening` makes a cut there."""
        self._plan = plan
        self.texts = Labels(plan.nodes)  # so that a node's number is also the code of its name
        self.keys = keys
        self.is_sparse = plan.is_sparse  # a sink must ask here, since the exact plan may differ from its own
        self.members = Members(keys.texts)
        self._node_numbers = dict(self.texts.numbers_by_text)
        self._opening = opening
        self._has_written = False
        self._changes = Changes()
        self._broadcaster = Broadcaster(len(plan.inputs), len(plan.nodes)) if plan.query.per_key else None
        self._has_pairs = any(each.by_pair for each in plan.inputs)
        self._until = EARLIEST - 1
        self.set_lives({})
        self.edges = self._all_edges  # those since the batch before, up to the end of the latest

    @property
    def groups(self) -> int:
        return len(self.keys) if self._plan.query.per_key else 1

    def groups_of(self, batch: Batch) -> Array:
        return batch.key if self._plan.query.per_key else constant(0, len(batch))

    def width(self, by_pair: bool) -> int:
        """Return how many members a group has room for."""
        return self.members.width if by_pair or self.is_sparse else len(self._plan.nodes)

    def set_lives(self, lives: Mapping[str, Sequence[int]]) -> None:
        """They must agree with any earlier ones about the time that has been scanned."""
        edges = [(time, self.texts.number(node), 1 - at % 2) for node in lives for at, time in enumerate(lives[node])]
        self._all_edges = Edges(*np.array(sorted(edges), np.int64).reshape(-1, 3).T.copy())

    def batches(self, tables: Mapping[Series, pa.Table], until: int, rows: int) -> Iterator[Batch]:
        """Take the next writes, which are all that there are up to `until`."""
        reads = ((each, tables.get(Series(each.variable.log, each.variable.name))) for each in self._plan.inputs)
        parts = [decode(table, read, self._node_numbers, self.texts, self.keys) for read, table in reads if table]
        parts = [part for part in parts if len(part)]
        if self._opening is not None and self._opening <= until:
            if self._has_written or any(part.time[0] <= self._opening for part in parts):
                parts.append(_tick(self._opening))
            self._opening = None
        self._has_written |= bool(parts)
        for merged in _merged(parts, rows):
            for batch in self._changes.resolve(merged):
                for each in self._broadcaster.broadcast(batch, len(self.keys), rows) if self._broadcaster else [batch]:
                    yield self._placed(each)

    def _placed(self, batch: Batch) -> Batch:
        since, self._until = self._until, int(batch.time[-1])
        first, last = np.searchsorted(self._all_edges.times, (since, self._until), "right")
        self.edges = Edges(*(column[first:last] for column in self._all_edges))
        if batch.objects is not None:
            is_object = np.array([*(each.kind is Kind.OBJECT for each in self._plan.inputs), False])[batch.variable]
            batch = replace(
                batch, code=np.where(is_object & (batch.code != MISSING), np.arange(len(batch)), batch.code)
            )
        if self._has_pairs or self.is_sparse:
            batch = replace(batch, rank=self.members.rank(batch, self.groups_of(batch), self.groups))
        return batch


def _tick(time: int) -> Batch:
    return Batch(np.array([time]), constant(0, 1), constant(NO_KEY, 1), constant(TICK, 1), np.array([MISSING]))


def _merged(parts: list[Batch], rows: int) -> Iterator[Batch]:
    if len(parts) == 1:
        yield from parts[0].slices(rows)
        return
    while parts := [part for part in parts if len(part)]:
        share = max(min(rows, _MERGED_ROWS) // len(parts), 1)
        until = min((part.time[share - 1] for part in parts if len(part) > share), default=None)
        counts = [len(part) if until is None else int(np.searchsorted(part.time, until, "right")) for part in parts]
        yield _merge_all([part[:count] for part, count in zip(parts, counts, strict=True) if count])
        parts = [part[count:] for part, count in zip(parts, counts, strict=True)]


def _merge_all(parts: list[Batch]) -> Batch:
    if len(parts) == 1:
        return parts[0]
    left, right = _merge_all(parts[: len(parts) // 2]), _merge_all(parts[len(parts) // 2 :])
    rows = len(left) + len(right)
    time, takes_right = np.empty(rows, np.int64), np.empty(rows, np.int8)
    _merge_times(0, rows, left.time, len(left), right.time, len(right), time, takes_right)
    columns = []
    for name in ("node", "key", "variable", "code"):
        columns.append(np.empty(rows, getattr(left, name).dtype))
        _interleave(0, rows, takes_right, getattr(left, name), len(left), getattr(right, name), len(right), columns[-1])
    objects = None
    if left.objects is not None or right.objects is not None:
        objects = np.empty(rows, object)
        objects[takes_right == 0], objects[takes_right == 1] = left.objects, right.objects
    node, key, variable, code = columns
    return Batch(time, node, key, variable, code, objects)


@Loop
def _merge_times(
    begin: int, end: int, left: Array, lefts: int, right: Array, rights: int, out: Array, sides: Array
) -> None:
    taken = 0  # from the right
    for at in range(begin, end):
        if at - taken < lefts and taken < rights:
            first, second = left[at - taken], right[taken]
            out[at], side = (
                min(first, second),
                int(second < first),
            )  # as arithmetic, since a branch would be a coin toss
        else:
            side = int(taken < rights)
            out[at] = right[taken] if side else left[at - taken]
        sides[at] = side
        taken += side


@Loop
def _interleave(
    begin: int, end: int, sides: Array, left: Array, lefts: int, right: Array, rights: int, out: Array
) -> None:
    taken = 0
    for at in range(begin, end):
        first, second = left[min(at - taken, lefts - 1)], right[min(taken, rights - 1)]
        out[at] = first ^ ((first ^ second) & -sides[at])
        taken += sides[at]
