"""CSV into rows: the header names a time and a node, and each column is typed once all of it is read."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from retroscope.ingest.formats.csv_reader import Header, MalformedRow, MisfitRow, find_header, read_rows
from retroscope.ingest.formats.errors import BadFile, show
from retroscope.ingest.formats.fields import ImportOptions, roles_among
from retroscope.ingest.formats.lines import BATCH_CHARACTERS, MAX_LINE_CHARACTERS, read_lines
from retroscope.ingest.formats.rows import Contents, RowCollector
from retroscope.ingest.formats.text_cells import TextCollector, tidy

_MAX_ROW_CHARACTERS = 4 * MAX_LINE_CHARACTERS  # its quoted cells may span lines


def read_csv(file: BinaryIO, rows: RowCollector, advance: Callable[[int], None]) -> Contents:
    collector = TextCollector(rows)
    fields = collector.fields
    lines = read_lines(file, advance)
    header = _header(lines, rows.options)
    fields.see(filter(None, header.names), header.line)
    fields.require(fields.names, header.line)
    fields.refuse_repeats(header.names, header.line)
    rows.separator = header.separator
    read = {*fields.roles.values(), *fields.variables().values()}
    nameless = [not name for name in header.names]
    unnamed: set[int] = set()
    for numbers, batch in _batches(lines, header):
        # The shortest row ends the columns, and every row reaches the last that has a name.
        named = zip(header.names, zip(*batch, strict=False), strict=False)
        columns = {name: tidy(pa.array(cells, pa.string())) for name, cells in named if name in read}
        collector.add(np.array(numbers), columns)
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
        raise BadFile("the file has no header and no rows. Check that it was written in full")
    if not header.recognised and sum(map(bool, header.names)) == 1:
        advice = "Save it with a header, and cells separated by commas, semicolons, tabs or bars"
        advice += ", or read a text log with --regex"
        raise BadFile(f"{show(header.names[0])} is not a row of column names. {advice}", header.line)
    return header


def _batches(lines: Iterable[str], header: Header) -> Iterator[tuple[list[int], list[list[str]]]]:
    """Yield rows with a cell for each named column, and the line on which each starts."""
    numbers: list[int] = []
    batch: list[list[str]] = []
    characters = row_characters = 0
    row_start = header.line + 1

    def counted() -> Iterator[str]:
        nonlocal row_characters, row_start
        for line_number, line in enumerate(lines, header.line + 1):
            if not row_characters:
                row_start = line_number
            if (row_characters := row_characters + len(line)) > _MAX_ROW_CHARACTERS:
                problem = f"the row is longer than {_MAX_ROW_CHARACTERS:,} characters"
                raise BadFile(f"{problem}. Check that each quoted cell is closed", row_start)
            yield line

    try:
        for number, cells in read_rows(counted(), header, skip_spaces=True):
            characters, row_characters = characters + row_characters, 0
            if cells:
                numbers.append(number)
                batch.append(cells)
                if characters >= BATCH_CHARACTERS:
                    yield numbers, batch
                    numbers, batch, characters = [], [], 0
    except MalformedRow as row:
        advice = 'Close each quoted cell, and double a quote inside one ("")'
        raise BadFile(f"the row is not CSV ({row}). {advice}", row.line) from None
    except MisfitRow as row:
        text = show(header.separator.join(row.cells))
        raise BadFile(
            f"the header has {len(header.names)} cells, but {text} has {len(row.cells)}. "
            f"Give each column one cell, and quote a cell that holds {show(header.separator)}",
            row.line,
        ) from None
    if batch:
        yield numbers, batch
