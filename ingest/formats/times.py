"""A column of times, as numbers, text or timestamps, into exact epoch nanoseconds. No digit passes through a float."""

from __future__ import annotations

import copy
import functools
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from retroscope.ingest.formats.calendars import EITHER_FIRST, Calendar, zone_named
from retroscope.ingest.formats.dates import Written, codes_of, parse_date, parse_formatted
from retroscope.ingest.formats.errors import CANNOT_CAST, BadCell, BadInput, cite, refuse, show
from retroscope.ingest.formats.fields import ImportOptions

UNIT_NS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
# The start of 2262. The three months left before int64 ends are room for rows that move later.
_END_NS = 9_214_646_400 * 10**9
# The years 2000 to 2099 span far less than a factor of 1,000, so no number is plausible in two units.
_PLAUSIBLE_NS = (946_684_800 * 10**9, 4_102_444_800 * 10**9)
_SPREADSHEET_DAYS = range(36_526, 73_051)  # the same years, counted from 1900
_NUMBER = r"^-?\d+(\.\d*)?([eE][-+]?\d\d?)?$"
_OUT_OF_RANGE = "lies outside the years 1970 to 2261"
_TIME_OF_DAY = re.compile(r"\s*\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[a-zA-Z]{1,5})*( ?[-+][\d:]+)?\s*")
FINE_DIGITS = 10  # as many as CockroachDB writes for the counter of its hybrid logical clock

Times = NDArray[np.int64]
_Given = TypeVar("_Given")
_Made = TypeVar("_Made")


class Instants(NamedTuple):
    times: Times
    fine: Times  # the `FINE_DIGITS` past the nanosecond, which only order the rows


class Unsettled(BadCell):
    """A date that could have the day or the month first. A later row may yet tell."""


def check_time_options(options: ImportOptions) -> None:
    if options.time_unit is not None and options.time_unit not in UNIT_NS:
        raise BadInput(f"{show(options.time_unit)} is not a time unit. Use --time-unit s, ms, us or ns")
    if options.zone is not None:
        zone_named(options.zone)
    if options.year is not None and not 1970 <= options.year <= 2261:
        raise BadInput(f"--year {options.year} {_OUT_OF_RANGE}")
    if options.time_format is not None:
        _check_format(codes_of(options.time_format))
    if options.time_from_line and any((options.time, options.date, options.time_format, options.zone, options.year)):
        raise BadInput("--time-from-line takes the place of --time, --date-field, --time-format, --zone and --year")


def _check_format(codes: set[str]) -> None:
    """Refuse the codes with which `strptime` gives a wrong time and no error."""
    if codes.isdisjoint("djcx"):
        raise BadInput("--time-format needs the day, as in '%y/%m/%d %H:%M:%S'. Rows with none take --time-from-line")
    if ("I" in codes) != ("p" in codes):
        raise BadInput("--time-format needs %I and %p together for hours up to 12, or else %H for hours up to 23")
    if "j" in codes and codes.isdisjoint("Yy"):
        raise BadInput("--time-format needs %Y or %y beside %j, since the day of the year depends on the year")


def lacks_date(cells: pa.Array) -> bool:
    """Tell whether the first cell is just a time of day."""
    first = cells[0].as_py() if pa.types.is_string(cells.type) else None
    return pa.types.is_time(cells.type) or (first is not None and bool(_TIME_OF_DAY.fullmatch(first)))


