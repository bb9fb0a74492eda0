"""The wide layout, in which a variable has a column for each node, named like `vr1[n1]`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from retroscope.rql.columns import Column
from retroscope.workers.rows import Cells, Entries, Rows, by_node

# On one node, a keyed variable is still a map, from key to value, and a witness is a time.
_ON_ONE_NODE: dict[str, Literal["stored", "nodes", "time"]] = {"nodes": "stored", "keys": "nodes", "witness": "time"}


def wide_columns(columns: Sequence[Column], nodes: Sequence[str]) -> list[Column]:
    return [
        replace(column, name=f"{column.name}[{node}]", form=_ON_ONE_NODE[column.form]) if node is not None else column
        for column in columns
        for node in (nodes if column.form in _ON_ONE_NODE else [None])
    ]


def wide_cells(rows: Rows, columns: Sequence[Column], nodes: Sequence[str]) -> list[Cells]:
    found = ((_spread(rows.cells[column.name], column), column.form in _ON_ONE_NODE) for column in columns)
    return [each for cells, is_variable in found for each in (by_node(cells, nodes) if is_variable else [cells])]


def _spread(cells: Cells, column: Column) -> Cells:
    if column.form != "witness":
        return cells
    if isinstance(cells, list):
        return [{node: place["time"] for node, place in witness.items()} for witness in cells]
    offsets, nodes, places = Entries.of(cells)
    return Entries(offsets, nodes, Entries.of(places).items).as_cells()
