"""Rows whose cells are all text, as in CSV: an empty cell writes nothing, and a column is typed once it is all read."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from retroscope.blockstore.writes import column_of, without_unused_labels
from retroscope.ingest.formats.batch import Batch, Indices, groups, numbers, trimmed
from retroscope.ingest.formats.column_types import SHAPES, convert, shapes, type_column
from retroscope.ingest.formats.errors import located, show
from retroscope.ingest.formats.rows import Cells, Contents, RowCollector, valid

_KINDS = ("bool", "int", "float", "text")


def tidy(texts: pa.Array) -> pa.Array:
    """Trim the cells, and make the empty ones null."""
    texts = pc.utf8_trim_whitespace(texts)
    return pc.if_else(pc.equal(texts, ""), None, texts)


class _Example(NamedTuple):
    line: int
    row: int  # in its batch; with --regex, a line may give several
    text: str


class TextCollector:
    """Keeps the first cell of each shape in each column, which is all that the column's type depends on."""

    def __init__(self, collector: RowCollector) -> None:
        self._collector = collector
        self.fields = collector.fields
        self._examples = defaultdict[int, list[_Example]](list)  # by variable
        self._seen: Indices = np.zeros(0, np.int64)  # variables with shapes

    def add(self, lines: Indices, columns: Mapping[str, pa.Array]) -> None:
        """Take a batch of tidy columns by field, with the line of each row."""
        written = {
            name: Cells(np.flatnonzero(valid(columns[field])).astype(np.int32), {"text": columns[field].drop_null()})
            for name, field in self.fields.variables().items()
        }
        roles = {role: columns[field] for role, field in self.fields.roles.items() if field in columns}
        links = {role: roles.pop(role).to_pylist() for role in self.fields.links if role in roles}
        lines, tables = self._collector.add(lines, roles, written, links)
        for cells in tables:
            texts, rows = column_of(cells, "text"), numbers(cells, "row")
            pairs = numbers(cells, "variable") * SHAPES + shapes(texts.dictionary)[texts.indices.to_numpy()]
            unseen = np.flatnonzero(~np.isin(pairs, self._seen))
            new, firsts = np.unique(pairs[unseen], return_index=True)
            self._seen = np.append(self._seen, new)
            for pair, at in zip(new.tolist(), unseen[firsts].tolist(), strict=True):
                self._examples[pair // SHAPES].append(_Example(int(lines[rows[at]]), int(rows[at]), texts[at].as_py()))

    def finish(self, notes: list[str], separator: str = "") -> Contents:
        """`separator` is what stood between the cells, which tells the decimal mark."""
        contents = self._collector.finish("line")
        contents.notes += notes
        fields, kinds = self.fields.variables(), []
        for variable, name in enumerate(contents.variables):
            lines, _, texts = zip(*sorted(self._examples[variable]), strict=True)
            with located(np.array(lines), fields[name]):
                kind, doubt = type_column(pa.array(texts), separator)
            if doubt is not None:
                contents.notes.append(f"line {lines[doubt.index]}: field {show(fields[name])}: {doubt}")
            kinds.append(_KINDS.index(kind))
        contents.typed = functools.partial(_typed, np.array(kinds, np.int8))
        return contents


def _typed(kinds: Indices, batch: Batch) -> Batch:
    tables = []
    for cells in batch.cells:
        for number, own in groups(cells, kinds[numbers(cells, "variable")]):
            if (kind := _KINDS[number]) != "text":
                texts = without_unused_labels(column_of(own, "text"))
                own = own.drop_columns("text").append_column(kind, convert(texts.dictionary, kind).take(texts.indices))
            tables.append(trimmed(own))
    return Batch(batch.rows, tables)
