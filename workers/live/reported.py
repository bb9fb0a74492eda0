"""What a standing query has reported, in little memory: its latest rows whole, and checksums of the older ones.

With it, a search of the store as it is now can be compared with the past, though the blocks that were read are gone.
"""

from __future__ import annotations

import itertools
import re
import zlib
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from retroscope.blockstore.writes import EARLIEST, FOREVER
from retroscope.rql.times import format_time
from retroscope.workers.live.follower import Report
from retroscope.workers.live.revisions import name_of
from retroscope.workers.live.updates import MOST_REVISED_ROWS

KEPT_ROWS = 100
_ROWS_IN_BATCH = 256
_WHOLE_FLOAT = re.compile(rb"\.0[,}\]]")
_TEXT_OR_ZERO = re.compile(rb'("(?:[^"\\]|\\.)*+")|\.0(?=[,}\]])')


class Episode(NamedTuple):
    start: int
    end: int | None
    key: str | None


class Entry(msgspec.Struct, frozen=True, gc=False):
    """One row. It rests on the cuts from `since` to `end`, which is FOREVER for an open episode."""

    since: int
    end: int
    key: str | None
    checksum: int
    cells: dict[str, Any]


class Batch(NamedTuple):
    """Some rows whose ends lie from `first` to `last`."""

    since: int
    first: int
    last: int
    rows: int
    checksum: int  # the sum of theirs, so that it does not depend on their order

    def joined(self, other: Batch) -> Batch:
        bounds = min(self.since, other.since), min(self.first, other.first), max(self.last, other.last)
        return Batch(*bounds, self.rows + other.rows, self.checksum + other.checksum)


class Saved(NamedTuple):
    """The form in which a monitor's checkpoint holds it. The open episodes past the limit are the last batch."""

    episodes: tuple[Episode, ...]
    batches: tuple[Batch, ...]


