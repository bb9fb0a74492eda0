"""The writes of all of a query's variables, as columns of numbers in order of time."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

MISSING = -(2**63)  # the code of NULL; the planner makes objects of a variable that may hold this integer
# In a variable of both integers and floats, an integer n has the code WHOLE_ZERO + n, which as a float would be a NaN.
INFINITY_BITS = 0x7FF0 << 48
WHOLE_ZERO = 0x7FFA << 48
NO_KEY = 0
TICK = -1  # in place of a variable: an event that writes nothing, and only makes a cut

_LONGEST_SHARED = 1 << 19


@dataclass(frozen=True, slots=True)
class Batch:
    """No instant is split between batches."""

    time: Array
    node: Array  # int32: a place in the plan's nodes
    key: Array  # int32
    variable: Array  # int32: a place in the query's variables, or TICK
    code: Array  # int64: an integer, a boolean, a float's bits or a text's number; for an object, its place here
    objects: Array | None = None  # the values of variables that fit no column of numbers
    written: Array | None = None  # where it differs from `time`: when the write that an event repeats was made
    rank: Array | None = None  # int32: its member's place in a sparse key, or among the pairs

    def __len__(self) -> int:
        return len(self.time)

    @property
    def made_at(self) -> Array:
        return self.time if self.written is None else self.written

    def __getitem__(self, rows: Array | slice) -> Batch:
        columns = self.time, self.node, self.key, self.variable, self.code, self.objects, self.written, self.rank
        taken: list[Any] = [None if column is None else _select(column, rows) for column in columns]
        return Batch(*taken)

    def slices(self, rows: int) -> Iterator[Batch]:
        start = 0
        while start < len(self):
            end = int(np.searchsorted(self.time, self.time[min(start + rows, len(self)) - 1], "right"))
            yield self[start:end]
            start = end


def _select(column: Array, rows: Array | slice) -> Array:
    return column[rows] if isinstance(rows, slice) else column.take(rows)


def concat(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    whole = Batch(*(np.concatenate([getattr(batch, field.name) for batch in batches]) for field in fields(Batch)[:5]))
    if any(batch.objects is not None for batch in batches):
        objects = [np.empty(len(batch), object) if batch.objects is None else batch.objects for batch in batches]
        whole = replace(whole, objects=np.concatenate(objects))
    if any(batch.written is not None for batch in batches):
        whole = replace(whole, written=np.concatenate([batch.made_at for batch in batches]))
    return whole


def ticks(times: Array) -> Batch:
    count = len(times)
    return Batch(times, constant(0, count), constant(NO_KEY, count), constant(TICK, count), np.full(count, MISSING))


def constant(value: int, rows: int) -> Array:
    """Return a column of one int32, which the caller must not change."""
    return _constant(value, capacity(rows))[:rows] if rows <= _LONGEST_SHARED else np.full(rows, value, np.int32)


@functools.lru_cache(maxsize=16)
def _constant(value: int, rows: int) -> Array:
    return np.full(rows, value, np.int32)


def grown(array: Array, shape: tuple[int, ...], fill: Any = 0) -> Array:
    """Return the array with its leading dimensions at least this large."""
    if all(have >= need for have, need in zip(array.shape, shape, strict=False)):
        return array
    larger = np.full((*map(max, array.shape, shape), *array.shape[len(shape) :]), fill, array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger


def capacity(count: int) -> int:
    """Round up to a power of two, so that growing costs little in all."""
    return 1 << max(count - 1, 0).bit_length()
