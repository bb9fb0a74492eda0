"""From the store's tables, one for each variable, to batches."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from retroscope.blockstore.values import values_of
from retroscope.blockstore.writes import Series, column_of, times_of
from retroscope.rql.catalog import Type
from retroscope.rql.kernels import has_column
from retroscope.rql.plan import Plan
from retroscope.workers.batch import MISSING, NO_KEY, TICK, Array, Batch, concat, constant
from retroscope.workers.changes import Changes, mark_changes
from retroscope.workers.jit import loop
from retroscope.workers.labels import Labels
from retroscope.workers.spreading import Spreader

_COLUMN_OF_TYPE = {Type.BOOL: "bool", Type.INT: "int", Type.FLOAT: "float", Type.TEXT: "text"}


class Feeder:
    def __init__(self, plan: Plan, opening: int | None) -> None:
        """The state that stands at the time `opening` makes a cut there."""
        self.series = [Series(variable.log, variable.name) for variable in plan.query.variables]
        self.texts = Labels(plan.nodes)  # so that a node's number is also the code of its name
        self.keys = Labels([None])
        self._nodes = {name: number for number, name in enumerate(plan.nodes)}
        facts = [plan.typer.member(variable, {}) for variable in plan.query.variables]
        self.types = [each.types if has_column(each) else Type.OTHER for each in facts]
        self._opening = opening
        self._has_written = False
        self._changes = Changes()
        self._spreader = Spreader(len(self.series), len(plan.nodes)) if plan.query.per_key else None

    def batches(self, tables: Mapping[Series, pa.Table], until: int, rows: int) -> Iterator[Batch]:
        """Take the next writes, which are all that there are up to `until`."""
        parts = [self._convert(at, tables[series]) for at, series in enumerate(self.series) if series in tables]
        parts = [part for part in parts if len(part)]
        if self._opening is not None and self._opening <= until:
            if self._has_written or any(part.time[0] <= self._opening for part in parts):
                parts.append(_tick(self._opening))
            self._opening = None
        if not parts:
            return
        self._has_written = True
        for merged in _merged(parts, rows):
            for batch in self._changes.resolve(merged):
                yield from self._spreader.spread(batch, len(self.keys), rows) if self._spreader else [batch]

    def _convert(self, variable: int, table: pa.Table) -> Batch:
        nodes = column_of(table, "node")
        numbers = np.array([self._nodes.get(name, -1) for name in nodes.dictionary.to_pylist()], np.int32)
        node = _renumbered(nodes.indices.to_numpy(), numbers)
        if numbers.min() < 0:
            table, node = table.filter(node >= 0), node[node >= 0]
        key = _numbered(table, "key", self.keys, np.int32(NO_KEY)) if "key" in table.column_names else None
        objects = None
        if self.types[variable] == Type.OTHER:
            objects = np.fromiter(mark_changes(table, values_of(table)), object, len(table))
            code = np.where(np.equal(objects, np.array(None)), MISSING, 0)
        else:
            code = self._codes(table, _COLUMN_OF_TYPE.get(self.types[variable], ""))
        return Batch(
            times_of(table),
            node,
            constant(NO_KEY, len(table)) if key is None else key,
            constant(variable, len(table)),
            code,
            objects,
        )

    def _codes(self, table: pa.Table, name: str) -> Array:
        if name == "text" or name not in table.column_names:
            return _numbered(table, name, self.texts, np.int64(MISSING))
        column = column_of(table, name)
        if name == "float":
            floats = column.to_numpy(zero_copy_only=False) + 0.0  # the bits of -0.0 are those of MISSING
            return np.where(np.isnan(floats), MISSING, floats.view(np.int64))
        integers = column.cast(pa.int64()) if name == "bool" else column
        codes: Array = (integers.fill_null(MISSING) if column.null_count else integers).to_numpy()
        return codes


def _numbered(table: pa.Table, name: str, labels: Labels, null: np.integer) -> Array:
    if name not in table.column_names:
        return np.full(len(table), null)
    column = column_of(table, name)
    if len(column) < len(column.dictionary):
        column = column.dictionary_decode().dictionary_encode()
    indices = column.indices.fill_null(len(column.dictionary)) if column.null_count else column.indices
    return _renumbered(indices.to_numpy(), np.append(labels.numbers(column.dictionary), null))


def _renumbered(indices: Array, numbers: Array) -> Array:
    out = np.empty(len(indices), numbers.dtype)
    _look_up(indices, numbers, out)  # NumPy would first copy the indices to 64 bits
    return out


@loop
def _look_up(indices: Array, numbers: Array, out: Array) -> None:
    for at in range(len(indices)):
        out[at] = numbers[np.uint32(indices[at])]


def _tick(time: int) -> Batch:
    node, key, variable = np.array([[0], [NO_KEY], [TICK]], np.int32)
    return Batch(np.array([time]), node, key, variable, np.array([MISSING]))


def _merged(parts: list[Batch], rows: int) -> Iterator[Batch]:
    if len(parts) == 1:
        yield from parts[0].slices(rows)
        return
    # A stretch at a time, so that the copies stay in the processor's cache.
    while parts := [part for part in parts if len(part)]:
        share = max(rows // len(parts), 1)
        until = min((part.time[share - 1] for part in parts if len(part) > share), default=None)
        counts = [len(part) if until is None else int(np.searchsorted(part.time, until, "right")) for part in parts]
        joined = concat([part[:count] for part, count in zip(parts, counts, strict=True)])
        parts = [part[count:] for part, count in zip(parts, counts, strict=True)]
        yield joined[_merge_order(joined.time, np.cumsum([0, *counts]))]


def _merge_order(times: Array, edges: Array) -> Array:
    """Return the stable order of sorted runs that lie end to end."""
    order, spare = np.arange(len(times)), np.empty(len(times), np.int64)
    while len(edges) > 2:
        edges = edges if len(edges) % 2 else np.append(edges, edges[-1])
        _merge_pairs(order, times, edges, spare)
        order, spare, edges = spare, order, edges[::2].copy()
    return order


@loop
def _merge_pairs(order: Array, times: Array, edges: Array, merged: Array) -> None:
    for run in range(0, len(edges) - 1, 2):
        left, middle, end = edges[run], edges[run + 1], edges[run + 2]
        right, at = middle, left
        while left < middle and right < end:
            first, second = order[left], order[right]
            takes_right = np.int64(times[second] < times[first])  # as arithmetic, since a branch would be a coin toss
            merged[at] = first + (second - first) * takes_right
            left, right, at = left + 1 - takes_right, right + takes_right, at + 1
        rest = left if left < middle else right
        for offset in range(end - at):
            merged[at + offset] = order[rest + offset]
