"""Rows of a JSON Lines or CSV file, each with its place for error messages."""

from __future__ import annotations

import itertools
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO, TypeVar

import msgspec

from playback_bridge.model import PlaybackError
from playback_bridge.passwords import hide_in_prose
from retroscope.ingest.formats.csv_reader import MalformedRow, MisfitRow, allow_cells_of, find_header, read_rows

T = TypeVar("T")

LONGEST_CHARACTERS = 1 << 22
_VERBATIM = {"query", "message", "plan", "error", "stack"}  # these are hashed, so their spaces count


def read_records(path: Path, telling: Sequence[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """`-` is standard input. A CSV header has one of the `telling` columns. Nulls and empty cells are left out."""
    is_piped = str(path) == "-"
    name = "standard input" if is_piped else str(path)
    with open(sys.stdin.fileno() if is_piped else path, encoding="utf-8-sig", newline="", closefd=not is_piped) as file:
        lines = _Lines(file)
        try:
            for row in _rows(lines, telling):
                lines.begin_row()
                if record := _tidy(row):
                    yield f"{name}:{lines.number}", record
        except UnicodeDecodeError as error:
            number = lines.number + 1 + error.object.count(b"\n", 0, error.start)  # the decoder runs ahead
            raise PlaybackError(f"{name}:{number}: the text is not UTF-8; save it as UTF-8, uncompressed") from None
        except RecursionError:
            raise PlaybackError(f"{name}:{lines.number}: the row is nested too deeply") from None
        except _NoHeader as error:
            raise PlaybackError(f"{name}:{error.line}: {error}") from None
        except (ValueError, msgspec.DecodeError, MalformedRow) as error:
            raise PlaybackError(f"{name}:{lines.number}: {error}") from None


def convert(place: str, record: dict[str, Any], kind: type[T]) -> T:
    try:
        return msgspec.convert(record, kind, strict=False)
    except msgspec.ValidationError as error:
        if at := re.fullmatch(r"(Expected .*?)(?:, got `\w+`)? - at `\$\.(\w+)`", str(error)):
            raise PlaybackError(f"{place}: {at[2]} cannot be {_excerpt(record[at[2]])}. {at[1]}") from None
        raise PlaybackError(f"{place}: {error!s:.200}") from None


class _NoHeader(Exception):
    """A file that is neither JSON Lines nor CSV, with its first line that is not blank."""

    def __init__(self, problem: str, line: int) -> None:
        super().__init__(problem)
        self.line = line


class _Lines:
    """Counts the lines, and bounds the length of a row, which in CSV may have many."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self.number = 0
        self.begin_row()

    def begin_row(self) -> None:
        self._room = LONGEST_CHARACTERS

    def __iter__(self) -> Iterator[str]:
        while line := self._file.readline(self._room + 1):
            self.number += 1
            self._room -= len(line)
            if self._room < 0:
                raise ValueError(f"the row is longer than the limit of {LONGEST_CHARACTERS:,} characters")
            yield line


def _rows(lines: _Lines, telling: Sequence[str]) -> Iterator[Iterable[tuple[str, Any]]]:
    rest = itertools.dropwhile(str.isspace, lines)
    first = next(rest, "")
    if first.lstrip().startswith("{"):
        for line in itertools.chain([first], rest):
            yield msgspec.json.decode(line, type=dict[str, Any]).items() if line.strip() else ()
    elif first:
        yield from _csv_rows(lines, first, rest, telling)


def _csv_rows(
    lines: _Lines, first: str, rest: Iterator[str], telling: Sequence[str]
) -> Iterator[Iterable[tuple[str, Any]]]:
    allow_cells_of(LONGEST_CHARACTERS)
    first_number = lines.number
    header = find_header(itertools.chain([first], rest), lambda names: any(_field(n) in telling for n in names), 1)
    if not header or not header.recognised:
        raise _NoHeader(
            f"the file must begin with a JSON object, one a line, or with a CSV header that has the column "
            f"{telling[0]}, but it begins with {_excerpt(first.strip())}",
            first_number,
        )
    names = list(map(_field, header.names))
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise ValueError(f"the header has two columns named {_excerpt(repeated[0])}")
    lines.begin_row()
    try:
        for _, cells in read_rows(rest, header, skip_spaces=header.has_spaces):
            yield zip(names, cells, strict=False)
    except MisfitRow as row:
        raise ValueError(
            f"the header has {len(names)} cells and the row {len(row.cells)}; "
            f"give each column a cell, and quote a cell that holds {header.separator!r}"
        ) from None


def _excerpt(value: object) -> str:
    """A password is hidden before the text is cut, since half of a URL does not show where its password is."""
    return (repr(hide_in_prose(value)) if isinstance(value, str) else hide_in_prose(repr(value)))[:60]


def _field(name: str) -> str:
    return "_".join(name.lower().split())


def _tidy(row: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    record = {}
    for name, value in row:
        bare = value.strip() if isinstance(value, str) else value
        if bare not in (None, ""):
            field = _field(name)
            record[field] = value if field in _VERBATIM else bare
    return record
