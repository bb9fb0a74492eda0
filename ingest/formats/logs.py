"""The rows of all the files of one log into its writes. No I/O."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from retroscope.blockstore.writes import LABEL, make_writes
from retroscope.ingest.formats.rows import Indices, Rows, join_labels
from retroscope.ingest.formats.steps import step_times


def separate_steps(files: Sequence[Rows]) -> None:
    """Move the rows that `steps` says must move, and note it. Where rows tie, the earlier file's come first."""
    starts = [0, *itertools.accumulate(len(rows.times) for rows in files)]

    def writers() -> Iterator[Indices]:
        for name in {name for rows in files for name in rows.variables}:
            yield np.concatenate(
                [
                    cells.rows + np.int64(start + cells.start)
                    for rows, start in zip(files, starts, strict=False)
                    for cells in rows.variables.get(name, ())
                ]
            )

    keys = None
    if any(rows.keys is not None for rows in files):
        labels = join_labels([pa.nulls(len(rows.times), LABEL) if rows.keys is None else rows.keys for rows in files])
        keys = pc.fill_null(labels.indices, len(labels.dictionary)).to_numpy()
    nodes = join_labels([rows.nodes for rows in files]).indices.to_numpy()
    times = files[0].times if len(files) == 1 else np.concatenate([rows.times for rows in files])
    for rows, placed in zip(files, np.split(step_times(times, nodes, keys, writers), starts[1:-1]), strict=True):
        if moved := np.count_nonzero(placed != rows.times):
            rows.notes.append(
                "rows were moved later so that none overwrites a variable at the time it was written: "
                f"{moved:,}, by at most {(placed - rows.times).max():,} ns"
            )
            rows.times = placed


def writes_of(rows: Rows) -> Iterator[tuple[str, pa.Table]]:
    """Yield tables of writes with their variable. Those of a variable that every row writes share the rows' memory."""
    labels = {"time": pa.array(rows.times), "node": rows.nodes} | ({} if rows.keys is None else {"key": rows.keys})
    for variable, parts in rows.variables.items():
        for cells in parts:
            count = len(cells.rows)
            dense = cells.rows[-1] == count - 1
            columns = {
                name: column.slice(cells.start, count) if dense else column.slice(cells.start).take(cells.rows)
                for name, column in labels.items()
            }
            if "key" in columns and columns["key"].null_count == count:
                del columns["key"]
            yield variable, make_writes(**columns, **cells.values)


def lifetimes(rows: Rows) -> dict[str, tuple[int, int]]:
    """Give each node the times of its first and last row."""
    names, codes = rows.nodes.dictionary.to_pylist(), rows.nodes.indices.to_numpy()
    first, last = np.full(len(names), rows.times.max()), np.full(len(names), rows.times.min())
    np.minimum.at(first, codes, rows.times)
    np.maximum.at(last, codes, rows.times)
    return dict(zip(names, zip(first.tolist(), last.tolist(), strict=True), strict=True))
