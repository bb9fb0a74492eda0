"""Where the last whole row of some bytes ends, in each format that can be followed. No I/O."""

from __future__ import annotations

import re
from collections.abc import Callable

import msgspec

RowsEnd = Callable[[bytes], int]

# A quote opens a cell only at the cell's start: in `5" disk` it is text.
_QUOTED_CELL = re.compile(rb'(?:^|[,;\t|]) *(?:"[^"]*(?:"|\Z))+', re.MULTILINE)
_CRI_PART = re.compile(rb"\S+ (?:stdout|stderr) P\b")


class _DockerLine(msgspec.Struct):
    log: str


def end_of_lines(data: bytes) -> int:
    return data.rfind(b"\n") + 1


def end_of_csv(data: bytes) -> int:
    end = end_of_lines(data)
    for start, stop in reversed([cell.span() for cell in _QUOTED_CELL.finditer(data, 0, end)]):
        if stop < end:
            break
        end = data.rfind(b"\n", 0, start) + 1
    return end


def end_of_cri(data: bytes) -> int:
    return _before_parts(data, _CRI_PART.match)


def end_of_docker(data: bytes) -> int:
    return _before_parts(data, _is_docker_part)


def _is_docker_part(line: bytes) -> bool:
    try:
        return not msgspec.json.decode(line, type=_DockerLine).log.endswith("\n")
    except (msgspec.DecodeError, UnicodeError, RecursionError):  # the reader will name the line
        return False


def _before_parts(data: bytes, is_part: Callable[[bytes], object]) -> int:
    """A container's runtime cuts a long line into parts, which wait for the last."""
    end = end_of_lines(data)
    while end and is_part(data[(start := data.rfind(b"\n", 0, end - 1) + 1) : end]):
        end = start
    return end
