"""The syntax of CSV as people save it: a title above the header, any usual separator, blank rows and stray separators.

Playback reads its logs with this too, so it imports only the standard library, and its callers word the errors.
"""

from __future__ import annotations

import csv
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

SEPARATORS = ",;\t|"
HEADER_WITHIN_LINES = 50


class Header(NamedTuple):
    names: list[str]  # empty where a column has none
    separator: str
    line: int
    has_spaces: bool  # after a separator
    recognised: int  # how many of the wanted columns it has


class MalformedRow(Exception):
    """A row that is not CSV, with the line on which it starts."""

    def __init__(self, problem: str, line: int) -> None:
        super().__init__(problem)
        self.line = line


class MisfitRow(Exception):
    """A row with more or fewer cells than the header has columns, with the line on which it starts."""

    def __init__(self, cells: list[str], line: int) -> None:
        super().__init__()
        self.cells, self.line = cells, line


def allow_cells_of(characters: int) -> None:
    """Raise the limit on a cell's length. Python keeps one limit for the whole process."""
    csv.field_size_limit(max(csv.field_size_limit(), characters))


def find_header(lines: Iterator[str], recognise: Callable[[list[str]], int], wanted: int) -> Header | None:
    """Read up to the first line in which `recognise` counts all the `wanted` columns, and return it.

    Failing that, return the likeliest header, or None if no line has a name in it.
    """
    best: Header | None = None
    best_score = (0, 0)
    for number, line in enumerate(itertools.islice(lines, HEADER_WITHIN_LINES), 1):
        for separator in SEPARATORS:
            try:
                names = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
            except csv.Error:
                continue
            score = (recognise(names), sum(map(bool, names)))
            if score > best_score:
                best, best_score = Header(names, separator, number, f"{separator} " in line, score[0]), score
        if best_score[0] == wanted:
            break
    return best


def read_rows(lines: Iterable[str], header: Header, *, skip_spaces: bool) -> Iterator[tuple[int, list[str]]]:
    """Yield each row after the header, with the line on which it starts.

    A blank row has no cells, and any other has one for each named column. `skip_spaces` drops those before a cell.
    """
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=skip_spaces, strict=True)
    width = len(header.names)
    least_width = max(at for at, name in enumerate(header.names, 1) if name)
    number = first = header.line + 1
    try:
        for cells in reader:
            if not any(map(str.strip, cells)):
                cells = []
            # Separators at the end of a row or of the header are forgiven. Other differences may hide a shift.
            elif len(cells) != width and (len(cells) < least_width or any(map(str.strip, cells[width:]))):
                raise MisfitRow(cells, number)
            yield number, cells
            number = first + reader.line_num
    except csv.Error as error:
        raise MalformedRow(str(error), number) from None
