"""An answer on its way to the standard streams: rows to stdout, and all else to stderr."""

from __future__ import annotations

import itertools
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from rich.text import Text

from retroscope.cli.status import Refused, Status
from retroscope.output.csv import csv_chunks
from retroscope.output.json import json_chunks, jsonl_chunks
from retroscope.output.parquet import parquet_chunks
from retroscope.output.progress import ProgressBar
from retroscope.output.summary import caveats, plan, summary
from retroscope.output.table import Table
from retroscope.output.terminal import Screen, write_chunks
from retroscope.workers.rows import Row

if TYPE_CHECKING:
    from retroscope.api.remote import RemoteStream
    from retroscope.api.stream import Stream

_ROWS_ON_TERMINAL = 200
_CHUNKS = {"json": json_chunks, "jsonl": jsonl_chunks, "csv": csv_chunks, "parquet": parquet_chunks}
_VERDICTS = {
    Status.OK: Text("PASS: no match", "bold green"),
    Status.MATCH: Text("FAIL: the query matches", "bold red"),
    Status.INCOMPLETE: Text("UNKNOWN: no match in the data that is there", "bold red"),
}
_NO_CUTS = "Nothing was written by the end of this range. A time given as a number counts milliseconds since 1970."


class Report:
    _for_the_rest = "To get all, pipe to less -S or use --format jsonl."

    def __init__(self, format_name: str) -> None:
        self._format = format_name
        self._out, self._err = Screen(), Screen(stderr=True)
        # The bar would be drawn over rows that reach the terminal by another way, such as a pager.
        has_the_terminal = format_name == "table" if self._out.room else sys.stdout.seekable()
        self._bar = ProgressBar(self._err, "Searching", wanted=has_the_terminal)
        self.progress = self._bar.update
        self._started_ns = time.monotonic_ns()

    def __enter__(self) -> Report:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.hide()

    def answer(self, stream: Stream | RemoteStream) -> None:
        self._conclude(stream, self._rows(stream))

    def judge(self, stream: Stream | RemoteStream) -> Status:
        """Answer, and give the verdict. It stands even if nobody reads the rows."""
        if stream.is_explain:
            raise Refused("EXPLAIN looks at no cut, so it cannot be checked; use retroscope query")
        try:
            notes = self._rows(stream)
        except BrokenPipeError:
            stream.only_count()
            notes = []
        status = Status.MATCH if stream.matched else Status.OK if stream.complete else Status.INCOMPLETE
        self._conclude(stream, notes)
        if self._format != "json":
            self._say([_VERDICTS[status]])
        return status

    def _rows(self, stream: Stream | RemoteStream) -> list[str]:
        """Write the rows, and return what a reader must know about how they are shown."""
        if self._format != "table":
            write_chunks(_CHUNKS[self._format](stream), sys.stdout.buffer)
            return []
        if stream.is_explain:
            lines = plan(list(stream), self._out.room)
            self._bar.hide()
            self._out.show(lines)
            return []
        table = Table(stream.columns, stream.nodes, self._out.room)
        left_out = self._show_table(table, iter(stream))
        notes = [table.legend] if table.legend else []
        if left_out:
            stream.only_count()
            notes.append(left_out)
        elif table.abridged:
            notes.append(f"Rows were shortened to fit. {self._for_the_rest}")
        return notes

    def _show_table(self, table: Table, rows: Iterator[Row]) -> str | None:
        """Return a note if rows are left out."""
        for page in table.pages(itertools.islice(rows, _ROWS_ON_TERMINAL if self._out.room else None)):
            self._bar.hide()
            self._out.show(page)
        if next(rows, None) is None:
            return None
        return f"These are the first {_ROWS_ON_TERMINAL} rows. {self._for_the_rest}"

    def _conclude(self, stream: Stream | RemoteStream, notes: list[str]) -> None:
        # JSON carries its own totals, but a person who pipes it to a filter must still learn that data is missing.
        if self._format == "json" and stream.complete:
            return
        if not (stream.cuts_examined or stream.is_explain):
            notes.append(_NO_CUTS)
        self._say(Text(note, "dim") for note in notes)
        if not stream.is_explain:
            self._say([summary(stream, time.monotonic_ns() - self._started_ns)])
        self._say(caveats(stream))

    def _say(self, lines: Iterable[Text]) -> None:
        self._bar.hide()
        for line in lines:
            self._err.print(line)
