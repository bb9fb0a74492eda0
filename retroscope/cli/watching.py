"""A WATCH on its way to the standard streams: rows to stdout as they come, and all else to stderr."""

from __future__ import annotations

import sys
from collections.abc import Iterable

from rich.text import Text

from retroscope.cli.status import Refused, Status
from retroscope.output.table import Table
from retroscope.output.terminal import Screen, write_chunks
from retroscope.output.text import count, printable
from retroscope.workers.json import encode
from retroscope.workers.live.updates import Revision, Update

_REVISED_ROWS_SHOWN = 10


class WatchReport:
    def __init__(self, format_name: str) -> None:
        if format_name not in ("table", "jsonl"):
            raise Refused(f"WATCH has no end, which {format_name} needs; use --format table or jsonl")
        self._is_table = format_name == "table"
        self._out, self._err = Screen(), Screen(stderr=True)
        self._table: Table | None = None
        self._layout: object = None
        self._warnings: list[str] = []

    def follow(self, updates: Iterable[Update]) -> None:
        for update in updates:
            self.show(update)

    def judge(self, updates: Iterable[Update]) -> Status:
        """Follow until the first match, or to the end of the range."""
        for update in updates:
            self.show(update)
            if update.rows or (update.revision and update.revision.added):
                return Status.MATCH
        return Status.INCOMPLETE if self._warnings else Status.OK

    def show(self, update: Update) -> None:
        if self._layout is None:
            self._err.print(Text("watching; Ctrl-C ends it", "dim"))
        if self._table is None or self._layout != (update.columns, update.nodes):
            self._table, self._layout = (
                Table(update.columns, update.nodes, self._out.room),
                (update.columns, update.nodes),
            )
        for warning in update.warnings:
            if warning not in self._warnings:
                self._err.print(Text.assemble(("warning: ", "yellow"), printable(warning)))
        if self._warnings and update.complete:
            self._err.print(Text("nothing is missing any more", "green"))
        self._warnings = update.warnings
        if update.revision:
            self._announce(update, update.revision)
        if self._is_table:
            for page in self._table.pages(update.rows):
                self._out.show(page)
        else:
            write_chunks((encode(row) + b"\n" for row in update.rows), sys.stdout.buffer)

    def _announce(self, update: Update, revision: Revision) -> None:
        changes = f"{count(revision.added_count, 'row')} added and {revision.retracted_count:,} retracted"
        self._err.print(Text(f"late events changed {revision.start} to {revision.end}: {changes}", "bold yellow"))
        if not self._is_table:
            write_chunks([encode({"revision": revision}) + b"\n"], sys.stdout.buffer)
            return
        for title, rows in (("retracted:", revision.retracted), ("added:", revision.added)):
            if rows:
                self._out.print(Text(title, "bold yellow"))
                for page in Table(update.columns, update.nodes, self._out.room).pages(rows[:_REVISED_ROWS_SHOWN]):
                    self._out.show(page)
        self._table = Table(update.columns, update.nodes, self._out.room)
