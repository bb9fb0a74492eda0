"""A column of times, as numbers, text or timestamps, into exact epoch nanoseconds. No digit passes through a float."""

from __future__ import annotations

from contextlib import suppress
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from retroscope.ingest.formats.dates import parse_date
from retroscope.ingest.formats.errors import CANNOT_CAST, BadCell, cite, refuse, show

UNIT_NS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
# The start of 2262. The three months left before int64 ends are room for rows that move later.
_END_NS = 9_214_646_400 * 10**9
# The years 2000 to 2099 span far less than a factor of 1,000, so no number is plausible in two units.
_PLAUSIBLE_NS = (946_684_800 * 10**9, 4_102_444_800 * 10**9)
_NUMBER = r"^-?\d+(\.\d*)?([eE][-+]?\d\d?)?$"
_OUT_OF_RANGE = "lies outside the years 1970 to 2261"

Times = NDArray[np.int64]


class TimeReader:
    """Reads the batches of one file's time column, whose numbers all have one unit."""

    def __init__(self, unit: str | None) -> None:
        self._given_unit = unit
        self._inferred_unit: str | None = None
        self._assumed_utc = False

    def notes(self) -> list[str]:
        """Say what was assumed about the times."""
        unit = [f"times were read as {self._inferred_unit} since 1970"] if self._inferred_unit else []
        return unit + ["times without a zone were read as UTC"] * self._assumed_utc

    def read(self, cells: pa.Array) -> Times:
        """Convert cells, of which none is null, or raise `BadCell`."""
        if pa.types.is_timestamp(cells.type):
            self._assumed_utc |= cells.type.tz is None
            counts = cells.view(pa.int64())
            return _scale(counts.to_numpy(), counts, cells.type.unit, "Correct it, or remove the row")
        if pa.types.is_signed_integer(cells.type):
            return self._in_unit(cells.cast(pa.int64()).to_numpy(), cells)
        try:
            texts = pc.utf8_trim_whitespace(cells.cast(pa.string()))
        except CANNOT_CAST:
            raise BadCell(f"its type, {cite(cells.type)}, is not a time. Choose another field with --time", 0) from None
        times = np.empty(len(texts), np.int64)
        numeric = pc.match_substring_regex(texts, _NUMBER).to_numpy(zero_copy_only=False)
        for chosen, convert in ((numeric, self._numbers), (~numeric, self._dates)):
            if chosen.any():
                try:
                    times[chosen] = convert(texts.filter(chosen))
                except BadCell as fault:
                    raise BadCell(str(fault), int(np.flatnonzero(chosen)[fault.index])) from None
        return times

    def _numbers(self, texts: pa.Array) -> Times:
        plain = texts
        if pc.any(pc.match_substring(texts, "e", ignore_case=True)).as_py():
            plain = pa.array([format(Decimal(text), "f") for text in texts.to_pylist()])
        parts = pc.extract_regex(plain, r"^0*(?P<whole>\d{1,19})(?:\.(?P<fraction>\d{0,9})\d*)?$")
        refuse(parts.is_null(), texts, f"{_OUT_OF_RANGE} in every unit. Correct it, or remove the row")
        whole = np.minimum(parts.field("whole").cast(pa.uint64()).to_numpy(), _END_NS).astype(np.int64)
        billionths: Times = pc.ascii_rpad(parts.field("fraction"), 9, "0").cast(pa.int64()).to_numpy()
        return self._in_unit(whole, texts, billionths)

    def _in_unit(self, whole: Times, cells: pa.Array, billionths: Times | None = None) -> Times:
        unit = self._given_unit or self._infer_unit(whole, cells)
        times = _scale(whole, cells, unit, "Check --time-unit")
        return times if billionths is None else times + billionths // (10**9 // UNIT_NS[unit])

    def _infer_unit(self, whole: Times, cells: pa.Array) -> str:
        if self._inferred_unit is None:
            self._inferred_unit = next((unit for unit in UNIT_NS if _plausible(whole[:1], unit)[0]), None)
        if (unit := self._inferred_unit) is None:
            advice = "Give the unit with --time-unit s, ms, us or ns"
            raise BadCell(f"{show(cells[0].as_py())} is not a date from 2000 to 2099 in any unit. {advice}", 0)
        disagrees = f"is not a date from 2000 to 2099 in {unit}, as the times before it are"
        refuse(pa.array(~_plausible(whole, unit)), cells, f"{disagrees}. Correct it, or give --time-unit")
        return unit

    def _dates(self, texts: pa.Array) -> Times:
        # Arrow reads strict ISO 8601 far faster than Python. It is kept away from years that could overflow.
        if pc.min(texts).as_py() >= "1971" and pc.max(texts).as_py() < "2261":
            for zone in ("UTC", None):
                with suppress(pa.ArrowInvalid):
                    # A cast that fails is slow, so one cell is tried first.
                    texts[:1].cast(pa.timestamp("ns", zone))
                    return self.read(texts.cast(pa.timestamp("ns", zone)))
        times = np.empty(len(texts), np.int64)
        for index, text in enumerate(texts.to_pylist()):
            try:
                time, zoned = parse_date(text)
            except ValueError as error:
                raise BadCell(f"{show(text)} {error}", index) from None
            if not 0 <= time < _END_NS:
                raise BadCell(f"{show(text)} {_OUT_OF_RANGE}. Correct it, or remove the row", index)
            times[index] = time
            self._assumed_utc |= not zoned
        return times


def _plausible(whole: Times, unit: str) -> NDArray[np.bool_]:
    start, end = (bound // UNIT_NS[unit] for bound in _PLAUSIBLE_NS)
    return (whole >= start) & (whole < end)


def _scale(whole: Times, cells: pa.Array, unit: str, advice: str) -> Times:
    outside = (whole < 0) | (whole >= _END_NS // UNIT_NS[unit])
    refuse(pa.array(outside), cells, f"{_OUT_OF_RANGE} when read as {unit}. {advice}")
    return whole * UNIT_NS[unit]
