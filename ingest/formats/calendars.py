"""Settles what a file's dates leave open, from the options and the other rows: the zone, the year, and day or month."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from retroscope.ingest.formats.dates import ADVICE, Written
from retroscope.ingest.formats.errors import BadInput, show

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECOND = timedelta(seconds=1)
# How far a row may be out of order, and yet not be taken for a change of the clocks or of the year.
_JITTER_S = 60
_YEAR_JITTER_S = 31 * 86_400
EITHER_FIRST = (
    "could have the day or the month first, and no row tells which. "
    "Say so with --time-format, like '%d/%m/%Y %H:%M:%S' or '%m/%d/%Y %H:%M:%S'"
)


def zone_named(name: str) -> tzinfo:
    try:
        if re.fullmatch(r"[-+]\d\d(:?\d\d)?", name):
            return datetime.fromisoformat(f"2000-01-01T00:00{name}").tzinfo or UTC
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise BadInput(f"{show(name)} is not a known zone. Give --zone like Europe/Berlin or +05:30") from None


class Calendar:
    """Takes one file's dates in the order of its rows. The message of a `ValueError` follows the value."""

    def __init__(self, zone: str | None, year: int | None) -> None:
        self._zone_name = zone
        self._zone = UTC if zone is None else zone_named(zone)
        self._year = year  # of the row before
        self._is_day_first: bool | None = None
        self.previous_s: int | None = None  # the time of the row before
        self._trend = 0  # below 0 where the newest rows come first
        self._folded = self._turns = 0
        self.lacks_zone = self.lacks_year = False

    def go_on_from(self, earlier: Calendar) -> None:
        self._is_day_first = earlier._is_day_first
        if earlier.previous_s is not None:
            self._year, self.previous_s, self._trend = earlier._year, earlier.previous_s, max(earlier._trend, 1)

    def resume(self, previous_s: int | None, is_day_first: bool | None) -> None:
        """Go on after a row that is known only from what was saved of it."""
        self.is_day_first = is_day_first
        if previous_s is not None:
            self._year = self._year and (_EPOCH + previous_s * _SECOND).year
            self.previous_s, self._trend = previous_s, 1

    def notes(self) -> list[str]:
        notes = [f"times without a zone were read as {self._zone_name or 'UTC'}"] * self.lacks_zone
        if self._folded:
            advice = "were placed by the order of the rows, in the first pass unless that tells otherwise"
            notes.append(f"times in an hour that the clocks repeat {advice}: {self._folded:,}")
        if self._turns:
            notes.append(f"the times have no year and pass New Year, so the last row was put in {self._year}")
        if self._is_day_first is not None:
            notes.append(f"dates were read with the {'day' if self._is_day_first else 'month'} first")
        return notes

    def first_unsettled(self, dates: Iterable[Written]) -> int | None:
        """Learn from these dates whether the day is first. If that is still unknown, find one for which it matters."""
        unsettled = None
        for index, date in enumerate(dates if self._is_day_first is None else ()):
            if date.may_swap and date.month != date.day:
                if max(date.month, date.day) > 12:
                    self._is_day_first = date.month > 12
                    return None
                unsettled = index if unsettled is None else unsettled
        return unsettled

    def seconds(self, date: Written) -> int:
        """Return the whole seconds since 1970."""
        if date.may_swap:
            if self._is_day_first:
                date = date._replace(month=date.day, day=date.month)
            if date.month > 12 >= date.day:
                raise ValueError("has the day and the month the other way round than earlier rows. Write all alike")
        year = self._year_of(date) if date.year is None else date.year
        try:
            local = datetime(year, date.month, date.day, *date.clock, tzinfo=UTC)
        except ValueError as error:
            raise ValueError(f"is not a time: {error}. {ADVICE}") from None
        local_s = (local - _EPOCH) // _SECOND
        time_s = self._in_zone(local, local_s, date.zone_name) if date.offset_s is None else local_s - date.offset_s
        if self.previous_s is not None:
            self._trend += (time_s > self.previous_s) - (time_s < self.previous_s)
        self.previous_s = time_s
        return time_s

    def _year_of(self, date: Written) -> int:
        """Choose the first year in which the date goes on from the row before."""
        if self._year is None:
            raise ValueError("has no year. Give that of the file's first row with --year")
        self.lacks_year = True
        if self.previous_s is not None:
            step = -1 if self._trend < 0 else 1
            for year in (self._year - step, self._year, self._year + step):
                with suppress(ValueError):
                    time_s = (datetime(year, date.month, date.day, tzinfo=UTC) - _EPOCH) // _SECOND
                    if (time_s - self.previous_s) * step >= -_YEAR_JITTER_S:
                        self._turns += year - self._year
                        self._year = year
                        break
        return self._year

    def _in_zone(self, local: datetime, local_s: int, name: str | None) -> int:
        if name is None and self._zone is UTC:
            self.lacks_zone = True
            return local_s
        passes = [local.replace(tzinfo=self._zone, fold=fold) for fold in (0, 1)]
        early, late = times = [local_s - (each.utcoffset() or timedelta()) // _SECOND for each in passes]
        if early > late:
            raise ValueError(f"is in an hour that the clocks of {self._zone_name} skip. Check --zone")
        if name is not None:
            if named := [time for time, each in zip(times, passes, strict=True) if each.tzname() == name]:
                return named[0]
            if self._zone_name is None:
                raise ValueError("names its zone by letters that may mean several. Give --zone, like Europe/Berlin")
            raise ValueError(f"is not a time of {self._zone_name}, which then has {passes[0].tzname()}. Check --zone")
        self.lacks_zone = True
        return early if early == late else self._pass_of(early, late)

    def _pass_of(self, early: int, late: int) -> int:
        """Choose the reading of a repeated time that goes on from the row before."""
        self._folded += 1
        if self.previous_s is None:
            return early
        forward = [time for time in (early, late) if time >= self.previous_s - _JITTER_S]
        backward = [time for time in (late, early) if time <= self.previous_s + _JITTER_S]
        if fitting := forward if self._trend > 0 else backward if self._trend < 0 else forward + backward:
            return fitting[0]
        raise ValueError(
            f"comes twice in {self._zone_name}, and the rows are out of order, so they do not tell which is meant. "
            "Give each node a file of its own, or write the times with their offsets"
        )
