"""Names, values and figures as text for a terminal."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any

from rich.cells import cell_len, set_cell_size

from retroscope.workers.json import encode, spell_float

ELLIPSIS = "…"
_MISREADABLE = re.compile(
    r'$|[\s"\[{]|.*[\s*]$|(?:true|false|null|NaN|·|-?Infinity|-?\d+(?:\.\d+)?(?:e[-+]\d+)?)$', re.S
)
# The invisible characters that are part of how a text is spelled. The web console's text.js has the same rule.
_SPELLING = re.compile(
    # A joiner or a non-joiner, after a letter of a script that has them, such as Persian or Hindi, or after an emoji
    r"((?<=[\u0620-\u0dff\u1000-\u109f\u1780-\u18af\u2190-\u2bff\ufe0f\U0001f000-\U0001faff])[\u200c\u200d]"
    # The tags that make a region's flag, such as Scotland's
    r"|(?<=\U0001f3f4)[\U000e0061-\U000e007a]{5}\U000e007f"
    # An emoji that may be newer than Python's tables
    r"|[\U0001f300-\U0001faff])"
)


def printable(text: str, spell_out: Callable[[str], str] = lambda character: ascii(character)[1:-1]) -> str:
    """Spell out the characters that a terminal would obey or hide."""
    if text.isprintable():
        return text
    parts = enumerate(_SPELLING.split(text))
    return "".join(c if at % 2 or c.isprintable() else spell_out(c) for at, part in parts for c in part)


def show_value(value: Any) -> str:
    """Write a value on one line. Text is bare, unless it could then be taken for something else."""
    if type(value) is int:
        return str(value)
    if isinstance(value, float):
        return spell_float(value)
    if isinstance(value, str) and printable(value) == value and not _MISREADABLE.match(value):
        return value
    return printable(encode(value).decode())


def shorten(text: str, cells: int) -> str:
    """Cut out the middle, since paths and host names tend to differ at an end."""
    if cell_len(text) <= cells:
        return text
    tail_cells = (cells - 1) // 3
    tail = set_cell_size(text[: -tail_cells - 1 : -1], tail_cells).rstrip()[::-1]
    return set_cell_size(text, cells - 1 - tail_cells).rstrip() + ELLIPSIS + tail


def natural(name: str) -> list[tuple[int, str]]:
    """A sort key that puts n2 before n10."""
    return [(len(part) if at % 2 else 0, part) for at, part in enumerate(re.split(r"([0-9]+)", name))]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(part: int, whole: int) -> str:
    """Never round some to none, or most to all."""
    if part in (0, whole):
        return "100%" if part else "0%"
    shown = f"{100 * part / whole:.1f}%"
    return {"0.0%": "<0.1%", "100.0%": ">99.9%"}.get(shown, shown)


def about(ns: int, digits: int = 2) -> str:
    """Round a duration for reading: `3 ms`, `1.2 s`, `14 min`."""
    for unit, unit_ns in (("days", 86_400e9), ("h", 3_600e9), ("min", 60e9), ("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if ns >= unit_ns:
            amount = ns / unit_ns
            return f"{amount:,.0f} {unit}" if amount >= 10 ** (digits - 1) else f"{amount:.{digits}g} {unit}"
    return f"{ns} ns"


def size(size_bytes: int) -> str:
    for unit, unit_bytes in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size_bytes >= unit_bytes:
            return f"{size_bytes / unit_bytes:.1f} {unit}"
    return count(size_bytes, "byte")


def listed(names: Iterable[str], most: int = 8) -> str:
    ordered = sorted(names, key=natural)
    more = f" and {len(ordered) - most:,} more" if len(ordered) > most else ""
    return ", ".join(map(printable, ordered[:most])) + more
