"""What is reported of partitions, with the test as the broker and the clock."""

import pytest

from retrolog.frame import Column, Frame, encode_frame
from retroscope.blockstore.coverage import watermark
from retroscope.blockstore.ledger import Feed, Ledger, merge_ledgers
from retroscope.blockstore.vouching import gaps
from retroscope.ingest.kafka.feeds import Listing
from retroscope.ingest.kafka.partitions import Extent, Partitions
from tests.support.cluster import Script

S = 10**9
START = 1_800_000_000 * S


class Reader:
    def __init__(self, numbers, of, stored=None, topic_id="first", at=START):
        self.stored, self.listing = stored or Ledger(), Listing(topic_id, of)
        self.partitions = Partitions("t")
        self.partitions.learn(self.stored)
        self.confirm(at)
        self.commit(at)
        self.partitions.assign(numbers, now=at)

    def take(self, number, value, at):
        self.partitions.take(number, self.partitions.positions()[number], value, stored_at=at, now=at)

    def measure(self, ends, at):
        extents = {number: Extent(0, end) for number, end in ends.items()}
        self.partitions.measure(extents, asked_at=at, positions=self.partitions.positions(), now=at)
        return self.confirm(at)

    def confirm(self, at):
        return self.partitions.confirm(self.listing, self.partitions.progress(), now=at)

    def losses(self):
        return [(gap.source, gap.start, gap.end) for gap in self.stored.gaps]

    def commit(self, at, **options):
        self.stored = merge_ledgers([self.stored, self.partitions.seal(at, **options).ledger])
        return {(gap.cause, gap.node or gap.source) for gap in gaps(self.stored, now=at)}


def test_a_lagging_partition_holds_the_watermark_and_is_not_taken_for_silence():
    reader, slow, quick = Reader([0, 1], of=2), Script("slow", START), Script("quick", START)
    reader.take(0, slow.frame(until=START + S), START + S)
    reader.measure({0: 1, 1: 0}, START + S)
    later = START + 60 * S
    reader.take(1, quick.frame(until=later), later)
    reader.measure({0: 2, 1: 1}, later)
    assert not {node for cause, node in reader.commit(later) if cause == "silent"}
    assert watermark(reader.stored, now=later) == START + S

    reader.take(0, slow.frame(until=later), later)
    reader.confirm(later)
    reader.commit(later)
    assert watermark(reader.stored, now=later) == later

    reader.take(1, quick.frame(until=later + 11 * S), later + 11 * S)
    reader.measure({0: 2, 1: 2}, later + 11 * S)
    assert {node for cause, node in reader.commit(later + 11 * S) if cause == "silent"} == {"slow"}


def test_a_reader_that_always_lags_still_reports_progress():
    reader, script = Reader([0], of=1), Script("n1", START)
    for second in range(1000):
        reader.measure({0: second + 300}, START + second * S)
        reader.take(0, script.frame(), START + second * S)
        reader.commit(START + second * S)
    assert START + 600 * S < reader.stored.feeds["t/0"].drained_at <= START + 700 * S


def test_a_partition_of_another_process_shows_as_unread_and_its_report_stands():
    first = Reader([0], of=2)
    first.measure({0: 0}, START)
    assert ("unread", "t/1") in first.commit(START)
    assert first.stored.feeds["t/1"].drained_at == 0
    second = Reader([1], of=2)
    second.measure({1: 0}, START)
    second.commit(START)
    assert {feed.drained_at for feed in merge_ledgers([first.stored, second.stored]).feeds.values()} == {START}


def test_only_a_drained_partition_is_stopped_and_its_next_reader_undoes_that_even_with_a_slow_clock():
    reader = Reader([0, 1], of=2)
    reader.measure({0: 0, 1: 5}, START + 9 * S)
    assert reader.commit(START + 9 * S, stopped_at=START + 9 * S) == {("stopped", "t/0"), ("unread", "t/1")}
    assert Reader([0, 1], of=2, stored=reader.stored).commit(START) == {("unread", "t/0"), ("unread", "t/1")}


