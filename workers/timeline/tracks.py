"""One quantity on each of some lanes, reduced to its least, greatest and last value in each bucket."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from retroscope.blockstore.lives import Edge
from retroscope.blockstore.snapshot import History
from retroscope.blockstore.values import Standing, changes_of, values_of
from retroscope.blockstore.writes import EARLIEST, VALUE_COLUMNS, times_of
from retroscope.workers.json import encode
from retroscope.workers.scan.batch import Array
from retroscope.workers.sinks.statistics import Vector
from retroscope.workers.timeline.buckets import Buckets
from retroscope.workers.timeline.endings import Endings
from retroscope.workers.values import shown

Kind = Literal["numbers", "labels", "writes"]

_LONGEST_LABEL = 120
_EXACT_FLOAT_BITS = 52


class Cells(NamedTuple):
    """A row for each place, a bucket of a lane, that was written to. Where all were unsets, `low` exceeds `high`."""

    places: Array
    low: Array
    high: Array
    last: Array
    is_set: Array  # whether the last write had a value


def _extremes(dtype: Any) -> tuple[Any, Any]:
    return (np.inf, -np.inf) if dtype == np.float64 else (np.iinfo(np.int64).max, np.iinfo(np.int64).min)


def _reduce(places: Array, values: Vector) -> Cells:
    least, count = int(places.min()), int(np.ptp(places)) + 1
    places, data = places - least, values.data
    last = np.full(count, -1)
    np.maximum.at(last, places, np.arange(len(places)))
    low, high = (np.full(count, extreme, data.dtype) for extreme in _extremes(data.dtype))
    where, valid = (places, data) if values.valid is None else (places[values.valid], data[values.valid])
    np.minimum.at(low, where, valid)
    np.maximum.at(high, where, valid)
    written = np.flatnonzero(last >= 0)
    rows = last[written]
    is_set = np.ones(len(rows), np.bool_) if values.valid is None else values.valid[rows]
    return Cells(written + least, low[written], high[written], data[rows], is_set)


class Track:
    """Values must be added in order of time."""

    def __init__(self, buckets: Buckets, lanes: int, dtype: Any) -> None:
        self._buckets, self._lanes, self._dtype = buckets, lanes, dtype
        size = (buckets.count + 1) * lanes
        self._low, self._high = (np.full(size, extreme, dtype) for extreme in _extremes(dtype))
        self._last = np.zeros(size, dtype)
        self._is_set, self._is_written = np.zeros((2, size), np.bool_)

    def add(
        self, times: Array, lanes: Array | int, values: Vector, recode: Callable[[Array], Array] | None = None
    ) -> None:
        """`recode` turns the few values that are kept into those to store."""
        if not len(times):
            return
        places = self._buckets.of_sorted(times) * self._lanes + lanes
        at, low, high, last, is_set = _reduce(places, Vector(values.data.astype(self._dtype, copy=False), values.valid))
        if recode:
            kept = recode(np.stack([low, high, last]))
            low, high, last = kept.min(axis=0), kept.max(axis=0), kept[2]
        self._low[at], self._high[at] = np.minimum(self._low[at], low), np.maximum(self._high[at], high)
        self._last[at], self._is_set[at], self._is_written[at] = last, is_set, True

    def lanes(self, wanted: Iterable[int]) -> list[dict[str, Any]]:
        """Give for some lanes the value `before` the range, and the buckets that were written to, counted from 0."""
        return [self._lane(lane) for lane in wanted]

    def extremes(self) -> tuple[Array, Array]:
        """Give by bucket and lane the least and the greatest value that stood there, or NaN.

        Integers are counted from the least of them all, so that large ones keep their small differences.
        """
        shape = self._buckets.count + 1, self._lanes
        has_values = self._low <= self._high
        least = self._low[has_values].min() if has_values.any() else 0

        def floats(values: Array, is_valid: Array) -> Array:
            numbers = values if self._dtype == np.float64 else (values - least).view(np.uint64)
            return np.where(is_valid, numbers, np.nan).reshape(shape)

        rows = np.where(self._is_written.reshape(shape), np.arange(shape[0])[:, None], 0)
        standing = np.take_along_axis(floats(self._last, self._is_set), np.maximum.accumulate(rows), 0)[:-1]
        low, high = floats(self._low, has_values)[1:], floats(self._high, has_values)[1:]
        return np.fmin(low, standing), np.fmax(high, standing)

    def _lane(self, lane: int) -> dict[str, Any]:
        at = np.flatnonzero(self._is_written[self._lanes + lane :: self._lanes])
        places = (at + 1) * self._lanes + lane
        has_values = self._low[places] <= self._high[places]

        def listed(values: Array, is_valid: Array) -> list[Any]:
            found: list[Any] = np.where(is_valid, values[places].astype(object), np.array(None)).tolist()
            return found

        return {
            "before": self._last[lane].item() if self._is_set[lane] else None,
            "at": at.tolist(),
            "low": listed(self._low, has_values),
            "high": listed(self._high, has_values),
            "last": listed(self._last, self._is_set[places]),
        }


def kind_of(history: History, *, has_key: bool) -> Kind:
    """A keyed variable has no one value on a node, so until a key is picked only its writes are marked."""
    if history.keys and not has_key:
        return "writes"
    types = history.columns & {*VALUE_COLUMNS, "change"}
    return "numbers" if types and types <= {"int", "float"} else "labels"


class VariableTrack:
    """A lane for each node. Under the kind "labels", a value is a place in `labels`, where None is an unset."""

    def __init__(
        self, buckets: Buckets, nodes: Sequence[str], history: History, kind: Kind, edges: Sequence[Edge] | None
    ) -> None:
        """With `edges`, a value is drawn only while the life that wrote it lasts."""
        self.kind, self._end = kind, buckets.end
        self._until = EARLIEST  # the time of the last write that it has taken
        self._endings = None if edges is None or kind == "writes" else Endings(edges)
        self._labels: dict[str | None, int] = {}
        self._lanes = {node: lane for lane, node in enumerate(nodes)}
        self._has_changes = "change" in history.columns
        self._standing = Standing()  # by lane, for a variable with changes
        self._dtype = np.float64 if kind == "numbers" and "float" in history.columns else np.int64
        self._track = Track(buckets, len(nodes), self._dtype)
        # Among floats, a large integer is drawn as one.
        self._is_rounded = history.columns >= {"int", "float"} and history.magnitude_bits > _EXACT_FLOAT_BITS

    def finish(self) -> None:
        for unsets in self._endings.until(self._end) if self._endings else ():
            self._draw(unsets)

    def drawn(self, nodes: Sequence[str]) -> dict[str, Any]:
        lanes = self._track.lanes(self._lanes[node] for node in nodes)
        return {"kind": self.kind, "is_rounded": self._is_rounded, "labels": list(self._labels), "lanes": lanes}

    def extremes(self) -> tuple[Array, Array]:
        return self._track.extremes()

    def add(self, table: pa.Table) -> None:
        """It leaves out the writes past the range, and those that a search reads again after an overflow."""
        if not len(table):
            return
        times = times_of(table)
        first, last = np.searchsorted(times, (self._until, self._end), "right")
        if first < last:
            self._until, table = int(times[last - 1]), table[first:last]
            for writes in self._endings.among(table) if self._endings else [table]:
                self._draw(writes)

    def _draw(self, table: pa.Table) -> None:
        nodes = table["node"].combine_chunks()
        lanes = np.array([self._lanes.get(name, -1) for name in nodes.dictionary.to_pylist()])
        has_hidden, lanes = lanes.min() < 0, lanes.take(nodes.indices.to_numpy())
        if has_hidden:
            table, lanes = table.filter(lanes >= 0), lanes[lanes >= 0]
        if not len(table):
            return
        if self.kind == "labels":
            codes, values = self._replayed(table, lanes) if self._has_changes else _coded(table)
            self._track.add(times_of(table), lanes, Vector(codes), lambda kept: self._numbered(kept, values))
        else:
            numbers = self._numbers(table) if self.kind == "numbers" else Vector(np.zeros(len(table), np.int64))
            self._track.add(times_of(table), lanes, numbers)

    def _numbers(self, table: pa.Table) -> Vector:
        columns = [table[name].combine_chunks() for name in ("int", "float") if name in table.column_names]
        if self._dtype == np.int64 and columns:
            valid = columns[0].is_valid().to_numpy(zero_copy_only=False) if columns[0].null_count else None
            return Vector((columns[0] if valid is None else columns[0].fill_null(0)).to_numpy(), valid)
        data = np.full(len(table), np.nan)
        for column in columns:
            data = np.fmax(data, column.to_numpy(zero_copy_only=False))
        valid = ~np.isnan(data)
        return Vector(np.where(valid, data, 0), valid)

    def _numbered(self, codes: Array, values: Callable[[list[int]], list[Any]]) -> Array:
        distinct, places = np.unique(codes, return_inverse=True)
        labels = map(_label, values(distinct.tolist()))
        return np.array([self._labels.setdefault(label, len(self._labels)) for label in labels])[places]

    def _replayed(self, table: pa.Table, lanes: Array) -> tuple[Array, Callable[[list[int]], list[Any]]]:
        """Each write is its own code, and only the sets that are asked for are copied."""

        def values(rows: list[int]) -> list[Any]:
            wanted, found = set(rows), []
            for row, write in enumerate(zip(lanes.tolist(), changes_of(table), values_of(table), strict=True)):
                self._standing.apply(*write)
                if row in wanted:
                    found.append(self._standing[write[0]])
            return found

        return np.arange(len(table)), values


def _coded(table: pa.Table) -> tuple[Array, Callable[[list[int]], list[Any]]]:
    """Return codes that are equal just when the values are, and what turns some back."""
    if set(table.column_names).intersection(VALUE_COLUMNS) == {"text"}:
        texts = table["text"].combine_chunks()
        codes: Array = texts.indices.fill_null(-1).to_numpy()
        return codes, lambda kept: [None if code < 0 else texts.dictionary[code].as_py() for code in kept]
    known: dict[Any, int] = {}
    codes = np.array([known.setdefault(value, len(known)) for value in values_of(table)])
    distinct = list(known)
    return codes, lambda kept: [distinct[code] for code in kept]


def _label(value: Any) -> str | None:
    if value is None:
        return None
    text: str = value if type(value) is str else encode(shown(value)).decode()
    return text if len(text) <= _LONGEST_LABEL else text[:_LONGEST_LABEL] + "…"
