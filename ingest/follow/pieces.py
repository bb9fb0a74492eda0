"""Reads one piece of a file after another with the readers of any import, and carries over what each must know."""

from __future__ import annotations

import io
import re
import stat
from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa
from msgspec import Struct

from retroscope.blockstore.snapshot import History, Snapshot
from retroscope.blockstore.writes import EARLIEST, FOREVER, Series, concat_writes
from retroscope.ingest.follow.row_ends import RowsEnd, end_of_cri, end_of_csv, end_of_docker, end_of_lines
from retroscope.ingest.follow.tail import Piece
from retroscope.ingest.formats.column_types import could_be_typed
from retroscope.ingest.formats.contents import ReadFile
from retroscope.ingest.formats.errors import BadFile, BadInput, NoRows, show
from retroscope.ingest.formats.fields import ImportOptions
from retroscope.ingest.formats.from_containers import read_cri, read_docker
from retroscope.ingest.formats.from_csv import read_csv
from retroscope.ingest.formats.from_jsonl import read_jsonl
from retroscope.ingest.formats.from_text import lines_in, read_text
from retroscope.ingest.formats.importer import blaming, check_options, own_options
from retroscope.ingest.formats.inputs import STDIN, codec_of
from retroscope.ingest.formats.logs import Logs, digest_of
from retroscope.ingest.formats.names import Name
from retroscope.ingest.formats.readers import START_BYTES, Reader, reader_for
from retroscope.ingest.formats.rows import RowCollector
from retroscope.ingest.formats.scratch import open_scratch

_ROWS_END: dict[Reader, RowsEnd] = {
    read_text: end_of_lines,
    read_jsonl: end_of_lines,
    read_csv: end_of_csv,
    read_docker: end_of_docker,
    read_cri: end_of_cri,
}
_FAMILIES = {"bool": "a boolean", "int": "a number", "float": "a number", "text": "text"}
_LINE_NUMBER = re.compile(r"(^|, |at )line (\d+)")
# These tell of a whole file. Of a few lines they would be true nearly always.
_OF_ABSENCE = ("no row has", "no line matches", "the file has no", "lines that match no")


class Context(Struct, frozen=True):
    """What the rows so far tell about the next."""

    has_rows: bool = False
    previous_s: int | None = None  # the last time that was written as a date, which tells the year and the hour
    is_day_first: bool | None = None
    time: str | None = None  # the fields of JSON that gave the time and the node
    node: str | None = None


@dataclass(frozen=True)
class Rows:
    writes: dict[Series, pa.Table] = field(default_factory=dict)
    starts: dict[str, int] = field(default_factory=dict)  # by node: the stamp of its first row
    latest: int = 0
    notes: list[str] = field(default_factory=list)
    skipped: tuple[int, int] | None = None  # when lines that were skipped may have written, as far as these tell


def check_followable(options: ImportOptions) -> None:
    check_options(options)
    if options.links or options.time_from_line:
        raise BadInput("--follow takes no --send, --receive, --clock or --time-from-line. Import the whole files")
    if any(lines_in(pattern) > 1 for pattern in options.patterns):
        raise BadInput("--follow takes no --regex of several lines. Import the whole files")