class Reported:
    def __init__(self, *, bare: bool, saved: Saved | None = None) -> None:
        """`bare` rows are a monitor's episodes, which differ only by start, end and key."""
        self.is_bare = bare
        entries = list(map(_bare_entry, saved.episodes)) if saved else []
        self.open = {entry.key: entry for entry in entries if entry.end == FOREVER}
        self.recent = [entry for entry in entries if entry.end < FOREVER]  # in order of end
        self.batches = list(saved.batches) if saved else []  # likewise, and no two share an end

    def entry_of(self, report: Report) -> Entry:
        row = report.row
        time = row.time or 0  # which only a summary without buckets lacks
        since, end = report.span or (time, FOREVER if report.opens else time)
        name = msgspec.json.encode((since, end, row.key)) if self.is_bare else _by_value(name_of(report))
        return Entry(since, end, row.key, zlib.crc32(name), row.cells)

    def add(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if entry.end == FOREVER:
                self.open[entry.key] = entry
            else:
                self.open.pop(entry.key, None)
                self.recent.append(entry)
        self.recent.sort(key=attrgetter("end"))
        older, self.recent = self.recent[:-KEPT_ROWS], self.recent[-KEPT_ROWS:]
        if older:
            fresh = (_batch_of(older[at : at + _ROWS_IN_BATCH]) for at in range(0, len(older), _ROWS_IN_BATCH))
            self.batches = _thinned([*self.batches, *fresh])

    def earliest_across(self, time: int) -> int:
        """Return a time at or before the first cut behind any row that has ended, and reaches this time."""
        starts = [entry.since for entry in self.recent if entry.end >= time]
        return min([time, *starts, *(batch.since for batch in self.batches if time <= batch.last < FOREVER)])

    def episodes(self) -> list[Episode]:
        """Return the latest to have closed, and then the latest to have opened, each with the newest last."""
        newest = list(itertools.islice(reversed(self.open.values()), KEPT_ROWS))
        entries = [*self.recent, *reversed(newest)]
        return [Episode(each.since, None if each.end == FOREVER else each.end, each.key) for each in entries]

    def saved(self) -> Saved:
        unlisted = list(self.open.values())[:-KEPT_ROWS]
        return Saved(tuple(self.episodes()), (*self.batches, *([_batch_of(unlisted)] if unlisted else ())))


class Audit:
    """Compares the rows that end at or after some time with those of a new search, and makes a new record.

    The cuts up to `floor` can no longer be searched, so a row that began there is known only by its key and its end.
    """

    def __init__(self, reported: Reported, since: int, floor: int | None) -> None:
        self._floor = EARLIEST - 1 if floor is None else floor
        self.since = max(since, self._floor + 1)
        self.has_skipped = False
        for batch in reported.batches:
            if self.since <= batch.last < FOREVER:
                if batch.since <= self._floor:
                    self.since, self.has_skipped = batch.last + 1, True
                else:
                    self.since = min(self.since, batch.first)
        batches = [batch for batch in reported.batches if batch.last >= self.since]
        self._summed_until = max((batch.last for batch in batches if batch.last < FOREVER), default=EARLIEST - 1)
        self._sums_open = any(batch.last == FOREVER for batch in batches)
        self._summed_rows = sum(batch.rows for batch in batches)  # these two, less those of the new search
        self._summed_checksum = sum(batch.checksum for batch in batches)
        entries = (entry for entry in [*reported.recent, *reported.open.values()] if entry.end >= self.since)
        self._unseen = {self._name(entry): entry for entry in entries}
        self._added_count = 0
        self.added: list[dict[str, Any]] = []  # the first `MOST_REVISED_ROWS`
        self.record = Reported(bare=reported.is_bare)
        self.record.batches = reported.batches[: len(reported.batches) - len(batches)]
        self.record.recent = [entry for entry in reported.recent if entry.end < self.since]

    @property
    def is_exact(self) -> bool:
        """Whether `added` and `retracted` are the whole difference."""
        return not (self.has_skipped or self._summed_rows or self._summed_checksum)

    @property
    def retracted(self) -> list[dict[str, Any]]:
        return [entry.cells for entry in self._unseen.values()]

    @property
    def growth(self) -> int:
        """How many more rows there are than were reported."""
        return self._added_count - len(self._unseen) - self._summed_rows

    def passing(self, reports: Iterable[Report]) -> Iterator[Report]:
        """Take all the rows of the new search, with the open episodes last, and pass them on."""
        entries: list[Entry] = []
        for report in reports:
            if (entry := self.record.entry_of(report)).end >= self.since:
                entries.append(self._compared(entry))
            if len(entries) == _ROWS_IN_BATCH:
                self.record.add(entries)
                entries = []
            yield report
        self.record.add(entries)

    def _compared(self, entry: Entry) -> Entry:
        if (known := self._unseen.pop(self._name(entry), None)) is not None:
            return known
        if entry.end <= self._summed_until or (entry.end == FOREVER and self._sums_open):
            self._summed_rows -= 1
            self._summed_checksum -= _summand(entry)
        else:
            self._added_count += 1
            self.added += [entry.cells] * (len(self.added) < MOST_REVISED_ROWS)
        return entry

    def _name(self, entry: Entry) -> object:
        return entry.end, entry.key, None if entry.since <= self._floor else entry.checksum


def _bare_entry(episode: Episode) -> Entry:
    start, end, key = episode
    cells = {
        "start": format_time(start),
        "end": None if end is None else format_time(end),
        "duration_ns": 0 if end is None else end - start,
        "key": key,
    }
    bounds = start, FOREVER if end is None else end, key
    return Entry(*bounds, zlib.crc32(msgspec.json.encode(bounds)), cells)


def _by_value(name: bytes) -> bytes:
    """Write 2.0 as 2, since a later plan may give one for the other once a variable has had both types."""
    return _TEXT_OR_ZERO.sub(rb"\1", name) if _WHOLE_FLOAT.search(name) else name


def _summand(entry: Entry) -> int:
    """An open episode counts by its key alone, since retention may move its start."""
    return zlib.crc32(msgspec.json.encode(entry.key)) if entry.end == FOREVER else entry.checksum


def _batch_of(entries: list[Entry]) -> Batch:
    since = min(entry.since for entry in entries)
    return Batch(since, entries[0].end, entries[-1].end, len(entries), sum(map(_summand, entries)))


def _thinned(batches: list[Batch]) -> list[Batch]:
    """Join neighbours while they have under half as many rows as came after them, so a billion rows make about 60."""
    kept: list[Batch] = []
    later_rows = KEPT_ROWS
    for batch in sorted(batches, key=lambda batch: batch.last, reverse=True):
        if kept and (batch.last >= kept[-1].first or 2 * (batch.rows + kept[-1].rows) <= later_rows):
            kept[-1] = kept[-1].joined(batch)
        else:
            later_rows += kept[-1].rows if kept else 0
            kept.append(batch)
    return kept[::-1]
