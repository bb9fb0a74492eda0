"""What the formats need from an answer, wherever it was computed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from retroscope.rql.columns import Column
from retroscope.workers.rows import Cells, Entries, Row, Rows

_VALUES_IN_BATCH = 1 << 17


class Outcome(Protocol):
    """What is known after the last row."""

    @property
    def cuts_examined(self) -> int: ...
    @property
    def cuts_matched(self) -> int: ...
    @property
    def complete(self) -> bool: ...
    @property
    def warnings(self) -> Sequence[str]: ...
    @property
    def stopped_early(self) -> bool: ...


class Answer(Outcome, Protocol):
    @property
    def columns(self) -> Sequence[Column]: ...
    @property
    def nodes(self) -> Sequence[str]: ...
    def batches(self) -> Iterator[Rows]: ...


def totals(outcome: Outcome) -> dict[str, Any]:
    return {
        "cuts_examined": outcome.cuts_examined,
        "cuts_matched": outcome.cuts_matched,
        "complete": outcome.complete,
        "warnings": list(outcome.warnings),
    }


def batches(rows: Iterable[Row], most_rows: int) -> Iterator[list[Row]]:
    """Group rows so that a batch stays small even when one row holds thousands of keys."""
    batch: list[Row] = []
    values = 0
    for row in rows:
        batch.append(row)
        values += _weight(row)
        if len(batch) == most_rows or values >= _VALUES_IN_BATCH:
            yield batch
            batch, values = [], 0
    if batch:
        yield batch


def bounded(found: Iterable[Rows]) -> Iterator[Rows]:
    """Split batches that would be large once written out. A long value that stands is held only once."""
    for rows in found:
        heaviest = sum(map(_heaviest_row, rows.cells.values()))
        step = 4 * _VALUES_IN_BATCH // heaviest + 1
        yield from (rows[start : start + step] for start in range(0, len(rows), step))


def _heaviest_row(cells: Cells) -> int:
    if isinstance(cells, list):
        return max((_weight([value]) for value in cells), default=1)
    if isinstance(cells, pa.MapArray):
        offsets, keys, items = Entries.of(cells)
        return int(np.diff(offsets).max(initial=1)) * (_heaviest_row(keys) + _heaviest_row(items))
    return _heaviest_row(cells.dictionary.to_pylist()) if isinstance(cells, pa.DictionaryArray) else 1


def _weight(value: dict[str, Any] | list[Any]) -> int:
    weight = len(value)
    for item in value.values() if isinstance(value, dict) else value:
        if type(item) is dict or type(item) is list:
            weight += _weight(item)
        elif type(item) is str:
            weight += len(item) >> 6
    return weight
