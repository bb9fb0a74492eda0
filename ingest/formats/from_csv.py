"""CSV into rows: the header names a time and a node, and each column is typed once all of it is read."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from retroscope.ingest.formats.colours import without_colour
from retroscope.ingest.formats.contents import Contents
from retroscope.ingest.formats.csv_reader import Header, MalformedRow, MisfitRow, find_header, read_rows
from retroscope.ingest.formats.errors import BadFile, NoRows, show
from retroscope.ingest.formats.fields import ImportOptions, roles_among
from retroscope.ingest.formats.lines import BATCH_CHARACTERS, MAX_LINE_CHARACTERS, bad_byte, read_lines
from retroscope.ingest.formats.rows import RowCollector
from retroscope.ingest.formats.skips import Skips
from retroscope.ingest.formats.text_cells import TextCollector, tidy

_AS_TEXT = r"read a text log with --regex, as in --regex '^(?P<time>\S+ \S+) (?P<node>\w+) term=(?P<term>\d+)'"
_MAX_ROW_CHARACTERS = 4 * MAX_LINE_CHARACTERS  # its quoted cells may span lines


def read_csv(file: BinaryIO, rows: RowCollector, advance: Callable[[int], None]) -> Contents:
    collector = TextCollector(rows)
    fields = collector.fields
    lines = read_lines(file, advance, rows.skips)
    header = _header(lines, rows.options)
    fields.see(filter(None, header.names), header.line)
    try:
        fields.require(fields.names, header.line)
    except BadFile as fault:
        if header.recognised:
            raise
        raise BadFile(f"{fault}. If the file is not CSV, {_AS_TEXT}".replace("?. ", "? "), fault.place) from None
    fields.refuse_repeats(header.names, header.line)
    rows.separator = header.separator
    read = {*fields.roles.values(), *fields.variables().values()}
    nameless = [not name for name in header.names]
    unnamed: set[int] = set()
    for numbers, batch in _batches(csv_rows(lines, header, rows.skips, skip_spaces=True)):
        # The shortest row ends the columns, and every row reaches the last that has a name.
        named = zip(header.names, zip(*batch, strict=False), strict=False)
        columns = {name: tidy(pa.array(cells, pa.string())) for name, cells in named if name in read}
        _refuse_other_header(columns, fields.roles.get("time"), numbers)
        collector.add_good(np.array(numbers), columns, may_be_torn=header.names[-1] in fields.roles.values())
        if any(nameless):
            skipped = (itertools.compress(enumerate(cells, 1), nameless) for cells in batch)
            unnamed.update(at for at, cell in itertools.chain.from_iterable(skipped) if cell.strip())
    notes = [f"the header is line {header.line}; what stands above it was skipped"] * (header.line > 1)
    notes.extend(f"column {at} has no name and was skipped" for at in sorted(unnamed) if not fields.chosen)
    return collector.finish(notes)


def _header(lines: Iterator[str], options: ImportOptions) -> Header:
    """Return the first line that names a time and a node, else the likeliest header."""
    header = find_header(lines, lambda names: roles_among(names, options), wanted=1 if options.node_name else 2)
    if header is None:
        raise NoRows("the file has no header and no rows. Check that it was written in full")
    if fault := bad_byte("".join(header.names), header.line):
        raise fault
    if not header.recognised and sum(map(bool, header.names)) == 1:
        advice = "Save it with a header, and cells separated by commas, semicolons, tabs or bars"
        advice += f", or {_AS_TEXT}"
        raise BadFile(f"{show(header.names[0])} is not a row of column names. {advice}", header.line)
    return header


def _refuse_other_header(columns: Mapping[str, pa.Array], time: str | None, numbers: list[int]) -> None:
    """To skip it as a bad row would give the cells below it to the wrong variables."""
    for row in pc.indices_nonzero(pc.equal(columns[time], time)).to_pylist() if time else ():
        if any(cells[row].as_py() != without_colour(name) for name, cells in columns.items()):
            raise BadFile("a header with other columns begins here. Split the file at this line", numbers[row])


def _batches(rows: Iterable[tuple[int, list[str]]]) -> Iterator[tuple[list[int], list[list[str]]]]:
    numbers: list[int] = []
    batch: list[list[str]] = []
    characters = 0
    for number, cells in rows:
        numbers.append(number)
        batch.append(cells)
        characters += len(",".join(cells))
        if characters >= BATCH_CHARACTERS:
            yield numbers, batch
            numbers, batch, characters = [], [], 0
    if batch:
        yield numbers, batch


def csv_rows(
    lines: Iterator[str], header: Header, skips: Skips, *, skip_spaces: bool
) -> Iterator[tuple[int, list[str]]]:
    """Yield rows with a cell for each named column, and the line on which each starts."""
    lines_read = row_start = header.line
    row_characters, undecoded = 0, None

    def counted() -> Iterator[str]:
        nonlocal lines_read, row_characters, row_start, undecoded
        for line in lines:
            lines_read += 1
            if not row_characters:
                row_start, undecoded = lines_read, None
            if (row_characters := row_characters + len(line)) > _MAX_ROW_CHARACTERS:
                problem = f"the row is longer than {_MAX_ROW_CHARACTERS:,} characters"
                raise BadFile(f"{problem}. Check that each quoted cell is closed", row_start)
            if not line.isascii():
                undecoded = undecoded or bad_byte(line, lines_read)
            yield line

    def skip(fault: BadFile, *, may_be_torn: bool) -> None:
        (skips.torn if may_be_torn and fault.place == skips.unended else skips.bad)(fault)
        skips.reach(lines_read)

    while True:  # a bad row ends the reader, and a new one goes on after it
        try:
            for number, cells in read_rows(counted(), header._replace(line=lines_read), skip_spaces=skip_spaces):
                row_characters = 0
                if undecoded:
                    skip(undecoded, may_be_torn=not cells[-1][-1:].isascii())
                elif cells and cells != header.names:  # files that were joined repeat it
                    yield number, cells
            return
        except MalformedRow as row:
            advice = 'Close each quoted cell, and double a quote inside one ("")'
            skip(BadFile(f"the row is not CSV ({row}). {advice}", row.line), may_be_torn="end of data" in str(row))
        except MisfitRow as row:
            text = show(header.separator.join(row.cells))
            problem = f"the header has {len(header.names)} cells, but {text} has {len(row.cells)}"
            advice = f"Give each column one cell, and quote a cell that holds {show(header.separator)}"
            skip(BadFile(f"{problem}. {advice}", row.line), may_be_torn=len(row.cells) < len(header.names))
        row_characters = 0
