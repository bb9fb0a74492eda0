"""Rows as they leave the engine: a batch at a time, column by column."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Row = dict[str, Any]
# A column is an Arrow array wherever one type holds its values exactly: a timestamp, a number, a boolean, a dictionary
# of texts, or a map from such texts. Otherwise it is a list of values as JSON has them.
Cells: TypeAlias = Any

TIME = pa.timestamp("ns")
ABSENT: Any = object()  # in a list: the row does not have this column


class Entries(NamedTuple):
    """A column of maps, laid flat."""

    offsets: Any  # where each row's entries begin, and where the last ends
    keys: pa.DictionaryArray
    items: Cells

    @classmethod
    def of(cls, maps: pa.MapArray) -> Entries:
        offsets = maps.offsets.to_numpy()
        return cls(offsets - offsets[0], maps.keys[offsets[0] : offsets[-1]], maps.items[offsets[0] : offsets[-1]])

    def as_cells(self) -> Cells:
        if isinstance(self.items, list):
            return self.as_dicts()
        return pa.MapArray.from_arrays(self.offsets.astype(np.int32), self.keys, self.items)

    def as_dicts(self) -> list[dict[str, Any]]:
        entries = zip(values_in(self.keys), values_in(self.items), strict=True)
        return [dict(itertools.islice(entries, size)) for size in np.diff(self.offsets).tolist()]


class Rows:
    def __init__(self, cells: dict[str, Cells]) -> None:
        self.cells = cells

    @classmethod
    def of(cls, rows: Sequence[Row], names: Iterable[str]) -> Rows:
        return cls({name: [row.get(name, ABSENT) for row in rows] for name in names})

    def __len__(self) -> int:
        return len(next(iter(self.cells.values())))

    def __getitem__(self, rows: slice) -> Rows:
        return Rows({name: cells[rows] for name, cells in self.cells.items()})

    def dicts(self) -> list[Row]:
        blank = dict.fromkeys(self.cells)
        rows = [blank.copy() for _ in range(len(self))]  # filling copies is twice as fast as building each from pairs
        for name, cells in self.cells.items():
            for row, value in zip(rows, values_in(cells), strict=True):
                if value is ABSENT:
                    del row[name]
                else:
                    row[name] = value
        return rows


def values_in(cells: Cells) -> list[Any]:
    if isinstance(cells, list):
        return cells
    if isinstance(cells, pa.MapArray):
        return Entries.of(cells).as_dicts()
    if isinstance(cells, pa.DictionaryArray):
        labels = [*cells.dictionary.to_pylist(), None]
        return list(map(labels.__getitem__, cells.indices.fill_null(-1).to_numpy().tolist()))
    cells = time_texts(cells) if cells.type == TIME else cells
    keeps_nulls = not cells.null_count or cells.type == pa.string()
    values: list[Any] = cells.to_numpy(zero_copy_only=False).tolist() if keeps_nulls else cells.to_pylist()
    return values


def time_texts(times: pa.Array) -> pa.Array:
    """Give what `rql.times.format_time` does, for a whole column."""
    return pc.binary_replace_slice(pc.binary_replace_slice(times.cast(pa.string()), 10, 11, "T"), 29, 29, "Z")


def by_node(cells: Cells, nodes: Sequence[str]) -> list[Cells]:
    """Split a variable's column into one for each of the query's nodes."""
    if isinstance(cells, list):
        return [[None if state is ABSENT else state.get(node) for state in cells] for node in nodes]
    offsets, keys, items = Entries.of(cells)
    places = np.full((len(nodes), len(cells)), -1, np.int32)
    node = pc.index_in(keys.dictionary, pa.array(nodes, pa.string())).to_numpy()[keys.indices.to_numpy()]
    places[node, np.repeat(np.arange(len(cells)), np.diff(offsets))] = np.arange(len(items))
    columns = [items.take(pa.array(each, mask=each < 0)) for each in places]
    if isinstance(items, pa.MapArray):  # a node's keys, which unlike any other map may be absent
        return [[state or None for state in values_in(column)] for column in columns]
    return columns
