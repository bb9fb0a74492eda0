"""Rows whose cells are all text, as in CSV: an empty cell writes nothing, and a column is typed once it is all read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from retroscope.blockstore.writes import column_of
from retroscope.ingest.formats.batch import Indices, groups, numbers
from retroscope.ingest.formats.cells import Cells, valid
from retroscope.ingest.formats.colours import without_colours
from retroscope.ingest.formats.column_types import SHAPES, could_be_typed, shapes
from retroscope.ingest.formats.contents import Contents, Untyped
from retroscope.ingest.formats.rows import RowCollector

_MOST_SPELLINGS = 1_000  # of one variable in one file
_SPELLINGS_IN_FILE = 20_000
_SPELLING_BYTES = 64


def tidy(texts: pa.Array) -> pa.Array:
    """Trim the cells, also of the NULs that pad fixed widths, and make the empty ones null."""
    texts = pc.utf8_trim_whitespace(pc.ascii_rtrim(without_colours(texts), "\0"))
    return pc.if_else(pc.equal(texts, ""), None, texts)


class TextCollector:
    """Keeps the first cell of each shape in each column, which is all that the column's type depends on.

    It also keeps the first spellings of numbers, to find two that would become equal.
    """

    def __init__(self, collector: RowCollector) -> None:
        self._collector = collector
        self.fields = collector.fields
        # By variable and text: its line, and its row in the batch, since with --regex a line may give several.
        self._examples = defaultdict[int, dict[str, tuple[int, int]]](dict)
        self._seen: Indices = np.zeros(0, np.int64)  # variables with shapes
        self._full: list[int] = []  # variables with more spellings than are kept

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
            if "text" in cells.column_names:
                cells = cells.drop_null()
                self._keep_shapes(cells, lines)
                self._keep_spellings(cells, lines)

    def add_good(self, lines: Indices, columns: Mapping[str, pa.Array], *, may_be_torn: bool) -> None:
        """As `add`, but pass over the bad rows that may be skipped."""

        def add(part: slice) -> None:
            self.add(lines[part], {name: column[part] for name, column in columns.items()})
            skips = self._collector.skips
            if skips.unended > 1 and skips.unended in lines[part]:
                skips.note("unended", skips.unended)

        self._collector.add_good(lines, add, may_be_torn=may_be_torn)

    def _keep_shapes(self, cells: pa.Table, lines: Indices) -> None:
        texts = column_of(cells, "text")
        pairs = numbers(cells, "variable") * SHAPES + shapes(texts.dictionary)[texts.indices.to_numpy()]
        unseen = np.flatnonzero(~np.isin(pairs, self._seen))
        new, firsts = np.unique(pairs[unseen], return_index=True)
        self._seen = np.append(self._seen, new)
        self._keep(cells.take(unseen[firsts]), lines)

    def _keep_spellings(self, cells: pa.Table, lines: Indices) -> None:
        most = min(_MOST_SPELLINGS, max(_SPELLINGS_IN_FILE // len(self._collector.variables), 10))
        cells = cells.filter(~np.isin(numbers(cells, "variable"), self._full))
        if not len(cells):
            return
        texts = column_of(cells, "text")
        is_short = pc.less_equal(pc.binary_length(texts.dictionary), _SPELLING_BYTES)
        cells = cells.filter(pc.and_(could_be_typed(texts.dictionary), is_short).take(texts.indices))
        for variable, own in groups(cells, numbers(cells, "variable")):
            firsts = np.sort(np.unique(column_of(own, "text").indices.to_numpy(), return_index=True)[1])
            self._keep(own.take(firsts[: most + 1]), lines)
            if len(self._examples[variable]) > most:
                self._full.append(variable)

    def _keep(self, cells: pa.Table, lines: Indices) -> None:
        for variable, row, text in zip(*(cells[name].to_pylist() for name in ("variable", "row", "text")), strict=True):
            self._examples[variable].setdefault(text, (int(lines[row]), row))

    def finish(self, notes: list[str]) -> Contents:
        contents = self._collector.finish("line")
        contents.notes += notes
        fields = self.fields.variables()
        for name, variable in self._collector.variables.items():
            examples = self._examples[variable]
            if examples and contents.variables[variable] not in self._collector.options.types:
                texts = sorted(examples, key=examples.__getitem__)
                lines = [examples[text][0] for text in texts]
                saved = self._collector.scratch.save_tables([pa.table({"line": lines, "text": texts})])
                contents.untyped[variable] = Untyped(fields[name], self._collector.separator, lines[0], saved)
        return contents