class PieceReader:
    def __init__(self, path: Path, name: Name, options: ImportOptions) -> None:
        self._path, self._extension = path, name.extension
        self.log, self._options = own_options(path, name, options)
        self.node = self._options.node_name  # that of every row, if the rows name none
        self.context = Context()
        self._is_first = True
        # These may change at a restart, as the way past a bad line.
        fixed = replace(self._options, types={}, nulls=(), year=None)
        fields = fixed.time, fixed.time_unit, fixed.node, fixed.key, sorted(fixed.variables.items())
        self.reading = digest_of(*fields, list(fixed.patterns), fixed.node_name, fixed.readings)[:16]
        self._reader: Reader | None = None
        if path == STDIN or (path.exists() and not stat.S_ISREG(path.stat().st_mode)):
            raise BadFile("--follow needs a regular file. Write the lines to one")
        if path.exists():
            with path.open("rb") as file:
                self._choose_reader(file.read(START_BYTES))

    def rows_end(self, data: bytes) -> int:
        self._choose_reader(data[: min(end_of_lines(data), START_BYTES)])
        return _ROWS_END[self._reader or read_text](data)

    def read(self, piece: Piece, stored: Snapshot) -> Rows:
        if not piece.data.strip():
            return Rows()
        self._choose_reader(piece.first_line + piece.data[:START_BYTES])
        histories = {series.variable: each for series, each in stored.histories.items() if series.log == self.log}
        held = {name: each.columns & _FAMILIES.keys() for name, each in histories.items()}
        is_untyped = self._reader in (read_text, read_csv)
        types = {name: "text" for name, kinds in held.items() if is_untyped and kinds == {"text"}}
        rows = self._read(piece, types)
        flips = dict(_flips(rows, held))
        if flips and is_untyped:
            # With the stored types given, the reader names the line that does not fit, or skips it if it may.
            try:
                rows = self._read(piece, types | {name: min(held[name]) for name in flips})
                problem = f"{self._path}: --type differs" if any(_flips(rows, held)) else None
            except BadInput as fault:
                problem = str(fault).partition(". ")[0]
            if problem:
                name, flip = next(iter(flips.items()))
                raise BadInput(f"{problem}. {flip}. To keep all as text, give --type {name}=text and a new --log")
        else:
            rows.notes.extend(flips.values())
        if is_untyped:  # the spellings of one piece are compared, but not with those of earlier ones
            floats = (series.variable for series, table in rows.writes.items() if "float" in _kinds(table))
            rows.notes.extend(
                f"{show(name)} is read as floats, so 3.1 and 3.10 are one value. If they differ, give --type"
                for name in floats
                if name not in self._options.types and "float" not in held.get(name, ())
            )
            rows.notes.extend(_kept_as_text(rows, types.keys() - self._options.types.keys()))
        self._check_keys(rows, histories)
        self.context, self._is_first = self._next, False
        return rows

    def _choose_reader(self, start: bytes) -> None:
        if self._reader is None and start.strip(b"\0 \r\n"):
            if codec_of(start):
                raise BadFile("a compressed file cannot be followed. Import it without --follow")
            self._reader = reader_for(start, self._extension, self._options)
            if self._reader not in _ROWS_END:
                raise BadFile("only JSON Lines, CSV and plain text can be followed. Import it without --follow")

    def _read(self, piece: Piece, types: Mapping[str, str]) -> Rows:
        header = piece.first_line if self._reader is read_csv else b""

        def in_file(words: str) -> str:
            return _LINE_NUMBER.sub(lambda at: f"{at[1]}line {int(at[2]) + piece.lines_before - bool(header)}", words)

        options = replace(self._options, types={**types, **self._options.types})
        if piece.lines_before:  # a guess holds for the whole file, whichever fields these few lines have
            options = replace(options, time=options.time or self.context.time, node=options.node or self.context.node)
        try:
            with blaming(self._path):
                rows = self._rows_of(header + piece.data, options)
        except BadInput as fault:
            raise BadInput(in_file(str(fault))) from None
        notes = [in_file(note) for note in rows.notes if self._is_first or not note.startswith(_OF_ABSENCE)]
        return replace(rows, notes=notes)

    def _rows_of(self, data: bytes, options: ImportOptions) -> Rows:
        assert self._reader
        with open_scratch() as scratch:
            collector = RowCollector(options, scratch, 0, 0)
            collector.is_partial = True
            collector.timeline.may_turn = False
            calendar = collector.timeline.reader.calendar
            calendar.resume(self.context.previous_s, self.context.is_day_first)
            try:
                contents = self._reader(io.BytesIO(data), collector, lambda _: None)
            except NoRows:
                self._next = self.context
                notes = ["no line matches --regex so far"] * (self._reader is read_text and not self.context.has_rows)
                notes += *self._missing(collector), *collector.skips.notes()
                return Rows(notes=notes, skipped=collector.skips.lost and (EARLIEST, FOREVER))
            logs = Logs([ReadFile(str(self._path), "line", self.log, "", contents, "")], scratch)
            tables = defaultdict[Series, list[pa.Table]](list)
            for writes in logs.writes(len(data)):
                for series, table in writes.items():
                    tables[series].append(table)
            skipped = next(((gap.start, gap.end) for gap in logs.ledger().gaps), None)
        roles = {} if self._reader in (read_text, read_csv) else collector.fields.roles
        self._next = Context(True, calendar.previous_s, calendar.is_day_first, roles.get("time"), roles.get("node"))
        return Rows(
            {series: concat_writes(parts) for series, parts in tables.items()},
            {node: first for node, (first, _) in logs.lifetimes(0).items()},
            contents.latest,
            [contents.roles, *self._missing(collector), *contents.notes],
            skipped,
        )

    def _missing(self, collector: RowCollector) -> list[str]:
        """An import refuses an option that names no field. Here a later line may yet have the field."""
        return [] if self.context.has_rows else [f"so far, {problem}" for problem in collector.missing.values()]

    def _check_keys(self, rows: Rows, histories: Mapping[str, History]) -> None:
        """Refuse a guessed key on only some of a variable's rows, as an import of the whole file would."""
        for series, table in rows.writes.items() if self._options.key is None else ():
            history, is_keyed = histories.get(series.variable), "key" in table.column_names
            if history and not (history.is_all_keyed if is_keyed else not history.is_all_keyed):
                raise BadFile(
                    f"only some of the rows that write {show(series.variable)} have a key. "
                    "Give --key key if that is the variable's key, or else --no-key, with a new --log"
                )


def _kinds(table: pa.Table) -> list[str]:
    return [kind for kind in table.column_names if kind in _FAMILIES and table[kind].null_count < len(table)]


def _kept_as_text(rows: Rows, names: Set[str]) -> Iterator[str]:
    """Tell of numbers that are text only because of earlier lines, which may have had just a word like N/A."""
    for series, table in rows.writes.items():
        if series.variable in names and "text" in _kinds(table):
            texts = table["text"].cast(pa.string()).drop_null()
            if len(numbers := texts.filter(could_be_typed(texts))):
                yield (
                    f"{show(series.variable)} was text in earlier lines, so {show(numbers[0].as_py())} is text too. "
                    "If a word there meant no value, give it to --null, with a new --log"
                )


def _flips(rows: Rows, held: Mapping[str, frozenset[str]]) -> Iterator[tuple[str, str]]:
    """Yield each variable whose new values could equal none of its stored ones, with words for that."""
    for series, table in rows.writes.items():
        old = {_FAMILIES[kind] for kind in held.get(series.variable, ())}
        new = {_FAMILIES[kind] for kind in _kinds(table)}
        if old and new - old:
            yield series.variable, f"{show(series.variable)} is {min(new - old)} here, but {min(old)} in earlier lines"
