"""Kafka records into commits: how far each partition is stored, and what it has lost. Nothing here does I/O.

The store's ledger, not the consumer group, says where a partition is read from. Records must then come in order
from there, so any jump in their offsets is a loss.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import pyarrow as pa
from msgspec.structs import replace

from retrolog.frame import MAGIC, decode_frame
from retroscope.blockstore.coverage import watermark
from retroscope.blockstore.ledger import Feed, Gap, Ledger, merge_ledgers
from retroscope.blockstore.writes import FOREVER, Series
from retroscope.ingest.core import FrameError, Intake

# It loses to any report, and shows the partition as unread until one comes.
UNREAD = Feed(reported_at=0, next_offset=0, drained_at=0)

_MAX_MARKS = 256
_POISON_GAP_NS = 60 * 10**9  # whole minutes, so that a stream of poison makes few gaps
_POISON_BYTES = 300  # what Python spends on a record that is set aside, beside its bytes


def feed_name(topic: str, partition: int) -> str:
    return f"{topic}/{partition}"


class Extent(NamedTuple):
    """The offsets that the broker held for a partition: from `first`, and up to but not including `end`."""

    first: int
    end: int


class Poison(msgspec.Struct):
    offset: int
    reason: str
    value: bytes | None


@dataclass(frozen=True)
class Batch:
    """One commit. Batches must be stored in the order of their sealing, since each one's ledger builds on the last."""

    intake: Intake
    feeds: dict[int, Feed]
    writes: dict[Series, pa.Table]
    ledger: Ledger
    set_aside: dict[str, bytes]
    poison: int


@dataclass
class _Partition:
    feed: str
    next_offset: int
    drained_at: int
    set_aside: int
    end: int | None = None  # as the broker last told it
    marks: deque[tuple[int, int]] = field(default_factory=deque)  # (end, when it was asked for), not yet reached
    poison: list[Poison] = field(default_factory=list)

    def pass_marks(self) -> None:
        while self.marks and self.marks[0][0] <= self.next_offset:
            self.drained_at = max(self.drained_at, self.marks.popleft()[1])


