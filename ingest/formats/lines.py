"""The lines of a text file, with a bound on their length, and without the NUL bytes that a crash or rotation left."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterator
from typing import BinaryIO, TextIO

from retroscope.ingest.formats.errors import BadFile
from retroscope.ingest.formats.skips import Skips

MAX_LINE_CHARACTERS = 1 << 22
# How much of a text file is held as Python objects at once.
BATCH_CHARACTERS = 1 << 20
BAD_BYTE = re.compile("[\udc80-\udcff]")  # how `open_text` gives a byte that is not UTF-8
_LINES_PER_REPORT = 4096
_HOLE = "\0" * 16  # fewer may be part of a value, unless they begin the line
_LINE_ENDS = ("\n", "\r")


def open_text(file: BinaryIO) -> TextIO:
    return io.TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape", newline="")


def bad_byte(text: str, line: int) -> BadFile | None:
    if text.isascii() or not (found := BAD_BYTE.search(text)):
        return None
    return BadFile(f"the byte 0x{ord(found[0]) & 0xFF:02x} is not UTF-8 text. Save the file as UTF-8", line)


def read_lines(file: BinaryIO, advance: Callable[[int], None], skips: Skips) -> Iterator[str]:
    """Yield each line with its line end, and tell `advance` the bytes read. The file is closed when the iterator is.

    A line that is skipped here comes as an empty one. A line may hold a `BAD_BYTE`.
    """
    number = 1
    with open_text(file) as text:
        while line := text.readline(MAX_LINE_CHARACTERS + 1):
            if "\0" in line:
                line = _after_holes(line, number, text, skips)
            if len(line) > MAX_LINE_CHARACTERS:
                limit = f"{MAX_LINE_CHARACTERS:,} characters"
                skips.bad(BadFile(f"the line is longer than {limit}. Put each row on a line of its own", number))
                while line and not line.endswith(_LINE_ENDS):
                    line = text.readline(MAX_LINE_CHARACTERS)
                line = "\n"
            elif not line.endswith(_LINE_ENDS):
                skips.unended, line = number, line or "\n"
            yield line.removeprefix("\ufeff") or "\n"  # files that were joined have a byte order mark each
            number += 1
            if number % _LINES_PER_REPORT == 0:
                advance(file.tell())


def _after_holes(line: str, number: int, text: TextIO, skips: Skips) -> str:
    """Drop a line up to its last run of NUL bytes, which may be longer than any line.

    Truncating a file under its writer leaves such a run at the start. Anywhere else, a crash has lost what was there.
    """
    has_hole, is_padding = False, number == 1
    while line.startswith("\0") or _HOLE in line:
        lost, _, line = line.rpartition(_HOLE)
        has_hole, is_padding, line = True, is_padding and not lost.strip("\0"), line.lstrip("\0")
        if not line.endswith(_LINE_ENDS):
            line += text.readline(MAX_LINE_CHARACTERS + 1 - len(line))
    if has_hole:
        skips.note("padding" if is_padding else "hole", number)
    return line
