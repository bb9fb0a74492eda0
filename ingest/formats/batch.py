"""Some rows and their writes, in a form whose cost does not depend on how many variables there are. No I/O."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from retroscope.blockstore.writes import LABEL, column_of, without_unused_labels

Indices = NDArray[np.integer[Any]]
Times = NDArray[np.int64]

ROW_BYTES = 32  # what a row counts for, beside its key
CELL_BYTES = 16  # and a write, beside its text or packed value


@dataclass(frozen=True)
class Batch:
    """`rows` has the columns `time`, `order`, `source`, `size` and perhaps `key` and `fine`.

    `order` is unique, and ranks the rows of one time. `fine` has the digits of the time past the nanosecond.
    `source` numbers a node of a file. `size` is about the bytes that the row and its writes take when every text
    is spelled out.

    Each table of `cells` has a line for each write, in any order: its `row`, the number of its `variable`, and some
    value columns of `blockstore.writes.SCHEMA`. No two tables have the same columns.
    """

    rows: pa.Table
    cells: Sequence[pa.Table]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> Indices:
        return numbers(self.rows, name)

    @property
    def size_bytes(self) -> int:
        return int(self["size"].sum())

    def with_columns(self, **columns: Indices) -> Batch:
        return Batch(with_columns(self.rows, **columns), self.cells)

    def take(self, chosen: Indices) -> Batch:
        """Return these rows, each at most once, in this order."""
        renumbered = np.full(len(self), -1, np.int32)
        renumbered[chosen] = np.arange(len(chosen))
        cells = [with_columns(table, row=renumbered[numbers(table, "row")]) for table in self.cells]
        if len(chosen) == len(self):
            return Batch(self.rows.take(chosen), cells)
        cells = [without_spare_labels(table.filter(numbers(table, "row") >= 0)) for table in cells]
        return Batch(without_spare_labels(self.rows.take(chosen)), [table for table in cells if len(table)])

    def cut(self, borders: Sequence[int]) -> Iterator[Batch]:
        """Yield the rows between each two of the ascending `borders`, of which the first is 0 and the last the end."""
        count = len(borders) - 1
        piece_of = np.repeat(np.arange(count), np.diff(borders))
        pieces = [dict(groups(table, piece_of[numbers(table, "row")])) for table in self.cells]
        for at, (start, end) in enumerate(itertools.pairwise(borders)):
            cells = [without_spare_labels(each[at]) for each in pieces if at in each]
            cells = [with_columns(table, row=numbers(table, "row") - np.int32(start)) for table in cells]
            yield Batch(without_spare_labels(self.rows[start:end]), cells)

    def slots(self) -> tuple[Indices, Indices]:
        """Return the row and the variable of each write."""
        row, variable = (
            np.concatenate([np.zeros(0, np.int32), *(numbers(table, name) for table in self.cells)])
            for name in ("row", "variable")
        )
        return row, variable

    def keys(self) -> pa.DictionaryArray:
        return column_of(self.rows, "key") if "key" in self.rows.column_names else pa.nulls(len(self), LABEL)


def join(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    starts = itertools.accumulate(map(len, batches), initial=0)
    cells = (
        with_columns(table, row=numbers(table, "row") + np.int32(start))
        for batch, start in zip(batches, starts, strict=False)
        for table in batch.cells
    )
    return Batch(_joined([batch.rows for batch in batches]), by_columns(cells))


def by_columns(tables: Iterable[pa.Table]) -> list[pa.Table]:
    """Join the tables that have the same columns."""
    alike = defaultdict[tuple[str, ...], list[pa.Table]](list)
    for table in tables:
        alike[tuple(table.column_names)].append(table)
    return list(map(_joined, alike.values()))


def _joined(tables: Sequence[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables, promote_options="default").unify_dictionaries().combine_chunks()


def groups(table: pa.Table, codes: Indices) -> Iterator[tuple[int, pa.Table]]:
    """Yield each code with the lines that have it, in their order."""
    if (codes[1:] < codes[:-1]).any():
        order = stable_order(codes)
        table, codes = table.take(order), codes[order]
    starts = [0, *(np.flatnonzero(codes[1:] != codes[:-1]) + 1).tolist(), len(codes)]
    for start, end in itertools.pairwise(starts if len(codes) else []):
        yield int(codes[start]), table[start:end]


def stable_order(codes: Indices) -> Indices:
    # NumPy sorts integers of 16 bits or fewer by radix.
    return np.argsort(codes.astype(np.min_scalar_type(int(codes.max()))), kind="stable")


def borders_of(sizes: Indices, most_bytes: int) -> list[int]:
    """Cut rows of these sizes into stretches of about `most_bytes`, each with at least one row."""
    stretch = (np.cumsum(sizes) - sizes) // most_bytes
    return [0, *(np.flatnonzero(stretch[1:] != stretch[:-1]) + 1).tolist(), len(sizes)]


def numbers(table: pa.Table, name: str) -> Indices:
    found: Indices = table[name].to_numpy()
    return found


def with_columns(table: pa.Table, **columns: Any) -> pa.Table:
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


def without_spare_labels(table: pa.Table) -> pa.Table:
    """Drop the labels that a part of a larger table does not use, where they outweigh it."""
    labels = {field.name: column_of(table, field.name) for field in table.schema if field.type == LABEL}
    heavy = {name: column for name, column in labels.items() if column.dictionary.nbytes > 4 * len(column)}
    return with_columns(table, **{name: without_unused_labels(column) for name, column in heavy.items()})


def lengths(texts: pa.Array) -> Indices:
    """Return the bytes of each text or binary value, and 0 for a null."""
    is_label = pa.types.is_dictionary(texts.type)
    counted = pc.binary_length(texts.dictionary).take(texts.indices) if is_label else pc.binary_length(texts)
    found: Indices = counted.fill_null(0).to_numpy()
    return found