class TimeReader:
    """Reads the batches of one file's time column, in order. Its numbers all have one unit."""

    def __init__(self, options: ImportOptions) -> None:
        self._given_unit, self._format, self._has_zone = options.time_unit, options.time_format, bool(options.zone)
        self._inferred_unit: str | None = None
        self.calendar = Calendar(options.zone, options.year)

    def notes(self) -> list[str]:
        """Say what was assumed about the times."""
        unit = [f"times were read as {self._inferred_unit} since 1970"] if self._inferred_unit else []
        return unit + self.calendar.notes()

    def look_ahead(self, cells: pa.Array) -> None:
        """Search later cells for one that tells whether the day is first, after `read` has raised `Unsettled`."""
        self.calendar.first_unsettled(self._parsed(_texts(cells)))

    def read(self, cells: pa.Array) -> Instants:
        """Convert cells, of which none is null. After a `BadCell` it is as if none of them had been seen."""
        before = copy.copy(self.calendar), self._inferred_unit
        try:
            return self._read(cells)
        except BadCell:
            self.calendar, self._inferred_unit = before
            raise

    def _read(self, cells: pa.Array) -> Instants:
        if pa.types.is_timestamp(cells.type) and (cells.type.tz is not None or not self._has_zone):
            self.calendar.lacks_zone |= cells.type.tz is None
            counts = cells.view(pa.int64())
            return _whole(_scale(counts.to_numpy(), counts, cells.type.unit, "Correct it, or remove the row"))
        if pa.types.is_signed_integer(cells.type) and self._format is None:
            whole = cells.cast(pa.int64()).to_numpy()
            unit = self._given_unit or self._infer_unit(whole, cells)
            return _whole(_scale(whole, cells, unit, "Check --time-unit"))
        texts = _texts(cells)
        if self._format is not None:
            return self._dates(texts)
        instants = Instants(*np.empty((2, len(texts)), np.int64))
        numeric = pc.match_substring_regex(texts, _NUMBER).to_numpy(zero_copy_only=False)
        for chosen, convert in ((numeric, self._numbers), (~numeric, self._dates)):
            if chosen.any():
                try:
                    instants.times[chosen], instants.fine[chosen] = convert(texts.filter(chosen))
                except BadCell as fault:
                    fault.index = int(np.flatnonzero(chosen)[fault.index])
                    raise
        return instants

    def _numbers(self, texts: pa.Array) -> Instants:
        plain = texts
        if pc.any(pc.match_substring(texts, "e", ignore_case=True)).as_py():
            plain = pa.array([format(Decimal(text), "f") for text in texts.to_pylist()])
        parts = pc.extract_regex(plain, r"^0*(?P<whole>\d{1,19})(?:\.(?P<fraction>\d*))?$")
        refuse(parts.is_null(), texts, f"{_OUT_OF_RANGE} in every unit. Correct it, or remove the row")
        whole = np.minimum(parts.field("whole").cast(pa.uint64()).to_numpy(), _END_NS).astype(np.int64)
        unit = self._given_unit or self._infer_unit(whole, texts)
        return _with_fractions(_scale(whole, texts, unit, "Check --time-unit"), parts.field("fraction"), unit, texts)

    def _infer_unit(self, whole: Times, cells: pa.Array) -> str:
        if self._inferred_unit is None:
            self._inferred_unit = next((unit for unit in UNIT_NS if _plausible(whole[:1], unit)[0]), None)
        if (unit := self._inferred_unit) is None:
            advice = "Give the unit with --time-unit s, ms, us or ns"
            if int(whole[0]) in _SPREADSHEET_DAYS:
                advice += ". If it is a spreadsheet's count of days, save the column as dates instead"
            raise BadCell(f"{show(cells[0].as_py())} is not a date from 2000 to 2099 in any unit. {advice}", 0)
        disagrees = f"is not a date from 2000 to 2099 in {unit}, as the times before it are"
        refuse(pa.array(~_plausible(whole, unit)), cells, f"{disagrees}. Correct it, or give --time-unit")
        return unit

    def _dates(self, texts: pa.Array) -> Instants:
        # Arrow reads strict ISO 8601 far faster than Python. It is kept away from years that could overflow.
        if self._format is None and pc.min(texts).as_py() >= "1971" and pc.max(texts).as_py() < "2261":
            for zone in ("UTC",) if self._has_zone else ("UTC", None):
                with suppress(pa.ArrowInvalid):
                    # A cast that fails is slow, so one cell is tried first.
                    texts[:1].cast(pa.timestamp("ns", zone))
                    return self._read(texts.cast(pa.timestamp("ns", zone)))
        dates = self._parsed(texts)
        if (index := self.calendar.first_unsettled(dates)) is not None:
            raise Unsettled(f"{show(texts[index].as_py())} {EITHER_FIRST}", index)
        seconds = np.array(_each(self.calendar.seconds, dates, texts), np.int64)
        outside = (seconds < 0) | (seconds >= _END_NS // 10**9)
        refuse(pa.array(outside), texts, f"{_OUT_OF_RANGE}. Correct it, or remove the row")
        return _with_fractions(seconds * 10**9, pa.array([date.fraction for date in dates]), "s", texts)

    def _parsed(self, texts: pa.Array) -> list[Written]:
        parse = parse_date if self._format is None else functools.partial(parse_formatted, time_format=self._format)
        return _each(parse, texts.to_pylist(), texts)


def _each(convert: Callable[[_Given], _Made], items: Iterable[_Given], texts: pa.Array) -> list[_Made]:
    made: list[_Made] = []
    try:
        for item in items:
            made.append(convert(item))
    except ValueError as error:
        raise BadCell(f"{show(texts[len(made)].as_py())} {error}", len(made)) from None
    return made


def _texts(cells: pa.Array) -> pa.Array:
    try:
        return pc.utf8_trim_whitespace(cells.cast(pa.string()))
    except CANNOT_CAST:
        raise BadCell(f"its type, {cite(cells.type)}, is not a time. Choose another field with --time", 0) from None


def _whole(times: Times) -> Instants:
    return Instants(times, np.zeros(len(times), np.int64))


def _with_fractions(times: Times, fractions: pa.Array, unit: str, cells: pa.Array) -> Instants:
    """Add the digits after the point of times in a unit."""
    places = len(str(UNIT_NS[unit])) - 1
    end = places + FINE_DIGITS
    too_fine = pc.greater(pc.binary_length(pc.ascii_rtrim(fractions, "0")), end)
    refuse(too_fine, cells, f"is a time with more than {FINE_DIGITS} digits past the nanosecond. Shorten it")
    digits = pc.utf8_slice_codeunits(pc.ascii_rpad(fractions, end, "0"), 0, end).cast(pa.uint64()).to_numpy()
    nanoseconds, fine = (part.astype(np.int64) for part in np.divmod(digits, np.uint64(10**FINE_DIGITS)))
    return Instants(times + nanoseconds, fine)


def _plausible(whole: Times, unit: str) -> NDArray[np.bool_]:
    start, end = (bound // UNIT_NS[unit] for bound in _PLAUSIBLE_NS)
    return (whole >= start) & (whole < end)


def _scale(whole: Times, cells: pa.Array, unit: str, advice: str) -> Times:
    outside = (whole < 0) | (whole >= _END_NS // UNIT_NS[unit])
    refuse(pa.array(outside), cells, f"{_OUT_OF_RANGE} when read as {unit}. {advice}")
    return whole * UNIT_NS[unit]