def test_a_rebalance_goes_back_to_what_was_sealed():
    reader, script = Reader([0], of=1), Script("n1", START)
    reader.take(0, script.frame(), START)
    reader.commit(START)
    reader.take(0, frame := script.frame(), START)
    reader.partitions.assign([0], now=START)
    assert reader.partitions.positions() == {0: 1}
    reader.take(0, frame, START)
    assert reader.partitions.seal(START).intake.frames == 1


def test_an_answer_from_before_the_latest_records_is_not_a_loss():
    reader = Reader([0], of=1)
    positions = reader.partitions.positions()
    reader.take(0, Script("n1", START).frame(goodbye=True), START)
    reader.partitions.measure({0: Extent(0, 0)}, asked_at=START, positions=positions, now=START)
    assert reader.commit(START) == {("unread", "t/0")}


def test_a_stream_of_poison_makes_one_gap():
    reader = Reader([0], of=1)
    for second in range(0, 600, 7):
        reader.take(0, b"junk", START + second * S)
        reader.commit(START + second * S)
    assert [(gap.start, gap.end) for gap in reader.stored.gaps] == [(START, START + 600 * S - 1)]


@pytest.mark.parametrize("known", [True, False])
def test_a_bad_frame_of_an_unknown_run_is_a_gap_that_lingers(known):
    reader, script = Reader([0], of=1), Script("n1", START)
    if known:
        reader.take(0, script.frame(), START)
    reader.take(0, encode_frame(Frame("n1", script.run, 1, START, START + 9, START + 5)), START)
    reader.commit(START)
    assert [gap.lingers for gap in reader.stored.gaps] == [not known]


def test_poison_without_the_brokers_time_is_a_gap_from_the_last_drain():
    reader = Reader([0], of=1)
    reader.measure({0: 0}, START + 70 * S)
    reader.partitions.take(0, 0, b"junk", now=START + 200 * S)
    reader.commit(START + 200 * S)
    assert reader.losses() == [("t/0", START + 60 * S, START + 240 * S - 1)]


def drained(of, **options):
    """Return a reader that has stored one record of each partition, and found no more at START."""
    reader = Reader(range(of), of=of, **options)
    for number in range(of):
        reader.take(number, Script(f"n{number}", START - S).frame(goodbye=True), START)
    reader.measure(dict.fromkeys(range(of), 1), START)
    reader.commit(START)
    return reader


def test_nothing_is_drained_until_a_listing_confirms_it():
    reader = drained(1)
    reader.partitions.measure({0: Extent(0, 1)}, asked_at=START + S, positions={0: 1}, now=START + S)
    reader.commit(START + S)
    assert reader.stored.feeds["t/0"].drained_at == START


def test_records_of_a_new_topic_do_not_pass_for_the_rest_of_the_old():
    reader = drained(1)
    reader.measure({0: 2}, START + S)
    reader.take(0, Script("of the new topic", START).frame(goodbye=True), START + 2 * S)
    reader.commit(START + 2 * S)
    reader.listing = Listing("second", 1)
    assert not reader.measure({0: 2}, START + 3 * S)
    reader.partitions.assign([0], now=START + 4 * S)
    assert reader.partitions.positions() == {0: 0}
    reader.commit(START + 4 * S)
    assert reader.losses() == [("t/0", START + 1, START + 4 * S)]


def test_the_commit_that_drains_past_a_new_partitions_birth_shows_it_as_unread_since_before():
    reader = drained(1)
    reader.listing = Listing("first", 2)
    reader.measure({0: 1}, START + S)
    reader.commit(START + S)
    assert {name: feed.drained_at for name, feed in reader.stored.feeds.items()} == {"t/0": START + S, "t/1": START}


def test_a_broker_that_has_yet_to_hear_of_a_new_partition_does_not_make_it_gone():
    reader = Reader([0], of=1, stored=drained(2).stored)
    assert reader.commit(START) == {("unread", "t/0"), ("unread", "t/1")}


