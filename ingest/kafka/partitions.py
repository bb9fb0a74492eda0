"""Kafka records into commits: how far each partition is stored, and what it has lost. Nothing here does I/O.

The store's ledger, not the consumer group, says where a partition is read from. Records must then come in order
from there, so any jump in their offsets is a loss.

Neither a record nor an offset says which topic of that name it is from. So a partition counts as drained only once a
listing, asked for afterwards, has shown that the topic is still the same one.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import pyarrow as pa
from msgspec.structs import replace

from retrolog.frame import MAGIC, decode_frame
from retroscope.blockstore.coverage import watermark
from retroscope.blockstore.ledger import Feed, Gap, Ledger, merge_ledgers
from retroscope.blockstore.writes import Series
from retroscope.ingest.core import FrameError, Intake
from retroscope.ingest.kafka.feeds import Listing, TopicFeeds, expired, feed_name

_MAX_MARKS = 256
_POISON_GAP_NS = 60 * 10**9  # whole minutes, so that a stream of poison makes few gaps
_POISON_BYTES = 300  # what Python spends on a record that is set aside, beside its bytes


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
    topic_id: str
    end: int | None = None  # as the broker last told it
    marks: deque[tuple[int, int]] = field(default_factory=deque)  # (end, when it was asked for), not yet reached
    poison: list[Poison] = field(default_factory=list)

    def pass_marks(self, offset: int) -> None:
        while self.marks and self.marks[0][0] <= offset:
            self.drained_at = max(self.drained_at, self.marks.popleft()[1])


class Progress(NamedTuple):
    """What was read and known at one moment. A listing that is asked for later can vouch for it."""

    offsets: list[tuple[int, _Partition, int]]
    feeds: Mapping[str, Feed]


class Partitions:
    """The partitions of one topic that one process reads. Times are its wall clock's, in epoch nanoseconds."""

    def __init__(self, topic: str) -> None:
        self._topic = topic
        self._owned: dict[int, _Partition] = {}
        self._known = Ledger()  # what the store holds, or will once the sealed batches are in it
        self.listing = Listing("", 0)  # the broker's latest
        self.at_end = False  # at the last look, it had taken all that every partition of the topic held
        self._ends: dict[int, int] = {}  # from the last measurement alone
        self._listed_feeds: Mapping[str, Feed] = {}  # those that were known before the listing was asked for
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

    def progress(self) -> Progress:
        return Progress([(number, each, each.next_offset) for number, each in self._owned.items()], self._known.feeds)

    def drained_since(self, time: int) -> bool:
        return all(partition.drained_at >= time for partition in self._owned.values())

    def learn(self, stored: Ledger) -> None:
        """Take in what other processes have stored, and forget the runs that retention has dropped."""
        known = merge_ledgers([self._known, stored])
        horizon = stored.horizon or 0
        runs = {name: run for name, run in known.runs.items() if name in stored.runs or run.last_seen >= horizon}
        self._known = Ledger(runs, known.feeds, horizon=known.horizon)

    def assign(self, numbers: Collection[int], *, now: int) -> None:
        """Read these partitions, each from where it is stored. What was not sealed is dropped."""
        feeds, losses = self._feeds().resume(numbers, now)
        self._owned = {
            number: _Partition(self._name(number), feed.next_offset, feed.drained_at, feed.set_aside, feed.topic_id)
            for number, feed in feeds.items()
        }
        self._ends, self.at_end = {}, False
        self._begin(now)
        for loss in losses:
            self._intake.declare(loss)

    def take(self, number: int, offset: int, value: bytes | None, *, stored_at: int = 0, now: int) -> None:
        """Take a partition's next record. NewerFrameError leaves it untaken.

        `stored_at` is when the broker stored it by the broker's own clock, or 0 if the topic does not say.
        """
        partition = self._owned.get(number)
        if partition is None:
            return
        if offset != partition.next_offset:
            self._jump(partition, offset, now)
        try:
            self._intake.add(value or b"", now, partition.feed, stored_at=stored_at)
        except FrameError as error:
            partition.poison.append(Poison(offset, str(error), value))
            partition.set_aside += 1
            self._poison_bytes += len(value or b"") + _POISON_BYTES
            # Without the broker's time, all that is known is that it came after the partition was last drained.
            first, last = min(stored_at or partition.drained_at + 1, now), min(stored_at or now, now)
            start, end = first - first % _POISON_GAP_NS, last - last % _POISON_GAP_NS + _POISON_GAP_NS - 1
            lingers = self._may_hide_a_run(value or b"")  # then the gap ends now, so that a retirement can follow it
            self._intake.declare(Gap("poison", start, now if lingers else end, source=partition.feed, lingers=lingers))
        partition.next_offset = offset + 1
        self.has_records = True

    def measure(self, extents: Mapping[int, Extent], *, asked_at: int, positions: Mapping[int, int], now: int) -> None:
        """Note what the broker answered, with the time and the `positions` from just before it was asked."""
        self._ends = {}
        for number in extents.keys() & self._owned.keys():
            partition, (first, end) = self._owned[number], extents[number]
            if first == end != partition.next_offset == positions[number]:
                self._jump(partition, end, now)  # the partition is empty, so no record will show the jump
            elif end < positions[number]:
                continue  # it was cut short or made anew, and its first record will show that
            partition.end = self._ends[number] = end
            if len(partition.marks) < _MAX_MARKS:
                partition.marks.append((end, asked_at))

    def confirm(self, listing: Listing, before: Progress, *, now: int) -> bool:
        """Take a listing that was asked for after the last measurement, and after `before`.

        Return False if the topic was made anew. All partitions are then given up, with what was not sealed.
        """
        self._listed_feeds = before.feeds
        if listing.replaces(self.listing):
            self.listing = listing
            self.assign((), now=now)
            return False
        # One broker may hear of new partitions later than another.
        count = max(listing.partitions, self.listing.partitions)
        self.listing = Listing(listing.topic_id or self.listing.topic_id, count)
        reached = set()
        for number, partition, offset in before.offsets:
            offset = min(offset, partition.next_offset)  # it may have jumped back since
            partition.pass_marks(offset)
            if number in self._ends and offset >= self._ends[number]:
                reached.add(number)
        self.at_end = reached.issuperset(range(count))
        return True

    def seal(self, now: int, *, stopped_at: int | None = None, finished: bool = False) -> Batch:
        """Hand over all that was taken. A partition that is drained up to `stopped_at` is reported as stopped.

        With `finished`, all are reported as sealed, provided that the topic is `at_end`.
        """
        stored, sealed = self._feeds(), finished and self.at_end
        settled = [
            number for number, feed in stored.feeds.items() if self._listed_feeds.get(self._name(number)) == feed
        ]
        amended, losses = stored.amend(settled, now)
        for loss in losses:
            self._intake.declare(loss)
        # The group may hand out a partition before the broker lists it here, or after it is gone.
        listed = {number: each for number, each in self._owned.items() if number < self.listing.partitions}
        feeds = {
            number: Feed(
                max(now, (amended.get(number) or stored.feeds[number]).reported_at + 1),
                each.next_offset,
                each.drained_at,
                stopped=sealed or (stopped_at is not None and each.drained_at >= stopped_at),
                set_aside=each.set_aside,
                sealed=sealed,
                topic_id=self.listing.topic_id or each.topic_id,
            )
            for number, each in listed.items()
        }
        poison = sum(len(each.poison) for each in self._owned.values())
        set_aside, intake = self._hand_over_poison(), self._intake
        writes, ledger = intake.seal()
        reports = {self._name(number): feed for number, feed in (amended | feeds).items()}
        ledger = replace(ledger, feeds=reports)
        self._known = replace(self._known, runs=self._known.runs | ledger.runs, feeds=self._known.feeds | reports)
        self._begin(now)
        return Batch(intake, feeds, writes, ledger, set_aside, poison)

    def _name(self, number: int) -> str:
        return feed_name(self._topic, number)

    def _feeds(self) -> TopicFeeds:
        return TopicFeeds.among(self._known.feeds, self._topic, self.listing)

    def _hand_over_poison(self) -> dict[str, bytes]:
        files = {}
        # With the id, a record of a topic that was made anew does not replace one at the same offset of the old.
        suffix = f"-of-{self.listing.topic_id}.jsonl" if self.listing.topic_id else ".jsonl"
        for number, partition in self._owned.items():
            if partition.poison:
                name = f"{self._topic}-{number}-at-{partition.poison[0].offset}{suffix}"
                files[name], partition.poison = msgspec.json.Encoder().encode_lines(partition.poison), []
        return files

    def _jump(self, partition: _Partition, offset: int, now: int) -> None:
        self._intake.declare(expired(partition.feed, partition.drained_at, now))
        partition.next_offset = offset
        partition.marks.clear()

    def _may_hide_a_run(self, value: bytes) -> bool:
        """Tell whether a bad record may be a frame whose loss no hole in a known run's sequence will show."""
        try:
            return self._intake.run(decode_frame(value).run) is None
        except FrameError:
            return value.startswith(MAGIC)
