"""CSV into rows: finds the header and the separator, and types each column once all of it is read."""

from __future__ import annotations

import csv
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from retroscope.ingest.formats.errors import BadFile, show
from retroscope.ingest.formats.fields import ImportOptions, roles_among
from retroscope.ingest.formats.lines import BATCH_CHARACTERS, read_lines
from retroscope.ingest.formats.rows import Rows
from retroscope.ingest.formats.text_cells import TextCollector, tidy

SEPARATORS = ",;\t|"
HEADER_WITHIN_LINES = 50


class _Header(NamedTuple):
    names: list[str]  # empty where a column has none
    separator: str
    line: int


def read_csv(file: BinaryIO, options: ImportOptions, advance: Callable[[int], None]) -> Rows:
    collector = TextCollector(options)
    fields = collector.fields
    header, lines = _find_header(read_lines(file, advance), options)
    fields.see(filter(None, header.names), header.line)
    fields.require(fields.names, header.line)
    fields.refuse_repeats(header.names, header.line)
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
    return collector.finish(notes, header.separator)


def _find_header(lines: Iterator[str], options: ImportOptions) -> tuple[_Header, Iterator[str]]:
    """Return the first line that names a time and a node, else the likeliest header, and the lines after it."""
    best: _Header | None = None
    best_score = (0, 0)
    for number, line in enumerate(itertools.islice(lines, HEADER_WITHIN_LINES), 1):
        for separator in SEPARATORS:
            try:
                names = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
            except csv.Error:
                continue
            score = (roles_among(names, options), sum(map(bool, names)))
            if score > best_score:
                best, best_score = _Header(names, separator, number), score
        if best is not None and best_score[0] == 2:
            break
    if best is None:
        raise BadFile("the file has no header and no rows. Check that it was written in full")
    if best_score == (0, 1):
        advice = "Save it with a header, and cells separated by commas, semicolons, tabs or bars"
        raise BadFile(f"{show(best.names[0])} is not a row of column names. {advice}", best.line)
    return best, lines


def _batches(lines: Iterable[str], header: _Header) -> Iterator[tuple[list[int], list[list[str]]]]:
    """Yield rows with a cell for each named column, and the line on which each starts."""
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
    width = len(header.names)
    least_width = max(at for at, name in enumerate(header.names, 1) if name)
    numbers: list[int] = []
    batch: list[list[str]] = []
    characters = 0
    number = header.line + 1
    try:
        for cells in reader:
            text = "".join(cells)
            if text and not text.isspace():
                # Separators at the end of a row or of the header are forgiven. Other differences may hide a shift.
                if len(cells) != width and (len(cells) < least_width or any(map(str.strip, cells[width:]))):
                    raise _misfit(cells, header, number)
                numbers.append(number)
                batch.append(cells)
                characters += len(text) + len(cells)
                if characters >= BATCH_CHARACTERS:
                    yield numbers, batch
                    numbers, batch, characters = [], [], 0
            number = header.line + reader.line_num + 1
    except csv.Error as error:
        advice = 'Close each quoted cell, and double a quote inside one ("")'
        raise BadFile(f"the row is not CSV ({error}). {advice}", number) from None
    if batch:
        yield numbers, batch


def _misfit(cells: list[str], header: _Header, number: int) -> BadFile:
    return BadFile(
        f"the header has {len(header.names)} cells, but {show(header.separator.join(cells))} has {len(cells)}. "
        f"Give each column one cell, and quote a cell that holds {show(header.separator)}",
        number,
    )