def test_partitions_of_a_newer_topic_are_not_gone_by_an_older_listing():
    behind = drained(1)
    ahead = Reader([0, 1], of=2, stored=behind.stored, topic_id="second")
    behind.partitions.learn(ahead.stored)
    assert "t/1" not in behind.partitions.seal(START).ledger.feeds


def test_a_gone_partition_stays_sealed_whatever_a_copy_that_is_behind_reports():
    behind = drained(2)
    ahead = Reader([0, 1], of=1, stored=behind.stored, topic_id="second")  # the group is behind too
    ahead.commit(START + S)
    assert ahead.stored.feeds["t/1"].sealed
    behind.commit(START + 2 * S)
    ahead.stored = merge_ledgers([ahead.stored, behind.stored])
    ahead.partitions.learn(ahead.stored)
    ahead.confirm(START + 3 * S)
    ahead.commit(START + 3 * S)
    assert ahead.stored.feeds["t/1"].sealed


def test_a_gone_partition_that_comes_back_is_new():
    reader = Reader([0], of=1, stored=drained(2).stored, topic_id="second", at=START + S)
    reader.measure({0: 0}, START + 9 * S)
    reader.commit(START + 9 * S)
    reader.listing = Listing("second", 2)
    reader.confirm(START + 10 * S)
    reader.commit(START + 10 * S)
    feed = reader.stored.feeds["t/1"]
    assert (feed.next_offset, feed.drained_at, feed.sealed) == (0, START + 9 * S, False)
    assert reader.losses() == [(name, START + 1, START + S) for name in ("t/0", "t/1")]


def test_a_partition_that_is_gone_shows_that_feeds_without_an_id_are_of_another_topic():
    stored = Ledger(feeds={f"t/{number}": Feed(START, 5, START) for number in range(2)})
    reader = Reader([0], of=1, stored=stored, at=START + S)
    assert reader.partitions.positions() == {0: 0}
    assert reader.losses() == [(name, START + 1, START + S) for name in ("t/0", "t/1")]


def test_feeds_without_an_id_do_not_prove_that_a_partition_is_as_new_as_their_last_drain():
    reader = Reader([], of=2, stored=Ledger(feeds={"t/0": Feed(START, 5, START), "t.1/7": Feed(START, 5, START)}))
    assert reader.stored.feeds["t/1"].drained_at == START - 60 * S
    assert reader.losses() == []


@pytest.mark.parametrize(
    ("numbers", "ends", "sealed"),
    [([0, 1], {0: 1, 1: 1}, True), ([0, 1], {0: 1, 1: 2}, False), ([0, 1], {}, False), ([0], {0: 1}, False)],
    ids=["all is read", "a record is left", "the broker did not say", "another copy has one"],
)
def test_only_a_topic_that_is_read_to_its_end_is_sealed(numbers, ends, sealed):
    reader = Reader(numbers, of=2, stored=drained(2).stored, at=START - 9 * S)  # its clock is behind the last drain
    reader.measure(ends, START - 9 * S)
    reader.commit(START - 9 * S, finished=True)
    assert [feed.sealed for feed in reader.stored.feeds.values()] == [sealed] * 2


def test_a_reader_unseals_even_the_partitions_of_others():
    reader = drained(2)
    assert reader.commit(START, finished=True) == set()
    assert Reader([], of=2, stored=reader.stored).commit(START) == {("unread", "t/0"), ("unread", "t/1")}


def test_frames_are_judged_by_retentions_horizon_in_every_commit():
    reader = Reader([0], of=1, stored=Ledger(horizon=START))
    unset = Column("count", "n", "unset", (START - S).to_bytes(8, "little"))
    reader.take(0, encode_frame(Frame("n1", "0" * 16, 0, START - S, START - S - 1, START, ["count"], [unset])), START)
    assert ("late", "n1") in reader.commit(START)
