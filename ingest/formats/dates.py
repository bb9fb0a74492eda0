"""One date and time, in any spelling that has a single meaning, as epoch nanoseconds."""

from __future__ import annotations

import re
from datetime import UTC, datetime

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:length]: at for at, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, None)}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAYS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)(?=t)",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
    r"(?P<day>\d\d?)[-/ ](?P<month>[a-z]{3,9})\.?[-/ ](?P<year>\d{4})",
    r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    r"(?P<first>\d\d?)[-/](?P<second>\d\d?)[-/](?P<year>\d{4})",
)
_CLOCK = (
    r"(?:(?:[t_:]|,? )(?P<hour>\d\d|\d(?=:)):?(?P<minute>\d\d)(?::?(?P<seconds>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"(?: ?(?P<half>[ap])m)?"
    r" ?(?P<utc>z|utc|gmt)?(?:(?P<sign>[-+])(?P<hours>[01]\d|2[0-3])(?::?(?P<minutes>[0-5]\d))?(?: [a-z]{3,5})?)?)?"
)
_SPELLINGS = [re.compile(_WEEKDAY + day + _CLOCK, re.ASCII) for day in _DAYS]
_ADVICE = "Write it like 2026-01-31T09:30:00.25Z, or as a number since 1970"


def parse_date(text: str) -> tuple[int, bool]:
    """Return the time, and whether it names its zone (if not, it is UTC). A `ValueError` follows the value."""
    text = " ".join(text.lower().split())
    match = next(filter(None, (spelling.fullmatch(text) for spelling in _SPELLINGS)), None)
    if match is None:
        raise ValueError(f"is not a time. {_ADVICE}")
    parts = {name: part for name, part in match.groupdict().items() if part}
    month, day = _month_and_day(parts)
    hour, minute, seconds = (int(parts.get(name, 0)) for name in ("hour", "minute", "seconds"))
    if "half" in parts and hour <= 12:
        hour = hour % 12 + 12 * (parts["half"] == "p")
    try:
        moment = datetime(int(parts["year"]), month, day, hour, minute, seconds, tzinfo=UTC)
    except ValueError as error:
        raise ValueError(f"is not a time: {error}. {_ADVICE}") from None
    offset_s = int(parts.get("hours", 0)) * 3600 + int(parts.get("minutes", 0)) * 60
    whole_s = int(moment.timestamp()) + (offset_s if parts.get("sign") == "-" else -offset_s)
    return whole_s * 10**9 + int(parts.get("fraction", "")[:9].ljust(9, "0")), "utc" in parts or "sign" in parts


def _month_and_day(parts: dict[str, str]) -> tuple[int, int]:
    if "month" in parts:
        month = parts["month"]
        return int(month) if month.isdigit() else _MONTH_NUMBERS.get(month, 0), int(parts["day"])
    low, high = sorted((int(parts["first"]), int(parts["second"])))
    if low != high and high <= 12:
        raise ValueError(f"could have the day or the month first. {_ADVICE}")
    return low, high
