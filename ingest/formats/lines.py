"""The lines of a text file, with a bound on their length."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from typing import BinaryIO

from retroscope.ingest.formats.errors import BadFile

MAX_LINE_CHARACTERS = 1 << 22
# How much of a text file is held as Python objects at once.
BATCH_CHARACTERS = 1 << 20
_LINES_PER_REPORT = 4096


def read_lines(file: BinaryIO, advance: Callable[[int], None]) -> Iterator[str]:
    """Yield each line with its line end, and tell `advance` the bytes read. The file is closed when the iterator is."""
    number = 1
    with io.TextIOWrapper(file, encoding="utf-8-sig", newline="") as text:
        try:
            while line := text.readline(MAX_LINE_CHARACTERS + 1):
                if len(line) > MAX_LINE_CHARACTERS:
                    limit = f"{MAX_LINE_CHARACTERS:,} characters"
                    raise BadFile(f"the line is longer than {limit}. Put each row on a line of its own", number)
                yield line
                number += 1
                if number % _LINES_PER_REPORT == 0:
                    advance(file.tell())
        except UnicodeDecodeError as error:
            # The decoder runs ahead of the lines that were handed out.
            number += error.object.count(b"\n", 0, error.start)
            byte = f"0x{error.object[error.start]:02x}"
            advice = "Save the file as UTF-8, uncompressed"
            raise BadFile(f"the byte {byte} is not UTF-8 text. {advice}", number) from None
