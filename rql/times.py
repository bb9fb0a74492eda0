"""Times and durations as text, exact to the nanosecond."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta
from fractions import Fraction

from retroscope.rql.errors import quote

LARGEST_NS = 2**63 - 1
_SECOND_NS = 10**9
_UNIT_NS = {
    "d": 86_400 * _SECOND_NS,
    "h": 3_600 * _SECOND_NS,
    "m": 60 * _SECOND_NS,
    "s": _SECOND_NS,
    "ms": 10**6,
    "us": 10**3,
    "ns": 1,
}
_EPOCH = datetime(1970, 1, 1)
# `datetime` keeps only microseconds, so the fraction is taken out first. It would also read a run of digits, such as
# quoted epoch milliseconds, as some date.
_TIME = re.compile(
    r"(?P<whole>\d{4}-\d\d-\d\d(?:[T ]\d\d(?::\d\d){0,2})?|\d{8}T\d{6})"
    r"(?:(?:(?<=:\d\d:\d\d)|(?<=T\d{6}))[.,](?P<fraction>\d{1,9})0*)?"
    r"(?:(?<!-\d\d) ?(?P<offset>Z|[-+]\d\d(?::?[0-5]\d)?))?",
    re.ASCII,
)
_DURATION = re.compile(rf"(\d{{1,30}}(?:\.\d{{1,30}})?)({'|'.join(_UNIT_NS)})", re.ASCII)


def format_time(ns: int) -> str:
    """Write epoch nanoseconds as UTC with nine decimals."""
    seconds, fraction_ns = divmod(ns, _SECOND_NS)
    return f"{(_EPOCH + timedelta(seconds=seconds)).isoformat()}.{fraction_ns:09d}Z"


def parse_time(text: str) -> int:
    """Read an ISO 8601 time, UTC unless it has an offset, as epoch nanoseconds. Raise ValueError for any other text."""
    if not (match := _TIME.fullmatch(text.strip().upper())):
        raise ValueError(f'{quote(text)} is not a time; write one like "2026-01-31T12:00:00.5Z", to nine decimals')
    try:
        moment = datetime.fromisoformat(match["whole"] + (match["offset"] or ""))
    except ValueError as error:
        raise ValueError(f"{quote(text)} is not a time: {error}") from None
    since_epoch = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH.replace(tzinfo=UTC)
    return storable(since_epoch // timedelta(seconds=1) * _SECOND_NS + int((match["fraction"] or "").ljust(9, "0")))


def storable(ns: int) -> int:
    """Return a time that 64 bits can hold. Raise ValueError for any other."""
    if abs(ns) > LARGEST_NS:
        raise ValueError(f"a time must lie between {format_time(-LARGEST_NS)} and {format_time(LARGEST_NS)}")
    return ns


def has_unit(text: str) -> bool:
    """Tell whether text is spelled as a duration is. It may still be too long, or too fine."""
    return _spelled_duration(text) is not None


def _spelled_duration(text: str) -> re.Match[str] | None:
    return _DURATION.fullmatch(text.strip().lower().replace("µ", "u").replace("μ", "u"))


def parse_duration(text: str) -> int:
    """Read a duration such as `1.5s` as nanoseconds. Raise ValueError for any other text."""
    if not (match := _spelled_duration(text)):
        raise ValueError(f"{quote(text)} is not a duration; write a number and one of ns, us, ms, s, m, h, d, as in 5m")
    ns = Fraction(match[1]) * _UNIT_NS[match[2]]
    if ns.denominator != 1:
        raise ValueError(f"{quote(text)} is not a whole number of nanoseconds")
    if ns > LARGEST_NS:
        raise ValueError(f"{quote(text)} is longer than the limit of 292 years")
    return int(ns)


def format_duration(ns: int) -> str:
    """Write a duration so that `parse_duration` reads it back exactly: `5m`, `90s`, `6.001002ms`."""
    if ns < 0:
        return "-" + format_duration(-ns)
    for unit, unit_ns in _UNIT_NS.items():
        whole, rest_ns = divmod(ns, unit_ns)
        if whole and not rest_ns:
            return f"{whole}{unit}"
        if whole and unit_ns <= _SECOND_NS:
            return f"{whole}.{str(unit_ns + rest_ns)[1:].rstrip('0')}{unit}"
    return "0s"
