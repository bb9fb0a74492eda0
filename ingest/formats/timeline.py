"""Gives the rows of one file their times, saves them, and learns which way the file runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from retroscope.blockstore.writes import EARLIEST, column_of
from retroscope.ingest.formats.batch import Batch, Indices, numbers, stable_order
from retroscope.ingest.formats.errors import BadFile, located, show
from retroscope.ingest.formats.fields import Fields, ImportOptions
from retroscope.ingest.formats.scratch import Saved, Scratch
from retroscope.ingest.formats.times import UNIT_NS, Instants, TimeReader, Times, Unsettled


class Page(NamedTuple):
    """A batch that was saved as it was read. It has no `order`, and its numbers count within the file."""

    earliest: int
    start: int  # how many rows of the file come before it
    rows: int
    saved: Saved


class _StepBack(NamedTuple):
    place: int
    source: int
    by_ns: int


class Timeline:
    def __init__(self, options: ImportOptions, fields: Fields, scratch: Scratch) -> None:
        self.reader = TimeReader(options)
        self.pages: list[Page] = []
        self.latest = EARLIEST
        self.has_times, self.has_fine = True, False
        self.is_from_line = options.time_from_line
        self._line_ns = UNIT_NS[options.time_unit or "ms"]
        self._fields, self._scratch = fields, scratch
        self._count = self._lines_before = 0
        # From a date that could have the day or the month first, batches wait for the end, with their places and times.
        self._waiting: list[tuple[Saved, Saved]] = []
        self._last = Instants(*np.zeros((2, 0), np.int64))  # of the last row
        self._rises = self._falls = False
        self.may_turn = True  # false for a part of a file, which is too little to tell its direction
        self._last_of_node: Times = np.zeros(0, np.int64)
        self._steps_back = 0
        self._first_back: _StepBack | None = None

    @property
    def is_newest_first(self) -> bool:
        return self.may_turn and self._falls and not self._rises

    def go_on_from(self, earlier: Timeline) -> None:
        """Read these rows as the next part of a log: its year, its repeated hour and its lines' numbers go on."""
        self._lines_before = max(earlier.latest, 0) // self._line_ns if self.is_from_line else 0
        if not earlier.is_newest_first:
            self.reader.calendar.go_on_from(earlier.reader.calendar)

    def add(self, batch: Batch, places: Indices, cells: pa.Array, *, is_in_order: bool) -> Times:
        """Save a batch, and return its times. `is_in_order` is false where the order of the lines means nothing.

        Only a batch that is in order may wait for later rows, and its times are then returned as 0.
        """
        if self._waiting:
            with located(places, self._fields.roles["time"]):
                self.reader.look_ahead(cells)
        else:
            instants = self._read(cells, places, may_wait=is_in_order)
            if instants is not None:
                if is_in_order:
                    self._follow(instants, batch["source"], places)
                self._save(batch, instants)
                return instants.times
        undated = self._scratch.save_tables([pa.table({"place": places, "cell": cells})])
        self._waiting.append((self._scratch.save(batch), undated))
        return np.zeros(len(places), np.int64)

    def finish(self, place_word: str, nodes: Sequence[str]) -> list[str]:
        """Refuse times that no row has settled, and say what was assumed or is odd."""
        self._release()
        notes = self.reader.notes()
        if self.is_newest_first:
            notes.append("the times only fall, so the file was read from the bottom")
        elif back := self._first_back:
            notes.append(
                f"a node's time steps back, and its rows were put in order of time, which is wrong if its clock was "
                f"set back: {self._steps_back:,}, the first at {place_word} {back.place}, "
                f"where {show(nodes[back.source])} goes back {back.by_ns:,} ns"
            )
        if not self.has_times:
            notes.append("the rows have no time, so each is stamped with its Lamport time, in ns since 1970")
        return notes

    def _release(self) -> None:
        waiting, self._waiting = self._waiting, []
        for saved, undated in waiting:
            batch, (table,) = self._scratch.load(saved), self._scratch.load_tables(undated)
            with located(places := numbers(table, "place"), self._fields.roles["time"]):
                instants = self.reader.read(column_of(table, "cell"))
            self._follow(instants, batch["source"], places)
            self._save(batch, instants)

    def _read(self, cells: pa.Array, places: Indices, *, may_wait: bool) -> Instants | None:
        zeros = np.zeros(len(places), np.int64)
        if self.is_from_line:
            # Where rows share a line, each takes the next number.
            counts = np.arange(len(places))
            lines = np.maximum.accumulate(places - counts) + self._lines_before
            lines = np.maximum(lines, max(self.latest, 0) // self._line_ns + 1)
            return Instants((lines + counts) * self._line_ns, zeros)
        if "time" not in self._fields.roles:
            self.has_times = False
            return Instants(zeros + 1, zeros)
        field = self._fields.roles["time"]
        if not self.has_times:
            problem = f"the row has a time in {show(field)}, but earlier rows have none. Give all or none a time"
            raise BadFile(problem, int(places[0]))
        with located(places, field):
            try:
                return self.reader.read(cells)
            except Unsettled:
                if not may_wait:
                    raise
                return None

    def _save(self, batch: Batch, instants: Instants) -> None:
        batch = batch.with_columns(time=instants.times)
        if instants.fine.any() and "clock" not in self._fields.roles:
            batch, self.has_fine = batch.with_columns(fine=instants.fine), True
        self.pages.append(Page(int(instants.times.min()), self._count, len(batch), self._scratch.save(batch)))
        self.latest = max(self.latest, int(instants.times.max()))
        self._count += len(batch)

    def _follow(self, instants: Instants, sources: Indices, places: Indices) -> None:
        coarse, fine = (np.diff(np.r_[last, own]) for last, own in zip(self._last, instants, strict=True))
        changes = np.where(coarse, coarse, fine)
        self._rises, self._falls = self._rises or (changes > 0).any(), self._falls or (changes < 0).any()
        self._last = Instants(instants.times[-1:].copy(), instants.fine[-1:].copy())
        if (more := int(sources.max()) + 1 - len(self._last_of_node)) > 0:
            self._last_of_node = np.r_[self._last_of_node, np.zeros(more, np.int64)]
        order = stable_order(sources)
        nodes, times = sources[order], instants.times[order]
        before = np.where(np.diff(nodes, prepend=-1), self._last_of_node[nodes], np.roll(times, 1))
        is_last = np.diff(nodes, append=-1) != 0
        self._last_of_node[nodes[is_last]] = times[is_last]
        if len(back := np.flatnonzero(times < before)):
            at = back[order[back].argmin()]
            self._steps_back += len(back)
            first = _StepBack(int(places[order[at]]), int(nodes[at]), int(before[at] - times[at]))
            self._first_back = self._first_back or first
