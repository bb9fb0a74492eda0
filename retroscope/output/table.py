"""Rows for people to read, laid out a page at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from cachetools import LRUCache
from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment
from rich.text import Text

from retroscope.output.answer import batches
from retroscope.output.cells import MARK, Entry, entry_of, evidence_of
from retroscope.output.grid import Grid, fit_grid
from retroscope.output.stacked import stacked_lines
from retroscope.output.terminal import DIM, Line
from retroscope.output.text import ELLIPSIS, natural, shorten
from retroscope.rql.columns import Column
from retroscope.workers.rows import Row

_ROWS_IN_PAGE = 1000
_KEYS_REMEMBERED = 10_000
_LINES_IN_NOTE = 3
_EVIDENCE = ("why", "context")


class Table:
    """With `room`, no line is wider than that many cells. Without, nothing is cut short or left out."""

    def __init__(self, columns: Sequence[Column], nodes: Sequence[str], room: int | None) -> None:
        self._columns = columns
        self._nodes = sorted(nodes, key=natural)
        self._room = room
        self._console = Console()  # only to measure text
        self._not_evidence = {column.name: None for column in columns if column.name in _EVIDENCE}
        self._before: LRUCache[str | None, Row] = LRUCache(_KEYS_REMEMBERED)
        self.header: list[Line] = []  # of the latest page
        self._grid: Grid | None = None
        self._marked = False
        self.abridged = False  # something was cut short or left out to fit

    @property
    def legend(self) -> str | None:
        """Explain the mark, if the pages so far used it."""
        of_key = "" if None in self._before else " of the same key"
        return f"{MARK} changed from the row before{of_key}" if self._marked else None

    def pages(self, rows: Iterable[Row]) -> Iterator[list[Line]]:
        """Columns keep their width from page to page, and the header comes again when one has to grow."""
        for batch in batches(rows, _ROWS_IN_PAGE):
            page = list(self._lines([self._entry(row) for row in batch]))
            if self._room is not None:
                self.abridged |= any(ELLIPSIS in part.text for line in page for part in line)
            yield page

    def _entry(self, row: Row) -> Entry:
        key = row["key"] if isinstance(row.get("key"), str) else None
        entry = entry_of(row, self._before.get(key), self._columns, brief=self._room is not None)
        self._before[key] = row
        self._marked = self._marked or any(cell.changed for line in entry.lines for cell in line.values())
        self.abridged |= len(entry.notes) > (self._columns[-1].form == "witness")
        entry.notes.extend(evidence_of(row | self._not_evidence))
        return entry

    def _lines(self, entries: list[Entry]) -> Iterator[Line]:
        grid = fit_grid(entries, self._columns, self._nodes, self._room, self._grid)
        header = grid.header() if grid else []
        if header != self.header:
            yield from header
        self.header, self._grid = header, grid
        for entry in entries:
            yield from grid.lines(entry) if grid else stacked_lines(entry, self._columns, self._room or 0)
            for note in entry.notes:
                yield from ([Segment(text, DIM)] for text in self._folded(note))

    def _folded(self, note: str) -> list[str]:
        if self._room is None or cell_len(note) + 2 <= self._room:
            return ["  " + note]
        cells = max(self._room - 4, 10)
        parts = Text(shorten(note, cells * _LINES_IN_NOTE)).wrap(self._console, cells)
        return [("    " if at else "  ") + part.plain.rstrip() for at, part in enumerate(parts)]
