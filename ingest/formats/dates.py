"""The parts of one date and time, as it is written. What the text leaves open is for `calendars` to settle."""

from __future__ import annotations

import re
from datetime import datetime
from typing import NamedTuple

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:length]: at for at, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, None)}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAYS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)(?=t|[ _]\d\d:)",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
    r"(?P<day>\d\d?)[-/ ](?P<month>[a-z]{3,9})\.?[-/ ](?P<year>\d{4})",
    r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    r"(?P<first>\d\d?)[-/](?P<second>\d\d?)[-/](?P<year>\d{4})",
    r"(?P<month>[a-z]{3,9}) (?P<day>\d\d?)(?= \d\d?:)",  # syslog
    r"(?P<day>\d\d?) (?P<month>[a-z]{3,9})(?= \d\d?:)",
    r"[iwef]?(?P<month>\d\d)(?P<day>\d\d)(?= \d\d:)",  # klog
)
_CLOCK = (
    r"(?:[t_:]|,? )(?P<hour>\d\d|\d(?=:)):?(?P<minute>\d\d)(?::?(?P<seconds>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"(?: ?(?P<half>[ap])m)?"
)
_OFFSET = r"(?:utc|gmt)?(?P<sign>[-+])(?P<hours>[01]\d|2[0-3])(?::?(?P<minutes>[0-5]\d))?"
# Go, JavaScript and Java follow an offset with the zone's name, and Go adds its monotonic clock.
_ZONE = rf"(?: ?(?:{_OFFSET}(?: [a-z]{{3,5}}| [-+]\d+| \([a-z ]+\)|\[[\w/+-]+\])?|(?P<name>z|[a-z]{{3,5}})))?"
_CTIME = r"(?P<month>[a-z]{3}) (?P<day>\d\d?)" + _CLOCK
_SPELLINGS = [
    re.compile(_WEEKDAY + spelling, re.ASCII)
    for spelling in (
        *(rf"{day}(?:{_CLOCK}{_ZONE}(?: m=[-+][\d.]+)?)?" for day in _DAYS),
        rf"{_CTIME}{_ZONE} (?P<year>\d{{4}})",
        rf"{_CTIME} (?P<year>\d{{4}}){_ZONE}",
    )
]
_UTC = ("Z", "UTC", "GMT")
_LEAP_YEAR = 2000
_PAST_MICROSECONDS = re.compile(r"(?<=[.,:]\d{6})\d+")
_ZONE_NAME = re.compile(r"(?<![A-Za-z])[A-Z]{3,5}(?![A-Za-z])")
ADVICE = "Write it like 2026-01-31T09:30:00.25Z, or give its spelling with --time-format"


class Written(NamedTuple):
    year: int | None
    month: int
    day: int
    clock: tuple[int, int, int]
    fraction: str  # the digits after the second
    offset_s: int | None
    zone_name: str | None  # like CEST, where there is no offset
    may_swap: bool = False  # as in 01/02/2026: `month` is just the first number, and `day` the second


def parse_date(text: str) -> Written:
    """Read any usual spelling. The message of a `ValueError` follows the value."""
    text = " ".join(text.lower().split())
    match = next(filter(None, (spelling.fullmatch(text) for spelling in _SPELLINGS)), None)
    if match is None:
        raise ValueError(f"is not a time. {ADVICE}")
    parts = {name: part for name, part in match.groupdict().items() if part}
    month, day = parts.get("month") or parts["first"], parts.get("day") or parts["second"]
    hour, minute, seconds = (int(parts.get(name, 0)) for name in ("hour", "minute", "seconds"))
    if "half" in parts and hour <= 12:
        hour = hour % 12 + 12 * (parts["half"] == "p")
    offset_s = None
    if "sign" in parts:
        offset_s = (int(parts["hours"]) * 3600 + int(parts.get("minutes", 0)) * 60) * int(parts["sign"] + "1")
    return Written(
        int(parts["year"]) if "year" in parts else None,
        int(month) if month.isdigit() else _MONTH_NUMBERS.get(month, 0),
        int(day),
        (hour, minute, seconds),
        parts.get("fraction", ""),
        *_zone(offset_s, parts.get("name", "").upper()),
        "first" in parts,
    )


def parse_formatted(text: str, time_format: str) -> Written:
    """Read a time with `strptime`, which by itself takes only six digits for %f and only the machine's names for %Z."""
    codes, pattern, more_digits, name = codes_of(time_format), time_format, "", ""
    if "f" in codes and (found := _PAST_MICROSECONDS.search(text)):
        text, more_digits = text[: found.start()] + text[found.end() :], found[0]
    if "Z" in codes and (names := _ZONE_NAME.findall(text)):
        pattern = pattern.replace("%Z", name := names[-1])
    if not (has_year := not codes.isdisjoint("YyGcx")):
        text, pattern = f"{text} {_LEAP_YEAR}", f"{pattern} %Y"
    try:
        moment = datetime.strptime(text, pattern)
    except (ValueError, re.error) as error:
        reason = f": {error}" if "directive" in str(error) else ""
        raise ValueError(f"is not a time like {time_format!r}{reason}. Check --time-format") from None
    offset = moment.utcoffset()
    return Written(
        moment.year if has_year else None,
        moment.month,
        moment.day,
        (moment.hour, moment.minute, moment.second),
        f"{moment.microsecond:06}{more_digits}",
        *_zone(None if offset is None else int(offset.total_seconds()), name),
    )


def codes_of(time_format: str) -> set[str]:
    return set(re.findall("%(.)", time_format))


def _zone(offset_s: int | None, name: str) -> tuple[int | None, str | None]:
    if offset_s is not None:
        return offset_s, None
    return (0, None) if name in _UTC else (None, name or None)
