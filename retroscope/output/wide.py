"""The wide layout, in which a variable has a column for each node, named like `vr1[n1]`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from retroscope.rql.columns import Column
from retroscope.workers.rows import Cells, Rows, by_node

# On one node, a keyed variable is still a map, from key to value.
_ON_ONE_NODE: dict[str, Literal["stored", "nodes"]] = {"nodes": "stored", "keys": "nodes"}


def wide_columns(columns: Sequence[Column], nodes: Sequence[str]) -> list[Column]:
    return [
        replace(column, name=f"{column.name}[{node}]", form=_ON_ONE_NODE[column.form]) if node is not None else column
        for column in columns
        for node in (nodes if column.form in _ON_ONE_NODE else [None])
    ]


def wide_cells(rows: Rows, columns: Sequence[Column], nodes: Sequence[str]) -> list[Cells]:
    found = ((rows.cells[column.name], column.form in _ON_ONE_NODE) for column in columns)
    return [each for cells, is_variable in found for each in (by_node(cells, nodes) if is_variable else [cells])]
