"""Rows whose cells are all text, as in CSV: an empty cell writes nothing, and a column is typed once it is all read."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from retroscope.ingest.formats.column_types import type_column
from retroscope.ingest.formats.errors import located, show
from retroscope.ingest.formats.fields import ImportOptions
from retroscope.ingest.formats.rows import Cells, Indices, RowCollector, Rows, valid


def tidy(texts: pa.Array) -> pa.Array:
    """Trim the cells, and make the empty ones null."""
    texts = pc.utf8_trim_whitespace(texts)
    return pc.if_else(pc.equal(texts, ""), None, texts)


class TextCollector:
    def __init__(self, options: ImportOptions) -> None:
        self._collector = RowCollector(options)
        self.fields = self._collector.fields
        self._lines: list[Indices] = []

    def add(self, lines: Indices, columns: Mapping[str, pa.Array]) -> None:
        """Take a batch of tidy columns by field, with the line of each row."""
        written = {
            name: Cells(np.flatnonzero(valid(columns[field])).astype(np.int32), {"text": columns[field].drop_null()})
            for name, field in self.fields.variables().items()
        }
        roles = {role: columns[field] for role, field in self.fields.roles.items()}
        self._lines.append(self._collector.add(lines, roles, written))

    def finish(self, notes: list[str], separator: str = "") -> Rows:
        """`separator` is what stood between the cells, which tells the decimal mark."""
        rows = self._collector.finish("line")
        rows.notes += notes
        lines, fields = np.concatenate(self._lines), self.fields.variables()
        for name, parts in rows.variables.items():
            places = np.concatenate([lines[cells.start :][cells.rows] for cells in parts])
            with located(places, fields[name]):
                typed = type_column(pa.chunked_array([cells.values["text"] for cells in parts]), separator)
            if typed.doubt is not None:
                rows.notes.append(f"line {places[typed.doubt.index]}: field {show(fields[name])}: {typed.doubt}")
            end = 0
            for at, cells in enumerate(parts):
                start, end = end, end + len(cells.rows)
                parts[at] = cells._replace(values={typed.kind: typed.values[start:end].combine_chunks()})
        return rows