class Partitions:
    """The partitions of one topic that one process reads. Times are its wall clock's, in epoch nanoseconds."""

    def __init__(self, topic: str) -> None:
        self._topic = topic
        self._owned: dict[int, _Partition] = {}
        self._known = Ledger()  # what the store holds, or will once the sealed batches are in it
        self._unreported: dict[str, Feed] = {}
        self._begin(None)

    def _begin(self, now: int | None) -> None:
        self._intake = Intake(self._known, None if now is None else watermark(self._known, now=now))
        self._poison_bytes = 0
        self.has_records = False

    @property
    def size_bytes(self) -> int:
        """About how much memory the records since the last seal take."""
        return self._intake.size_bytes + self._poison_bytes

    @property
    def lag(self) -> int | None:
        """How many records the broker was last seen to hold beyond those taken. None until it is asked."""
        lags = [max(each.end - each.next_offset, 0) for each in self._owned.values() if each.end is not None]
        return sum(lags) if len(lags) == len(self._owned) else None

    def positions(self) -> dict[int, int]:
        return {number: partition.next_offset for number, partition in self._owned.items()}

    def drained_since(self, time: int) -> bool:
        for partition in self._owned.values():
            partition.pass_marks()
        return all(partition.drained_at >= time for partition in self._owned.values())

    def learn(self, stored: Ledger) -> None:
        """Take in what other processes have stored, and forget the runs that retention has dropped."""
        known = merge_ledgers([self._known, stored])
        horizon = stored.horizon or 0
        runs = {name: run for name, run in known.runs.items() if name in stored.runs or run.last_seen >= horizon}
        self._known = Ledger(runs, known.feeds)

    def assign(self, numbers: Iterable[int], *, of: int, now: int) -> None:
        """Read these out of that many partitions, each from where it is stored. What was not sealed is dropped."""
        feeds = self._known.feeds
        names = [feed_name(self._topic, number) for number in range(of)]
        self._unreported = {name: UNREAD for name in names if name not in feeds}
        self._owned = {}
        for number in numbers:
            name = feed_name(self._topic, number)
            feed = feeds.get(name, UNREAD)
            self._owned[number] = _Partition(name, feed.next_offset, feed.drained_at, feed.set_aside)
        self._begin(now)

    def take(self, number: int, offset: int, value: bytes | None, *, written_at: int, now: int) -> None:
        """Take a partition's next record. NewerFrameError leaves it untaken."""
        partition = self._owned.get(number)
        if partition is None:
            return
        if offset != partition.next_offset:
            self._jump(partition, offset)
        try:
            self._intake.add(value or b"", now, partition.feed)
        except FrameError as error:
            partition.poison.append(Poison(offset, str(error), value))
            partition.set_aside += 1
            self._poison_bytes += len(value or b"") + _POISON_BYTES
            start = min(max(written_at, 0), now) // _POISON_GAP_NS * _POISON_GAP_NS
            end = FOREVER if self._may_hide_a_run(value or b"") else start + _POISON_GAP_NS - 1
            self._intake.declare(Gap("poison", start, end, source=partition.feed))
        partition.next_offset = offset + 1
        self.has_records = True

    def measure(self, extents: Mapping[int, Extent], *, asked_at: int, positions: Mapping[int, int]) -> None:
        """Note what the broker answered, with the time and the `positions` from just before it was asked."""
        for number in extents.keys() & self._owned.keys():
            partition, (first, end) = self._owned[number], extents[number]
            if first == end != partition.next_offset == positions[number]:
                self._jump(partition, end)  # the partition is empty, so no record will show the jump
            elif end < positions[number]:
                continue  # it was made anew, and its first record will show that
            partition.end = end
            if len(partition.marks) < _MAX_MARKS:
                partition.marks.append((end, asked_at))

    def seal(self, now: int, *, stopped_at: int | None = None) -> Batch:
        """Hand over all that was taken. A partition that is drained up to `stopped_at` is reported as stopped."""
        feeds: dict[int, Feed] = {}
        set_aside: dict[str, bytes] = {}
        poison = 0
        for number, partition in self._owned.items():
            partition.pass_marks()
            reported_at = max(now, self._known.feeds.get(partition.feed, UNREAD).reported_at + 1)
            stopped = stopped_at is not None and partition.drained_at >= stopped_at
            feeds[number] = Feed(reported_at, partition.next_offset, partition.drained_at, stopped, partition.set_aside)
            if partition.poison:
                name = f"{self._topic}-{number}-at-{partition.poison[0].offset}.jsonl"
                set_aside[name] = msgspec.json.Encoder().encode_lines(partition.poison)
                poison += len(partition.poison)
                partition.poison = []
        intake = self._intake
        writes, ledger = intake.seal()
        reports = {self._owned[number].feed: feed for number, feed in feeds.items()}
        ledger = replace(ledger, feeds=self._unreported | reports)
        self._known = Ledger(self._known.runs | ledger.runs, self._known.feeds | reports)
        self._unreported = {}
        self._begin(now)
        return Batch(intake, feeds, writes, ledger, set_aside, poison)

    def _jump(self, partition: _Partition, offset: int) -> None:
        # A whole run may have gone with the records, and a node's last values stand for ever.
        self._intake.declare(Gap("expired", partition.drained_at + 1, FOREVER, source=partition.feed))
        partition.next_offset = offset
        partition.marks.clear()

    def _may_hide_a_run(self, value: bytes) -> bool:
        """Tell whether a bad record may be a frame whose loss no hole in a known run's sequence will show."""
        try:
            return self._intake.run(decode_frame(value).run) is None
        except FrameError:
            return value.startswith(MAGIC)
