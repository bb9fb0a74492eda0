"""What the ledger must say of a topic's partitions, given how the broker lists the topic. Nothing here does I/O.

One rule holds for every copy of ingest: a feed is drained up to some time only if the ledger has a feed for each
partition that the topic had at that time. So the latest `drained_at` is a time at which no other partition existed.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from retroscope.blockstore.ledger import Feed, Gap

# A feed without a topic id may be from an ingest that went on for a while before it saw a new partition.
_UNCHECKED_NS = 60 * 10**9


class Listing(NamedTuple):
    """A topic as a broker lists it. The id is empty where the broker gives none, as before Kafka 2.8."""

    topic_id: str
    partitions: int

    def replaces(self, earlier: Listing) -> bool:
        """Tell whether the topic was made anew. No topic ever loses a partition."""
        if self.topic_id and earlier.topic_id:
            return self.topic_id != earlier.topic_id
        return self.partitions < earlier.partitions


def feed_name(topic: str, partition: int) -> str:
    return f"{topic}/{partition}"


def expired(name: str, drained_at: int, now: int) -> Gap:
    """Return the gap for whatever reached a partition after `drained_at`, and is found to be lost `now`."""
    return Gap("expired", min(drained_at + 1, now), now, source=name, lingers=True)


@dataclass(frozen=True)
class TopicFeeds:
    """The ledger's feeds of one topic, by partition, beside the broker's listing of it."""

    topic: str
    listing: Listing
    feeds: Mapping[int, Feed]

    @classmethod
    def among(cls, feeds: Mapping[str, Feed], topic: str, listing: Listing) -> TopicFeeds:
        places = ((name.rpartition("/"), feed) for name, feed in feeds.items())
        return cls(topic, listing, {int(number): feed for (of, _, number), feed in places if of == topic})

    def resume(self, numbers: Collection[int], now: int) -> tuple[dict[int, Feed], list[Gap]]:
        """Return where to read these partitions from, and what was lost if the topic was made anew."""
        feeds = self._entries(numbers)
        stored = {number: self.feeds[number] for number in numbers if number not in feeds}
        old = [number for number, feed in stored.items() if self._is_of_another_topic(feed)]
        feeds |= stored | {number: self._rewound(number) for number in old}
        return feeds, [self._lost(number, now) for number in old]

    def amend(self, settled: Collection[int], now: int) -> tuple[dict[int, Feed], list[Gap]]:
        """Return the reports that make the ledger agree with the listing, and the losses that they imply.

        Each report is only just later than the one that it amends, so it loses to the next by the partition's reader.
        Only feeds in `settled` are taken for gone: one that was learned after the listing may be of a newer topic.
        """
        listed = range(self.listing.partitions)
        present = {number: feed for number, feed in self.feeds.items() if not feed.gone}
        gone = [
            number
            for number in settled
            if number in present and self.listing.replaces(Listing(present[number].topic_id, number + 1))
            if number not in listed
        ]
        # Feeds without an id cannot tell that their topic was made anew, but a neighbour that is gone shows it.
        proven = any(not (present[number].topic_id and self.listing.topic_id) for number in gone)
        old = [number for number in listed if proven and number in present and not present[number].topic_id]
        reports = {
            number: _amended(feed, stopped=False, sealed=False)
            for number, feed in present.items()
            if feed.sealed and number in listed
        }
        reports |= self._entries(listed)
        reports |= {number: self._rewound(number) for number in old}
        reports |= {number: _amended(present[number], stopped=True, sealed=True, gone=True) for number in gone}
        return reports, [self._lost(number, now) for number in old + gone]

    def _entries(self, numbers: Collection[int]) -> dict[int, Feed]:
        """Return a feed for each of these partitions that is new: unread since it was last known not to exist."""
        new = [number for number in numbers if number not in self.feeds or self.feeds[number].gone]
        if not new:
            return {}
        absent_at = max([0, *(feed.drained_at - _UNCHECKED_NS * (not feed.topic_id) for feed in self.feeds.values())])
        entry = Feed(reported_at=0, next_offset=0, drained_at=absent_at, topic_id=self.listing.topic_id)
        return {
            number: replace(entry, reported_at=gone.reported_at + 1, set_aside=gone.set_aside)
            if (gone := self.feeds.get(number))
            else entry
            for number in new
        }

    def _is_of_another_topic(self, feed: Feed) -> bool:
        return bool(feed.topic_id and self.listing.topic_id) and feed.topic_id != self.listing.topic_id

    def _rewound(self, number: int) -> Feed:
        return _amended(self.feeds[number], next_offset=0, stopped=False, sealed=False, topic_id=self.listing.topic_id)

    def _lost(self, number: int, now: int) -> Gap:
        return expired(feed_name(self.topic, number), self.feeds[number].drained_at, now)


def _amended(feed: Feed, **changes: object) -> Feed:
    return replace(feed, reported_at=feed.reported_at + 1, **changes)
