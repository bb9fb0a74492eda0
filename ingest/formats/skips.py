"""The lines of a file that were passed over, and the stretch of time in which they may have held a write."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from retroscope.blockstore.writes import EARLIEST
from retroscope.ingest.formats.batch import Indices
from retroscope.ingest.formats.errors import BadFile

_WORDS = {
    "bad": "bad lines were skipped: {count:,}, the first at line {line}: {fault}",
    "harmless": "lines that cannot hold a row were skipped: {count:,}, the first at line {line}",
    "torn": "the file is cut short at line {line}, which was skipped",
    "hole": "NUL bytes stand where text was lost: {count:,}, the first at line {line}",
    "padding": "the NUL bytes at the start of the file were skipped",
    "unended": "line {line} has no line end, and was read as whole. If the file was cut there, its last value is wrong",
}
_LOSSES = ("bad", "torn", "hole")


class Skips:
    """A line is noted here before any row that follows it is counted."""

    def __init__(self, *, are_allowed: bool) -> None:
        self.are_allowed = are_allowed
        self.unended = 0  # the number of the last line, if it has no line end
        self.lost: tuple[int, int] | None = None  # the first and last line that may have held a write
        self.first_fault: BadFile | None = None
        self._kinds: dict[str, tuple[int, int, BadFile | None]] = {}
        self._rows_before = self._rows_after = 0

    def bad(self, fault: BadFile, *, may_write: bool = True) -> None:
        """Pass over a bad line, if that is allowed."""
        if not self.are_allowed:
            raise BadFile(f"{fault}. --skip-bad-lines passes over such lines", fault.place) from None
        self.note("bad" if may_write else "harmless", fault.place or 1, fault)

    def torn(self, fault: BadFile) -> None:
        self.note("torn", fault.place or 1, fault)

    def note(self, kind: str, line: int, fault: BadFile | None = None) -> None:
        count, first, first_fault = self._kinds.get(kind, (0, line, fault))
        self._kinds[kind] = (count + 1, first, first_fault) if first <= line else (count + 1, line, fault)
        self.first_fault = self.first_fault or fault
        if kind in _LOSSES:
            self.reach(line)

    def reach(self, line: int) -> None:
        """Count a line among those that are lost."""
        first, last = self.lost or (line, line)
        self.lost = min(first, line), max(last, line)
        self._rows_after *= line < last

    def count_rows(self, places: Indices) -> None:
        self._rows_before += len(places) if self.lost is None else int((places < self.lost[0]).sum())
        self._rows_after += 0 if self.lost is None else int((places > self.lost[1]).sum())

    def notes(self) -> list[str]:
        notes = [
            _WORDS[kind].format(count=count, line=line, fault=str(fault).partition(". ")[0])
            for kind, (count, line, fault) in self._kinds.items()
        ]
        return notes + ["what was skipped may have held a write, so it is stored as a gap"] * bool(self.lost)

    def interval(self, pages: Iterable[Indices], rows: int) -> tuple[int, int]:
        """Bound the times of the lost lines by those of the rows around them. `pages` has each row's time, in order.

        The lost lines are taken to be as far out of order as any row is.
        """
        before, after = self._rows_before - 1, rows - self._rows_after
        start, end, latest, disorder_ns, done = EARLIEST, None, EARLIEST, 0, 0
        for times in pages:
            highest = np.maximum(np.maximum.accumulate(times), latest)
            disorder_ns, latest = max(disorder_ns, int((highest - times).max())), int(highest[-1])
            start = int(times[before - done]) if 0 <= before - done < len(times) else start
            end = int(times[after - done]) if 0 <= after - done < len(times) else end
            done += len(times)
        return max(start - disorder_ns, EARLIEST), latest if end is None else min(end + disorder_ns, latest)
